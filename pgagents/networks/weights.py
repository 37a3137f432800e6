"""A module's trainable parameters, seen as one flat vector."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from pgagents.arrays import Array, Vector
from pgagents.errors import DivergenceError

LARGEST_STEP = 1e8  # for one weight; past it, training has blown up even if the number is finite


def require_sane(step: Vector) -> None:
    """Refuse a step that is not finite or is absurdly large."""
    if not float(step.dot(step)) < LARGEST_STEP**2:
        raise DivergenceError("An update was NaN, infinite or huge, and was not applied")


class Weights:
    """The parameters of a module that are not frozen."""

    def __init__(self, module: nn.Module, frozen: bool = False) -> None:
        self.parameters = [p for p in module.parameters() if p.requires_grad and not frozen]
        self._device = accelerator(self.parameters)
        self.places: dict[int, slice] = {}
        self.size = 0
        for parameter in self.parameters:
            self.places[id(parameter)] = slice(self.size, self.size + parameter.numel())
            self.size += parameter.numel()
        self._views: list[tuple[Array, slice]] | None = None
        if not self._device and all(map(is_viewable, self.parameters)):
            self._views = [(view(p).reshape(-1), self.places[id(p)]) for p in self.parameters]

    def add(self, step: Vector) -> None:
        """θ ← θ + step, unless the step is not sane."""
        require_sane(step)
        if self._views is not None:
            for values, place in self._views:
                values += step[place]
            return
        for parameter, part in zip(self.parameters, self.split(step), strict=True):
            parameter.data.add_(part)

    def split(self, flat: Vector) -> list[torch.Tensor]:
        """A flat vector as one tensor like each parameter."""
        whole = torch.as_tensor(flat)
        return [whole[self.places[id(p)]].view(p.shape).to(p) for p in self.parameters]

    def join(self, parts: Any) -> Vector:
        """The reverse of `split`."""
        return self.nearby(torch.cat([part.reshape(-1) for part in parts] or [torch.zeros(0)]))

    def gradient_of(self, loss: torch.Tensor) -> Vector:
        if not (isinstance(loss, torch.Tensor) and loss.numel() == 1):
            raise TypeError(f"A loss must be a tensor of one number, not {loss!r:.200}.")
        if not self.size:
            return np.zeros(0, np.float32)
        return self.join(torch.autograd.grad(loss, self.parameters, materialize_grads=True))

    def nearby(self, value: Any) -> Any:
        """Each array or tensor in it, in the form that a gradient has."""
        if isinstance(value, dict):
            return {key: self.nearby(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.nearby, value))
        if self._device and isinstance(value, np.ndarray | torch.Tensor):
            return torch.as_tensor(value).detach().to(self._device, torch.float32)
        return to_array(value) if isinstance(value, torch.Tensor) else value


def has_kernels(parameters: Iterable[torch.Tensor]) -> bool:
    """Whether any of them is a convolution's."""
    return any(parameter.ndim > 2 for parameter in parameters)


def accelerator(tensors: list[Any]) -> torch.device | None:
    return next((tensor.device for tensor in tensors if not tensor.is_cpu), None)


def library_of(vector: Vector) -> Any:
    """torch or NumPy, whose functions have the same names."""
    return torch if isinstance(vector, torch.Tensor) else np


def is_viewable(tensor: torch.Tensor) -> bool:
    """Whether NumPy can share a tensor's memory as plain float32."""
    plain = type(tensor) in (torch.Tensor, nn.Parameter)
    return plain and tensor.is_cpu and tensor.dtype == torch.float32 and tensor.is_contiguous()


def view(tensor: torch.Tensor) -> Array:
    """The tensor's own memory as an array, so that it follows every change made in place."""
    return tensor.detach().numpy()


def to_array(tensor: torch.Tensor) -> Array:
    """A float32 copy."""
    return np.array(tensor.detach().to("cpu", torch.float32).numpy())
