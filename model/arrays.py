"""Names for the array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Index = int | np.int64
type Floats = NDArray[Any]
type Integers = NDArray[Any]
type Flags = NDArray[Any]
type Labels = NDArray[Any]
"""An object array of `str`."""
