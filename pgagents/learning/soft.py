"""SAC's expectations over the policy's actions, and its temperature."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import exp, inf, log, pi
from typing import Any

import numpy as np
import torch
from torch import nn

from pgagents.arrays import Array
from pgagents.learning.rules import TorchRule
from pgagents.learning.soft_options import SACOptions
from pgagents.learning.value_scale import ValueScale
from pgagents.networks import Weights
from pgagents.spaces import ActionCodec
from pgagents.spaces.distributions import ILLEGAL_LOGIT, log_softmax

FIRST_TEMPERATURE, LEAST_TEMPERATURE, TEMPERATURE_RATE = 0.02, 1e-8, 0.01
ENTROPY_SHARE = 0.5  # of the largest, for `Discrete` actions


class Choices(ABC):
    """The actions that an expectation runs over, in each of N states."""

    actions: Array | None = None
    log_probs: Array
    entropy_unit: float
    """A shortfall of the entropy that moves α at its full rate."""

    @abstractmethod
    def mean(self, terms: Array) -> Array:
        """Shape (N,), from terms of the shape of `log_probs`."""

    @abstractmethod
    def gradient(self, values: Array, slopes: Any, alpha: float, pull: float = 0.0) -> Array:
        """Of E[Q − α log π] in each state, by the actor's outputs."""

    @abstractmethod
    def usual_entropy(self, options: SACOptions, age: int) -> Array | float: ...

    def metrics(self, values: Array, alpha: float) -> dict[str, float]:
        return {
            "train/actor_loss": float(self.mean(alpha * self.log_probs - values).mean()),
            "train/entropy_loss": float(self.mean(self.log_probs).mean()),
            "train/ent_coef": alpha,
        }


class AllActions(Choices):
    """The exact sum over `Discrete` actions."""

    entropy_unit = 1 / 3

    def __init__(self, logits: Array) -> None:
        self._is_legal, log_probs = logits > ILLEGAL_LOGIT, log_softmax(logits)
        self._probabilities = np.exp(log_probs)
        self.log_probs = np.where(self._is_legal, log_probs, 0)

    def mean(self, terms: Array) -> Array:
        return np.asarray((self._probabilities * terms).sum(axis=1))

    def gradient(self, values: Array, slopes: Any, alpha: float, pull: float = 0.0) -> Array:
        gains = values - alpha * self.log_probs
        return np.asarray(self._probabilities * (gains - self.mean(gains)[:, None]))

    def usual_entropy(self, options: SACOptions, age: int) -> Array:
        return np.asarray(ENTROPY_SHARE * np.log(self._is_legal.sum(axis=1)))


class DrawnActions(Choices):
    """One draw a = tanh(μ + σ ε) for each state, in half ranges. The gradient holds ε fixed."""

    actions: Array

    def __init__(self, outputs: Array, noise: Array, codec: ActionCodec) -> None:
        means, log_stds = outputs[:, : codec.n_outputs], outputs[:, codec.n_outputs :]
        self._offsets, self._half_ranges = np.exp(log_stds) * noise, codec.half_ranges
        self.actions, self.entropy_unit = codec.to_unit(means + self._offsets), codec.n_outputs
        self._bends = 1 - self.actions**2
        densities = noise**2 / 2 + log_stds + np.log((self._bends + 1e-6) / codec.half_ranges)
        self.log_probs = -(densities + log(2 * pi) / 2).sum(axis=1, keepdims=True)

    def mean(self, terms: Array) -> Array:
        return terms[:, 0]

    def gradient(self, values: Array, slopes: Any, alpha: float, pull: float = 0.0) -> Array:
        """`pull` draws the means to the middle of their range, in units of the usual ∂Q/∂a."""
        by_actions = slopes - alpha * 2 * self.actions / (self._bends + 1e-6)
        by_means = by_actions * self._bends / self._half_ranges
        by_log_stds = by_means * self._offsets + alpha
        if pull:
            unbent = np.arctanh(self.actions.clip(-0.999, 0.999)) / self._half_ranges
            by_means = by_means - pull * np.sqrt((slopes**2).mean()) * unbent
        return np.hstack([by_means, by_log_stds])

    def usual_entropy(self, options: SACOptions, age: int) -> float:
        return options.box_entropy(age, len(self._half_ranges))


class Temperature:
    """α, which rises while the entropy is under its target, and falls while it is above.

    Unless its first value is given, it is kept as a share of the values' spread, so that it
    follows the rewards' units.
    """

    def __init__(self, options: SACOptions, scale: ValueScale, age: Callable[[], int]) -> None:
        self._options, self._scale, self._first = options, scale, options.first_temperature
        usual = FIRST_TEMPERATURE if options.is_tuned else 1.0
        self._log = nn.ParameterList([torch.tensor([log(self._first or usual)])])
        self._weights, self._adam = Weights(self._log), TorchRule(torch.optim.Adam)
        self._ceiling, self._age = inf, age

    @property
    def value(self) -> float:
        """In the env's reward units, or 0 until those have been seen."""
        if not self._options.learns_temperature:
            return float(self._options.ent_coef)
        unit = 1.0 if self._first else self._scale.read()[1] * self._scale.is_known
        return exp(self._log[0].item()) * unit

    @property
    def step_unit(self) -> float:
        """Over α, the actor's loss is a KL divergence, which natural steps can settle on."""
        least = LEAST_TEMPERATURE * self._scale.read()[1]
        return max(self.value, least) if self._options.is_tuned else 1.0

    def _target(self, choices: Choices) -> Any:
        given = self._options.target_entropy
        if given != "auto":
            return given
        return np.minimum(choices.usual_entropy(self._options, self._age()), self._ceiling)

    def limit_entropy(self, choices: Choices | None) -> None:
        """A taught policy keeps the entropy that it came with. None lifts the limit."""
        if choices is None:
            self._ceiling = inf
        elif self._ceiling == inf:
            self._ceiling = -float(choices.mean(choices.log_probs).mean())

    def usual_bonus(self, choices: Choices) -> Any:
        """Taken off each step's bonus, which would else pay for long or short episodes."""
        is_centered = self._options.is_tuned and self._options.learns_temperature
        return self.value * self._target(choices) if is_centered else 0.0

    def learn(self, choices: Choices, learning_rate: float, share: float = 1.0) -> None:
        """By Adam, or beside natural steps by this share of a step of bounded length."""
        if not self._options.learns_temperature:
            return
        shortfall = float((choices.mean(choices.log_probs) + self._target(choices)).mean())
        if not self._options.is_tuned:
            self._adam.step(self._weights, np.array([shortfall], "f"), learning_rate, None)
        elif shortfall > 0 or self._log[0].item() > log(LEAST_TEMPERATURE):
            step = share * TEMPERATURE_RATE * min(1, max(-1, shortfall / choices.entropy_unit))
            self._weights.add(np.array([step], "f"))

    def state_dict(self) -> dict[str, Any]:
        return {"log": self._log[0].item(), "adam": self._adam.state, "ceiling": self._ceiling}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._log[0].data.fill_(state["log"])
        self._adam.state, self._ceiling = state["adam"], state.get("ceiling", inf)
