"""The residual stream of some text at many sites, held in half the memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from belief_lab.errors import require
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.states.tokens import HUGE_NORM
from belief_lab.studies.atlas.text import Text


@dataclass(frozen=True)
class Streams:
    """Each row is kept as its length and its direction, which no model overflows in float16."""

    directions: np.ndarray
    """(sites, rows, width), with entries of about 1."""
    scales: np.ndarray
    """(sites, rows): each row's root mean square."""

    @classmethod
    def empty(cls, sites: int, rows: int, width: int) -> Self:
        return cls(np.empty((sites, rows, width), np.float16), np.empty((sites, rows), np.float32))

    @property
    def ordinary(self) -> np.ndarray:
        """Marks the rows that are an attention sink at no site."""
        return (self.scales <= HUGE_NORM * np.median(self.scales, axis=1, keepdims=True)).all(0)


@dataclass(frozen=True)
class Sample:
    """Some text and its streams, without the attention sinks."""

    text: Text
    streams: Streams
    rows: np.ndarray
    """The streams' row for each of the text's."""
    device: str

    @classmethod
    def of(cls, text: Text, streams: Streams, device: str) -> Self:
        ordinary, analysed = streams.ordinary, text.analysed.copy()
        analysed[text.analysed] = ordinary
        return cls(replace(text, analysed=analysed), streams, np.flatnonzero(ordinary), device)

    def at(self, site: int) -> torch.Tensor:
        """(rows, width) in float32, on the device."""
        directions, scales = (
            torch.from_numpy(own[site][self.rows]).to(self.device)
            for own in (self.streams.directions, self.streams.scales)
        )
        return directions.float().mul_(scales[:, None])


def read_streams(model: Model, text: Text, sites: Sequence[Site | str]) -> Streams:
    """All the sites, from one pass."""
    streams = Streams.empty(len(sites), int(text.analysed.sum()), model.width)
    with console.progress_bar() as bar:
        task = bar.add_task("reading", total=streams.scales.shape[1])
        for rows, found in model.scan(text.tokens, sites, text.analysed):
            for number, stream in enumerate(found):
                scales = stream.square().mean(1).sqrt().clamp(min=1e-20)
                streams.scales[number, rows] = scales.cpu().numpy()
                streams.directions[number, rows] = (stream / scales[:, None]).half().cpu().numpy()
            bar.advance(task, len(rows))
    require(
        np.isfinite(streams.scales).all(),
        "The model gave NaN or overflowed. Check its weights, or run it in float32.",
    )
    return streams


def read_sample(model: Model, text: Text, sites: Sequence[Site | str]) -> Sample:
    return Sample.of(text, read_streams(model, text, sites), model.device)
