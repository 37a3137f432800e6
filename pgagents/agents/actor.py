"""The policy gradient: θ ← θ + α Σ_t w_t ∇log π(a_t|s_t), for any weights w."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from pgagents.agents import defaults
from pgagents.agents.acting import network_inputs
from pgagents.agents.novelty import NoveltySeeker
from pgagents.agents.options import Options
from pgagents.agents.stepping import Optimizer
from pgagents.arrays import Array
from pgagents.envs import Observed, Rollout
from pgagents.logger import Logger
from pgagents.moments import Moments
from pgagents.networks import Backprop, Network, Tape
from pgagents.networks.unroll import unroll
from pgagents.optim import Probe
from pgagents.policies import BasePolicy


class PolicyPass(NamedTuple):
    """π at some steps of a rollout, ready to be differentiated."""

    seen: Observed
    actions: Array
    time_weights: Array | float
    """γ^t for the start-state objective, and otherwise 1."""
    inputs: Array
    outputs: Array
    tape: Tape


class Actor:
    def __init__(
        self, policy: BasePolicy, options: Options, rng: np.random.Generator, logger: Logger
    ) -> None:
        self._policy, self._options, self._rng, self._logger = policy, options, rng, logger
        self._advantages = Moments()
        self._cut_offset = 0
        self.novelty = NoveltySeeker(policy.observation_codec, options.seek_novelty)
        self.has_entropy_bonus = options.ent_coef > 0
        self.distribution = policy.action_codec.distribution
        self.network = Network(policy, "actor", input_gradients=policy.state_size > 0)
        rate = options.learning_rate
        if rate is None:
            rate = defaults.ACTOR_RATES.get(str(options.optimizer), defaults.LEARNING_RATE)
        self.optimizer = Optimizer(self.network, options, rate, defaults.ACTOR_NATURAL)

    def prepare(self, remaining: float, num_timesteps: int, n_updates: int) -> None:
        """Follow the schedules, before an update."""
        if not n_updates and self._policy.scaler.moments.any():  # weights from another run
            self.novelty.stop()
        # Fixed cuts would always part some cues from their use; an odd stride visits every place.
        self._cut_offset = 13 * n_updates
        if self._options.optimizer == "natural":
            usual = defaults.step_kl(num_timesteps) * self._options.KL_SHARE
            self.optimizer.size = self._options.step_kl or usual
            self._logger.record("train/step_kl", self.optimizer.size)
        else:
            self.optimizer.set_progress(remaining)
            self._logger.record("train/learning_rate", self.optimizer.size)

    def evaluate(self, rollout: Rollout, steps: Array | slice = slice(None)) -> PolicyPass:
        """Run the policy, as it is now, on these steps."""
        seen = rollout.seen.select(steps)
        inputs = network_inputs(self._policy, seen)
        if self._policy.state_size:
            continues = ~self.sequence_starts(rollout)[steps]
            continues &= np.diff(np.arange(rollout.n_steps)[steps], prepend=-2) == 1
            tape = unroll(self.network, inputs, self._policy.state_size, continues)
        else:
            tape = self.network.record(inputs)
        is_discounted = self._options.objective == "start_state"
        time_weights = self._options.gamma ** rollout.times[steps] if is_discounted else 1.0
        outputs = self._masked(tape.outputs, seen)
        return PolicyPass(seen, rollout.actions[steps], time_weights, inputs, outputs, tape)

    def scaled(self, advantages: Array, center: bool = False) -> Array:
        """Advantages over their running root mean square, if that option is on.

        One short episode's own moments would make a good and a bad episode look the same.
        """
        if not self._options.normalize_advantage:
            return advantages
        if center:
            advantages = advantages - advantages.mean()
        moments = self._advantages
        moments.update(advantages, defaults.SPREAD_MEMORY)
        return advantages / (sqrt(moments.variance + moments.mean**2) or 1.0)

    def sequence_starts(self, rollout: Rollout) -> Array:
        """Where each run of steps that the policy must see together begins."""
        if not self._policy.state_size:
            return np.ones(rollout.n_steps, bool)
        lengths = np.diff(rollout.last, prepend=-1)
        starts: Array = np.repeat(lengths > defaults.MEMORY_SPAN, lengths)
        starts &= (rollout.times + self._cut_offset) % defaults.MEMORY_SPAN == 0
        starts[(rollout.last + 1) % rollout.n_steps] = True
        return starts

    def _masked(self, outputs: Array, seen: Observed) -> Array:
        codec = self._policy.action_codec
        return codec.apply_masks(outputs, seen.masks) if seen.masks.size else outputs

    def gradient(self, pi: PolicyPass, weights: Array, entropy_weight: float = 1.0) -> Array:
        """∇ Σ_t [w_t log π(a_t|s_t) + ent_coef · H(π(·|s_t))], each term times its time weight."""
        by_outputs = self.distribution.score(pi.outputs, pi.actions) * weights[:, None]
        if bonus := self._options.ent_coef * entropy_weight:
            by_outputs += bonus * self.distribution.entropy_gradient(pi.outputs)
        if not isinstance(pi.time_weights, float):
            by_outputs *= pi.time_weights[:, None]
        return pi.tape.backward(by_outputs.astype(np.float32), False).gradient

    def ascend(self, pi: PolicyPass, weights: Array, divisor: int | None = None) -> None:
        """One step up that gradient over `divisor`, which is the number of steps if left out."""
        # A natural step is measured against the Fisher matrix of one step.
        if divisor is None or self._options.optimizer == "natural":
            divisor = len(weights)
        stride = 1 if self._policy.state_size else -(-len(weights) // defaults.PROBE_SIZE)
        sample = slice(None, None, stride)
        probe = Probe(
            len(weights[sample]),
            lambda: self._fisher(pi, sample),
            lambda: self._divergence(pi, sample),
        )
        self.optimizer.ascend(self.gradient(pi, weights) / divisor, probe)
        self.log(pi, weights)

    def _fisher(self, pi: PolicyPass, sample: slice) -> Backprop:
        """The Fisher matrix is the covariance of the score of freshly drawn actions."""
        tape = pi.tape if sample.step == 1 else self.network.record(pi.inputs[sample])
        outputs = pi.outputs[sample]
        actions = self.distribution.sample(
            outputs, self.distribution.noise(self._rng, len(outputs))
        )
        return tape.backward(self.distribution.score(outputs, actions), True)

    def _divergence(self, pi: PolicyPass, sample: slice) -> float:
        outputs = self.network.run(np.ascontiguousarray(pi.inputs[sample]))
        outputs = self._masked(outputs[:, : pi.outputs.shape[1]], pi.seen.select(sample))
        return float(self.distribution.kl(pi.outputs[sample], outputs).mean())

    def log(self, pi: PolicyPass, weights: Array) -> None:
        self._logger.defer("actor", lambda: self._metrics(pi, weights))

    def _metrics(self, pi: PolicyPass, weights: Array) -> dict[str, float]:
        log_probs = self.distribution.log_prob(pi.outputs, pi.actions)
        metrics = {
            "train/policy_loss": -float((weights * log_probs).mean()),
            "train/entropy_loss": -float(self.distribution.entropy(pi.outputs).mean()),
        }
        log_stds = pi.outputs[:, self._policy.n_outputs :]
        return metrics | ({"train/std": float(np.exp(log_stds).mean())} if log_stds.size else {})

    def state(self) -> dict[str, Any]:
        return {
            "optimizer": self.optimizer.state(),
            "advantages": vars(self._advantages),
            "novelty": self.novelty.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizer.restore(state["optimizer"])
        self._advantages = Moments(**state["advantages"])
        self.novelty.restore(state["novelty"])
