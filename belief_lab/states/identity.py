"""Which model an atlas belongs to. A model is known by what it computes, wherever it is stored."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.language.loaded import FINAL
from belief_lab.language.reader import Model
from belief_lab.language.wiring import trial_text
from belief_lab.runs.store import read_json

IN_FLOAT32, IN_HALF = 2e-3, 0.15
"""How far the same weights may differ in what they compute, by precision."""
KEPT = 64
HEADER = "atlas.json"


@dataclass(frozen=True)
class Identity:
    name: str | None
    """Under which the model can be loaded again, if it has one."""
    layers: int
    width: int
    vocabulary: str | None
    """A hash of the tokenizer's."""
    is_float32: bool
    trial: list[float]
    """Some entries of the last hidden state on a fixed text, less their means over that text."""

    @classmethod
    def of(cls, model: Model, name: str | None) -> Self:
        tokens = trial_text(model.vocabulary)[:, : model.context]
        hidden = model.read(tokens, [FINAL])[0][0, 1:, :KEPT].cpu().numpy()
        vocabulary = None
        if model.tokenizer is not None:
            words = json.dumps(sorted(model.tokenizer.get_vocab().items()))
            vocabulary = hashlib.sha256(words.encode()).hexdigest()[:16]
        return cls(
            name=name,
            layers=model.layers,
            width=model.width,
            vocabulary=vocabulary,
            is_float32=model.is_float32,
            trial=(hidden - hidden.mean(0)).ravel().tolist(),
        )

    @classmethod
    def stored(cls, folder: str | Path) -> Self:
        """That of the atlas whose files lie in a folder."""
        try:
            return cls(**read_json(Path(folder, HEADER))["identity"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{Path(folder, HEADER)} is damaged; save the atlas again.") from None

    def check(self, model: Model) -> None:
        """Refuse any other model, a tuned one too: its states would be read wrongly."""
        other = self.of(model, None)
        refusal = f"This atlas belongs to {self.name or 'another model'}, and the model given has"
        advice = "Give the atlas's own model, or make an atlas of this one."
        require(
            (other.layers, other.width) == (self.layers, self.width),
            f"{refusal} another shape. {advice}",
        )
        require(other.vocabulary == self.vocabulary, f"{refusal} another tokenizer. {advice}")
        tolerance = IN_FLOAT32 if self.is_float32 and other.is_float32 else IN_HALF
        difference = np.linalg.norm(np.subtract(other.trial, self.trial))
        require(
            difference <= tolerance * np.linalg.norm(self.trial),
            f"{refusal} other weights. {advice}",
        )
