"""The learned value function: V(s), or Q(s, ·)."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from pgagents.arrays import Array, Vector
from pgagents.envs import Batch, Observed
from pgagents.estimators import discounted_sums, explained_variance, td_errors
from pgagents.learning import defaults
from pgagents.learning.additions import Additions
from pgagents.learning.options import Options
from pgagents.learning.passes import ALL, Index
from pgagents.learning.recent import RecentSteps
from pgagents.learning.rules import Probe
from pgagents.learning.stepping import Optimizer
from pgagents.learning.value_scale import ValueScale
from pgagents.logger import Logger
from pgagents.networks import Network
from pgagents.policies import BasePolicy
from pgagents.spaces.distributions import log_softmax
from pgagents.stateful import Stateful


class Critic(Stateful):
    """V(s). Values and targets are in the env's units."""

    saved: ClassVar[tuple[str, ...]] = ("optimizer", "scale", "_recent", "_n_steps")
    network_name = "critic"
    is_by_action = False
    plans_ahead = False
    """Whether it needs the action that follows each batch."""

    def __init__(
        self,
        policy: BasePolicy,
        options: Options,
        rng: np.random.Generator,
        logger: Logger,
        additions: Additions,
    ) -> None:
        self._codec, self._rng, self._logger = policy.observation_codec, rng, logger
        self._additions, self._recent, self._n_steps = additions, RecentSteps(), 0
        self._reviewed: tuple[Array, Array, Array] | None = None
        self.replays = options.optimizer != "sgd" and not options.single_step_option
        """Whether it is fitted to the latest steps, instead of taking one step on each batch."""
        self.network, self.scale = Network(policy, self.network_name), ValueScale(policy, options)
        self.optimizer = Optimizer(self.network, options, *options.critic_steps())
        self.optimizers = [self.optimizer]

    @staticmethod
    def n_outputs(action_space: spaces.Space[Any]) -> int:
        return 1

    def values(self, batch: Batch, steps: Index = ALL) -> Array:
        """V(s_t) at these steps."""
        return self._pick(batch.seen.select(steps), batch.actions[steps])

    def final_values(self, batch: Batch) -> Array:
        """The value after each segment: 0 where the episode terminated, and only there."""
        return np.where(batch.terminated, 0.0, self._pick(batch.final, batch.final_actions))

    def appraise(self, batch: Batch) -> tuple[Array, Array]:
        """`values` and `final_values`. A costly critic reuses those of its `review`."""
        reviewed, self._reviewed = self._reviewed, None
        if reviewed and reviewed[0] is batch.seen.rows:
            return reviewed[1:]
        return self.values(batch), self.final_values(batch)

    def fit(self, batch: Batch, targets: Array) -> None:
        """Learn these targets: by one step with `"sgd"`, and otherwise by several, on samples."""
        if self.replays:
            self.log(self.values(batch), targets)
            self.study(batch, targets)
        else:
            self.take_step(batch, targets)

    def all_values(self, seen: Observed) -> Array:
        """(N, 1) for V, (N, number of actions) for Q."""
        mean, spread = self.scale.read()
        values: Array = self.network.run(seen.inputs(self._codec)).astype(np.float64)
        return np.asarray(values * spread + mean)

    def state_values(self, seen: Observed, outputs: Callable[[], Array]) -> Any:
        """V(s), given a way to get the policy's outputs there."""
        values = self.all_values(seen)
        if self.is_by_action:
            values = values * np.exp(log_softmax(outputs().astype(np.float64)))
        return values.sum(axis=-1)

    def follow_network(self) -> None:
        for optimizer in self.optimizers:
            optimizer.follow_network()

    def forget_steps(self) -> None:
        self._recent.clear()
        self._n_steps = 0
        self.scale.restart()
        for optimizer in self.optimizers:
            optimizer.restart()

    def _pick(self, seen: Observed, actions: Array) -> Array:
        values: Array = self.all_values(seen)[self._chosen(actions)]
        return values

    def _chosen(self, actions: Array) -> Any:
        return (np.arange(len(actions)), actions) if self.is_by_action else (ALL, 0)

    def review(self, batch: Batch, gamma: float, trace_decay: float) -> tuple[Batch, Array]:
        """Add a batch to the latest steps. Returns those, and their λ-returns worked out anew."""
        n_new, self._n_steps = batch.n_steps, self._n_steps + batch.n_steps
        limit = defaults.replay_steps(self.network, batch, self._n_steps)
        actions = batch.actions if self.is_by_action else np.zeros(n_new, np.int32)
        slim = {"seen": batch.seen.unmasked(), "final": batch.final.unmasked(), "actions": actions}
        batch = self._recent.extend(batch._replace(**slim), limit - n_new)  # type: ignore[arg-type]

        values, finals = self.values(batch), self.final_values(batch)
        errors = td_errors(batch.rewards, values, gamma, batch.last, finals)
        slopes = np.full(len(errors), 1 - gamma)
        slopes[batch.last[batch.terminated]] = 1.0
        if shift := sum(addition.value_shift(errors, slopes) for addition in self._additions):
            values, errors = values + shift, errors - shift * slopes
            finals = finals + shift * ~batch.terminated
            self.scale.shift(shift)
        if defaults.is_costly(self.network):
            self._reviewed = batch.seen.rows, values, finals
        targets = values + discounted_sums(errors, gamma * trace_decay, batch.last)
        self.log(values[-n_new:], targets[-n_new:])
        return batch, targets

    def study(self, batch: Batch, targets: Array, weight: float = 1.0) -> None:
        """Take several steps, each on a sample of the targets, with the loss so weighted."""
        self.scale.follow(targets)
        size = min(len(targets), defaults.CRITIC_SAMPLES)
        for _ in range(defaults.critic_steps(self.network, int(np.count_nonzero(batch.is_new)))):
            steps = self._rng.integers(len(targets), size=size) if size < len(targets) else ALL
            self.regress(batch, targets[steps], steps, size / weight)

    def take_step(
        self, batch: Batch, targets: Array, steps: Index = ALL, divisor: float = 0
    ) -> None:
        self.scale.follow(targets)
        self.log(targets - self.regress(batch, targets, steps, divisor), targets)

    def regress(
        self, batch: Batch, targets: Array, steps: Index = ALL, divisor: float = 0
    ) -> Array:
        """One step down ½ Σ (target − V)² over `divisor`, by default the number of targets.

        Returns each target − V from before the step.
        """
        mean, spread = self.scale.read()
        inputs = batch.seen.select(steps).inputs(self._codec)
        chosen, divisor = self._chosen(batch.actions[steps]), divisor or len(targets)
        scaled = (targets - mean) / spread
        return (
            least_squares_step(self.optimizer, inputs, chosen, scaled, divisor, self._rng) * spread
        )

    def gradient(self, batch: Batch, step: slice) -> Vector:
        """∇ of the network's output at one step."""
        tape = self.network.record(batch.seen.select(step).inputs(self._codec))
        chosen = self._chosen(batch.actions[step])
        return tape.backward(_placed(1.0, tape.outputs, chosen), False).gradient

    def log(self, values: Array, targets: Array) -> None:
        self._logger.defer(
            "critic",
            lambda: {
                "train/value_loss": float(((targets - values) ** 2).mean()),
                "train/explained_variance": explained_variance(values, targets),
            },
        )


