"""The policy's steps: up Σ_t w_t ∇log π(a_t|s_t) for any weights w, or down any torch loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from pgagents.arrays import Array, Vector
from pgagents.envs import Batch, Observed
from pgagents.exploration.base import Stage
from pgagents.learning import defaults
from pgagents.learning.additions import default_additions
from pgagents.learning.options import Options
from pgagents.learning.passes import ALL, Index, PolicyGradient, PolicyPass, TorchPass
from pgagents.learning.recent import RecentBatches
from pgagents.learning.rules import Probe
from pgagents.learning.stepping import Optimizer
from pgagents.logger import Logger
from pgagents.networks import Backprop, Network, Tape
from pgagents.networks.unroll import unroll, unroll_in_torch
from pgagents.networks.weights import to_array
from pgagents.policies import BasePolicy
from pgagents.stateful import Stateful


class Actor(Stateful):
    """Both kinds of step include the entropy bonus of `ent_coef`, and the agent's `extra_loss`."""

    saved = ("optimizer", "additions", "_recent")

    def __init__(
        self, policy: BasePolicy, options: Options, rng: np.random.Generator, logger: Logger
    ) -> None:
        self._policy, self._options, self._rng, self._logger = policy, options, rng, logger
        self._cut_offset = self._timesteps = 0
        self.distribution = policy.action_codec.distribution
        self.network = Network(policy, "actor", policy.state_size > 0, policy.unsquashed_actor)
        self.additions = default_additions(policy, self.network, options)
        self.extra_loss: Callable[[TorchPass], Tensor] | None = None
        n_batches = options.batches_per_step(defaults.is_costly(self.network))
        self._recent = RecentBatches(n_batches)
        self.optimizer = Optimizer(self.network, options, *options.actor_steps(n_batches))

    def prepare(self, batch: Batch, stage: Stage, remaining: float, n_updates: int) -> None:
        """Follow the schedules, before an update."""
        options, self._timesteps = self._options, stage.timesteps
        # Fixed cuts would always part some cues from their use; an odd stride visits every place.
        self._cut_offset = 13 * n_updates
        for addition in self.additions:
            addition.prepare(batch, stage)
        if options.optimizer == "natural":
            usual = options.usual_kl(stage.timesteps, self._policy.action_codec)
            self.optimizer.size = options.step_kl or usual * self.additions.step_share
            self._logger.record("train/step_kl", self.optimizer.size)
        else:
            self.optimizer.set_progress(remaining)
            self._logger.record("train/learning_rate", self.optimizer.size)

    def forget_steps(self) -> None:
        self._recent.clear()
        self.optimizer.restart()

    def with_recent(self, batch: Batch) -> Batch:
        """The batch, after the earlier ones of `n_batches`."""
        is_steered = any(addition.replaces_advantages for addition in self.additions)
        return batch if is_steered else self._recent.add(batch)

    def evaluate(self, batch: Batch, steps: Index = ALL) -> PolicyPass:
        """Run the policy, as it is now, on these steps. This is the fast path."""
        seen = batch.seen.select(steps)
        inputs = seen.inputs(self._policy.observation_codec)
        if size := self._policy.state_size:
            tape = unroll(self.network, inputs, size, self._continues(batch, steps))
        else:
            tape = self.network.record(inputs)
        outputs, actions = self._masked(tape.outputs, seen), batch.actions[steps]
        return PolicyPass(batch, steps, seen, actions, outputs, tape, self.distribution)

    def ascend(self, gradient: PolicyGradient) -> None:
        """Take one step up `pi.grad_log_prob(weights)`. A natural step always uses its mean."""
        pi, weights, divisor = gradient
        if self._options.optimizer == "natural":  # its Fisher matrix is that of one step
            divisor = len(weights)
        flat = self.gradient(pi, weights) / divisor
        for addition in self.additions:
            addition.before_step(flat)
        if self.extra_loss:
            flat += self.extra_gradient(pi.batch, pi.steps)
        self.optimizer.ascend(flat, self.probe(pi.seen, pi.outputs, lambda: pi.tape))
        if self._options.design == "tuned":
            is_new = pi.batch.is_new[pi.steps]
            terms = pi.outputs[is_new], pi.actions[is_new], weights[is_new]
            for addition in self.additions:
                addition.after_step(*terms)
        self.log(pi, weights)

    def ascend_outputs(self, pi: PolicyPass, by_outputs: Array, divisor: float = 1.0) -> None:
        """Take one step up an objective over `divisor`, given its gradient by the outputs."""
        flat = pi.tape.backward((by_outputs / divisor).astype(np.float32), False).gradient
        if self.extra_loss:
            flat += self.extra_gradient(pi.batch, pi.steps) / divisor
        self.optimizer.ascend(flat, self.probe(pi.seen, pi.outputs, lambda: pi.tape))

    def forward(self, batch: Batch, steps: Index = ALL) -> TorchPass:
        """Run the policy in torch, to build a loss from."""
        seen, backend = batch.seen.select(steps), self.network.in_torch
        inputs = backend.tensor(seen.inputs(self._policy.observation_codec))
        if size := self._policy.state_size:
            outputs = unroll_in_torch(backend.call, inputs, size, self._continues(batch, steps))
        else:
            outputs = backend.call(inputs)
        if seen.masks.size:
            outputs = outputs + backend.tensor(self._masked(np.zeros(outputs.shape), seen))
        return TorchPass(batch, steps, outputs, self.distribution)

    def descend(self, pi: TorchPass, loss: Tensor) -> None:
        """Take one step down a loss that was built from `pi`, such as a mean over its steps."""
        total = loss + self.extra_loss(pi) if self.extra_loss else loss
        if self._options.ent_coef:
            total = total - self._options.ent_coef * pi.entropy.mean()
        seen, outputs = pi.batch.seen.select(pi.steps), pi.outputs.detach()
        probe = self.probe(seen, outputs, lambda: self.evaluate(pi.batch, pi.steps).tape)
        self.optimizer.ascend(-self.network.weights.gradient_of(total), probe)
        self._logger.record("train/policy_loss", loss.detach())

    def gradient(self, pi: PolicyPass, weights: Array, entropy_weight: float = 1.0) -> Vector:
        """∇ Σ_t [w_t log π(a_t|s_t) + ent_coef · H(π(·|s_t))], each term times γ^t if asked for."""
        by_outputs = self.distribution.score(pi.outputs, pi.actions) * weights[:, None]
        if bonus := self._options.ent_coef * entropy_weight:
            by_outputs += bonus * self.distribution.entropy_gradient(pi.outputs)
        for addition in self.additions:
            addition.add_bonus(pi.outputs, by_outputs)
        if self._options.objective == "start_state":
            by_outputs *= self._options.discount(self._timesteps) ** pi.batch.times[pi.steps, None]
        return pi.tape.backward(by_outputs.astype(np.float32), False).gradient

    def extra_gradient(self, batch: Batch, steps: Index = ALL) -> Vector:
        assert self.extra_loss
        return -self.network.weights.gradient_of(self.extra_loss(self.forward(batch, steps)))

    def probe(self, seen: Observed, outputs: Any, whole_tape: Callable[[], Tape]) -> Probe:
        """The curvature and the KL divergence at these outputs, on an even sample of the steps."""
        stride = (
            1 if self._policy.state_size else -(-len(outputs) // defaults.probe_size(self.network))
        )
        if stride > 1:
            seen, outputs = seen.select(slice(None, None, stride)), outputs[::stride]
        distribution, codec = self.distribution, self._policy.observation_codec

        def old() -> Array:
            return to_array(outputs) if isinstance(outputs, Tensor) else outputs

        def fisher() -> Backprop:  # the covariance of the score of freshly drawn actions
            tape = whole_tape() if stride == 1 else self.network.record(seen.inputs(codec))
            actions = distribution.sample(old(), distribution.noise(self._rng, len(outputs)))
            return tape.backward(distribution.score(old(), actions), True)

        def divergence() -> float:
            new = self.network.run(np.ascontiguousarray(seen.inputs(codec)))[:, : outputs.shape[1]]
            return float(distribution.kl(old(), self._masked(new, seen)).mean())

        return Probe(len(outputs), fisher, divergence)

    def sequence_starts(self, batch: Batch) -> Array:
        """Where each run of steps that the policy must see together begins."""
        if not self._policy.state_size:
            return np.ones(batch.n_steps, bool)
        lengths = np.diff(batch.last, prepend=-1)
        starts: Array = np.repeat(lengths > defaults.MEMORY_SPAN, lengths)
        starts &= (batch.times + self._cut_offset) % defaults.MEMORY_SPAN == 0
        starts[(batch.last + 1) % batch.n_steps] = True
        return starts

    def _continues(self, batch: Batch, steps: Index) -> Array:
        follows: Array = np.diff(np.arange(batch.n_steps)[steps], prepend=-2) == 1
        return follows & ~self.sequence_starts(batch)[steps]

    def _masked(self, outputs: Array, seen: Observed) -> Array:
        codec = self._policy.action_codec
        return codec.apply_masks(outputs, seen.masks) if seen.masks.size else outputs

    def log(self, pi: PolicyPass, weights: Array) -> None:
        self._logger.defer("actor", lambda: self._metrics(pi, weights))

    def _metrics(self, pi: PolicyPass, weights: Array) -> dict[str, float]:
        metrics = {
            "train/policy_loss": -float((weights * pi.log_prob).mean()),
            "train/entropy_loss": -float(self.distribution.entropy(pi.outputs).mean()),
        }
        log_stds = pi.outputs[:, self._policy.action_codec.n_outputs :]
        return metrics | ({"train/std": float(np.exp(log_stds).mean())} if log_stds.size else {})
