"""What a recorded forward pass offers, whichever backend made it."""

from collections.abc import Callable
from typing import NamedTuple

from pgagents.arrays import Array, Vector


class LinearTap(NamedTuple):
    """What went through one linear map, y = W x + b; a row for each time it was applied."""

    weight: slice
    """W's place in the flat gradient."""
    bias: slice | None
    inputs: Vector
    output_gradients: Vector
    share: float = 1.0
    """The share of all applications that the rows hold."""


class Backprop(NamedTuple):
    """The result of a backward pass."""

    gradient: Vector
    """By the trainable weights, flat, summed over the batch."""
    taps: list[LinearTap]
    input_gradient: Array | None


class Tape(NamedTuple):
    """A forward pass that can be run backward, any number of times."""

    outputs: Array
    backward: Callable[[Array, bool], Backprop]
    """Takes the gradient by the outputs, and whether the taps are wanted."""
