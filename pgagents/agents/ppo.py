"""PPO: several epochs of minibatch steps up min(ρA, clip(ρ, 1 ± ε)A), with ρ = π/π_old."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pgagents import checks
from pgagents.agents import defaults
from pgagents.agents.base import BaseAgent
from pgagents.agents.critic import Critic
from pgagents.agents.options import BootstrapOptions
from pgagents.agents.ppo_metrics import Minibatch, summarize
from pgagents.arrays import Array
from pgagents.envs import Collector, Rollout
from pgagents.estimators import clipped_surrogate, generalized_advantages, td_errors


@dataclass(kw_only=True)
class PPOOptions(BootstrapOptions):
    """`PPO`'s own keyword arguments."""

    KL_SHARE = defaults.PPO_KL_SHARE

    batch_size: int | None = None
    """Steps in a minibatch. If left out: all of them for natural steps, and otherwise 512."""
    n_epochs: int = 2
    """Passes over each batch."""
    gae_lambda: float = defaults.GAE_LAMBDA
    """λ: 0 trusts the critic after one step, 1 not at all."""
    clip_range: float = 0.2
    """ε."""
    vf_coef: float = 0.5
    """The weight of the critic's squared error."""
    target_kl: float | None = None
    """Stops a batch's epochs once the KL divergence from π_old passes 1.5 times this."""

    def check(self) -> None:
        self._check_if_given(checks.positive, "target_kl")
        self._check_if_given(checks.whole, "batch_size")
        self.n_epochs = checks.whole("n_epochs", self.n_epochs)
        self.gae_lambda = checks.number("gae_lambda", self.gae_lambda, 0, 1)
        self.clip_range = checks.positive("clip_range", self.clip_range)
        self.vf_coef = checks.positive("vf_coef", self.vf_coef)
        super().check()
        if self.batch_size is None and self.design != "tuned":
            self.batch_size = defaults.PPO_BATCH_SIZE


class PPO(BaseAgent[PPOOptions]):
    """Proximal policy optimisation (Schulman et al., 2017)."""

    options_class = PPOOptions
    _critic: Critic

    def _ticks_wanted(self, collector: Collector) -> int:
        return defaults.ticks_wanted(self.options.n_steps, collector)

    def _update(self, rollout: Rollout) -> None:
        options, actor, critic = self.options, self._actor, self._critic
        is_fitted_first = options.design == "tuned"
        if is_fitted_first:
            lesson = critic.review(rollout, self.gamma, options.gae_lambda)
            critic.study(lesson, weight=2 * options.vf_coef)
        recent = actor.recent(rollout)
        rollout, old = recent.rollout, actor.evaluate(recent.rollout)
        old_log_probs = actor.log_probs(old)
        corrections = recent.ratios(lambda: old_log_probs)
        values, final_values = critic.values(rollout.seen), critic.final_values(rollout)
        errors = td_errors(rollout.rewards, values, self.gamma, rollout.last, final_values)
        advantages = generalized_advantages(
            errors, self.gamma, options.gae_lambda, rollout.last, corrections
        )
        targets = values + advantages
        if not is_fitted_first:
            critic.rescale(targets)
            critic.log(values, targets)
        advantages = actor.novelty.guide(rollout, advantages)

        records: list[Minibatch] = []
        for epoch, steps in self._minibatches(rollout):
            is_as_before = not records and isinstance(steps, slice)
            pi = old if is_as_before else actor.evaluate(rollout, steps)
            log_ratios = actor.log_probs(pi) - old_log_probs[steps]
            ratios = np.exp(log_ratios)
            surrogate, weights = clipped_surrogate(
                ratios,
                corrections[steps] * self._standardized(advantages[steps]),
                options.clip_range,
            )
            kl = float((ratios - 1 - log_ratios).mean())
            is_too_far = options.target_kl is not None and kl > 1.5 * options.target_kl
            if not is_too_far:
                actor.ascend(pi, weights, is_new=recent.is_new[steps])
            if is_fitted_first:
                gaps = targets[steps] - values[steps]
            elif is_too_far:
                gaps = targets[steps] - critic.values(pi.seen)
            else:
                divisor = len(ratios) / (2 * options.vf_coef)
                gaps = critic.regress(pi.seen, targets[steps], divisor=divisor)
            records.append(Minibatch(epoch, kl, pi.outputs, ratios, surrogate, gaps))
            if is_too_far:
                break
        self.logger.defer("ppo", lambda: summarize(records, options, actor.distribution))

    def _standardized(self, advantages: Array) -> Array:
        if not self.options.normalize_advantage or len(advantages) < 2:
            return advantages
        standardized: Array = (advantages - advantages.mean()) / (advantages.std(ddof=1) or 1.0)
        return standardized

    def _minibatches(self, rollout: Rollout) -> Iterator[tuple[int, Array | slice]]:
        """Shuffled steps. A recurrent policy's sequences are shuffled whole."""
        if self.options.batch_size is None:
            yield from ((epoch, slice(None)) for epoch in range(self.options.n_epochs))
            return
        sequences = np.cumsum(self._actor.sequence_starts(rollout)) - 1
        n_minibatches = -(-rollout.n_steps // self.options.batch_size)
        for epoch in range(self.options.n_epochs):
            order = np.argsort(self._rng.permutation(sequences[-1] + 1)[sequences], kind="stable")
            yield from ((epoch, steps) for steps in np.array_split(order, n_minibatches))
