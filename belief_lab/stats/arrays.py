"""An array that a stored result may hold: it is written as lists, and read back as an array."""

from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

Array = Annotated[
    np.ndarray,
    PlainValidator(lambda values: np.asarray(values)),
    PlainSerializer(lambda values: values.tolist()),
]