class QCritic(Critic):
    """Q(s, a) in the place of V(s), with a′ the action that is taken next."""

    is_by_action = plans_ahead = True

    @staticmethod
    def n_outputs(action_space: spaces.Space[Any]) -> int:
        if not isinstance(action_space, spaces.Discrete):
            raise ValueError(f'critic="q" needs Discrete actions, not {action_space}. See SAC.')
        return int(action_space.n)


def least_squares_step(
    optimizer: Optimizer,
    inputs: Array,
    chosen: Any,
    targets: Array,
    divisor: float,
    rng: np.random.Generator,
) -> Array:
    """Move the network's `chosen` outputs towards the targets. Returns the gaps before that."""
    network = optimizer.network
    tape = network.record(inputs)
    gaps: Array = targets - tape.outputs[chosen]

    def fisher() -> Any:
        noise = rng.choice((-1.0, 1.0), len(targets))
        return tape.backward(_placed(noise, tape.outputs, chosen), True)

    def divergence() -> float:
        few = slice(defaults.probe_size(network) // 2)
        is_chosen = _placed(1.0, tape.outputs, chosen)[few]
        squares = is_chosen * (network.run(inputs[few]) - tape.outputs[few]) ** 2
        return float(squares.sum() / is_chosen.sum() / 2)

    gradient = tape.backward(_placed(gaps / divisor, tape.outputs, chosen), False).gradient
    optimizer.ascend(
        gradient, Probe(len(targets), fisher, None if network.is_in_numpy else divergence)
    )
    return gaps


def _placed(values: Array | float, outputs: Array, chosen: Any) -> Array:
    whole = np.zeros(outputs.shape, np.float32)
    whole[chosen] = values
    return whole
