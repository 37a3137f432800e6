"""Derives a NumPy forward and backward pass from a module whose layers are all known."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from torch import nn

from pgagents.arrays import Array
from pgagents.networks import convolutions, layers
from pgagents.networks import numpy_ops as ops
from pgagents.networks.pictures import Encoder
from pgagents.networks.tape import Backprop, LinearTap, Tape
from pgagents.networks.weights import Weights, is_viewable

_SIMPLE_OPS: dict[type, Callable[[Any], ops.Op]] = {
    nn.Tanh: lambda _: ops.Elementwise(np.tanh, lambda x, y: 1 - y * y),
    nn.Sigmoid: lambda _: ops.Elementwise(ops.sigmoid, lambda x, y: y * (1 - y)),
    nn.LeakyReLU: ops.leaky_relu,
    nn.ELU: ops.elu,
    nn.SiLU: ops.silu,
    layers.Rescale: ops.rescale,
    layers.Clamp: ops.clamp,
    layers.RmsNorm: lambda _: ops.RmsNorm(),
    layers.Reshape: lambda module: ops.Reshape(lambda x: x.reshape(-1, *module.shape)),
    layers.FixedFunction: lambda module: ops.FixedFunction(module.function),
}


@lru_cache(maxsize=64)
def _ones(count: int) -> Array:
    return np.ones(count, np.float32)


class UnknownLayerError(Exception):
    """The module holds something that only torch can run."""


def _layers_in_order(module: Any) -> list[Any]:
    if type(module) is nn.Sequential:
        return [layer for child in module for layer in _layers_in_order(child)]
    return [module]


class NumpyBackend:
    """The fast path. Raises `UnknownLayerError` if it cannot equal the module."""

    def __init__(self, module: nn.Module, weights: Weights, input_gradients: bool) -> None:
        self._weights = weights
        self._propagating = input_gradients
        self._seen: set[int] = set()
        self._is_flat = True
        self._width: int | None = None
        self.convolves_in_torch = False
        self._chain = ops.Chain(self._derive_whole(module))
        self.run = self._run_as_batch if self._chain.needs_batch else self._chain.run

    def _derive_whole(self, module: Any) -> list[ops.Op]:
        """The first op also takes bytes."""
        first, *rest = stack = _layers_in_order(module) or [nn.Identity()]
        if type(first) is not layers.Rescale:
            to_float = ops.Op(lambda x: x.astype(np.float32, copy=False))
            return [to_float] * (not self._propagating) + self._derive(module)
        head: list[ops.Op] = []
        if rest and type(rest[0]) is Encoder and not self._propagating:
            head, stack = self._encoder(first, rest[0]), rest[1:]
        return head + [op for layer in stack for op in self._derive_layer(layer)]

    def _encoder(self, rescale: layers.Rescale, encoder: Encoder) -> list[ops.Op]:
        found = convolutions.as_built(encoder)
        if found is None or not all(map(is_viewable, [*encoder.parameters(), *rescale.buffers()])):
            raise UnknownLayerError
        picture, stack = found
        if len(stack) == 1:
            return convolutions.single(rescale, picture, self._linear(stack[0]))
        if not all(id(weight) in self._weights.places for weight in encoder.parameters()):
            raise UnknownLayerError
        self._propagating = self.convolves_in_torch = True
        return [convolutions.Convolutions(rescale, picture, stack, self._weights)]

    def _derive(self, module: Any) -> list[ops.Op]:
        return [op for layer in _layers_in_order(module) for op in self._derive_layer(layer)]

    def _derive_layer(self, module: Any) -> list[ops.Op]:
        kind = type(module)  # a subclass may compute something else
        width = self._width
        if kind is not layers.RmsNorm:
            self._width = module.out_features if kind is nn.Linear else None
        if kind in (nn.Identity, nn.Dropout):  # policies run in eval mode
            return []
        if kind is layers.Logits:
            *body, last = _layers_in_order(module.module)
            if type(last) is not nn.Softmax or last.dim not in (None, 1, -1):
                raise UnknownLayerError
            return [op for layer in body for op in self._derive_layer(layer)]
        if kind is nn.Linear:
            return [self._linear(module)]
        if kind is nn.ReLU:
            return [ops.relu(width)]
        if kind is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1):
            self._is_flat = True
            return [ops.Reshape(lambda x: x.reshape(len(x), -1))]
        if kind is layers.AppendLogStd:
            return [ops.AppendLogStd(self._linear(module.log_std))]
        if kind is layers.KeepState:
            return [ops.KeepState(ops.Chain(self._derive(module.module)), module.state_size)]
        if kind is layers.LstmStep:
            return [ops.LstmStep(self._linear(module.gates), module.size)]
        if kind not in _SIMPLE_OPS or not all(map(is_viewable, module.buffers())):
            raise UnknownLayerError
        if kind is layers.Reshape:
            self._is_flat = len(module.shape) == 1
        return [_SIMPLE_OPS[kind](module)]

    def _linear(self, module: nn.Linear | nn.Conv2d) -> ops.Linear:
        own = {id(parameter) for parameter in module.parameters()}
        if own & self._seen or not self._is_flat or not all(map(is_viewable, module.parameters())):
            raise UnknownLayerError
        self._seen |= own
        op = ops.Linear(module, self._propagating)
        self._propagating |= bool(own & self._weights.places.keys())
        return op

    def _run_as_batch(self, inputs: Array) -> Any:
        return self._chain.run(inputs[None])[0] if inputs.ndim == 1 else self._chain.run(inputs)

    def record(self, inputs: Array) -> Tape:
        outputs, chain_backward = self._chain.record(inputs)
        places = self._weights.places

        def backward(output_gradient: Array, tapped: bool) -> Backprop:
            visits: ops.Visits = []
            input_gradient = chain_backward(output_gradient, visits)
            gradient = np.zeros(self._weights.size, np.float32)
            taps: list[LinearTap] = []
            for visit in visits:
                if type(visit) is not tuple:
                    taps += visit(gradient, tapped)
                    continue
                op, seen, by_outputs = visit
                parameters = op.module._parameters
                weight, bias = (places.get(id(parameters[name])) for name in ("weight", "bias"))
                if weight is not None:
                    np.dot(by_outputs.T, seen, gradient[weight].reshape(op.weight.shape))
                    if tapped:
                        taps.append(LinearTap(weight, bias, seen, by_outputs))
                if bias is not None:
                    np.dot(_ones(len(seen)), by_outputs, gradient[bias])  # quicker than sum
            return Backprop(gradient, taps, input_gradient)

        return Tape(outputs, backward)
