"""The torch layers that the policies add to torch's own."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pgagents.arrays import Array


class HoldsStatistics(nn.Module):
    """Its buffer named `statistics` stays in float64 on the CPU, wherever the module is moved.

    Only NumPy computes with it, and Apple's MPS has no float64.
    """

    statistics: ClassVar[str]

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        if (kept := self._buffers.get(self.statistics)) is not None:
            self._buffers[self.statistics] = None
        try:
            return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            if kept is not None:
                self._buffers[self.statistics] = kept


class Rescale(nn.Module):
    """y = (x − shift) · scale, with buffers that no optimiser changes."""

    shift: Tensor
    scale: Tensor

    def __init__(self, shift: Array, scale: Array) -> None:
        super().__init__()
        self.register_buffer("shift", torch.tensor(shift, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.shift) * self.scale


class Clamp(nn.Module):
    """Keeps each column between bounds of its own."""

    low: Tensor
    high: Tensor

    def __init__(self, low: Array, high: Array) -> None:
        super().__init__()
        self.register_buffer("low", torch.tensor(low, dtype=torch.float32))
        self.register_buffer("high", torch.tensor(high, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.clamp(self.low, self.high)


class RmsNorm(nn.Module):
    """y = x / √mean(x²), so that no observation, however far out, gives large activations."""

    EPSILON = 1e-8

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * (inputs.square().mean(dim=-1, keepdim=True) + self.EPSILON).rsqrt()


class Squash(nn.Module):
    """Bends the means of bounded actions into range, as `ActionCodec.decode` bends a draw."""

    centers: Tensor
    half_ranges: Tensor
    is_bounded: Tensor

    def __init__(self, centers: Array, half_ranges: Array, is_bounded: Array, reach: float) -> None:
        super().__init__()
        self.reach = reach
        self.register_buffer("centers", torch.tensor(centers))
        self.register_buffer("half_ranges", torch.tensor(half_ranges))
        self.register_buffer("is_bounded", torch.tensor(is_bounded))

    def forward(self, outputs: Tensor) -> Tensor:
        means, rest = outputs[..., : len(self.centers)], outputs[..., len(self.centers) :]
        bent = self.reach * self.half_ranges * ((means - self.centers) / self.half_ranges).tanh()
        return torch.cat([torch.where(self.is_bounded, self.centers + bent, means), rest], dim=-1)


class AppendLogStd(nn.Module):
    """Appends a learned log σ, the same in every state, for each Gaussian mean."""

    def __init__(self, log_std: Array) -> None:
        super().__init__()
        # As a linear map of the constant 1, it gets its curvature like any other linear layer.
        self.log_std = nn.Linear(1, len(log_std), bias=False)
        self.log_std.weight.data = torch.tensor(log_std[:, None]).to(self.log_std.weight)

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs, self.log_std(torch.ones_like(outputs[..., :1]))], dim=-1)


class KeepState(nn.Module):
    """Applies a module to all but the last `state_size` columns, which pass through."""

    def __init__(self, module: nn.Module, state_size: int) -> None:
        super().__init__()
        self.module = module
        self.state_size = state_size

    def forward(self, inputs: Tensor) -> Tensor:
        values, state = inputs[..., : -self.state_size], inputs[..., -self.state_size :]
        return torch.cat([self.module(values), state], dim=-1)


class LstmStep(nn.Module):
    """One LSTM step, [x, h, c] -> [x, h′, h′, c′]: inputs for later layers, then the state."""

    def __init__(self, n_inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.gates = nn.Linear(n_inputs + size, 4 * size)  # input, forget, output, candidate

    def forward(self, inputs: Tensor) -> Tensor:
        size = self.size
        gates = self.gates(inputs[..., :-size])
        write, keep, show = gates[..., : 3 * size].sigmoid().chunk(3, dim=-1)
        cell = keep * inputs[..., -size:] + write * gates[..., 3 * size :].tanh()
        hidden = show * cell.tanh()
        return torch.cat([inputs[..., : -2 * size], hidden, hidden, cell], dim=-1)


class Reshape(nn.Module):
    """Regroups a batch's numbers into samples of `shape`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.reshape(-1, *self.shape)


class FixedFunction(nn.Module):
    """A NumPy function of a batch, with nothing to learn in it or before it."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.from_numpy(self.function(inputs.detach().cpu().numpy())).to(inputs)


class Logits(nn.Module):
    """The logits of a module that returns probabilities.

    They are the input of its last softmax. The log of its output, which is the fallback, loses
    the gradient once the softmax saturates.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Any) -> Tensor:
        with _SoftmaxSpy() as spy:
            probabilities: Tensor = self.module(inputs)
        calls: list[tuple[Tensor, Tensor]] = spy.calls
        for logits, result in calls:
            if result is probabilities:
                return logits
        return probabilities.clamp_min(1e-30).log()


class _SoftmaxSpy(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in (nn.functional.softmax, torch.softmax, Tensor.softmax) and args:
            self.calls.append((args[0], result))
        return result


def orthogonal(layer: nn.Linear | nn.Conv2d, gain: float) -> nn.Module:
    """The layer, with orthogonal weights of this gain and no offset."""
    if layer.weight.numel() < 2**20:
        nn.init.orthogonal_(layer.weight, gain)
    else:  # nearly orthogonal at this size, without the cubic cost
        nn.init.normal_(layer.weight, std=gain / layer.weight[0].numel() ** 0.5)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
