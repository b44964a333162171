"""What stands around a sentence when a model reads it: a start token, a prompt, a chat template."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from belief_lab.errors import require
from belief_lab.language.conversations import Chat, Markers, parse_chat
from belief_lab.language.tokens import declared_start_token, repeated_starts, start_token
from belief_lab.language.whole_texts import FramedText, Framer

SLOT = "{text}"
_NO_ROOM = (
    "The prompt or chat template fills all {} tokens; shorten it, or raise --embedding.max_tokens."
)


@dataclass(frozen=True)
class Framed:
    """A sentence's own tokens, and those around it."""

    before: list[int]
    own: list[int]
    after: list[int]
    truncated: bool

    @property
    def tokens(self) -> list[int]:
        return self.before + self.own + self.after


@dataclass(frozen=True)
class Framing:
    start_token: bool = True
    """Position 0 is an attention sink, of huge norm. A start token keeps the sentence off it."""
    prompt: str | None = None
    """The sentence takes the place of `{text}` in it, or else follows it."""
    chat: bool = False
    declared_start: bool = False
    """Start as format 1's probes did: with BOS or else EOS, even if the prompt has its own."""

    def around(self, tokenizer: Any = None) -> tuple[str, str]:
        """The text before a sentence and after it."""
        whole = self.prompt or ""
        if SLOT not in whole:
            whole += SLOT
        if self.chat:
            require(
                tokenizer.chat_template,
                f"{tokenizer.name_or_path} has no chat template; leave `chat` out, or name an"
                " instruction-tuned model.",
            )
            turn = [{"role": "user", "content": whole}]
            whole = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        before, _, after = whole.partition(SLOT)
        return before, after

    def tokenize(self, tokenizer: Any, texts: Sequence[str], limit: int) -> list[Framed]:
        """At most `limit` tokens each. It is the sentence that is cut, and never its frame.

        A text that lists messages, or that is an already templated chat, brings its own frame.
        """
        markers, chats = Markers.of(tokenizer), dict[int, str | Chat]()
        for number, text in enumerate(texts):
            messages = parse_chat(text, f"The text {text[:40]!r}")
            if messages or markers.is_chat(text):
                chats[number] = messages or text
        if not chats:
            return self._sentences(tokenizer, texts, limit)
        require(not self.prompt, "The texts are chats, which no `prompt` can frame; leave it out.")
        plain = [text for number, text in enumerate(texts) if number not in chats]
        framer, sentences = Framer(tokenizer), iter(self._sentences(tokenizer, plain, limit))
        return [
            _framed_chat(framer.frame(chats[number]), limit) if number in chats else next(sentences)
            for number in range(len(texts))
        ]

    def _sentences(self, tokenizer: Any, texts: Sequence[str], limit: int) -> list[Framed]:
        before, after = self.around(tokenizer)
        written = [before + text + after for text in ("", "a", *texts)]
        empty, filled, *rows = tokenizer(written, add_special_tokens=not self.chat, verbose=False)[
            "input_ids"
        ]
        is_bare = replace(self, declared_start=False) == BARE
        if is_bare:
            empty = []
        start = [] if self.chat or not self.start_token else self._missing_start(tokenizer)
        spelt = {} if is_bare else _spelt_out(tokenizer)
        repeated = 0
        if before and not self.declared_start:
            repeated = repeated_starts(tokenizer, start + empty[: _shared(empty, filled)])
        framed = []
        for text, row in zip(texts, rows, strict=True):
            first = _shared(row, empty, filled)
            last = len(row) - _shared(*(each[first:][::-1] for each in (row, empty, filled)))
            own = [piece for token in row[first:last] for piece in spelt.get(token, [token])]
            opening = (start + row[:first])[repeated:]
            room = limit - len(opening) - len(row[last:])
            require(own, f"The tokenizer finds no token in {text[:60]!r}.")
            require(room > 0, _NO_ROOM.format(limit))
            framed.append(Framed(opening, own[:room], row[last:], len(own) > room))
        return framed

    def _missing_start(self, tokenizer: Any) -> list[int]:
        """The start token, unless the tokenizer adds one itself."""
        firsts = {tokenizer.encode("a", add_special_tokens=special)[0] for special in (True, False)}
        if len(firsts) > 1:
            return []
        return [declared_start_token(tokenizer) if self.declared_start else start_token(tokenizer)]


BARE = Framing(start_token=False)
"""The paper's reading: whatever the tokenizer gives counts as the sentence."""


def _framed_chat(chat: FramedText, limit: int) -> Framed:
    """Its own tokens run from the first message after the system prompt to the end of the last."""
    spoken = [place for place, role in enumerate(chat.roles) if role not in (None, "system")]
    require(spoken, f"The chat {chat.text[:60]!r} has no message with any text.")
    tokens, first, last = chat.tokens.tolist(), spoken[0], spoken[-1] + 1
    room = limit - first - len(tokens[last:])
    require(room > 0, _NO_ROOM.format(limit))
    return Framed(tokens[:first], tokens[first:last][:room], tokens[last:], last - first > room)


def _spelt_out(tokenizer: Any) -> dict[int, list[int]]:
    """Special tokens as plain text, so that a sentence that quotes one does not end its turn."""
    return {
        number: tokenizer.encode(token.content, add_special_tokens=False, split_special_tokens=True)
        for number, token in tokenizer.added_tokens_decoder.items()
        if token.special and number != tokenizer.unk_token_id
    }


def _shared(*rows: list[int]) -> int:
    """How many tokens all rows begin with."""
    differing = (n for n, tokens in enumerate(zip(*rows, strict=False)) if len(set(tokens)) > 1)
    return next(differing, min(map(len, rows)))
