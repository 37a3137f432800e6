"""The policy gradient: θ ← θ + α Σ_t w_t ∇log π(a_t|s_t), for any weights w."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
import torch

from pgagents.agents import defaults
from pgagents.agents.acting import network_inputs
from pgagents.agents.novelty import NoveltySeeker
from pgagents.agents.options import Options
from pgagents.agents.reuse import Recent, RecentBatches
from pgagents.agents.stepping import Optimizer
from pgagents.arrays import Array
from pgagents.envs import Observed, Rollout
from pgagents.logger import Logger
from pgagents.moments import Moments
from pgagents.networks import Backprop, Network, Tape
from pgagents.networks.layers import AppendLogStd
from pgagents.networks.unroll import unroll
from pgagents.networks.weights import to_array
from pgagents.optim import Probe
from pgagents.policies import BasePolicy
from pgagents.policies.module import ModulePolicy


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
        self._cut_offset = self._timesteps = 0
        self._barrier = self._maturity = 0.0
        # A user's module may come trained, and would be pulled back towards even chances.
        self._has_barrier = options.design == "tuned" and not isinstance(policy, ModulePolicy)
        self._has_barrier &= not policy.action_codec.is_mean.all()
        self.has_entropy_bonus = options.ent_coef > 0
        self.distribution = policy.action_codec.distribution
        self.network = Network(policy, "actor", policy.state_size > 0, policy.unsquashed_actor)
        self.novelty = NoveltySeeker(policy, self.network, options.seek_novelty)
        rate = options.learning_rate
        if rate is None:
            rate = defaults.ACTOR_RATES.get(str(options.optimizer), defaults.LEARNING_RATE)
        n_batches = options.batches_per_step(defaults.is_costly(self.network))
        self._recent = RecentBatches(n_batches)
        natural = defaults.ACTOR_NATURAL
        if options.design != "tuned" or n_batches > 1:
            natural = natural._replace(momentum=0.0)
        self.optimizer = Optimizer(self.network, options, rate, natural)

    def recent(self, rollout: Rollout) -> Recent:
        """The batch that the policy has just played, after those that it learns from again."""
        if self.novelty.is_on:
            return Recent(rollout, rollout.n_steps)
        return self._recent.ending_with(rollout, lambda: self.log_probs(self.evaluate(rollout)))

    def log_probs(self, pi: PolicyPass) -> Array:
        log_probs: Array = self.distribution.log_prob(pi.outputs, pi.actions)
        return log_probs

    def prepare(
        self, remaining: float, num_timesteps: int, n_updates: int, is_taught: bool
    ) -> None:
        """Follow the schedules. `is_taught` says that the first weights were the user's."""
        self._timesteps, age = num_timesteps, self._options.PACE * num_timesteps
        self._maturity = age + is_taught * defaults.TAUGHT_STEPS
        if self._has_barrier:
            self._barrier = defaults.barrier(self._maturity, self._policy.action_codec)
        if is_taught:
            self.novelty.stop()
        # Fixed cuts would always part some cues from their use; an odd stride visits every place.
        self._cut_offset = 13 * n_updates
        if self._options.optimizer == "natural":
            usual = defaults.step_kl(age, self._policy.action_codec)
            usual *= self._options.KL_SHARE
            if is_taught and self._options.design == "tuned":
                usual *= defaults.caution(num_timesteps)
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
        time_weights: Any = 1.0
        if self._options.objective == "start_state":
            time_weights = self._options.discount(self._timesteps) ** rollout.times[steps]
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
        if self._barrier:
            by_outputs += self._barrier * self.distribution.barrier_gradient(pi.outputs)
        if not isinstance(pi.time_weights, float):
            by_outputs *= pi.time_weights[:, None]
        return pi.tape.backward(by_outputs.astype(np.float32), False).gradient

    def ascend(
        self,
        pi: PolicyPass,
        weights: Array,
        divisor: int | None = None,
        is_new: Array | slice = slice(None),
    ) -> None:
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
        gradient = self.gradient(pi, weights) / divisor
        log_std = self._part_with_log_std(gradient)
        self.optimizer.ascend(gradient, probe)
        if log_std is not None:
            # The means have moved towards the lucky ones of older actions, which would shrink σ.
            self._step_log_std(log_std, pi.outputs[is_new], pi.actions[is_new], weights[is_new])
        self.log(pi, weights)

    def _part_with_log_std(self, gradient: Array) -> torch.Tensor | None:
        """If log σ gets a step of its own, take it out of the gradient and return it."""
        if self._options.design == "tuned":
            for layer in self._policy.actor.modules():
                if isinstance(layer, AppendLogStd) and layer.log_std.weight.requires_grad:
                    gradient[self.network.weights.places[id(layer.log_std.weight)]] = 0.0
                    return layer.log_std.weight.data[:, 0]
        return None

    def _step_log_std(
        self, log_std: torch.Tensor, outputs: Array, actions: Array, weights: Array
    ) -> None:
        """A natural step, as log σ's Fisher information is 2, that stops at the floor."""
        if not len(weights):
            return
        scores = self.distribution.score(outputs, actions)[:, self._policy.n_outputs :]
        gradient = weights.dot(scores) / len(weights) + self._options.ent_coef
        share = sqrt(self._options.KL_SHARE)
        limit = sqrt((self._options.step_kl or defaults.FIRST_KL * self._options.KL_SHARE) / 2)
        step = (share * gradient / 2).clip(-limit, limit)
        init = self._policy.log_std_init
        least = defaults.least_log_std(init, self._maturity)
        floor = self._policy.first_log_stds() + least - init
        now = to_array(log_std)
        log_std.copy_(torch.from_numpy(np.maximum(now + step, np.minimum(floor, now))))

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
        log_probs = self.log_probs(pi)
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
            "recent": self._recent.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizer.restore(state["optimizer"])
        self._advantages = Moments(**state["advantages"])
        self.novelty.restore(state["novelty"])
        self._recent.restore(state["recent"])
