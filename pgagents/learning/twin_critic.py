"""Two Q networks, each with a slow copy that gives the targets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from pgagents.arrays import Array
from pgagents.envs import Batch, Observed
from pgagents.learning.critic import Critic, least_squares_step
from pgagents.learning.stepping import Optimizer
from pgagents.networks import Network
from pgagents.networks.weights import is_viewable, view
from pgagents.policies import BasePolicy

PESSIMISM = 0.25


class TwinCritic(Critic):
    """Q(s, ·) for `Discrete` actions, and else Q(s, a) with `a` from −1 to 1.

    `actions` is such an `a`, or None for all `Discrete` ones. Values have shape (N, 1) or (N, n).
    """

    saved = ("optimizer", "second", "scale")
    network_name = "critic.0"

    def __init__(self, policy: BasePolicy, options: Any, *parts: Any) -> None:
        super().__init__(policy, options, *parts)
        self._policy, self.is_by_action = policy, not policy.n_action_inputs
        self._is_tuned = options.design == "tuned"
        self._pessimism = PESSIMISM if self._is_tuned else 0.5
        self.second = Optimizer(Network(policy, "critic.1"), options, *options.critic_steps())
        self.optimizers.append(self.second)
        self._targets = [Network(policy, f"critic.{index}") for index in (2, 3)]
        self._slopes = [Network(policy, f"critic.{index}", True, frozen=True) for index in (0, 1)]
        self.follow_network()

    @staticmethod
    def n_outputs(action_space: spaces.Space[Any]) -> int:
        return int(action_space.n) if isinstance(action_space, spaces.Discrete) else 1

    def follow_network(self) -> None:
        super().follow_network()
        for network in self._targets + self._slopes:
            network.refresh_for_training()
        modules: Any = self._policy.critic
        pairs = zip(modules[:2].parameters(), modules[2:].parameters(), strict=True)
        self._pairs = [
            (view(a), view(b)) if is_viewable(a) and is_viewable(b) else (a.data, b.data)
            for a, b in pairs
        ]

    def _inputs(self, seen: Observed, actions: Array | None) -> Array:
        features = seen.inputs(self._codec)
        return features if actions is None else np.concatenate((features, actions), -1, dtype="f")

    def _lower(self, networks: list[Network], inputs: Array, pessimism: float) -> Array:
        """With a pessimism of ½, the smaller of the two."""
        first, second = (network.run(inputs).astype(np.float64) for network in networks)
        mean, spread = self.scale.read()
        return mean + spread * ((first + second) / 2 - pessimism * abs(first - second))

    def target_values(self, seen: Observed, actions: Array | None) -> Array:
        return self._lower(self._targets, self._inputs(seen, actions), self._pessimism)

    def current_values(self, seen: Observed, actions: Array | None) -> Array:
        networks = [optimizer.network for optimizer in self.optimizers]
        return self._lower(networks, self._inputs(seen, actions), self._pessimism)

    def values_and_slopes(
        self, seen: Observed, actions: Array | None, turn: int
    ) -> tuple[Array, Any]:
        """Q and ∂Q/∂a. That of the smaller Q in each state, or with natural steps each in turn."""
        if actions is None:
            return self.current_values(seen, None), None
        inputs, (mean, spread) = self._inputs(seen, actions), self.scale.read()
        networks = [self._slopes[turn % 2]] if self._is_tuned else self._slopes
        tapes = [network.record(inputs) for network in networks]
        outputs = np.hstack([tape.outputs for tape in tapes])
        is_used = (outputs.argmin(axis=1)[:, None] == np.arange(len(tapes))).astype(np.float32)
        by_inputs: Any = [x.backward(is_used[:, [i]], False) for i, x in enumerate(tapes)]
        slopes = sum(x.input_gradient[:, -actions.shape[1] :] for x in by_inputs)
        return mean + spread * outputs.min(axis=1, keepdims=True), spread * slopes

    def learn(self, batch: Batch, targets: Array, discounts: Array) -> None:
        """One step of each network down ½ (target − Q)²."""
        if not self.scale.is_known and (slack := (1 - discounts).sum()):
            # Values start at the best constant, so that a constant in the rewards changes nothing.
            shift = targets.sum() / slack
            self.scale.shift(shift)
            targets = targets + discounts * shift
        self.scale.follow(targets)
        mean, spread = self.scale.read()
        actions = None if self.is_by_action else self._policy.action_codec.to_unit(batch.actions)
        inputs, chosen = self._inputs(batch.seen, actions), self._chosen(batch.actions)
        arguments = inputs, chosen, (targets - mean) / spread, len(targets), self._rng
        gaps = [spread * least_squares_step(x, *arguments) for x in self.optimizers]
        self._logger.defer("critic", lambda: {"train/critic_loss": float(np.square(gaps).mean())})

    def move_targets(self, tau: float) -> None:
        """w̄ ← w̄ + τ (w − w̄)."""
        for weights, target in self._pairs:
            target += tau * (weights - target)

    def state_values(self, seen: Observed, outputs: Callable[[], Array]) -> Any:
        if self.is_by_action:
            return super().state_values(seen, outputs)
        codec = self._policy.action_codec
        return self.current_values(seen, codec.to_unit(outputs()[..., : codec.n_outputs]))[..., 0]

    def all_values(self, seen: Observed) -> Array:
        return self.current_values(seen, None)
