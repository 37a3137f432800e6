"""From the options to a step rule and a step size, for one network."""

from typing import Any

import numpy as np
import torch

from pgagents import checks
from pgagents.agents.options import Options, Schedule
from pgagents.arrays import Array
from pgagents.networks import Network
from pgagents.optim import BoundedRule, NaturalRule, Probe, SgdRule, StepRule, TorchRule
from pgagents.optim.natural import NaturalSettings

TORCH_OPTIMIZERS = {"adam": torch.optim.Adam, "rmsprop": torch.optim.RMSprop}


class Optimizer:
    """Clips a network's gradient and steps along it."""

    def __init__(
        self, network: Network, options: Options, size: Schedule, natural: NaturalSettings
    ) -> None:
        self._network, self._options, self._natural = network, options, natural
        self._schedule = size
        self._rule = self._create_rule()
        self._layout = self._current_layout()
        self.size = 0.0
        """The learning rate, or for natural steps the KL divergence."""
        self.set_progress(1.0)

    def _create_rule(self) -> StepRule:
        choice: Any = self._options.optimizer
        if choice == "natural":
            return NaturalRule(self._natural)
        if choice in ("sgd", "bounded"):
            return SgdRule() if choice == "sgd" else BoundedRule()
        return TorchRule(TORCH_OPTIMIZERS.get(choice, choice))

    def _current_layout(self) -> list[list[int]]:
        return [list(parameter.shape) for parameter in self._network.weights.parameters]

    def follow_network(self) -> None:
        """Start afresh if the user has changed which weights are trained."""
        self._network.refresh_for_training()
        if self._layout != self._current_layout():
            self._rule, self._layout = self._create_rule(), self._current_layout()

    def set_progress(self, remaining: float) -> None:
        if callable(self._schedule):
            self.size = checks.number("The learning_rate schedule", self._schedule(remaining), 0)
        else:
            self.size = self._schedule

    def ascend(self, gradient: Array, probe: Probe | None = None) -> None:
        if not len(gradient):  # the whole network is frozen
            return
        limit = self._options.max_grad_norm
        if limit is not None:
            gradient = gradient * min(1.0, limit / (float(np.linalg.norm(gradient)) + 1e-12))
        self._rule.step(self._network.weights, gradient, self.size, probe)

    def _kind(self) -> str:
        choice = self._options.optimizer
        return choice if isinstance(choice, str) else choice.__name__.lower()

    def state(self) -> dict[str, Any]:
        return {"kind": self._kind(), "layout": self._layout, "rule": self._rule.state}

    def restore(self, state: dict[str, Any]) -> None:
        if (state["kind"], state["layout"]) == (self._kind(), self._layout):
            self._rule.state = state["rule"]
