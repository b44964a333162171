"""Passages as one model's tokens, with a row for each token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from belief_lab.errors import require
from benchmarks.discovery.passages import Corpus, Passage

TEXT_TOKENS = 127
"""With its start token, a text is one chunk of 128."""
SCORED_PER_GIVEN = 0.4


@dataclass(frozen=True)
class Text:
    """A passage that is cut to one chunk."""

    passage: Passage
    tokens: np.ndarray
    offsets: np.ndarray
    """(tokens, 2), in characters."""


@dataclass(frozen=True)
class Sample:
    """The texts that methods are given and those that score them. Rows come in that order."""

    given: list[Text]
    scored: list[Text]

    @property
    def texts(self) -> list[Text]:
        return self.given + self.scored

    @property
    def tokens(self) -> np.ndarray:
        return np.concatenate([text.tokens for text in self.texts])

    @property
    def positions(self) -> np.ndarray:
        return np.concatenate([np.arange(len(text.tokens)) for text in self.texts])

    @property
    def text_numbers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.texts)), [len(text.tokens) for text in self.texts])

    @property
    def is_given(self) -> np.ndarray:
        return self.text_numbers < len(self.given)

    @property
    def groups(self) -> np.ndarray:
        names = [text.passage.group for text in self.texts]
        return np.unique(names, return_inverse=True)[1][self.text_numbers]

    @property
    def labels(self) -> dict[str, np.ndarray]:
        return {
            state: np.concatenate([own.passage.at_tokens(state, own.offsets) for own in self.texts])
            for state in self.given[0].passage.labels
        }


def draw_sample(corpus: Corpus, tokenizer: Any, tokens: int) -> Sample:
    """About so many tokens to give, and two fifths as many to score."""
    return Sample(
        given=take_texts(corpus.given, tokenizer, tokens),
        scored=take_texts(corpus.scored, tokenizer, round(SCORED_PER_GIVEN * tokens)),
    )


def take_texts(passages: Sequence[Passage], tokenizer: Any, tokens: int) -> list[Text]:
    """The first passages, each cut to one chunk, that together reach so many tokens."""
    texts, total = [], 0
    for passage in passages:
        if total >= tokens:
            break
        texts.append(_one_chunk(passage, tokenizer))
        total += len(texts[-1].tokens)
    require(total >= tokens, f"These passages have {total:,} of {tokens:,} tokens; lower --tokens.")
    return texts


def _one_chunk(passage: Passage, tokenizer: Any) -> Text:
    """A cut can change the last tokens, so the shorter text is tokenised again."""
    while True:
        encoded = tokenizer(passage.text, add_special_tokens=False, return_offsets_mapping=True)
        offsets = np.array(encoded["offset_mapping"])
        if len(offsets) <= TEXT_TOKENS:
            return Text(passage, np.array(encoded["input_ids"]), offsets)
        passage = passage.cut(0, min(offsets[TEXT_TOKENS, 0], len(passage.text) - 1))
