"""Actor-critic: the policy gradient, weighted by a critic's TD errors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pgagents import checks
from pgagents.agent.base import BaseAgent
from pgagents.arrays import Array
from pgagents.envs import Batch, EnvSource
from pgagents.estimators import action_advantages, generalized_advantages, td_errors
from pgagents.learning import Steps, defaults
from pgagents.learning.average_reward import AverageReward
from pgagents.learning.critic import Critic, QCritic
from pgagents.learning.options import TEXTBOOK, BootstrapOptions
from pgagents.learning.passes import PolicyPass
from pgagents.learning.traces import Traces
from pgagents.policies.registry import PolicySource
from pgagents.spaces.distributions import log_softmax


@dataclass(kw_only=True)
class ActorCriticOptions(BootstrapOptions):
    """`ActorCritic`'s own keyword arguments."""

    OBJECTIVES = (*BootstrapOptions.OBJECTIVES, "average")

    gae_lambda: float = None  # type: ignore[assignment]
    """λ: 0 trusts the critic after one step, 1 not at all. With `n_steps=1`, the traces' decay."""
    critic: str = "v"
    """`"v"` learns V(s); `"q"` learns Q(s, a), for `Discrete` actions."""

    @property
    def single_step_option(self) -> str | None:
        return "n_steps=1" if self.n_steps == 1 else None

    @property
    def has_traces(self) -> bool:
        return self.n_steps == 1 and self.gae_lambda > 0

    def centers_advantages(self, batch: Batch) -> bool:
        return not self.has_traces and super().centers_advantages(batch)

    def check(self) -> None:
        if self.gae_lambda is None:
            self.gae_lambda = defaults.TRACE_DECAY if self.n_steps == 1 else defaults.GAE_LAMBDA
        self.gae_lambda = checks.number("gae_lambda", self.gae_lambda, 0, 1)
        self.critic = checks.choice("critic", self.critic, ("v", "q"))
        super().check()
        if self.critic == "q" or self.n_steps == 1:
            if self.n_batches not in (None, 1):
                raise ValueError('n_batches does not go with critic="q" or n_steps=1.')
            self.n_batches = 1
        if self.objective == "average" and self.gamma != 1:
            raise ValueError(f'objective="average" has no discount; leave out gamma={self.gamma}.')


class ActorCritic(BaseAgent[ActorCriticOptions]):
    """Policy gradient with a critic's bootstrapped advantages; one policy step for each batch."""

    options_class = ActorCriticOptions
    saved = ("_traces", "_average")

    def train(self, batch: Batch) -> None:
        """θ ← θ + α mean_t A_t ∇log π(a_t|s_t), with A_t built from δ = r + γV(s′) − V(s)."""
        actor, critic, gamma, decay = self.actor, self.critic, self.gamma, self.options.gae_lambda
        if critic.replays:
            critic.study(*critic.review(self._average.subtracted_from(batch), gamma, decay))
        batch = self._average.subtracted_from(actor.with_recent(batch))

        pi, (values, finals) = actor.evaluate(batch), critic.appraise(batch)
        ratios = pi.truncated_ratios()
        errors = td_errors(batch.rewards, values, gamma, batch.last, finals)
        advantages = generalized_advantages(errors, gamma, decay, batch.last, ratios)
        weights = self._q_advantages(pi) if self.options.critic == "q" else advantages
        weights = self.additions.reweigh(batch, weights)

        self._average.learn(batch, errors)
        if self.options.has_traces:
            self._traces.step(pi, weights, values, errors, gamma * decay)
        else:
            actor.ascend(pi.grad_log_prob(ratios * weights) / batch.n_steps)
            if not critic.replays:
                critic.fit(batch, values + advantages)

    def _q_advantages(self, pi: PolicyPass) -> Array:
        """Q(s, a) − Σ π(b|s) Q(s, b). Q's TD error would average 0 once the critic is right."""
        probabilities = np.exp(log_softmax(pi.outputs))
        return action_advantages(self.critic.all_values(pi.seen), probabilities, pi.actions)

    def setup(self) -> None:
        if self.options.critic == "q" and self.policy.action_codec.own:
            raise ValueError('critic="q" does not go with distribution=.')
        self._traces = Traces(self.actor, self.critic, self.options)
        self._average = AverageReward(self.options, self.critic, self.logger)

    def batch_plan(self) -> Steps:
        return Steps(self.options.n_steps)

    def critic_class(self) -> type[Critic]:
        return QCritic if self.options.critic == "q" else Critic

    @property
    def average_reward(self) -> float:
        """r̄, the learned reward per step; 0 unless `objective="average"`."""
        return self._average.value

    @classmethod
    def textbook(cls, policy: PolicySource, env: EnvSource, **options: Any) -> Self:
        """The bare formula: plain SGD at every step. Any option can be given on top."""
        return cls(policy, env, **TEXTBOOK | {"n_steps": 1, "gae_lambda": 0.0} | options)
