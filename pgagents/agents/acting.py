"""Choosing actions, quickly."""

from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.envs import Observed
from pgagents.networks import Network
from pgagents.policies import BasePolicy

NOISE_BLOCK = 1024  # numbers drawn at once; a draw for each step would cost as much as acting


def network_inputs(policy: BasePolicy, seen: Observed) -> Array:
    """What the actor and the critic read: the features, then the recurrent state."""
    features = policy.observation_codec.features(seen.rows)
    return np.concatenate((features, seen.states), axis=-1) if policy.state_size else features


class Sampler:
    """Draws actions from a policy, with random numbers of its own."""

    def __init__(self, policy: BasePolicy, network: Network, rng: np.random.Generator) -> None:
        self._policy, self._network, self._rng = policy, network, rng
        self._features = policy.observation_codec.features
        self._distribution = policy.action_codec.distribution
        self._state_size = policy.state_size
        self._noise: list[Array] = []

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
        distribution = self._distribution
        if rows.ndim > 1:
            return distribution.sample(outputs, distribution.noise(self._rng, len(rows))), states
        if not self._noise:
            count = max(1, NOISE_BLOCK // distribution.noise_size)
            self._noise = list(distribution.noise(self._rng, count))
        return distribution.sample(outputs, self._noise.pop()), states

    def mode(self, rows: Array, masks: Array, states: Array) -> tuple[Any, Array]:
        outputs, states = self.outputs(rows, masks, states)
        return self._distribution.mode(outputs), states

    def state(self) -> dict[str, Any]:
        return {"generator": self._rng.bit_generator.state, "noise": np.array(self._noise)}

    def restore(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["generator"]
        self._noise = list(state["noise"])
