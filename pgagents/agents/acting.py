"""Choosing actions, quickly."""

from typing import Any

import numpy as np

from pgagents.agents.noise import ActionNoise
from pgagents.arrays import Array
from pgagents.envs import Observed
from pgagents.networks import Network
from pgagents.policies import BasePolicy


def network_inputs(policy: BasePolicy, seen: Observed) -> Array:
    """What the actor and the critic read: the features, then the recurrent state."""
    features = policy.observation_codec.features(seen.rows)
    return np.concatenate((features, seen.states), axis=-1) if policy.state_size else features


class Sampler:
    """Draws actions from a policy, with random numbers of its own."""

    def __init__(self, policy: BasePolicy, network: Network, rng: np.random.Generator) -> None:
        self._policy, self._network = policy, network
        self._features = policy.observation_codec.features
        self._distribution = policy.action_codec.distribution
        self._state_size = policy.state_size
        self.noise = ActionNoise(self._distribution, rng)

    def outputs(self, rows: Array, masks: Array, states: Array) -> tuple[Array, Array]:
        """The distribution's parameters and the next states, for one step or a batch."""
        if size := self._state_size:
            both = self._network.run(network_inputs(self._policy, Observed(rows, masks, states)))
            outputs, states = both[..., :-size], both[..., -size:]
        else:
            outputs = self._network.run(self._features(rows))
        if masks.size:
            outputs = self._policy.action_codec.apply_masks(outputs, masks)
        return outputs, states

    def sample(self, rows: Array, masks: Array, states: Array) -> tuple[Any, Array]:
        if self._state_size or masks.size:
            outputs, states = self.outputs(rows, masks, states)
        else:  # the usual case, which is worth a call less
            outputs = self._network.run(self._features(rows))
        noise = self.noise.for_batch(len(rows)) if rows.ndim > 1 else self.noise.for_one()
        return self._distribution.sample(outputs, noise), states

    def mode(self, rows: Array, masks: Array, states: Array) -> tuple[Any, Array]:
        outputs, states = self.outputs(rows, masks, states)
        return self._distribution.mode(outputs), states
