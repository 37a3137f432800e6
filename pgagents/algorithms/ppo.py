"""PPO: several epochs of minibatch steps on each batch, up a clipped objective."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pgagents import checks
from pgagents.agent.base import BaseAgent
from pgagents.algorithms.ppo_metrics import Minibatch, summarize
from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.estimators import clipped_surrogate, generalized_advantages, td_errors
from pgagents.learning import Steps, defaults
from pgagents.learning.options import BootstrapOptions, Schedule
from pgagents.learning.passes import Index
from pgagents.spaces import ActionCodec


@dataclass(kw_only=True)
class PPOOptions(BootstrapOptions):
    """`PPO`'s own keyword arguments."""

    HAS_RUNNING_SCALE = False

    batch_size: int | None = None
    """Steps in a minibatch. If left out: all of them for natural steps, and otherwise 512."""
    n_epochs: int = 2
    """Passes over each batch."""
    gae_lambda: float = defaults.GAE_LAMBDA
    """λ: 0 trusts the critic after one step, 1 not at all."""
    clip_range: Schedule = 0.2
    """ε, or a function of the share of this call's budget that remains."""
    vf_coef: float = 0.5
    """The weight of the critic's squared error."""
    target_kl: float | None = None
    """Stops a batch's epochs once the KL divergence from π_old passes 1.5 times this."""

    def kl_share(self, actions: ActionCodec) -> float:
        # A second epoch fits the noise of each action number too, and rushes into local optima.
        return defaults.PPO_KL_SHARE / defaults.blur(actions)

    def epsilon(self, remaining: float) -> float:
        if callable(self.clip_range):
            return checks.number("The clip_range schedule", self.clip_range(remaining), 0)
        return self.clip_range

    def check(self) -> None:
        self.check_if_given(checks.positive, "target_kl")
        self.check_if_given(checks.whole, "batch_size")
        self.n_epochs = checks.whole("n_epochs", self.n_epochs)
        self.gae_lambda = checks.number("gae_lambda", self.gae_lambda, 0, 1)
        if not callable(self.clip_range):
            self.clip_range = checks.positive("clip_range", self.clip_range)
        self.vf_coef = checks.positive("vf_coef", self.vf_coef)
        super().check()
        if self.batch_size is None and self.design != "tuned":
            self.batch_size = defaults.PPO_BATCH_SIZE


class PPO(BaseAgent[PPOOptions]):
    """Proximal policy optimisation (Schulman et al., 2017)."""

    options_class = PPOOptions

    def train(self, batch: Batch) -> None:
        """Steps up mean_t min(ρ_t A_t, clip(ρ_t, 1 ± ε) A_t), with ρ = π / π_old."""
        options, actor, critic, gamma = self.options, self.actor, self.critic, self.gamma
        if is_fitted_first := options.design == "tuned":
            critic.study(*critic.review(batch, gamma, options.gae_lambda), 2 * options.vf_coef)
        batch = actor.with_recent(batch)
        old, (values, finals) = actor.evaluate(batch), critic.appraise(batch)
        reuse = old.truncated_ratios()
        errors = td_errors(batch.rewards, values, gamma, batch.last, finals)
        advantages = generalized_advantages(errors, gamma, options.gae_lambda, batch.last, reuse)
        targets, weights = values + advantages, self.additions.reweigh(batch, advantages)
        if not is_fitted_first:
            critic.scale.follow(targets)
            critic.log(values, targets)

        records: list[Minibatch] = []
        epsilon = options.epsilon(self.learner.remaining)
        for epoch, steps in self._minibatches(batch):
            pi = actor.evaluate(batch, steps) if records or options.batch_size else old
            ratios = np.exp(pi.log_prob - old.log_prob[steps])
            standardized = reuse[steps] * self._standardized(weights[steps])
            surrogate, slopes = clipped_surrogate(ratios, standardized, epsilon)
            record = Minibatch(epoch, pi.outputs, ratios, surrogate, advantages[steps])
            records.append(record)
            if options.target_kl is not None and record.kl > 1.5 * options.target_kl:
                record.gaps = targets[steps] - critic.values(batch, steps)
                break
            actor.ascend(pi.grad_log_prob(slopes) / len(slopes))
            if not is_fitted_first:
                divisor = len(slopes) / (2 * options.vf_coef)
                record.gaps = critic.regress(batch, targets[steps], steps, divisor)
        coefficients = epsilon, options.vf_coef, options.ent_coef
        self.logger.defer("ppo", lambda: summarize(records, actor.distribution, *coefficients))

    def batch_plan(self) -> Steps:
        return Steps(self.options.n_steps)

    def _standardized(self, advantages: Array) -> Array:
        if not self.options.normalize_advantage or len(advantages) < 2:
            return advantages
        standardized: Array = (advantages - advantages.mean()) / (advantages.std(ddof=1) or 1.0)
        return standardized

    def _minibatches(self, batch: Batch) -> Iterator[tuple[int, Index]]:
        """Shuffled steps. A recurrent policy's sequences are shuffled whole."""
        if self.options.batch_size is None:
            yield from ((epoch, slice(None)) for epoch in range(self.options.n_epochs))
            return
        sequences = np.cumsum(self.actor.sequence_starts(batch)) - 1
        n_minibatches = -(-batch.n_steps // self.options.batch_size)
        for epoch in range(self.options.n_epochs):
            order = np.argsort(
                self.learner.rng.permutation(sequences[-1] + 1)[sequences], kind="stable"
            )
            yield from ((epoch, steps) for steps in np.array_split(order, n_minibatches))
