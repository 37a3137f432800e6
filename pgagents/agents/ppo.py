"""PPO: several epochs of minibatch steps up min(ρA, clip(ρ, 1 ± ε)A), with ρ = π/π_old."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pgagents import checks
from pgagents.agents import defaults
from pgagents.agents.base import BaseAgent
from pgagents.agents.critic import Critic
from pgagents.agents.options import Options
from pgagents.agents.ppo_metrics import Minibatch, summarize
from pgagents.arrays import Array
from pgagents.envs import Collector, Rollout
from pgagents.estimators import clipped_surrogate, generalized_advantages, td_errors


@dataclass(kw_only=True)
class PPOOptions(Options):
    """`PPO`'s own keyword arguments."""

    KL_SHARE = defaults.PPO_KL_SHARE

    n_steps: int | None = None
    """Steps of each env in a batch. If left out, it follows the run."""
    batch_size: int = 512
    """Steps in a minibatch."""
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
        self._check_if_given(checks.whole, "n_steps")
        self._check_if_given(checks.positive, "target_kl")
        self.batch_size = checks.whole("batch_size", self.batch_size)
        self.n_epochs = checks.whole("n_epochs", self.n_epochs)
        self.gae_lambda = checks.number("gae_lambda", self.gae_lambda, 0, 1)
        self.clip_range = checks.positive("clip_range", self.clip_range)
        self.vf_coef = checks.positive("vf_coef", self.vf_coef)
        super().check()


class PPO(BaseAgent[PPOOptions]):
    """Proximal policy optimisation (Schulman et al., 2017)."""

    options_class = PPOOptions
    _critic: Critic

    def _ticks_wanted(self, collector: Collector) -> int:
        return defaults.ticks_wanted(self.options.n_steps, collector)

    def _update(self, rollout: Rollout) -> None:
        options, actor, critic = self.options, self._actor, self._critic
        values, final_values = critic.values(rollout.seen), critic.final_values(rollout)
        errors = td_errors(rollout.rewards, values, options.gamma, rollout.last, final_values)
        advantages = generalized_advantages(errors, options.gamma, options.gae_lambda, rollout.last)
        old = actor.evaluate(rollout)
        old_log_probs = actor.distribution.log_prob(old.outputs, old.actions)
        targets = values + advantages
        critic.rescale(targets)
        critic.log(values, targets)
        advantages = actor.novelty.guide(rollout, advantages)

        records: list[Minibatch] = []
        for epoch, steps in self._minibatches(rollout):
            pi = actor.evaluate(rollout, steps)
            log_ratios = actor.distribution.log_prob(pi.outputs, pi.actions) - old_log_probs[steps]
            ratios = np.exp(log_ratios)
            surrogate, weights = clipped_surrogate(
                ratios, self._standardized(advantages[steps]), options.clip_range
            )
            kl = float((ratios - 1 - log_ratios).mean())
            is_too_far = options.target_kl is not None and kl > 1.5 * options.target_kl
            if is_too_far:
                gaps = targets[steps] - critic.values(pi.seen)
            else:
                actor.ascend(pi, weights)
                divisor = len(steps) / (2 * options.vf_coef)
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

    def _minibatches(self, rollout: Rollout) -> Iterator[tuple[int, Array]]:
        """Shuffled steps. A recurrent policy's sequences are shuffled whole."""
        sequences = np.cumsum(self._actor.sequence_starts(rollout)) - 1
        n_minibatches = -(-rollout.n_steps // self.options.batch_size)
        for epoch in range(self.options.n_epochs):
            order = np.argsort(self._rng.permutation(sequences[-1] + 1)[sequences], kind="stable")
            yield from ((epoch, steps) for steps in np.array_split(order, n_minibatches))
