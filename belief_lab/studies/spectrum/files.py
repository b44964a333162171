"""The rated files of a run: the one that is probed, and those that its probes are tried on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.runs.stages import derive_seed
from belief_lab.stats.copies import near_copies
from belief_lab.stats.groups import number_keys
from belief_lab.studies.spectrum.maths.holdouts import MIN_ROWS
from belief_lab.studies.spectrum.rated import Rated, names_in, read_rated
from belief_lab.studies.spectrum.settings import RatedDataSettings, SpectrumConfig


@dataclass(frozen=True)
class OtherFile:
    path: str
    rated: Rated
    unseen: np.ndarray
    """Its rows of which the probed file holds no copy."""

    def describe(self) -> str:
        shared = len(self.rated.rows) - len(self.unseen)
        notes = [*self.rated.notes, *self.rated.groups.take(self.unseen).describe()]
        return (
            f"Transfer to {self.path}: {len(self.unseen):,} rows, leaving out {shared:,} that are"
            f" also in the probed file, or nearly so. {' '.join(notes)}"
        )


def read_files(config: SpectrumConfig) -> tuple[Rated, list[OtherFile]]:
    def read(settings: RatedDataSettings) -> Rated:
        rng = np.random.default_rng(derive_seed(config.seed, "rows"))
        return read_rated(settings).sample(config.data.rows, settings.bins, rng)

    rated, others = read(config.data), []
    entries = config.data.transfer
    for entry in [entries] if isinstance(entries, str) else entries:
        path = entry if isinstance(entry, str) else entry.path or ""
        require(
            Path(path).expanduser().is_file(),
            f"data.transfer names {path!r}, which is neither a file nor a mapping with a file's"
            " path and other settings of data.",
        )
        try:
            other = read(_like(config.data, path) if isinstance(entry, str) else entry)
        except UserError as error:
            raise UserError(
                f"{error} For a file in data.transfer, settings go in its own entry, like"
                " [{path: other.csv, score_column: stars}]."
            ) from None
        others.append(OtherFile(path, other, _unseen(path, other, rated)))
    return rated, others


def _like(probed: RatedDataSettings, path: str) -> RatedDataSettings:
    """The probed file's columns and tiers, as far as this file has the same names.

    Otherwise a probe of `arousal` would be tried on a column that is found by default, `valence`.
    """
    own = RatedDataSettings(path)
    return own if path.lower().endswith(".npz") else replace(own, **names_in(own, probed))


def _unseen(path: str, other: Rated, probed: Rated) -> np.ndarray:
    kinds = [
        "sentences" if each.vectors is None else f"vectors of {each.vectors.shape[1]} columns"
        for each in (other, probed)
    ]
    require(kinds[0] == kinds[1], f"{path} holds {kinds[0]}, and the probes read {kinds[1]}.")
    if probed.texts and other.texts:
        content = near_copies([*probed.captions(), *other.captions()]).ids
    else:
        content = number_keys([*probed.contents(), *other.contents()])
    seen, own = np.split(content, [len(probed.rows)])
    unseen = np.flatnonzero(~np.isin(own, seen))
    require(
        len(unseen) >= MIN_ROWS,
        f"{path} has {len(unseen)} row(s) that are not in the probed file, and transfer needs"
        f" {MIN_ROWS}.",
    )
    require(np.ptp(other.labels.score[unseen]), f"Every row of {path} has the same score.")
    return unseen
