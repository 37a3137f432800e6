"""REINFORCE: θ ← θ + α (1/N) Σ_episodes Σ_t (G_t − b(s_t)) ∇log π(a_t|s_t)."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import Self

from pgagents import checks
from pgagents.agents import baselines, defaults
from pgagents.agents.base import BaseAgent
from pgagents.agents.options import TEXTBOOK, Options
from pgagents.arrays import Array
from pgagents.envs import Collector, EnvSource, Observed, Rollout
from pgagents.estimators import returns_to_go, trajectory_returns
from pgagents.policies.registry import PolicySource


@dataclass(kw_only=True)
class ReinforceOptions(Options):
    """`Reinforce`'s own keyword arguments."""

    PACE, KL_SHARE = defaults.MONTE_CARLO_PACE, defaults.MONTE_CARLO_KL_SHARE

    baseline: str | Callable[[Any], Any] | None = "value"
    """`"value"` (a learned V), `"mean"` (of earlier episodes), None, or a function b(obs)."""
    returns: str = "to_go"
    """`"to_go"` weights each step by G_t; `"trajectory"` by its episode's G_0."""
    episodes_per_update: int | None = None
    """The N episodes in a batch. If left out, a batch is sized by its steps."""
    update: str = "batch"
    """`"step"` takes a step for each time step, each at the current θ."""

    @property
    def single_step_option(self) -> str | None:
        return 'update="step"' if self.update == "step" else None

    @property
    def has_critic(self) -> bool:
        return self.baseline == "value"

    def check(self) -> None:
        if not callable(self.baseline):
            self.baseline = checks.choice("baseline", self.baseline, ("value", "mean", None))
        self.returns = checks.choice("returns", self.returns, ("to_go", "trajectory"))
        self.update = checks.choice("update", self.update, ("batch", "step"))
        self._check_if_given(checks.whole, "episodes_per_update")
        super().check()
        if self.returns == "trajectory" and self.objective == "start_state":
            raise ValueError(
                'returns="trajectory" already estimates the start-state gradient, so '
                'objective="start_state" on top would discount twice.'
            )
        if self.update == "step":
            if self.episodes_per_update not in (None, 1):
                raise ValueError(
                    'update="step" learns after each episode and averages nothing, so it does '
                    f"not go with episodes_per_update={self.episodes_per_update}."
                )
            self.episodes_per_update = 1


class Reinforce(BaseAgent[ReinforceOptions]):
    """Monte Carlo policy gradient, from complete episodes."""

    options_class = ReinforceOptions
    _plays_in_rounds = True

    @classmethod
    def textbook(cls, policy: PolicySource, env: EnvSource, **options: Any) -> Self:
        """The bare formula: plain SGD after each episode. Any option can be given on top."""
        return cls(policy, env, **TEXTBOOK | {"baseline": None, "episodes_per_update": 1} | options)

    def _ticks_wanted(self, collector: Collector) -> int:
        if self.options.episodes_per_update is None:
            size = defaults.batch_steps(collector, defaults.MONTE_CARLO_BATCH_GROWTH)
            has_enough = collector.n_steps >= size
        else:
            has_enough = collector.n_closed >= self.options.episodes_per_update
        return 0 if has_enough and collector.is_between_episodes else sys.maxsize

    def _update(self, rollout: Rollout) -> None:
        options, critic = self.options, self._critic
        lesson = None
        if critic and critic.replays:
            lesson = critic.review(rollout, self.gamma, defaults.BASELINE_LAMBDA)
        # Only a critic can say what a truncated episode would have gone on to earn.
        beyond = critic.final_values(rollout) if critic else np.zeros(rollout.n_segments)
        returns = returns_to_go(rollout.rewards, self.gamma, rollout.last, beyond)
        is_whole = options.returns == "trajectory"
        credits = trajectory_returns(returns, rollout.last) if is_whole else returns

        if options.update == "batch":
            self._step(rollout, slice(None), returns, credits, n_episodes=rollout.n_segments)
        else:
            for t in range(rollout.n_steps):
                self._step(rollout, slice(t, t + 1), returns, credits, n_episodes=1)
        if critic and lesson:  # only now, as a baseline must not know the returns that it judges
            critic.study(lesson)
        if options.baseline == "mean":
            baselines.update_mean(self._memory, credits, rollout.last)

    def _step(
        self, rollout: Rollout, steps: slice, returns: Array, credits: Array, n_episodes: int
    ) -> None:
        """The actor is weighted by `credits`; the critic always learns G_t, so that it is V."""
        pi, returns = self._actor.evaluate(rollout, steps), returns[steps]
        baseline = self._baseline(pi.seen)
        advantages = self._actor.novelty.guide(rollout, credits[steps] - baseline)
        # Centring makes up for a critic that lags, but would blind the actor to a lone episode.
        weights = self._actor.scaled(advantages, center=bool(self._critic) and n_episodes > 1)
        self._actor.ascend(pi, weights, divisor=n_episodes)
        if self._critic and not self._critic.replays:
            self._critic.fit(pi.seen, baseline, returns, divisor=n_episodes)

    def _baseline(self, seen: Observed) -> Array:
        if self._critic:
            return self._critic.values(seen)
        if callable(self.options.baseline):
            return baselines.apply(self.options.baseline, self.policy.observation_codec, seen.rows)
        return np.full(len(seen.rows), self._memory.get("mean_return", 0.0))
