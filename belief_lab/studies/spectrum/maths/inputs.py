"""A Python user's vectors, ratings, groups and texts, checked."""

import unicodedata
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from belief_lab.errors import UserError, require
from belief_lab.stats.arrays import Matrix
from belief_lab.stats.groups import Groups
from belief_lab.stats.inputs import plain_array


def as_vectors(values: Any) -> Matrix:
    """(rows, width), finite. Sparse rows stay sparse, and may be empty."""
    if sparse.issparse(values):
        require(values.ndim == 2, f"vectors has shape {values.shape}; it must be (rows, width).")
        require(values.dtype.kind != "c", "vectors must be an array of real numbers.")
        rows = sparse.csr_array(sparse.csr_matrix(values), dtype=float, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        _refuse(rows.tocoo().row[~np.isfinite(rows.data)], "vectors", "holds NaN or infinity")
        return rows
    x = _numbers("vectors", values)
    require(x.ndim == 2 and x.size, f"vectors has shape {x.shape}; it must be (rows, width).")
    _refuse(np.flatnonzero(~x.any(axis=1)), "vectors", "is all zeros")
    return x


def as_column(name: str, values: Any, n: int) -> np.ndarray:
    return _one_each(name, _numbers(name, values), n).astype(np.float64)


def as_groups(values: Any, n: int) -> Groups:
    keys = _one_each("groups", plain_array("groups", values), n)
    return Groups.of(keys.tolist(), "Rows of one given group stay together.")


def as_texts(values: Any) -> list[str]:
    """From a list, an array, a series or a table of one column."""
    shape = getattr(values, "shape", ())
    if len(shape) > 1:
        require(
            shape[1:] == (1,),
            f"sentences is a table of shape {tuple(shape)}; pass the column that holds the texts.",
        )
    if shape:
        values = np.ma.asarray(values, dtype=object).ravel().tolist()
    listed = isinstance(values, Iterable) and not isinstance(values, str | Mapping | Set)
    texts = list(values) if listed else []
    require(texts, "sentences must be a list of one or more texts, none of them empty.")
    for row, text in enumerate(texts):
        require(
            isinstance(text, str) and text.strip(),
            f"sentences must be a list of one or more texts, none of them empty; row {row} is"
            f" {repr(text)[:40]}.",
        )
    return [unicodedata.normalize("NFC", text.strip()) for text in texts]


def _numbers(name: str, values: Any) -> np.ndarray:
    given = plain_array(name, values)
    try:
        require(given.dtype.kind not in "cmM", "not real")
        array = given if given.dtype == np.float32 else given.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise UserError(f"{name} must be an array of real numbers.") from None
    _refuse(np.argwhere(~np.isfinite(array))[:, 0], name, "holds NaN or infinity")
    return array


def _one_each(name: str, column: np.ndarray, n: int) -> np.ndarray:
    require(
        column.shape in ((n,), (n, 1)),
        f"{name} has shape {column.shape}; it must be ({n},), one for each row of vectors.",
    )
    return column.ravel()


def _refuse(rows: np.ndarray, name: str, fault: str) -> None:
    if len(rows):
        raise UserError(f"Row {rows[0]} of {name} {fault}; mend or remove that row.")
