"""The step rules that need only the gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from pgagents.arrays import Vector
from pgagents.errors import DivergenceError
from pgagents.networks import Backprop, Weights
from pgagents.networks.weights import library_of, require_sane


class Probe(NamedTuple):
    """What a rule may ask about the batch that a gradient came from."""

    samples: int
    fisher: Callable[[], Backprop]
    """A tapped backward pass of noise whose covariance is the outputs' Fisher matrix."""
    divergence: Callable[[], float] | None
    """The mean KL divergence from the outputs before the step to those now."""


class StepRule(ABC):
    """Moves weights up a gradient. Subclass it, and pass the class as `optimizer`.

    The actor and the critic each get one. All that it remembers goes in `state`, which is saved.
    """

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    @abstractmethod
    def step(self, weights: Weights, gradient: Vector, size: float, probe: Probe | None) -> None:
        """Call `weights.add(step)`.

        Args:
            gradient: Flat: a float32 array, or for a network on a GPU a tensor.
            size: The learning rate, or the KL divergence for natural steps.
            probe: Measures the batch's curvature and KL divergence; None for traces.
        """


class SgdRule(StepRule):
    """θ ← θ + α g."""

    def step(self, weights: Weights, gradient: Vector, size: float, probe: Probe | None) -> None:
        weights.add(size * gradient)


class BoundedRule(StepRule):
    """m ← max(β m, |g|); θ ← θ + α g / m. No weight moves by more than α (Elsayed et al.)."""

    DECAY = 0.99995

    def step(self, weights: Weights, gradient: Vector, size: float, probe: Probe | None) -> None:
        peaks = abs(gradient)
        if "peaks" in self.state:
            peaks = library_of(peaks).maximum(self.DECAY * self.state["peaks"], peaks)
        weights.add(gradient * size / (peaks + 1e-8))
        self.state["peaks"] = peaks


class TorchRule(StepRule):
    """Any `torch.optim` optimiser, built at the first step because that imports much of torch."""

    def __init__(self, optimizer_class: Callable[..., torch.optim.Optimizer]) -> None:
        super().__init__()
        self._class = optimizer_class
        self._optimizer: torch.optim.Optimizer | None = None
        self._weights: Weights | None = None

    def step(self, weights: Weights, gradient: Vector, size: float, probe: Probe | None) -> None:
        if not library_of(gradient).isfinite(gradient).all():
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
        require_sane(torch.cat(moves).float())
