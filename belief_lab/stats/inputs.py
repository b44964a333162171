"""Whatever a Python user may call an array, as a plain NumPy array."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from belief_lab.errors import UserError


def plain_array(name: str, values: Any) -> np.ndarray:
    """Numbers or strings, never objects. A masked or missing entry is refused by its row."""
    array = np.atleast_1d(_dense(name, values))
    if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
        return plain_array(name, list(array))  # a column of arrays
    if len(rows := np.argwhere(pd.isna(array))[:, 0]):
        raise UserError(f"Row {rows[0]} of {name} holds NaN or nothing; mend or remove that row.")
    if array.dtype == object:
        array = np.array(array.tolist())
    return array.astype(str) if array.dtype == object else array


def _dense(name: str, values: Any) -> np.ndarray:
    if sparse.issparse(values):
        return values.toarray()
    if hasattr(values, "detach"):  # a tensor; NumPy has no bfloat16
        values = values.detach().cpu().to_dense()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    if isinstance(values, list | tuple) and not all(map(np.isscalar, values)):
        values = [_dense(name, row) for row in values]
    try:
        return np.asarray(values)
    except ValueError:
        raise UserError(f"The rows of {name} differ in length.") from None
