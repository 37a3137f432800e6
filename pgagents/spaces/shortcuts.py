"""Quick packing of one observation in its usual form. Anything else is left to the full checks."""

from collections.abc import Callable
from operator import le, lt
from typing import Any

import numpy as np
from gymnasium import spaces

from pgagents.arrays import Array, all_finite
from pgagents.spaces.tree import Leaf, consecutive_slices

MOST_INTEGERS = 128  # in one leaf; NumPy checks more than these sooner than Python does

Writer = Callable[[Any, Array], bool]
"""Copies a leaf's value into a row, if the value has the usual form and is legal."""


def quick_packer(leaves: list[Leaf], columns: list[slice]) -> Callable[[Any], Array | None]:
    """A function from an observation to its float32 row, or to None if it needs a closer look."""
    if isinstance(leaves[0].space, spaces.Box) and not leaves[0].path:
        return _box_packer(leaves[0].space.shape)
    places = consecutive_slices([leaf.size for leaf in leaves])
    size = places[-1].stop
    has_floats = any(isinstance(leaf.space, spaces.Box) for leaf in leaves)
    writers = [
        (leaf.path, _writer(leaf, place, own.start))
        for leaf, place, own in zip(leaves, places, columns, strict=True)
    ]

    def pack(observation: Any) -> Array | None:
        row = np.empty(size, np.float32)
        for path, write in writers:
            value = observation
            try:
                for key in path:
                    value = value[key]
            except LookupError, TypeError:
                return None
            if not write(value, row):
                return None
        return row if not has_floats or all_finite(row) else None

    return pack


def _box_packer(shape: tuple[int, ...]) -> Callable[[Any], Array | None]:
    is_flat = len(shape) == 1

    def pack(value: Any) -> Array | None:
        if type(value) is np.ndarray and value.shape == shape and value.dtype.kind in "fiub":
            row = value.astype(np.float32) if is_flat else value.astype(np.float32).ravel()
            if all_finite(row):
                return row
        return None

    return pack


def _writer(leaf: Leaf, place: slice, first_column: int) -> Writer:
    if isinstance(leaf.space, spaces.Discrete):
        return _number_writer(leaf, place.start, first_column)
    if isinstance(leaf.space, spaces.Box):
        return _box_writer(leaf.space.shape, place)
    return _integers_writer(leaf, place, first_column)


def _number_writer(leaf: Leaf, index: int, first_column: int) -> Writer:
    start, count = int(leaf.space.start), leaf.width

    def write(value: Any, row: Array) -> bool:
        if type(value) is int or isinstance(value, (int, np.integer)):
            rank = int(value) - start
            row[index] = rank + first_column
            return 0 <= rank < count
        return False

    return write


def _box_writer(shape: tuple[int, ...], place: slice) -> Writer:
    def write(value: Any, row: Array) -> bool:
        if type(value) is np.ndarray and value.shape == shape and value.dtype.kind in "fiub":
            row[place] = value.ravel()
            return True
        return False

    return write


def _integers_writer(leaf: Leaf, place: slice, first_column: int) -> Writer:
    """For `MultiDiscrete` and `MultiBinary`."""
    if leaf.size > MOST_INTEGERS:
        return lambda value, row: False
    shape = leaf.space.shape
    starts, stops, shifts = [0] * leaf.size, [2] * leaf.size, np.zeros(leaf.size, np.int64)
    if leaf.is_categorical:
        first = np.ravel(leaf.space.start).astype(np.int64)
        starts, stops = first.tolist(), (first + leaf.counts).tolist()
        shifts = first_column + leaf.offsets - first

    def write(value: Any, row: Array) -> bool:
        if type(value) is np.ndarray and value.shape == shape and value.dtype.kind in "iub":
            numbers = value.ravel().tolist()
            row[place] = value.ravel() + shifts
            is_above = all(map(le, starts, numbers, strict=True))
            return is_above and all(map(lt, numbers, stops, strict=True))
        return False

    return write
