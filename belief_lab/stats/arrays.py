"""Types of array, and of the fields of a stored result."""

from typing import Annotated, TypeAlias, TypeVar

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array
T = TypeVar("T")
Absent = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
"""A key that is left out where it does not apply."""
Array = Annotated[
    np.ndarray,
    PlainValidator(lambda values: np.asarray(values)),
    PlainSerializer(lambda values: values.tolist()),
]
