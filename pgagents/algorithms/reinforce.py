"""REINFORCE: Monte Carlo policy gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pgagents import checks
from pgagents.agent.base import BaseAgent
from pgagents.envs import Batch, EnvSource
from pgagents.estimators import returns_to_go, trajectory_returns
from pgagents.learning import Episodes, TunedOptions, defaults
from pgagents.learning.baselines import create_baseline
from pgagents.learning.critic import Critic
from pgagents.learning.options import TEXTBOOK
from pgagents.policies.registry import PolicySource
from pgagents.spaces import ActionCodec


@dataclass(kw_only=True)
class ReinforceOptions(TunedOptions):
    """`Reinforce`'s own keyword arguments."""

    PACE = defaults.MONTE_CARLO_PACE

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

    def centers_advantages(self, batch: Batch) -> bool:
        """That makes up for a critic that lags, but would blind the actor to a lone episode."""
        return self.baseline == "value" and self.update == "batch" and batch.n_segments > 1

    def kl_share(self, actions: ActionCodec) -> float:
        return defaults.MONTE_CARLO_KL_SHARE

    def check(self) -> None:
        if not callable(self.baseline):
            self.baseline = checks.choice("baseline", self.baseline, ("value", "mean", None))
        self.returns = checks.choice("returns", self.returns, ("to_go", "trajectory"))
        self.update = checks.choice("update", self.update, ("batch", "step"))
        self.check_if_given(checks.whole, "episodes_per_update")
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
    saved = ("_baseline",)

    def train(self, batch: Batch) -> None:
        """θ ← θ + α (1/N) Σ_episodes Σ_t (G_t − b(s_t)) ∇log π(a_t|s_t)."""
        baseline, gamma = self._baseline, self.gamma
        returns = returns_to_go(batch.rewards, gamma, batch.last, baseline.beyond(batch, gamma))
        is_whole = self.options.returns == "trajectory"
        credits = trajectory_returns(returns, batch.last) if is_whole else returns

        for steps, n_episodes in self._updates(batch):
            pi = self.actor.evaluate(batch, steps)
            weights = self.additions.reweigh(batch, credits[steps] - baseline(batch, steps))
            self.actor.ascend(pi.grad_log_prob(weights) / n_episodes)
            baseline.after_step(batch, steps, returns, n_episodes)
        baseline.after_batch(batch, credits)

    def _updates(self, batch: Batch) -> list[tuple[slice, int]]:
        """The time steps in each update, and its N."""
        if self.options.update == "step":
            return [(slice(t, t + 1), 1) for t in range(batch.n_steps)]
        return [(slice(None), batch.n_segments)]

    def setup(self) -> None:
        self._baseline = create_baseline(self.options.baseline, self.learner)

    def batch_plan(self) -> Episodes:
        return Episodes(self.options.episodes_per_update)

    def critic_class(self) -> type[Critic] | None:
        return Critic if self.options.baseline == "value" else None

    @classmethod
    def textbook(cls, policy: PolicySource, env: EnvSource, **options: Any) -> Self:
        """The bare formula: plain SGD after each episode. Any option can be given on top."""
        return cls(policy, env, **TEXTBOOK | {"baseline": None, "episodes_per_update": 1} | options)
