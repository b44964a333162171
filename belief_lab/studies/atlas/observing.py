"""States' values along some text, with the hidden state from which the model predicts there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from belief_lab.language.loaded import FINAL
from belief_lab.language.reader import Model
from belief_lab.states.state import State
from belief_lab.studies.atlas.streams import Sample, read_sample
from belief_lab.studies.atlas.text import Text

BLOCK_TOKENS = 8000


@dataclass(frozen=True)
class Observations:
    text: Text
    values: dict[str, np.ndarray]
    """For each state's id, (rows, r)."""
    hidden: np.ndarray
    """(rows, width), after the final norm, in float16."""

    @classmethod
    def of(cls, sample: Sample, sites: Sequence[str], states: Sequence[State]) -> Self:
        """From a sample of those sites, and then of `FINAL`."""
        values = {}
        for number, site in enumerate(sites):
            own = [state for state in states if state.site == site]
            stream = sample.at(number) if own else torch.empty(0)
            for state in own:
                read = torch.from_numpy(state.read_directions).to(stream)
                values[state.id] = (stream @ read.T).cpu().numpy() - state.offset
        return cls(sample.text, values, sample.at(len(sites)).half().cpu().numpy())

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        values = {
            name: np.concatenate([own.values[name] for own in parts]) for name in parts[0].values
        }
        hidden = np.concatenate([own.hidden for own in parts])
        return cls(Text.joined([own.text for own in parts]), values, hidden)

    def only(self, chunks: np.ndarray) -> Self:
        """Those of the chunks that a mask marks."""
        rows = chunks[np.nonzero(self.text.analysed)[0]]
        values = {name: own[rows] for name, own in self.values.items()}
        return replace(self, text=self.text[chunks], values=values, hidden=self.hidden[rows])


def observe(model: Model, text: Text, states: Sequence[State]) -> Observations:
    sites = list(dict.fromkeys(state.site for state in states))
    blocks = [
        Observations.of(read_sample(model, block, [*sites, FINAL]), sites, states)
        for block in text.blocks(BLOCK_TOKENS)
    ]
    return Observations.joined(blocks)
