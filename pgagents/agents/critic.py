"""The learned value function: V(s), or Q(s, ·)."""

from contextlib import ExitStack
from math import sqrt
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import nn

from pgagents.agents import defaults
from pgagents.agents.acting import network_inputs
from pgagents.agents.options import Options
from pgagents.agents.replay import Steps
from pgagents.agents.stepping import Optimizer
from pgagents.arrays import Array
from pgagents.envs import Observed, Rollout
from pgagents.estimators import discounted_sums, explained_variance, td_errors
from pgagents.logger import Logger
from pgagents.moments import Moments
from pgagents.networks import Network
from pgagents.optim import Probe
from pgagents.policies import BasePolicy


class Lesson(NamedTuple):
    """Steps and their value targets; the last `n_new` are the latest batch."""

    steps: Steps
    targets: Array
    n_new: int


class Critic:
    """Values are in the env's units. `actions` picks one of each state's Q values."""

    def __init__(
        self, policy: BasePolicy, options: Options, rng: np.random.Generator, logger: Logger
    ) -> None:
        self._policy, self._rng, self._logger = policy, rng, logger
        self.replays = options.optimizer != "sgd" and not options.single_step_option
        """Whether it is fitted to the latest steps, instead of taking one step on each batch."""
        self._is_centered = options.design == "tuned" and defaults.CENTERS_VALUES
        self._replay: Steps | None = None
        self._n_steps = 0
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

    def fit(
        self,
        seen: Observed,
        values: Array,
        targets: Array,
        actions: Array | None = None,
        divisor: float = 0,
    ) -> None:
        """Take one step on these targets."""
        self.log(values, targets)
        self.rescale(targets)
        self.regress(seen, targets, actions, divisor)

    def review(
        self,
        rollout: Rollout,
        gamma: float,
        trace_decay: float,
        actions: Array | None = None,
        final_actions: Array | None = None,
    ) -> Lesson:
        """Add a batch to the latest steps, and work out the λ-return of each of those anew."""
        self._n_steps += rollout.n_steps
        steps = Steps.of(rollout, actions, final_actions)
        if self._replay is not None:
            limit = defaults.replay_steps(self.network, rollout.n_steps, self._n_steps)
            steps = self._replay.followed_by(steps, limit)
        self._replay, last = steps, np.flatnonzero(steps.is_last)

        values = self.values(steps.seen(), steps.actions)
        finals = np.where(steps.terminated, 0.0, self.values(steps.final, steps.final_actions))
        errors = td_errors(steps.rewards, values, gamma, last, finals)
        if self._is_centered:
            self._center(values, errors, gamma, last[steps.terminated])
        targets = values + discounted_sums(errors, gamma * trace_decay, last)
        self.log(values[-rollout.n_steps :], targets[-rollout.n_steps :])
        return Lesson(steps, targets, rollout.n_steps)

    def _center(self, values: Array, errors: Array, gamma: float, terminal: Array) -> None:
        """Add the constant to V, and to these arrays, that makes the mean TD error 0.

        Bootstrapping would take 1 / (1 − γ) rounds to learn it, and a constant added to all the
        rewards would drown their differences until then.
        """
        slopes = np.full(len(errors), 1 - gamma)
        slopes[terminal] = 1.0
        if shift := slopes.any() and errors.sum() / slopes.sum():
            values += shift
            errors -= shift * slopes
            self._policy.value_scale[0] += shift
            self._targets.mean += shift

    def study(self, lesson: Lesson, weight: float = 1.0) -> None:
        """Take several steps, each on a sample of a lesson's targets, with the loss so weighted."""
        steps, targets, n_new = lesson
        self.rescale(targets)
        size = min(len(targets), defaults.CRITIC_SAMPLES)
        for _ in range(defaults.critic_steps(self.network, n_new)):
            index = self._rng.integers(len(targets), size=size) if size < len(targets) else ...
            self.regress(steps.seen(index), targets[index], steps.actions[index], size / weight)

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
        moments = self._targets
        old_mean, old_spread = self._policy.value_scale.tolist()
        is_first = not moments.count and old_spread == 1
        moments.update(targets, max(defaults.SCALE_MEMORY, 10 * len(targets)))
        mean = float(moments.mean)
        least = (1e-9 if self._is_centered else 1e-2) * mean
        spread = sqrt(moments.variance + least**2) or 1.0
        if max(abs(mean - old_mean), abs(spread - old_spread)) < defaults.SCALE_SLACK * spread:
            return
        head = self._output_layer()
        if head is None and not is_first:  # nothing could make up for the change
            return
        if head is not None and head.bias is None:
            mean, spread = old_mean, sqrt(spread**2 + (mean - old_mean) ** 2)
        self._policy.value_scale.copy_(torch.tensor([mean, spread], dtype=torch.float64))
        if head is not None and not is_first:
            head.weight.data.mul_(old_spread / spread)
            if head.bias is not None:
                head.bias.data.mul_(old_spread / spread).add_((old_mean - mean) / spread)

    def _output_layer(self) -> nn.Linear | None:
        """The linear layer whose result the critic returns, if there is one."""
        layer: Any = self._policy.critic
        while type(layer) is nn.Sequential:
            *_, layer = layer
        if type(layer) is not nn.Linear:
            layer = self._last_layer_called()
        return layer if layer is not None and isinstance(layer.weight, nn.Parameter) else None

    def _last_layer_called(self) -> nn.Linear | None:
        critic, calls = cast(nn.Module, self._policy.critic), []
        width = self._policy.n_features + self._policy.state_size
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

    def log(self, values: Array, targets: Array) -> None:
        self._logger.defer(
            "critic",
            lambda: {
                "train/value_loss": float(((targets - values) ** 2).mean()),
                "train/explained_variance": explained_variance(values, targets),
            },
        )

    def state(self) -> dict[str, Any]:
        return {
            "optimizer": self.optimizer.state(),
            "targets": vars(self._targets),
            "replay": self._replay and list(self._replay),
            "steps": self._n_steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizer.restore(state["optimizer"])
        self._targets, self._n_steps = Moments(**state["targets"]), state["steps"]
        self._replay = Steps(*state["replay"]) if state["replay"] and self.replays else None


def _chosen(actions: Array | None) -> Any:
    return (slice(None), 0) if actions is None else (np.arange(len(actions)), actions)


def _at_chosen(values: Array | float, outputs: Array, actions: Array | None) -> Array:
    """An array like `outputs`, holding `values` at the chosen outputs."""
    whole = np.zeros(outputs.shape, np.float32)
    whole[_chosen(actions)] = values
    return whole
