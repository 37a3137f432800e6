"""A user's action distribution, written in torch. Autograd gives its gradients."""

from abc import abstractmethod
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from pgagents.arrays import Array
from pgagents.spaces.distributions import Distribution, sum_rows


class ActionDistribution(Distribution):
    """Subclass it, and pass the class as `policy_kwargs={"distribution": ...}`.

    A draw has shape (N, `action_size`), or for `Discrete` actions (N,), counted from 0.
    """

    noise_size = 1

    def __init__(self, space: spaces.Space[Any]) -> None:
        if space.shape is None:
            raise ValueError(f"distribution= needs a space that is not nested, unlike {space}.")
        self.space, self.action_size = space, prod(space.shape)

    @abstractmethod
    def n_outputs(self) -> int:
        """How many numbers the network must give for each state."""

    @abstractmethod
    def in_torch(self, outputs: Tensor) -> torch.distributions.Distribution:
        """π(·|s), from outputs of shape (N, `n_outputs()`)."""

    def to_action(self, draws: Tensor) -> Tensor:
        """Draws in the env's units. They are then clipped to a `Box`'s bounds."""
        return draws

    def best(self, outputs: Tensor) -> Tensor:
        """The draw for `deterministic=True`; by default the mode."""
        return self.in_torch(outputs).mode

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.integers(2**63, size=(count, 1))

    def sample(self, outputs: Array, noise: Array) -> Any:
        return _on_rows(lambda x: _draw(self.in_torch(x).sample, int(noise.flat[0])), outputs)

    def mode(self, outputs: Array) -> Any:
        return _on_rows(self.best, outputs)

    def log_prob(self, outputs: Array, actions: Array) -> Any:
        return _on_rows(lambda x: self.torch_log_prob(x, torch.tensor(actions)), outputs)

    def score(self, outputs: Array, actions: Array) -> Any:
        return _gradient(lambda x: self.torch_log_prob(x, torch.tensor(actions)), outputs)

    def torch_entropy(self, outputs: Tensor) -> Tensor:
        try:
            return super().torch_entropy(outputs)
        except NotImplementedError:  # as for a transformed distribution
            return -self.torch_log_prob(outputs, _draw(self.in_torch(outputs).rsample))

    def entropy_gradient(self, outputs: Array) -> Any:
        return _gradient(self.torch_entropy, outputs)

    def kl(self, old: Array, new: Array) -> Any:
        try:
            both = (self.in_torch(torch.tensor(outputs)) for outputs in (old, new))
            return sum_rows(torch.distributions.kl_divergence(*both)).numpy()
        except NotImplementedError:
            actions = self.sample(old, np.zeros(1))
            gaps = self.log_prob(new, actions) - self.log_prob(old, actions)
            return np.expm1(gaps) - gaps


def _draw(sample: Callable[[], Tensor], seed: int = 0) -> Tensor:
    with torch.random.fork_rng(devices=[]):  # torch's distributions take no generator
        torch.default_generator.manual_seed(seed)
        return sample()


def _on_rows(function: Callable[[Tensor], Tensor], outputs: Array) -> Any:
    result = function(torch.tensor(np.atleast_2d(outputs))).numpy()
    return result if outputs.ndim > 1 else result[0]


def _gradient(function: Callable[[Tensor], Tensor], outputs: Array) -> Array:
    with torch.enable_grad():
        leaf = torch.tensor(outputs, requires_grad=True)
        return torch.autograd.grad(function(leaf).sum(), leaf)[0].numpy()
