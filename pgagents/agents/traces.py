"""Eligibility traces: z ← γλz + ∇, then a step along δz. Each env has its own."""

from typing import Any

import numpy as np

from pgagents.agents.actor import Actor, PolicyPass
from pgagents.agents.critic import Critic
from pgagents.arrays import Array
from pgagents.envs import Rollout

_ONE = np.ones(1, np.float32)


class Traces:
    """The online update. The traces live in `memory`, so that they are saved with the agent."""

    def __init__(self, memory: dict[str, Any], decay: float, actor: Actor, critic: Critic) -> None:
        self._traces: dict[str, Array] = memory.setdefault("traces", {})
        self._decay, self._actor, self._critic = decay, actor, critic

    def step(
        self,
        rollout: Rollout,
        pi: PolicyPass,
        weights: Array,
        values: Array,
        errors: Array,
        q_actions: Array | None,
    ) -> None:
        """Learn from one step of each env, by the mean of their updates."""
        actor, critic, count = self._actor, self._critic, rollout.n_steps
        critic.rescale(values + errors)
        actor_step: Any = 0
        critic_step: Any = 0
        for index, env in enumerate(rollout.envs.tolist()):
            one = slice(index, index + 1)
            own = pi if count == 1 else actor.evaluate(rollout, one)
            decay = self._decay if rollout.times[index] else 0.0  # cleared with each episode

            slope = critic.gradient(own.seen, None if q_actions is None else q_actions[one])
            trace = self._decayed(f"critic {env}", decay, slope)
            critic_step += trace * float(errors[index] / critic.spread / count)

            if q_actions is not None:  # Q already gives the whole advantage of this one step
                actor_step += actor.gradient(own, weights[one]) / count
                continue
            trace = self._decayed(f"actor {env}", decay, actor.gradient(own, _ONE, 0.0))
            actor_step += trace * float(weights[index] / count)
        if actor.has_entropy_bonus and q_actions is None:
            actor_step += actor.gradient(pi, np.zeros(count)) / count

        actor.optimizer.ascend(actor_step)
        critic.optimizer.ascend(critic_step)
        actor.log(pi, weights)
        critic.log(values, values + errors)

    def _decayed(self, name: str, decay: float, gradient: Array) -> Array:
        earlier = self._traces.get(name)
        if decay and earlier is not None and len(earlier) == len(gradient):
            gradient += decay * earlier
        self._traces[name] = gradient
        return gradient
