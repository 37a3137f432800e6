"""Layers in NumPy, on views of the module's own tensors.

On small networks torch spends far longer dispatching an operation than computing it.
Each op has `run`, and `record`, which also returns the op's backward function.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from pgagents.arrays import Array
from pgagents.networks import layers
from pgagents.networks.weights import view

Visits = list[Any]
"""Each `Linear`, its inputs and its output gradients; or a function that does that op's part."""
Backward = Callable[[Any, Visits], Any]


class Op:
    """A layer with nothing to learn in it or before it."""

    needs_batch = False
    """Whether a single sample must come as a batch of one."""

    def __init__(self, run: Callable[[Any], Any]) -> None:
        self.run = run

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        return self.run(inputs), lambda gradient, visits: None


class Chain(Op):
    def __init__(self, ops: list[Op]) -> None:
        self.ops = ops
        self.needs_batch = any(op.needs_batch for op in ops)
        steps = [op.run for op in ops]

        def run(values: Any) -> Any:
            for step in steps:
                values = step(values)
            return values

        super().__init__(run)

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        trail = []
        for op in self.ops:
            inputs, backward = op.record(inputs)
            trail.append(backward)

        def backward_all(gradient: Any, visits: Visits) -> Any:
            for backward in reversed(trail):
                if gradient is None:
                    break
                gradient = backward(gradient, visits)
            return gradient

        return inputs, backward_all


class Linear(Op):
    def __init__(self, module: nn.Linear | nn.Conv2d, propagates: bool) -> None:
        self.module = module
        self.propagates = propagates
        self.weight = view(module.weight).reshape(len(module.weight), -1)
        transposed = self.weight.T
        bias = None if module.bias is None else view(module.bias)

        def run(inputs: Any) -> Any:
            outputs = inputs.dot(transposed)
            if bias is not None:
                outputs += bias
            return outputs

        super().__init__(run)

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        def backward(gradient: Array, visits: Visits) -> Any:
            visits.append((self, inputs, gradient))
            if not self.propagates:
                return None
            is_outer = len(self.weight) == 1  # which BLAS is slow at
            return gradient * self.weight if is_outer else gradient.dot(self.weight)

        return self.run(inputs), backward


class Elementwise(Op):
    """A function of each number, with its slope given in terms of the input and the output."""

    def __init__(self, run: Callable[[Any], Any], slope: Callable[[Any, Any], Any]) -> None:
        super().__init__(run)
        self.slope = slope

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        outputs = self.run(inputs)
        return outputs, lambda gradient, visits: gradient * self.slope(inputs, outputs)


def relu(width: int | None) -> Op:
    """Given the width it is three times as quick, since beside a scalar NumPy uses no SIMD."""
    return Elementwise(partial(np.maximum, np.zeros(width or (), np.float32)), lambda x, y: x > 0)


def sigmoid(values: Any) -> Any:
    return np.tanh(values * 0.5) * 0.5 + 0.5  # cannot overflow


def rescale(module: layers.Rescale) -> Op:
    shift, scale = view(module.shift), view(module.scale)
    return Elementwise(lambda x: (x - shift) * scale, lambda x, y: scale)


def clamp(module: layers.Clamp) -> Op:
    low, high = view(module.low), view(module.high)
    return Elementwise(lambda x: np.minimum(np.maximum(x, low), high), np.equal)


def leaky_relu(module: nn.LeakyReLU) -> Op:
    def slope(inputs: Any, outputs: Any = None) -> Any:
        return np.where(inputs > 0, np.float32(1), np.float32(module.negative_slope))

    return Elementwise(lambda x: x * slope(x), slope)


def elu(module: nn.ELU) -> Op:
    return Elementwise(
        lambda x: np.maximum(x, 0) + module.alpha * np.expm1(np.minimum(x, 0)),
        lambda x, y: np.where(x > 0, 1, y + module.alpha),
    )


def silu(module: nn.SiLU) -> Op:
    return Elementwise(lambda x: x * sigmoid(x), lambda x, y: y + sigmoid(x) * (1 - y))


