"""The step rules that need only the gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from pgagents.arrays import Array, all_finite
from pgagents.errors import DivergenceError
from pgagents.networks import Backprop, Weights
from pgagents.networks.weights import require_sane, to_array


class Probe(NamedTuple):
    """What a rule may ask about the batch that a gradient came from."""

    samples: int
    fisher: Callable[[], Backprop]
    """A tapped backward pass of noise whose covariance is the outputs' Fisher matrix."""
    divergence: Callable[[], float] | None
    """The mean KL divergence from the outputs before the step to those now."""


class StepRule(ABC):
    """Moves weights up a gradient. `state` is all that it remembers, as plain data."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    @abstractmethod
    def step(self, weights: Weights, gradient: Array, size: float, probe: Probe | None) -> None:
        """Take one step. `size` is the learning rate, or the KL divergence for natural steps."""


class SgdRule(StepRule):
    """θ ← θ + α g."""

    def step(self, weights: Weights, gradient: Array, size: float, probe: Probe | None) -> None:
        weights.add(size * gradient)


class BoundedRule(StepRule):
    """m ← max(β m, |g|); θ ← θ + α g / m. No weight moves by more than α (Elsayed et al.)."""

    DECAY = 0.99995

    def step(self, weights: Weights, gradient: Array, size: float, probe: Probe | None) -> None:
        peaks = np.maximum(self.DECAY * self.state.get("peaks", 0.0), np.abs(gradient))
        weights.add(gradient * size / (peaks + 1e-8))
        self.state["peaks"] = peaks


class TorchRule(StepRule):
    """Any `torch.optim` optimiser, built at the first step because that imports much of torch."""

    def __init__(self, optimizer_class: Callable[..., torch.optim.Optimizer]) -> None:
        super().__init__()
        self._class = optimizer_class
        self._optimizer: torch.optim.Optimizer | None = None
        self._weights: Weights | None = None

    def step(self, weights: Weights, gradient: Array, size: float, probe: Probe | None) -> None:
        if not all_finite(gradient):
            require_sane(gradient)
        parameters = weights.parameters
        if self._optimizer is None or weights is not self._weights:
            self._optimizer, self._weights = self._class(parameters, lr=size), weights
            if self.state:
                self._optimizer.load_state_dict(self.state)
        for group in self._optimizer.param_groups:
            group["lr"] = size
        before = [parameter.detach().clone() for parameter in parameters]
        for parameter, descent in zip(parameters, weights.split(-gradient), strict=True):
            parameter.grad = descent
        try:
            self._step_checked(self._optimizer, parameters, before)
        except BaseException:
            for parameter, values in zip(parameters, before, strict=True):
                parameter.data.copy_(values)
            raise
        finally:
            for parameter in parameters:
                parameter.grad = None
        self.state = self._optimizer.state_dict()

    @staticmethod
    def _step_checked(
        optimizer: torch.optim.Optimizer, parameters: list[Any], before: list[torch.Tensor]
    ) -> None:
        try:
            optimizer.step()
        except RuntimeError as error:
            if "overflow" in str(error):  # a learning rate that float32 cannot hold
                raise DivergenceError("An update overflowed, and was not applied") from error
            raise
        moves = [(new.data - old).reshape(-1) for new, old in zip(parameters, before, strict=True)]
        require_sane(to_array(torch.cat(moves)))
