"""Names for the array types, and the order in which a small symmetric matrix is laid out."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Index = int | np.int64
type Floats = NDArray[Any]
type Integers = NDArray[Any]
type Flags = NDArray[Any]
type Labels = NDArray[Any]
"""An object array of `str`."""


@cache
def upper_triangle(size: int, offset: int = 0) -> tuple[Integers, Integers]:
    """Rows and columns, row by row. NumPy takes longer to list them than a small fit takes to use them."""
    return np.triu_indices(size, offset)
