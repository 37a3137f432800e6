"""Runs and differentiates any module, with torch and autograd."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pgagents.arrays import Array
from pgagents.networks import uploads
from pgagents.networks.convolutions import patch_tap
from pgagents.networks.layers import FixedFunction
from pgagents.networks.tape import Backprop, LinearTap, Tape
from pgagents.networks.weights import Weights, to_array

PLAIN_LAYERS = (nn.Sequential, nn.ModuleList, nn.Linear, nn.Conv2d, nn.Flatten, nn.ReLU, nn.Tanh)


def _is_known(layer: nn.Module) -> bool:
    is_ours = type(layer).__module__.startswith("pgagents.networks")
    return type(layer) in PLAIN_LAYERS or (is_ours and type(layer) is not FixedFunction)


@contextmanager
def _differentiable(layer: nn.RNNBase) -> Iterator[None]:
    """cuDNN has no backward pass in eval mode. Without dropout, training mode computes the same."""
    dropout, layer.dropout, layer.training = layer.dropout, 0.0, True
    try:
        yield
    finally:
        layer.dropout, layer.training = dropout, False


class TorchBackend:
    """The general path."""

    def __init__(
        self, module: nn.Module, weights: Weights, input_gradients: bool, has_hooks: bool = True
    ) -> None:
        self._module = module
        self._weights = weights
        self._input_gradients = input_gradients
        tensors = [*module.parameters(), *module.buffers()]
        self._like = next((t for t in tensors if t.is_floating_point()), torch.empty(0))
        self._layers = list(module.modules())
        self._linear_maps = [layer for layer in self._layers if self._is_linear_map(layer)]
        self._recurrent_layers = [x for x in self._layers if isinstance(x, nn.RNNBase)]
        self._is_known = not has_hooks and all(map(_is_known, self._layers))

    def _may_overwrite(self) -> bool:
        """Whether a layer might work in place, so that what it is given has to be a copy."""
        return not self._is_known or any(vars(layer).get("inplace") for layer in self._layers)

    def _is_linear_map(self, layer: Any) -> bool:
        is_plain_convolution = (
            type(layer) is nn.Conv2d
            and (layer.groups, layer.padding_mode) == (1, "zeros")
            and not isinstance(layer.padding, str)
        )
        is_linear = is_plain_convolution or type(layer) is nn.Linear
        return is_linear and id(layer.weight) in self._weights.places

    def call(self, inputs: Tensor) -> Tensor:
        # Dropout or batch statistics would make the policy that learns differ from the one acting.
        if any(layer.training for layer in self._layers):
            self._module.eval()
        with ExitStack() as stack:
            for layer in self._recurrent_layers if torch.is_grad_enabled() else ():
                stack.enter_context(_differentiable(layer))
            outputs: Tensor = self._module(inputs.clone() if self._may_overwrite() else inputs)
        return outputs

    def tensor(self, values: Array) -> Tensor:
        if values.dtype == np.uint8 and not self._like.is_cpu:
            return uploads.of(values, self._like.device).to(self._like)
        return torch.from_numpy(values).to(self._like)

    def run(self, inputs: Array) -> Array:
        if inputs.ndim == 1:
            single: Array = self.run(inputs[None])[0]
            return single
        with torch.no_grad():
            return to_array(self.call(self.tensor(inputs)))

    def record(self, inputs: Array) -> Tape:
        calls: list[tuple[Any, Tensor, Tensor]] = []
        may_overwrite = self._may_overwrite()

        def remember(layer: nn.Module, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
            if arguments and result.requires_grad:
                calls.append((layer, arguments[0], result))
            return result.clone() if may_overwrite else result

        source = self.tensor(inputs).requires_grad_(self._input_gradients)
        hooks = [layer.register_forward_hook(remember) for layer in self._linear_maps]
        try:
            with torch.enable_grad():
                outputs = self.call(source)
        finally:
            for hook in hooks:
                hook.remove()

        def backward(output_gradient: Array, tapped: bool) -> Backprop:
            parameters = self._weights.parameters
            tapped_calls = calls if tapped else []
            wanted = [*parameters, *(result for _, _, result in tapped_calls)]
            wanted += [source] if self._input_gradients else []
            if not outputs.requires_grad:
                return Backprop(self._weights.nearby(np.zeros(self._weights.size, "f")), [], None)
            found = torch.autograd.grad(
                outputs,
                wanted,
                self.tensor(output_gradient).to(outputs),
                retain_graph=True,
                materialize_grads=True,
            )
            taps = [
                self._tap(layer, seen.detach(), by_outputs)
                for (layer, seen, _), by_outputs in zip(
                    tapped_calls, found[len(parameters) :], strict=False
                )
            ]
            by_inputs = to_array(found[-1]) if self._input_gradients else None
            return Backprop(self._weights.join(found[: len(parameters)]), taps, by_inputs)

        return Tape(to_array(outputs), backward)

    def _tap(self, layer: Any, inputs: Tensor, by_outputs: Tensor) -> LinearTap:
        if isinstance(layer, nn.Conv2d):
            return patch_tap(layer, lambda rows: inputs[rows], by_outputs, self._weights)
        return LinearTap(
            self._weights.places[id(layer.weight)],
            self._weights.places.get(id(layer.bias)),
            self._weights.nearby(inputs.reshape(-1, inputs.shape[-1])),
            self._weights.nearby(by_outputs.reshape(-1, by_outputs.shape[-1])),
        )
