"""Pictures go to an accelerator as bytes, and a batch of them only once."""

import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgagents.arrays import Array

_copies: dict[tuple[int, torch.device], Tensor] = {}


def of(rows: Array, device: torch.device) -> Tensor:
    """Rows are never changed once packed, so the copy of an array serves all views of it."""
    whole: Any = rows if rows.base is None else rows.base
    if not (type(whole) is np.ndarray and whole.flags.c_contiguous and whole.dtype == np.uint8):
        return torch.from_numpy(rows).to(device)
    if (key := (id(whole), device)) not in _copies:
        with torch.inference_mode(False):
            _copies[key] = torch.from_numpy(whole).to(device, copy=True)
        weakref.finalize(whole, _copies.pop, key)
    return _copies[key].as_strided(rows.shape, rows.strides, rows.ctypes.data - whole.ctypes.data)
