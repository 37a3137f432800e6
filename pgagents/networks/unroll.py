"""Back-propagation through time, over any network of the form [x, state] -> [y, next state]."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgagents.arrays import Array
from pgagents.networks.network import Network
from pgagents.networks.tape import Backprop, Tape


def unroll(network: Network, inputs: Array, state_size: int, continues: Array) -> Tape:
    """Record y for each row of `inputs`.

    Where `continues` is true, a row's state is recomputed from the row before it, so gradients
    flow back through it. Elsewhere the state in `inputs` is used. All sequences step together.
    """
    steps: list[tuple[Array, Tape]] = []
    for rows in _rows_by_time(continues):
        step_inputs = inputs[rows]
        if steps:
            step_inputs[:, -state_size:] = steps[-1][1].outputs[: len(rows), -state_size:]
        steps.append((rows, network.record(step_inputs)))
    width = steps[0][1].outputs.shape[1] - state_size
    outputs = np.empty((len(inputs), width), np.float32)
    for rows, tape in steps:
        outputs[rows] = tape.outputs[:, :width]

    def backward(output_gradient: Array, tapped: bool) -> Backprop:
        gradient: Any = 0
        taps = []
        by_state = np.zeros((0, state_size), np.float32)
        for rows, tape in reversed(steps):
            by_outputs = np.zeros_like(tape.outputs)
            by_outputs[:, :width] = output_gradient[rows]
            by_outputs[: len(by_state), width:] = by_state
            found = tape.backward(by_outputs, tapped)
            assert found.input_gradient is not None
            by_state = found.input_gradient[:, -state_size:]
            gradient += found.gradient
            taps += found.taps
        return Backprop(gradient, taps, None)

    return Tape(outputs, backward)


def unroll_in_torch(
    call: Callable[[Tensor], Tensor], inputs: Tensor, state_size: int, continues: Array
) -> Tensor:
    """The same y, for autograd."""
    by_time, results = _rows_by_time(continues), list[Tensor]()
    for rows in by_time:
        states = results[-1][: len(rows)] if results else inputs[rows]
        results.append(call(torch.cat([inputs[rows, :-state_size], states[:, -state_size:]], 1)))
    return torch.cat(results)[np.argsort(np.concatenate(by_time)), :-state_size]


def _rows_by_time(continues: Array) -> list[Array]:
    """The longest sequences come first, so those still running are always a prefix."""
    starts = np.flatnonzero(~continues)
    lengths = np.diff(starts, append=len(continues))
    order = np.argsort(-lengths, kind="stable")
    return [starts[order[lengths[order] > time]] + time for time in range(lengths.max())]
