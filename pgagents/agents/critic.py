"""The learned value function: V(s), or Q(s, ·)."""

from math import sqrt
from typing import Any

import numpy as np
import torch
from torch import nn

from pgagents.agents import defaults
from pgagents.agents.acting import network_inputs
from pgagents.agents.options import Options
from pgagents.agents.replay import Replay
from pgagents.agents.stepping import Optimizer
from pgagents.arrays import Array
from pgagents.envs import Observed, Rollout
from pgagents.estimators import explained_variance
from pgagents.logger import Logger
from pgagents.moments import Moments
from pgagents.networks import Network
from pgagents.optim import Probe
from pgagents.optim.natural import WIDEST_FULL_FACTOR
from pgagents.policies import BasePolicy


class Critic:
    """Values are in the env's units. `actions` picks one of each state's Q values."""

    def __init__(
        self, policy: BasePolicy, options: Options, rng: np.random.Generator, logger: Logger
    ) -> None:
        self._policy, self._rng, self._logger = policy, rng, logger
        replays = options.optimizer != "sgd" and not options.single_step_option
        self._replay = Replay(rng, options.REPLAY_STEPS) if replays else None
        self.network = Network(policy, "critic")
        self.is_plain = options.optimizer == "sgd"
        """Whether updates are the bare formula: w ← w + α (target − V) ∇V."""
        rates = (options.critic_learning_rate, options.learning_rate)
        size = next((r for r in rates if r is not None), None)
        if size is None:
            named = {"natural": defaults.CRITIC_STEP_KL, **defaults.CRITIC_RATES}
            size = named.get(str(options.optimizer), defaults.LEARNING_RATE)
        self.optimizer = Optimizer(self.network, options, size, defaults.CRITIC_NATURAL)
        self._targets = Moments()

    def all_values(self, seen: Observed) -> Array:
        """(N, 1) for V, (N, number of actions) for Q."""
        mean, spread = self._policy.value_scale.tolist()
        outputs = self.network.run(network_inputs(self._policy, seen))
        values: Array = outputs.astype(np.float64) * spread + mean
        return values

    @property
    def spread(self) -> float:
        """One unit of the network's output, in the env's units."""
        return float(self._policy.value_scale.tolist()[1])

    def values(self, seen: Observed, actions: Array | None = None) -> Array:
        values: Array = self.all_values(seen)[_chosen(actions)]
        return values

    def final_values(self, rollout: Rollout, actions: Array | None = None) -> Array:
        """The value after each segment: 0 where the episode terminated, and only there."""
        return np.where(rollout.terminated, 0.0, self.values(rollout.final, actions))

    def gradient(self, seen: Observed, actions: Array | None = None) -> Array:
        """∇ of the network's output at one state."""
        tape = self.network.record(network_inputs(self._policy, seen))
        return tape.backward(_at_chosen(1.0, tape.outputs, actions), False).gradient

    def features(self, seen: Observed) -> Array | None:
        """What the last linear layer reads, if that is cheap to get and to regress on."""
        if defaults.is_costly(self.network):
            return None
        tape = self.network.record(network_inputs(self._policy, seen))
        taps = tape.backward(np.ones_like(tape.outputs), True).taps
        last = max(taps, key=lambda tap: tap.weight.start, default=None)
        if last is None or len(last.inputs) != len(seen.rows):
            return None
        return last.inputs if last.inputs.shape[1] <= WIDEST_FULL_FACTOR else None

    def fit(
        self,
        seen: Observed,
        values: Array,
        targets: Array,
        actions: Array | None = None,
        divisor: float = 0,
    ) -> None:
        """Take a few steps on recent targets, or for the bare formula one on these."""
        self.log(values, targets)
        self.rescale(targets)
        if self._replay is None:
            self.regress(seen, targets, actions, divisor)
            return
        self._replay.add(seen, targets, actions, self._targets.count)
        for _ in range(defaults.critic_steps(self.network, len(targets))):
            self.regress(*self._replay.sample())

    def regress(
        self, seen: Observed, targets: Array, actions: Array | None = None, divisor: float = 0
    ) -> Array:
        """One step down ½ Σ (target − V)² over `divisor`, by default the number of targets.

        Returns each target − V from before the step.
        """
        mean, spread = self._policy.value_scale.tolist()
        inputs = network_inputs(self._policy, seen)
        tape, chosen = self.network.record(inputs), _chosen(actions)
        gaps: Array = (targets - mean) / spread - tape.outputs[chosen]
        errors = gaps / (divisor or len(targets))

        def fisher() -> Any:
            noise = self._rng.choice((-1.0, 1.0), len(targets))
            return tape.backward(_at_chosen(noise, tape.outputs, actions), True)

        def divergence() -> float:
            return float(((self.network.run(inputs) - tape.outputs)[chosen] ** 2).mean() / 2)

        gradient = tape.backward(_at_chosen(errors, tape.outputs, actions), False).gradient
        probe = Probe(len(targets), fisher, None if self.network.is_fast else divergence)
        self.optimizer.ascend(gradient, probe)
        return gaps * float(spread)

    def rescale(self, targets: Array) -> None:
        """Move the output scale to the targets' running moments, and keep the values as they are.

        Step sizes then mean the same whatever the units of the reward (van Hasselt et al., 2016).
        """
        if self.is_plain:
            return
        moments, head = self._targets, self._output_layer()
        old_mean, old_spread = self._policy.value_scale.tolist()
        is_first = (old_mean, old_spread, moments.mean, moments.variance) == (0, 1, 0, 0)
        moments.update(targets, defaults.SCALE_MEMORY)
        has_bias = head is None or head.bias is not None
        mean = float(moments.mean) if has_bias else 0.0
        spread = sqrt(moments.variance + max(1e-4 * mean**2, (moments.mean - mean) ** 2)) or 1.0
        if max(abs(mean - old_mean), abs(spread - old_spread)) < defaults.SCALE_SLACK * spread:
            return
        self._policy.value_scale.copy_(torch.tensor([mean, spread], dtype=torch.float64))
        if head is not None and not is_first:
            head.weight.data.mul_(old_spread / spread)
            if has_bias:
                head.bias.data.mul_(old_spread / spread).add_((old_mean - mean) / spread)

    def _output_layer(self) -> nn.Linear | None:
        layer = self._policy.critic
        while isinstance(layer, nn.Sequential):
            *_, layer = layer
        return layer if isinstance(layer, nn.Linear) else None

    def log(self, values: Array, targets: Array) -> None:
        self._logger.defer(
            "critic",
            lambda: {
                "train/value_loss": float(((targets - values) ** 2).mean()),
                "train/explained_variance": explained_variance(values, targets),
            },
        )

    def state(self) -> dict[str, Any]:
        replay = self._replay and self._replay.columns
        moments = vars(self._targets)
        return {"optimizer": self.optimizer.state(), "targets": moments, "replay": replay}

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizer.restore(state["optimizer"])
        self._targets = Moments(**state["targets"])
        if self._replay is not None:
            self._replay.columns = state["replay"] or []


def _chosen(actions: Array | None) -> Any:
    return (slice(None), 0) if actions is None else (np.arange(len(actions)), actions)


def _at_chosen(values: Array | float, outputs: Array, actions: Array | None) -> Array:
    """An array like `outputs`, holding `values` at the chosen outputs."""
    whole = np.zeros(outputs.shape, np.float32)
    whole[_chosen(actions)] = values
    return whole
