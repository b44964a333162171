"""One cluster of latents with its targets, from a user's arrays or .npz file."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from pathlib import Path

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.stats.copies import find_families, noted_copies
from belief_lab.stats.groups import Groups, join

MAX_BYTES, MAX_LATENTS = 4_000_000_000, 2048
LEAST_UNORDERED = 8
"""Without positions, a group with fewer rows says too little of its text to be called a copy."""
FIXED_SHARE = 0.8
"""Documents of one template are copies if they share so many of their pairs of tokens."""
LAYOUT = "latents (rows × m), decoder (m × d), targets (rows × t), groups, tokens and positions"


@dataclass(frozen=True)
class ClusterFile:
    latents: np.ndarray
    decoder: np.ndarray
    targets: np.ndarray
    groups: np.ndarray
    """Numbered from 0."""
    tokens: np.ndarray | None
    """Numbered from 0."""
    positions: np.ndarray | None = None
    """Each row's place in its group. Given these, the rows are in that order."""

    def related(self) -> Groups:
        """For each given group, its group once those whose tokens are near copies are joined."""
        sizes = np.bincount(self.groups)
        keys = np.arange(len(sizes))
        compared = keys if self.positions is not None else keys[sizes >= LEAST_UNORDERED]
        if self.tokens is None or not len(compared):
            return Groups.of(keys)
        texts = np.split(self.tokens[np.argsort(self.groups, kind="stable")], sizes.cumsum()[:-1])
        copies = _copies([texts[n] for n in compared])
        keys[compared] = len(keys) + copies.ids
        return Groups.of(keys, *copies.notes)


def _copies(texts: list[np.ndarray]) -> Groups:
    """Near copies, and templates that fix most tokens: either gives away the tokens to come."""
    families, keys = find_families(texts), np.arange(len(texts))
    for template in np.flatnonzero(families.templates.sizes > 1):
        members = np.flatnonzero(families.templates.ids == template)
        pairs = [set(pairwise(texts[member].tolist())) for member in members]
        if np.median([len(own & pairs[0]) / max(len(own), 1) for own in pairs]) >= FIXED_SHARE:
            keys[members] = members[0]
    return noted_copies(join(families.copies, Groups.of(keys)).ids, "documents")


def check_sizes(shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse arrays that are too large, by their shapes alone, since a sparse one may not fit."""
    width = max(shapes["latents"][1:], default=0)
    require(
        width <= MAX_LATENTS,
        f"latents has {width:,} columns; a cluster has {MAX_LATENTS:,} at most.",
    )
    require(
        4 * sum(map(prod, shapes.values())) <= MAX_BYTES,
        f"As dense float32, the arrays hold over {MAX_BYTES / 1e9:.0f} GB; give fewer rows.",
    )


def read_cluster(path: str | Path) -> ClusterFile:
    stored = _load(Path(path).expanduser())
    missing = [name for name in ("latents", "decoder", "targets", "groups") if name not in stored]
    require(not missing, f"{path} has no {' or '.join(missing)}; it needs {LAYOUT}.")
    return checked_cluster(stored)


def checked_cluster(stored: dict[str, np.ndarray]) -> ClusterFile:
    """From arrays by name, of which `tokens` and `positions` may be missing."""
    latents, decoder, targets = (
        _matrix(stored, name) for name in ("latents", "decoder", "targets")
    )
    rows, width = latents.shape
    check_sizes({name: values.shape for name, values in stored.items()})
    require(
        len(decoder) == width,
        f"decoder has {len(decoder)} rows; give one for each of {width} latents.",
    )
    require(len(targets) == rows, f"targets has {len(targets):,} rows, and latents has {rows:,}.")
    tokens = _labels(stored, "tokens", rows) if "tokens" in stored else None
    groups = _labels(stored, "groups", rows)
    if "positions" not in stored:
        return ClusterFile(latents, decoder, targets, groups, tokens)
    positions = _positions(stored, groups)
    order = np.lexsort([positions, groups])
    tokens = None if tokens is None else tokens[order]
    return ClusterFile(
        latents[order], decoder, targets[order], groups[order], tokens, positions[order]
    )


def _positions(stored: dict[str, np.ndarray], groups: np.ndarray) -> np.ndarray:
    _labels(stored, "positions", len(groups))
    values = stored["positions"].ravel()
    require(
        values.dtype.kind in "fiu" and 0 <= values.min() <= values.max() < 2**31,
        "positions must be whole numbers from 0 up: each row's place in its document.",
    )
    pairs = np.c_[groups, values.astype(np.int64)]
    repeats = np.setdiff1d(np.arange(len(pairs)), np.unique(pairs, True, axis=0)[1])
    require(
        not len(repeats),
        f"Row {repeats[:1].sum()} has the group and position of an earlier row. If positions"
        " restart within a document, count them from its start, or make each part a group.",
    )
    return pairs[:, 1]


def _load(path: Path) -> dict[str, np.ndarray]:
    require(path.is_file(), f"data.path {path} is not a file; name an .npz with {LAYOUT}.")
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require(size <= MAX_BYTES, f"{path} holds over {MAX_BYTES / 1e9:.0f} GB; give fewer rows.")
        with np.load(path, allow_pickle=False) as file:
            names = ("latents", "decoder", "targets", "groups", "tokens", "positions")
            return {name: np.asarray(file[name]) for name in names if name in file}
    except UserError:
        raise
    except (ValueError, zipfile.BadZipFile, zlib.error, EOFError, MemoryError):
        raise UserError(
            f"{path} is not a readable .npz of plain arrays. Save it with numpy.savez, without"
            f" object arrays: {LAYOUT}."
        ) from None


def _matrix(stored: dict[str, np.ndarray], name: str) -> np.ndarray:
    values = stored[name]
    values = values[:, None] if name == "targets" and values.ndim == 1 else values
    require(
        values.ndim == 2 and values.size and values.dtype.kind in "fiub",
        f"{name} must be a matrix of numbers; it has shape {values.shape} and type {values.dtype}.",
    )
    usable = (abs(values.astype(float)) < 1e15).all(1)
    require(
        usable.all(), f"{name} has NaN, infinity or a value over 1e15 in row {usable.argmin()}."
    )
    return values.astype(np.float32)


def _labels(stored: dict[str, np.ndarray], name: str, rows: int) -> np.ndarray:
    values = stored[name]
    require(
        values.shape in ((rows,), (rows, 1)),
        f"{name} has shape {values.shape}; give one label for each of the {rows:,} rows.",
    )
    if values.dtype.kind == "f":
        whole = (np.isfinite(values) & (values == np.floor(values))).ravel()
        require(whole.all(), f"{name} must be whole numbers or strings; see row {whole.argmin()}.")
    return np.unique(values.ravel(), return_inverse=True)[1]