class RmsNorm(Op):
    def __init__(self) -> None:
        epsilon = layers.RmsNorm.EPSILON

        def run(inputs: Array) -> Array:
            if inputs.ndim > 1:
                return self.record(inputs)[0]
            outputs: Array = inputs * (float(inputs.dot(inputs)) / len(inputs) + epsilon) ** -0.5
            return outputs

        super().__init__(run)

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        factors = 1 / np.sqrt(_mean_product(inputs, inputs) + layers.RmsNorm.EPSILON)
        outputs = inputs * factors

        def backward(gradient: Array, visits: Visits) -> Any:
            by_inputs = outputs * -_mean_product(gradient, outputs)
            by_inputs += gradient
            by_inputs *= factors
            return by_inputs

        return outputs, backward


def _mean_product(left: Array, right: Array) -> Any:
    return np.einsum("ij,ij->i", left, right)[:, None] / left.shape[1]


class Reshape(Op):
    needs_batch = True

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        return self.run(inputs), lambda gradient, visits: gradient.reshape(inputs.shape)


class FixedFunction(Op):
    needs_batch = True


class AppendLogStd(Op):
    def __init__(self, linear: Linear) -> None:
        self.linear = linear
        log_std = linear.weight[:, 0]

        def run(outputs: Array) -> Array:
            tail = log_std if outputs.ndim == 1 else log_std[None].repeat(len(outputs), axis=0)
            return np.concatenate((outputs, tail), axis=-1)

        super().__init__(run)

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        width = inputs.shape[1]

        def backward(gradient: Array, visits: Visits) -> Any:
            ones = np.ones((len(inputs), 1), np.float32)
            visits.append((self.linear, ones, gradient[:, width:]))
            return gradient[:, :width]

        return self.run(inputs), backward


class KeepState(Op):
    def __init__(self, inner: Op, size: int) -> None:
        self.inner, self.size, self.needs_batch = inner, size, inner.needs_batch
        super().__init__(lambda x: self._with_state(inner.run(x[..., :-size]), x))

    def _with_state(self, values: Array, source: Array) -> Array:
        return np.concatenate((values, source[..., -self.size :]), axis=-1)

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        outputs, inner = self.inner.record(inputs[:, : -self.size])

        def backward(gradient: Array, visits: Visits) -> Any:
            return self._with_state(inner(gradient[:, : -self.size], visits), gradient)

        return self._with_state(outputs, inputs), backward


class LstmStep(Op):
    def __init__(self, gates: Linear, size: int) -> None:
        self.gates, self.size = gates, size
        super().__init__(lambda inputs: self.record(inputs)[0])

    def record(self, inputs: Array) -> tuple[Array, Backward]:
        size = self.size
        old_cell = inputs[..., -size:]
        gates, gates_backward = self.gates.record(inputs[..., :-size])
        opening, candidate = sigmoid(gates[..., : 3 * size]), np.tanh(gates[..., 3 * size :])
        write, keep, show = opening[..., :size], opening[..., size:-size], opening[..., -size:]
        cell = keep * old_cell + write * candidate
        squashed = np.tanh(cell)
        hidden = show * squashed

        def backward(gradient: Array, visits: Visits) -> Any:
            by_hidden = gradient[:, -3 * size : -2 * size] + gradient[:, -2 * size : -size]
            by_cell = gradient[:, -size:] + by_hidden * show * (1 - squashed**2)
            by_opening = np.hstack((by_cell * candidate, by_cell * old_cell, by_hidden * squashed))
            by_candidate = by_cell * write * (1 - candidate**2)
            by_gates = np.hstack((by_opening * opening * (1 - opening), by_candidate))
            by_inputs = gates_backward(by_gates, visits)
            by_inputs[:, :-size] += gradient[:, : -3 * size]
            return np.hstack((by_inputs, by_cell * keep))

        return np.concatenate((inputs[..., : -2 * size], hidden, hidden, cell), axis=-1), backward
