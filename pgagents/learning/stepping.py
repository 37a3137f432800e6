"""From the options to a step rule and a step size, for one network."""

from collections.abc import Mapping
from math import sqrt
from typing import Any

import torch

from pgagents import checks
from pgagents.arrays import Vector
from pgagents.learning.natural import NaturalRule, NaturalSettings
from pgagents.learning.options import Options, Schedule
from pgagents.learning.rules import BoundedRule, Probe, SgdRule, StepRule, TorchRule
from pgagents.networks import Network
from pgagents.stateful import KEEPS_EXPERIENCE

RULES: dict[str, type] = {
    "sgd": SgdRule,
    "bounded": BoundedRule,
    "adam": torch.optim.Adam,
    "rmsprop": torch.optim.RMSprop,
}


class Optimizer:
    """Clips a network's gradient and steps along it."""

    def __init__(
        self, network: Network, options: Options, size: Schedule, natural: NaturalSettings
    ) -> None:
        self.network, self._options, self._natural, self._schedule = network, options, natural, size
        self._rule, self._layout = self._create_rule(), self._current_layout()
        self._weights = network.weights
        self.size = 0.0
        """The learning rate, or for natural steps the KL divergence."""
        self.set_progress(1.0)

    def _create_rule(self) -> StepRule:
        choice: Any = self._options.optimizer
        if choice == "natural":
            return NaturalRule(self._natural)
        kind = RULES.get(choice, choice)
        return kind() if issubclass(kind, StepRule) else TorchRule(kind)

    def _current_layout(self) -> list[list[int]]:
        return [list(parameter.shape) for parameter in self.network.weights.parameters]

    def follow_network(self) -> None:
        """Start afresh if the user has changed which weights are trained."""
        self.network.refresh_for_training()
        if self._weights is not self.network.weights:
            state = self.state_dict()
            self._rule, self._layout = self._create_rule(), self._current_layout()
            self.load_state_dict(state)

    def restart(self) -> None:
        """Forget the curvature and the momentum."""
        self._rule = self._create_rule()

    def set_progress(self, remaining: float) -> None:
        if callable(self._schedule):
            self.size = checks.number("The learning_rate schedule", self._schedule(remaining), 0)
        else:
            self.size = self._schedule

    def ascend(self, gradient: Vector, probe: Probe | None = None) -> None:
        if not len(gradient):  # the whole network is frozen
            return
        if (limit := self._options.max_grad_norm) is not None:
            gradient = gradient * min(1.0, limit / (sqrt(gradient.dot(gradient)) + 1e-12))
        self._rule.step(self.network.weights, gradient, self.size, probe)

    def _kind(self) -> str:
        choice = self._options.optimizer
        return choice if isinstance(choice, str) else choice.__name__.lower()

    def state_dict(self) -> dict[str, Any]:
        rule = self._rule if KEEPS_EXPERIENCE.get() else self._create_rule()
        return {"kind": self._kind(), "layout": self._layout, "rule": rule.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._weights = weights = self.network.weights
        if (state["kind"], state["layout"]) == (self._kind(), self._layout):
            is_torchs = isinstance(self._rule, TorchRule)  # which moves its state itself
            self._rule.state = state["rule"] if is_torchs else weights.nearby(state["rule"])
