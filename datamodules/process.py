"""Fresh sequences from a known process, with their exact next-token distributions."""

from functools import lru_cache

import numpy as np
import torch

from belief_lab.datamodules.stepped import SteppedData
from belief_lab.processes.product import Process
from belief_lab.runs.stages import derive_seed

VALIDATION_SEQUENCES, VALIDATION_TOKENS = 512, 8192
DRAWN_TOGETHER = 32_768
"""Tokens. Filtering loops over positions, so it costs little more for many steps than for one."""

Sampled = tuple[np.ndarray, dict[str, np.ndarray]]
"""Sequences, and each component's belief after all but their last token."""


class ProcessData(SteppedData):
    def __init__(self, process: Process, context: int, batch_size: int, seed: int) -> None:
        super().__init__()
        self.process, self.context, self.batch_size, self.seed = process, context, batch_size, seed
        self._steps = max(1, DRAWN_TOGETHER // (batch_size * context))
        self._drawn = lru_cache(1)(self._draw_steps)

    def batch(self, step: int) -> dict[str, torch.Tensor]:
        block, place = divmod(step, self._steps)
        sequences, beliefs = self._drawn(block)
        mine = self.my_share(place * self.batch_size + np.arange(self.batch_size))
        return self._describe(sequences[mine], {name: b[mine] for name, b in beliefs.items()})

    def val_dataloader(self) -> torch.utils.data.DataLoader:
        """One batch, the same on every rank, so that the figures do not depend on their number."""
        sequences = min(VALIDATION_SEQUENCES, max(8, VALIDATION_TOKENS // self.context))
        batches = [self.held_out(sequences, "validation")]
        return torch.utils.data.DataLoader(batches, batch_size=None)  # type: ignore[arg-type]

    def held_out(self, sequences: int, *purpose: str | int) -> dict[str, torch.Tensor]:
        return self._describe(*self._sample(sequences, [purpose]))

    def _draw_steps(self, block: int) -> Sampled:
        steps = range(block * self._steps, (block + 1) * self._steps)
        return self._sample(self.batch_size, [("train", step) for step in steps])

    def _sample(self, each: int, purposes: list[tuple[str | int, ...]]) -> Sampled:
        shape = len(self.process.components), self.context + 1, each
        seeds = (derive_seed(self.seed, "process", *purpose) for purpose in purposes)
        uniforms = np.concatenate([np.random.default_rng(s).random(shape) for s in seeds], 2)
        sequences = self.process.emit(uniforms)
        return sequences, self.process.beliefs(sequences[:, :-1])

    def _describe(
        self, sequences: np.ndarray, beliefs: dict[str, np.ndarray]
    ) -> dict[str, torch.Tensor]:
        return {
            "tokens": torch.from_numpy(sequences[:, :-1]),
            "next": torch.from_numpy(sequences[:, 1:]),
            "exact": torch.from_numpy(self.process.predict(beliefs)).float(),
            **{f"belief/{name}": torch.from_numpy(b).float() for name, b in beliefs.items()},
        }
