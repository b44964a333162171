"""Which model an atlas belongs to, wherever that is stored and in whatever precision."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.language.loaded import FINAL
from belief_lab.language.reader import Model
from belief_lab.language.wiring import trial_text
from belief_lab.runs.files import adapter
from belief_lab.runs.store import read_json

IN_FLOAT32, IN_HALF, IN_HALF_WITH_LIKE_WEIGHTS = 2e-3, 0.15, 0.5
"""How far one model's trials may differ. Pythia-160m's differs by 0.12 in bfloat16."""
UNROUNDED, ROUNDED_ALIKE, ROUNDED_OTHERWISE = 1e-5, 2e-3, 8e-3
"""How far one model's weights may differ: in float32, in one half precision, and across two."""
KEPT, BLOCK = 64, 1 << 20
HEADER = "atlas.json"


@dataclass(frozen=True)
class Weights:
    """Two numbers for each matrix, which show tuning that is too slight to show in a trial."""

    shapes: str
    """A hash. A quantised model has others, and so may one under another TransformerLens."""
    dtype: str
    sums: list[float]
    norms: list[float]

    @classmethod
    def of(cls, model: Model) -> Self:
        network = model.bridge.original_model
        matrices = [own.detach() for own in network.parameters() if own.ndim > 1]
        totals = np.zeros((len(matrices), 2))
        for number, matrix in enumerate(matrices):
            for rows in matrix.split(max(1, BLOCK * len(matrix) // max(1, matrix.numel()))):
                exact = rows.double()
                totals[number] += float(exact.sum()), float(exact.square().sum())
        return cls(
            shapes=_digest([list(matrix.shape) for matrix in matrices]),
            dtype=str(model.bridge.unembed.W_U.dtype).removeprefix("torch."),
            sums=totals[:, 0].tolist(),
            norms=np.sqrt(totals[:, 1]).tolist(),
        )

    def agree_with(self, other: Self) -> bool:
        tolerance = UNROUNDED if self.dtype == "float32" else ROUNDED_ALIKE
        if other.dtype != self.dtype:
            tolerance = ROUNDED_OTHERWISE
        differences = np.abs(np.subtract([self.sums, self.norms], [other.sums, other.norms]))
        return bool((differences <= tolerance * (np.abs(self.sums) + self.norms)).all())


@dataclass(frozen=True)
class Identity:
    name: str | None
    """Under which the model was loaded, if any. It may have been changed in memory since."""
    layers: int
    width: int
    vocabulary: str | None
    """A hash of the tokenizer's, without added tokens such as one for padding."""
    is_float32: bool
    trial: list[float]
    """Some entries of the last hidden state on a fixed text, less their means over that text."""
    weights: Weights | None = None

    @classmethod
    def of(cls, model: Model, name: str | None) -> Self:
        tokens = trial_text(model.vocabulary)[:, : model.context]
        hidden = model.read(tokens, [FINAL])[0][0, 1:, :KEPT].cpu().numpy()
        vocabulary = None
        if (tokenizer := model.tokenizer) is not None:
            words, size = tokenizer.get_vocab().items(), tokenizer.vocab_size
            vocabulary = _digest(sorted(word for word in words if word[1] < size))
        return cls(
            name=name,
            layers=model.layers,
            width=model.width,
            vocabulary=vocabulary,
            is_float32=model.is_float32,
            trial=(hidden - hidden.mean(0)).ravel().tolist(),
            weights=Weights.of(model),
        )

    @classmethod
    def stored(cls, folder: str | Path) -> Self:
        """That of the atlas whose files lie in a folder."""
        try:
            return adapter(cls).validate_python(read_json(Path(folder, HEADER))["identity"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{Path(folder, HEADER)} is damaged; save the atlas again.") from None

    def check(self, model: Model) -> None:
        """Refuse any other model, a tuned one too: its states would be read wrongly."""
        difference = self.difference(model)
        require(
            not difference,
            f"This atlas was made from {self.name or 'a model in memory'}, and the model given has"
            f" {difference}. Give the atlas's own model, with any changes that it had then, or make"
            " an atlas of this one.",
        )

    def difference(self, model: Model) -> str | None:
        """What sets a model apart from the atlas's own, or None."""
        other = self.of(model, None)
        if (other.layers, other.width) != (self.layers, self.width):
            return "another shape"
        if other.vocabulary != self.vocabulary:
            return "another tokenizer"
        in_half = IN_HALF
        if self.weights and other.weights and self.weights.shapes == other.weights.shapes:
            if not self.weights.agree_with(other.weights):
                return "other weights"
            in_half = IN_HALF_WITH_LIKE_WEIGHTS
        tolerance = IN_FLOAT32 if self.is_float32 and other.is_float32 else in_half
        missed = np.linalg.norm(np.subtract(other.trial, self.trial))
        return (
            None if missed <= tolerance * np.linalg.norm(self.trial) else "other weights or hooks"
        )


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
