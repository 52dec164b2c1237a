"""Names for the array types."""

from typing import Any

from numpy.typing import NDArray

type Floats = NDArray[Any]
type Integers = NDArray[Any]
type Flags = NDArray[Any]
type Labels = NDArray[Any]
"""An object array of `str`."""
