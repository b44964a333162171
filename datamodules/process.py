"""Fresh sequences from a known process, with their exact next-token distributions."""

import numpy as np
import torch

from belief_lab.datamodules.stepped import SteppedData
from belief_lab.processes.product import Process
from belief_lab.runs.stages import derive_seed

VALIDATION_SEQUENCES, VALIDATION_TOKENS = 512, 8192


class ProcessData(SteppedData):
    def __init__(self, process: Process, context: int, batch_size: int, seed: int) -> None:
        super().__init__()
        self.process, self.context, self.batch_size, self.seed = process, context, batch_size, seed

    def batch(self, step: int) -> dict[str, torch.Tensor]:
        return self._describe(self.my_share(self._sample(self.batch_size, "train", step)))

    def val_dataloader(self) -> torch.utils.data.DataLoader:
        """One batch, the same on every rank, so that the figures do not depend on their number."""
        sequences = min(VALIDATION_SEQUENCES, max(8, VALIDATION_TOKENS // self.context))
        batches = [self.held_out(sequences, "validation")]
        return torch.utils.data.DataLoader(batches, batch_size=None)  # type: ignore[arg-type]

    def held_out(self, sequences: int, *purpose: str | int) -> dict[str, torch.Tensor]:
        return self._describe(self._sample(sequences, *purpose))

    def _sample(self, sequences: int, *purpose: str | int) -> np.ndarray:
        rng = np.random.default_rng(derive_seed(self.seed, "process", *purpose))
        return self.process.sample(sequences, self.context + 1, rng)

    def _describe(self, sequences: np.ndarray) -> dict[str, torch.Tensor]:
        beliefs = self.process.beliefs(sequences[:, :-1])
        return {
            "tokens": torch.from_numpy(sequences[:, :-1]),
            "next": torch.from_numpy(sequences[:, 1:]),
            "exact": torch.from_numpy(self.process.predict(beliefs)).float(),
            **{f"belief/{name}": torch.from_numpy(b).float() for name, b in beliefs.items()},
        }
