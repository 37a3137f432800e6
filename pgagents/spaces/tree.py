"""Nested `Tuple` and `Dict` spaces as a flat list of leaves."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pgagents.arrays import Array

LeafSpace = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
MAX_WIDTH = 2**24  # float32 holds every index up to here exactly


class Leaf(NamedTuple):
    """A space with no spaces inside it, and the keys that lead to it."""

    path: tuple[Any, ...]
    space: Any

    @property
    def size(self) -> int:
        """How many numbers a member holds."""
        return prod(self.space.shape)

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @property
    def counts(self) -> Array:
        """How many values each number of a categorical leaf can take."""
        counts = self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        return np.ravel(counts).astype(np.int64)

    @property
    def offsets(self) -> Array:
        """Where each number of a categorical leaf starts among the leaf's one-hot columns."""
        return np.cumsum([0, *self.counts[:-1].tolist()], dtype=np.int64)

    @property
    def width(self) -> int:
        """Its size with the categorical numbers one-hot."""
        return sum(self.counts.tolist()) if self.is_categorical else self.size

    def name(self, role: str) -> str:
        return role + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, value: Any) -> Any:
        """This leaf's part of a member of the whole space."""
        for key in self.path:
            value = value[key]
        return value


def children(space: Any) -> list[tuple[Any, Any]]:
    """The (key, space) pairs inside a space. Keys are sorted, so their order changes nothing."""
    if isinstance(space, spaces.Dict):
        return sorted(space.spaces.items(), key=lambda item: str(item[0]))
    return list(enumerate(space.spaces))


def leaves(space: Any, role: str) -> list[Leaf]:
    """The leaves of the `role` ("observation" or "action") space."""
    found = list(_walk(Leaf((), space), role))
    width = sum(leaf.width for leaf in found)
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(
            f"The {role} space flattens to {width:,} numbers; the limit is 1 to {MAX_WIDTH:,}."
        )
    return found


def _walk(node: Leaf, role: str) -> Iterator[Leaf]:
    if isinstance(node.space, spaces.Dict | spaces.Tuple):
        for key, child in children(node.space):
            yield from _walk(Leaf((*node.path, key), child), role)
    elif isinstance(node.space, LeafSpace):
        yield node
    else:
        kind = type(node.space)
        raise ValueError(
            f"The space of the {node.name(role)} is a {kind.__module__}.{kind.__name__}, which "
            "has no fixed flat form here. Wrap the env (gymnasium.wrappers.Transform"
            f"{role.title()}) so that it uses Gymnasium's Box, Discrete, MultiDiscrete or "
            "MultiBinary, or a Tuple or Dict of them."
        )


def assemble(space: Any, values: Iterator[Any]) -> Any:
    """Nest one value for each leaf, given in the order of `leaves`, the way `space` does."""
    if isinstance(space, spaces.Dict):
        found = {key: assemble(child, values) for key, child in children(space)}
        return {key: found[key] for key in space.spaces}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(child, values) for child in space.spaces)
    return next(values)


def to_numpy(value: Any) -> Array:
    """`np.asarray`, also for a tensor that has a gradient or lives on another device."""
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def consecutive_slices(widths: list[int]) -> list[slice]:
    """Slices of the given widths, laid end to end."""
    ends = np.cumsum(widths).tolist()
    return [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
