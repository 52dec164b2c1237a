"""Names for the array types, and two index patterns that every layer needs."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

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


def indicator(codes: Integers) -> sparse.csr_array:
    """(len(codes), largest code + 1), with a one in each row at its code."""
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
