"""The array type that all modules share, and a quick test for NaN and infinity."""

from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Vector = Any
"""Flat weights or gradients: an array for a network on the CPU, and else a tensor on its device."""


def all_finite(values: Array) -> bool:
    """Whether a float32 array holds no NaN and no infinity."""
    if values.ndim == 1 and len(values) < 48:  # Python's sum beats two ufunc calls here
        return isfinite(sum(values.tolist()))
    return bool(np.isfinite(values).all())
