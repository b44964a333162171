"""Fields of a stored result: arrays, and keys that are left out where they do not apply."""

from typing import Annotated, TypeVar

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

T = TypeVar("T")
Absent = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
Array = Annotated[
    np.ndarray,
    PlainValidator(lambda values: np.asarray(values)),
    PlainSerializer(lambda values: values.tolist()),
]
