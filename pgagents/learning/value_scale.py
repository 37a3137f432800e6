"""A critic's units. Steps then mean the same for rewards of any size (van Hasselt et al., 2016)."""

from contextlib import ExitStack
from math import sqrt
from typing import Any

import torch
from torch import nn

from pgagents.arrays import Array
from pgagents.learning.options import Options
from pgagents.moments import Moments
from pgagents.policies import BasePolicy
from pgagents.stateful import Stateful

MEMORY = 10_000  # targets that the scale averages over, or 10 batches if that is more
SLACK = 0.05  # how far it may lag, in spreads


class ValueScale(Stateful):
    """value = mean + spread · the network's output."""

    saved = ("_targets",)

    def __init__(self, policy: BasePolicy, options: Options) -> None:
        self._policy, self._targets = policy, Moments()
        self._is_fixed = options.design != "tuned" if policy.is_soft else options.optimizer == "sgd"
        self._least = 1e-9 if options.design == "tuned" else 1e-2

    def read(self) -> list[float]:
        """The mean and the spread."""
        return self._policy.value_scale.tolist()

    @property
    def is_known(self) -> bool:
        """False while it waits for its first targets."""
        return self._is_fixed or bool(self._targets.count)

    def restart(self) -> None:
        """Let the next targets outweigh all earlier ones."""
        self._targets.count = min(self._targets.count, 1)

    def shift(self, constant: float) -> None:
        """Add a constant to all values."""
        self._policy.value_scale[0] += constant
        self._targets.mean += constant

    def follow(self, targets: Array) -> None:
        """Move to the targets' running moments, and keep the values as they are."""
        if self._is_fixed:
            return
        moments = self._targets
        old_mean, old_spread = self.read()
        is_first = not moments.count and old_spread == 1
        moments.update(targets, max(MEMORY, 10 * len(targets)))
        mean = float(moments.mean)
        spread = sqrt(moments.variance + (self._least * mean) ** 2) or 1.0
        if max(abs(mean - old_mean), abs(spread - old_spread)) < SLACK * spread:
            return
        critics = self._policy.critics()
        heads = [head for critic in critics if (head := self._output_layer(critic)) is not None]
        if len(heads) < len(critics) and not is_first:  # nothing could make up for the change
            return
        if any(head.bias is None for head in heads):
            mean, spread = old_mean, sqrt(spread**2 + (mean - old_mean) ** 2)
        self._policy.value_scale.copy_(torch.tensor([mean, spread], dtype=torch.float64))
        for head in [] if is_first else heads:
            head.weight.data.mul_(old_spread / spread)
            if head.bias is not None:
                head.bias.data.mul_(old_spread / spread).add_((old_mean - mean) / spread)

    def _output_layer(self, critic: nn.Module) -> nn.Linear | None:
        """The linear layer whose result the critic returns, if there is one."""
        layer: Any = critic
        while type(layer) is nn.Sequential:
            *_, layer = layer
        if type(layer) is not nn.Linear:
            layer = self._last_layer_called(critic)
        return layer if layer is not None and isinstance(layer.weight, nn.Parameter) else None

    def _last_layer_called(self, critic: nn.Module) -> nn.Linear | None:
        policy, calls = self._policy, []
        width = policy.n_features + policy.state_size + policy.n_action_inputs
        inputs = (
            torch.linspace(-1, 1, 2 * width).view(2, width).to(self._policy.scaler.rescale.shift)
        )
        with ExitStack() as hooks, torch.no_grad():
            for layer in critic.modules():
                if type(layer) is nn.Linear:
                    note = layer.register_forward_hook(lambda x, _, y: calls.append((x, y.clone())))
                    hooks.enter_context(note)
            outputs = critic(inputs)
        is_returned = calls and torch.equal(calls[-1][1].flatten(), outputs.flatten())
        return calls[-1][0] if is_returned and outputs.any() else None
