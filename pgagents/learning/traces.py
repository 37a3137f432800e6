"""Eligibility traces: z ← γλz + ∇, then a step along δz. Each env has its own."""

from typing import Any

import numpy as np

from pgagents.arrays import Array, Vector
from pgagents.learning.actor import Actor
from pgagents.learning.critic import Critic
from pgagents.learning.options import Options
from pgagents.learning.passes import PolicyPass
from pgagents.stateful import KEEPS_EXPERIENCE, Stateful

_ONE = np.ones(1, np.float32)


class Traces(Stateful):
    saved = ("_traces",)

    def __init__(self, actor: Actor, critic: Critic, options: Options) -> None:
        self._actor, self._critic, self._options = actor, critic, options
        self._traces: dict[str, Vector] = {}

    def state_dict(self) -> dict[str, Any]:
        """The gradient at one step gives its observation away."""
        return super().state_dict() if KEEPS_EXPERIENCE.get() else {"traces": {}}

    def step(
        self, pi: PolicyPass, weights: Array, values: Array, errors: Array, decay: float
    ) -> None:
        """Learn from one step of each env, by the mean of their updates."""
        actor, critic, batch, count = self._actor, self._critic, pi.batch, len(weights)
        critic.scale.follow(values + errors)
        actor_step: Any = actor.extra_gradient(batch) if actor.extra_loss else 0
        critic_step: Any = 0
        for index, env in enumerate(batch.envs.tolist()):
            one = slice(index, index + 1)
            own = pi if count == 1 else actor.evaluate(batch, one)
            kept = decay if batch.times[index] else 0.0  # cleared with each episode
            trace = self._decayed(f"critic {env}", kept, critic.gradient(batch, one))
            critic_step += trace * float(errors[index] / critic.scale.read()[1] / count)
            if critic.is_by_action:  # Q already gives the whole advantage of this one step
                actor_step += actor.gradient(own, weights[one]) / count
            else:
                trace = self._decayed(f"actor {env}", kept, actor.gradient(own, _ONE, 0.0))
                actor_step += trace * float(weights[index] / count)
        if self._options.ent_coef and not critic.is_by_action:
            actor_step += actor.gradient(pi, np.zeros(count)) / count

        actor.optimizer.ascend(actor_step)
        critic.optimizer.ascend(critic_step)
        actor.log(pi, weights)
        critic.log(values, values + errors)

    def _decayed(self, name: str, decay: float, gradient: Vector) -> Vector:
        earlier = self._traces.get(name)
        if decay and earlier is not None and len(earlier) == len(gradient):
            gradient += decay * self._actor.network.weights.nearby(earlier)
        self._traces[name] = gradient
        return gradient
