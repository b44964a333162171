"""Continue prompts in batches with the KV cache, greedily or by sampling, and steer on the way."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from belief_lab.errors import require
from belief_lab.language import stepwise, wiring
from belief_lab.language.edits import Edit
from belief_lab.language.reader import FINAL, Model
from belief_lab.language.tokens import start_token

Choose = Callable[[torch.Tensor], torch.Tensor]
"""From logits (batch, vocabulary) to the next tokens (batch,)."""


def greedy(logits: torch.Tensor) -> torch.Tensor:
    return logits.argmax(1)


def sampler(rng: np.random.Generator, banned: Sequence[int]) -> Choose:
    """Draw from the model's own distribution, less the banned tokens."""

    def choose(logits: torch.Tensor) -> torch.Tensor:
        logits[:, list(banned)] = -torch.inf
        cumulative = logits.softmax(1).cumsum(1)
        draws = torch.from_numpy(1 - rng.random((len(logits), 1))).to(cumulative)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]

    return choose


def generate(
    model: Model,
    prompts: Sequence[np.ndarray],
    tokens: int,
    *,
    of: np.ndarray | None = None,
    edit: Edit | None = None,
    choose: Choose = greedy,
    batch_size: int = 64,
) -> np.ndarray:
    """New tokens, (continuations, tokens). Continuation i follows `prompts[of[i]]`.

    A prompt is read once, however many continuations share it. An edit's positions count
    from the prompt's last token.
    """
    of = np.arange(len(prompts)) if of is None else of
    longest = max((len(prompts[i]) for i in of.tolist()), default=0)
    require(
        longest + tokens - 1 <= model.context,
        f"A prompt of {longest} tokens and {tokens} new ones exceed the {model.context} that the"
        " model reads. Lower steering.tokens or data.context.",
    )
    written = np.empty((len(of), tokens), np.int64)
    is_cached = longest + tokens - 1 <= stepwise.cached_length(model)
    reader = _Decoder.after if is_cached and model.tried(_padding_is_exact) else _Rereader
    used = sorted(set(of.tolist()), key=lambda i: (len(prompts[i]), i))
    per_group = max(1, batch_size * len(used) // max(1, len(of)), batch_size // 8)
    for first in range(0, len(used), per_group):
        group = used[first : first + per_group]
        shared = reader(model, [prompts[i] for i in group])
        rows = np.flatnonzero(np.isin(of, group))
        for batch in np.array_split(rows, -(-len(rows) // batch_size)):
            own = [group.index(i) for i in of[batch]]
            written[batch] = _write(shared.branch(own), tokens, choose, edit and edit[batch])
    return written


def _write(
    decoder: "_Decoder | _Rereader", tokens: int, choose: Choose, edit: Edit | None
) -> np.ndarray:
    model, written = decoder.model, []
    for step in range(tokens):
        hidden = decoder.step(edit, step)
        require(
            torch.isfinite(hidden).all(),
            "The model overflowed while writing. Use --trainer.precision 32-true, or lower"
            " steering.scales.",
        )
        written.append(choose(model.logits(hidden)[:, : len(model.tokenizer)]))
        decoder.append(written[-1])
    return torch.stack(written, 1).cpu().numpy()


def _padding_is_exact(model: Model) -> bool:
    """Whether a prompt that is padded on the left is read as it is alone."""
    [text] = wiring.trial_text(model.vocabulary)
    prompts = [text, text[-3:], text[-1:]]
    whole = _Rereader(model, prompts).step(None, 0)
    try:
        found = _Decoder.after(model, prompts).branch([0, 1, 2]).step(None, 0)
    except torch.OutOfMemoryError:
        raise
    except stepwise.CACHE_ERRORS:
        return False
    return stepwise.reads_alike(model, found, whole, forgetful=whole[-1:])


@dataclass
class _Rereader:
    """Reads each whole text again for each new token."""

    model: Model
    texts: list[np.ndarray]

    def branch(self, rows: list[int]) -> "_Rereader":
        return _Rereader(self.model, [self.texts[row] for row in rows])

    def step(self, edit: Edit | None, step: int) -> torch.Tensor:
        last = np.array([len(text) - 1 for text in self.texts])[:, None]
        tokens = np.array([np.pad(text, (0, last.max() + 1 - len(text))) for text in self.texts])
        if edit is not None:
            shifts = np.zeros((*tokens.shape, self.model.width), np.float32)
            places = last + np.arange(-step, 1)
            np.put_along_axis(shifts, places[..., None], edit.shifts(slice(step + 1)), 1)
            edit = Edit(edit.site, shifts, np.ones(tokens.shape, bool))
        [hidden] = self.model.gather(tokens, [FINAL], np.arange(tokens.shape[1]) == last, edit)
        return torch.from_numpy(hidden).to(self.model.device)

    def append(self, tokens: torch.Tensor) -> None:
        self.texts = [np.append(*each) for each in zip(self.texts, tokens.tolist(), strict=True)]


@dataclass
class _Decoder:
    """Prompts padded on the left, with all but their last token in the cache."""

    model: Model
    cache: Any
    mask: torch.Tensor
    last: torch.Tensor

    @classmethod
    def after(cls, model: Model, prompts: list[np.ndarray]) -> "_Decoder":
        lengths = torch.tensor([len(prompt) for prompt in prompts])
        longest = int(lengths.max())
        mask = torch.arange(longest) >= longest - lengths[:, None]
        tokens = torch.full(mask.shape, start_token(model.tokenizer))
        tokens[mask] = torch.from_numpy(np.concatenate(prompts)).long()
        mask, tokens = mask.long().to(model.device), tokens.to(model.device)
        decoder = cls(model, stepwise.new_cache(model), mask[:, :-1], tokens[:, -1])
        if longest > 1:
            decoder._read(tokens[:, :-1])
        return decoder

    def branch(self, rows: list[int]) -> "_Decoder":
        cache = copy.deepcopy(self.cache)
        cache.reorder_cache(torch.tensor(rows, device=self.model.device))
        return _Decoder(self.model, cache, self.mask[rows], self.last[rows])

    def step(self, edit: Edit | None, step: int) -> torch.Tensor:
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
        with self.model.adding(edit, slice(step, step + 1)):
            return self._read(self.last[:, None])

    def append(self, tokens: torch.Tensor) -> None:
        self.last = tokens

    def _read(self, tokens: torch.Tensor) -> torch.Tensor:
        positions = (self.mask.cumsum(1) - 1).clamp_min(0)[:, -tokens.shape[1] :]
        inputs: dict[str, Any] = {"attention_mask": self.mask, "position_ids": positions}
        inputs |= {"past_key_values": self.cache, "use_cache": True}
        return self.model.read(tokens, [FINAL], **inputs)[0][:, -1]


def finished(written: np.ndarray, tokenizer: Any) -> list[tuple[list[int], str]]:
    """The tokens and text of each continuation, up to the first special token such as EOS."""
    special = set(tokenizer.all_special_ids)
    special |= {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
    kept = [list(takewhile(lambda token: token not in special, row)) for row in written.tolist()]
    return [(tokens, tokenizer.decode(tokens)) for tokens in kept]
