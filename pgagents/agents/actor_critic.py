"""Actor-critic: θ ← θ + α A_t ∇log π(a_t|s_t), with A_t built from δ = r + γV(s′) − V(s)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from typing_extensions import Self

from pgagents import checks
from pgagents.agents import defaults
from pgagents.agents.actor import PolicyPass
from pgagents.agents.base import BaseAgent
from pgagents.agents.critic import Critic
from pgagents.agents.options import TEXTBOOK, BootstrapOptions, Options
from pgagents.agents.traces import Traces
from pgagents.arrays import Array
from pgagents.envs import Collector, EnvSource, Rollout
from pgagents.estimators import action_advantages, generalized_advantages, td_errors
from pgagents.policies.registry import PolicySource
from pgagents.spaces.distributions import log_softmax


@dataclass(kw_only=True)
class ActorCriticOptions(BootstrapOptions):
    """`ActorCritic`'s own keyword arguments."""

    OBJECTIVES = (*Options.OBJECTIVES, "average")

    gae_lambda: float = None  # type: ignore[assignment]
    """λ: 0 trusts the critic after one step, 1 not at all. With `n_steps=1`, the traces' decay."""
    critic: str = "v"
    """`"v"` learns V(s); `"q"` learns Q(s, a), for `Discrete` actions."""

    @property
    def single_step_option(self) -> str | None:
        return "n_steps=1" if self.n_steps == 1 else None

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
    _critic: Critic

    @classmethod
    def textbook(cls, policy: PolicySource, env: EnvSource, **options: Any) -> Self:
        """The bare formula: plain SGD at every step. Any option can be given on top."""
        return cls(policy, env, **TEXTBOOK | {"n_steps": 1, "gae_lambda": 0.0} | options)

    def _n_values(self) -> int:
        if self.options.critic == "v":
            return 1
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(f'critic="q" needs Discrete actions, not {self.action_space}.')
        return int(self.action_space.n)

    def _ticks_wanted(self, collector: Collector) -> int:
        return defaults.ticks_wanted(self.options.n_steps, collector)

    def _update(self, rollout: Rollout) -> None:
        options, actor, critic, gamma = self.options, self._actor, self._critic, self.gamma
        actions, next_actions = self._critic_actions(rollout)
        if critic.replays:
            lesson = critic.review(
                self._centered(rollout), gamma, options.gae_lambda, actions, next_actions
            )
            critic.study(lesson)

        recent = actor.recent(rollout)
        rollout = self._centered(recent.rollout)
        pi = actor.evaluate(rollout)
        ratios = recent.ratios(lambda: actor.log_probs(pi))
        values = critic.values(rollout.seen, actions)
        final_values = critic.final_values(rollout, next_actions)
        errors = td_errors(rollout.rewards, values, gamma, rollout.last, final_values)
        advantages = generalized_advantages(errors, gamma, options.gae_lambda, rollout.last, ratios)
        weights = advantages if options.critic == "v" else self._q_advantages(pi)
        if options.objective == "average":
            self._learn_average_reward(rollout, errors[-recent.n_new :])

        if options.n_steps == 1 and options.gae_lambda:
            traces = Traces(self._memory, gamma * options.gae_lambda, actor, critic)
            traces.step(rollout, pi, actor.scaled(weights), values, errors, actions)
        else:
            weights = actor.novelty.guide(rollout, weights)
            weights = actor.scaled(weights, center=len(weights) >= defaults.FEWEST_TO_CENTER)
            actor.ascend(pi, ratios * weights, is_new=slice(-recent.n_new, None))
            if not critic.replays:
                critic.fit(pi.seen, values, values + advantages, actions)

    def _centered(self, rollout: Rollout) -> Rollout:
        return rollout._replace(rewards=rollout.rewards - self.average_reward)

    def _q_advantages(self, pi: PolicyPass) -> Array:
        """Q(s, a) − Σ π(b|s) Q(s, b). Q's TD error would average 0 once the critic is right."""
        probabilities = np.exp(log_softmax(pi.outputs))
        return action_advantages(self._critic.all_values(pi.seen), probabilities, pi.actions)

    def _critic_actions(self, rollout: Rollout) -> tuple[Array | None, Array | None]:
        """a and a′ for a Q critic. Where the episode goes on, a′ is also the action taken next."""
        if self.options.critic == "v":
            return None, None
        actions: Array = self._sampler.sample(*rollout.final)[0]
        planned = zip(rollout.envs[rollout.goes_on].tolist(), actions[rollout.goes_on], strict=True)
        self._training_collector().planned.update(planned)
        return rollout.actions, actions

    @property
    def average_reward(self) -> float:
        """r̄, the learned reward per step; 0 unless `objective="average"`."""
        return float(self._memory.get("average_reward", 0.0))

    def _learn_average_reward(self, rollout: Rollout, errors: Array) -> None:
        """r̄ ← r̄ + α_r δ."""
        if rollout.terminated.any():
            raise ValueError(
                'objective="average" is for tasks that never end, but the env terminated. '
                'Use objective="discounted".'
            )
        rate = min(0.5, defaults.AVERAGE_REWARD_RATE * len(errors))
        if self._critic.is_plain:
            rate = self._critic.optimizer.size
        self._memory["average_reward"] = self.average_reward + rate * float(errors.mean())
        self.logger.record("train/average_reward", self.average_reward)
