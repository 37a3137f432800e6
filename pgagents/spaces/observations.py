"""Observations as compact rows, for storing, and as features, for networks."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from pgagents.arrays import Array, all_finite
from pgagents.errors import EnvDataError
from pgagents.spaces.shortcuts import quick_packer
from pgagents.spaces.tree import Leaf, assemble, consecutive_slices, leaves, to_numpy


def holds_bytes(leaf: Leaf) -> bool:
    """Whether a leaf is a uint8 grid, which rows keep at one byte a number."""
    space = leaf.space
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) > 1


class ObservationCodec:
    """Checks and flattens the observations of one space.

    Features are float32: the leaves end to end, categorical ones one-hot, nothing scaled.
    A row is smaller. It keeps a categorical number as the column of its 1, and if there are
    uint8 grids it is a byte string: the other numbers' bytes, then the grids.
    """

    def __init__(self, space: spaces.Space[Any], role: str = "observation") -> None:
        self.space, self._role = space, role
        self.leaves = leaves(space, role)
        self.columns = consecutive_slices([leaf.width for leaf in self.leaves])
        self.n_features: int = self.columns[-1].stop
        self._is_grid = [holds_bytes(leaf) for leaf in self.leaves]
        self._has_grids = any(self._is_grid)
        self._is_tuple = isinstance(space, spaces.Tuple)
        self._rows_are_features = not self._has_grids and not any(
            leaf.is_categorical for leaf in self.leaves
        )
        self._first_columns = [
            columns.start + leaf.offsets if leaf.is_categorical else None
            for leaf, columns in zip(self.leaves, self.columns, strict=True)
        ]
        self._layout = self._lay_out_rows()
        self._number_bytes = 4 * sum(leaf.size for leaf in self.leaves if not holds_bytes(leaf))
        self.row_bytes = sum(leaf.size * (1 if holds_bytes(leaf) else 4) for leaf in self.leaves)
        self._is_one_hot = all(leaf.is_categorical for leaf in self.leaves)
        self._pack_quickly = (
            (lambda _: None) if self._has_grids else quick_packer(self.leaves, self.columns)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.space,)  # its closures cannot be pickled

    @property
    def has_one_member(self) -> bool:
        return all(
            (leaf.counts == 1).all()
            if leaf.is_categorical
            else isinstance(leaf.space, spaces.Box) and (leaf.space.low == leaf.space.high).all()
            for leaf in self.leaves
        )

    def _lay_out_rows(self) -> list[tuple[bool, bool, slice, slice]]:
        """For each leaf: grid?, categorical?, its place in the row's part, its feature columns."""
        used = {False: 0, True: 0}
        layout = []
        for leaf, is_grid, columns in zip(self.leaves, self._is_grid, self.columns, strict=True):
            place = slice(used[is_grid], used[is_grid] + leaf.size)
            used[is_grid] = place.stop
            layout.append((is_grid, leaf.is_categorical, place, columns))
        return layout

    def pack(self, observation: Any) -> Array:
        """One observation as a new row."""
        row = self._pack_quickly(observation)
        return self.pack_batch(observation, ()) if row is None else row

    def pack_batch(self, observations: Any, batch_shape: tuple[int, ...]) -> Array:
        """Observations whose leaves all have `batch_shape` in front, as new rows."""
        return self._join(
            [self._read(index, observations, batch_shape) for index in range(len(self.leaves))]
        )

    def pack_any(self, observations: Any) -> Array:
        """One observation as a row, or a batch as a matrix of rows, whichever was given."""
        if type(observations) is np.ndarray and observations.shape == self.space.shape:
            return self.pack(observations)
        if self._is_reset_pair(observations):
            raise EnvDataError(
                "Got the (observation, info) pair that env.reset() returns. "
                "Unpack it: obs, info = env.reset()"
            )
        if self._is_list_of_members(observations):
            return np.stack([self.pack_any(observation) for observation in observations])
        if self._is_tuple and not self._has_one_item_each(observations):
            raise EnvDataError(f"{observations!r:.200} is not a member of {self.space}.")
        row = self._pack_quickly(observations)
        if row is not None:
            return row
        first = self.leaves[0]
        shape = self._numbers(first, observations).shape
        is_batch = len(shape) == len(first.space.shape) + 1 and shape[1:] == first.space.shape
        return self.pack_batch(observations, shape[:1] if is_batch else ())

    def _has_one_item_each(self, value: Any) -> bool:
        is_sequence = isinstance(value, (tuple, list)) or np.ndim(value) > 0
        return is_sequence and len(value) == len(self.space)  # type: ignore[arg-type]

    def _is_list_of_members(self, value: Any) -> bool:
        """Gymnasium nests a batch like the space, but users also put whole members in a list."""
        if self.space.shape is not None or not isinstance(value, (list, np.ndarray)):
            return False
        if not self._is_tuple:
            return isinstance(value, list) and len(value) > 0
        if getattr(value, "ndim", 1) == 0 or not len(value):
            return False
        if self._has_one_item_each(value):
            with suppress(EnvDataError):
                self.pack(value)
                return False
        return all(map(self._has_one_item_each, value))

    def _is_reset_pair(self, value: Any) -> bool:
        if not (isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping)):
            return False
        if isinstance(self.space, spaces.Tuple) and len(self.space) == 2:
            second = self.space[1]
            return not (isinstance(second, spaces.Dict) and set(second.keys()) <= set(value[1]))
        return True

    def inputs(self, rows: Array) -> Array:
        """The features, but left as bytes if they all are. A `Network` takes either."""
        if self._rows_are_features or (self._has_grids and not self._number_bytes):
            return rows
        return self.features(rows)

    def features(self, rows: Array) -> Array:
        """Rows (..., row width) as float32 features (..., n_features)."""
        if self._rows_are_features:
            return rows
        if self._has_grids and not self._number_bytes:
            return rows.astype(np.float32)
        if self._is_one_hot and rows.ndim == 1 and len(rows) < 8:
            features = np.zeros(self.n_features, np.float32)
            for column in rows.tolist():
                features[int(column)] = 1.0
            return features
        numbers = grids = rows
        if self._has_grids:
            numbers = rows[..., : self._number_bytes].copy().view(np.float32)
            grids = rows[..., self._number_bytes :]
        features = np.zeros((*rows.shape[:-1], self.n_features), np.float32)
        for is_grid, is_categorical, place, columns in self._layout:
            part = (grids if is_grid else numbers)[..., place]
            if not is_categorical:
                features[..., columns] = part
            elif rows.ndim == 1:
                features[part.astype(np.intp)] = 1.0
            else:
                features[np.arange(len(rows))[:, None], part.astype(np.intp)] = 1.0
        return features

    def example(self) -> Array:
        """The features of one member of the space."""
        features = np.zeros(self.n_features, np.float32)
        for leaf, columns, first in zip(
            self.leaves, self.columns, self._first_columns, strict=True
        ):
            if first is not None:
                features[first] = 1.0
            elif isinstance(leaf.space, spaces.Box):
                features[columns] = np.clip(0, leaf.space.low, leaf.space.high).ravel()
        return features

    def observation(self, features: Array) -> Any:
        """The observation that has these features."""
        values = []
        for leaf, columns, first in zip(
            self.leaves, self.columns, self._first_columns, strict=True
        ):
            value = features[columns]
            if first is not None:
                value = value.nonzero()[0] + columns.start - first + np.ravel(leaf.space.start)
            value = value.astype(leaf.space.dtype).reshape(leaf.space.shape)
            values.append(int(value) if isinstance(leaf.space, spaces.Discrete) else value)
        return assemble(self.space, iter(values))

    def _join(self, parts: list[Array]) -> Array:
        if self._has_grids:
            pairs = list(zip(parts, self._is_grid, strict=True))
            parts = [part.view(np.uint8) for part, is_grid in pairs if not is_grid]
            parts += [part for part, is_grid in pairs if is_grid]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _read(self, index: int, observations: Any, batch_shape: tuple[int, ...]) -> Array:
        """One leaf of the observations, checked and copied: (*batch_shape, leaf.size)."""
        leaf = self.leaves[index]
        values = self._numbers(leaf, observations)
        expected = (*batch_shape, *leaf.space.shape)
        if values.shape != expected:
            raise EnvDataError(
                f"The {leaf.name(self._role)} has shape {values.shape}, "
                f"but its space needs shape {expected}."
            )
        values = values.reshape(*batch_shape, leaf.size)
        if self._is_grid[index] and values.dtype == np.uint8:
            return values.copy()
        if isinstance(leaf.space, spaces.Box) and not self._is_grid[index]:
            row = values.astype(np.float32, order="C")
            if not all_finite(row):
                raise EnvDataError(
                    f"The {leaf.name(self._role)} holds NaN or inf (as float32): {values}."
                )
            return row
        first = self._first_columns[index]
        ranks = values if first is None else values - np.ravel(leaf.space.start).astype(np.int64)
        count = leaf.counts if first is not None else 256 if self._is_grid[index] else 2
        if not ((ranks >= 0) & (ranks < count) & (ranks % 1 == 0)).all():
            raise EnvDataError(
                f"The {leaf.name(self._role)} {values} is outside its space, {leaf.space}."
            )
        stored = ranks if first is None else ranks + first
        packed: Array = stored.astype(np.uint8 if self._is_grid[index] else np.float32, order="C")
        return packed

    def _numbers(self, leaf: Leaf, observations: Any) -> Array:
        try:
            value = leaf.pick(observations)
        except LookupError, TypeError:
            raise EnvDataError(
                f"There is no {leaf.name(self._role)} in {observations!r:.200}; "
                f"the {self._role} space is {self.space}."
            ) from None
        try:
            numbers = to_numpy(value)
            return numbers if numbers.dtype.kind in "biuf" else numbers.astype(np.float64)
        except TypeError, ValueError:
            raise EnvDataError(
                f"The {leaf.name(self._role)} is not an array of numbers: {value!r:.200}."
            ) from None
