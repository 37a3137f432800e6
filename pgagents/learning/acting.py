"""Choosing actions, quickly."""

from collections.abc import Callable, Mapping
from math import sqrt
from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.envs import Observed
from pgagents.networks import Network
from pgagents.policies import BasePolicy

BLOCK = 1024  # random numbers drawn at once; a draw for each step would cost as much as acting


class Sampler:
    """Draws actions from a policy, with random numbers of its own."""

    def __init__(self, policy: BasePolicy, network: Network, rng: np.random.Generator) -> None:
        self._policy, self._network, self._rng = policy, network, rng
        self._features = policy.observation_codec.inputs
        self._distribution = policy.action_codec.distribution
        self._state_size = policy.state_size
        self._noise: list[Array] = []

    def outputs(self, rows: Array, masks: Array, states: Array) -> tuple[Array, Array]:
        """The distribution's parameters and the next states, for one step or a batch."""
        if size := self._state_size:
            inputs = Observed(rows, masks, states).inputs(self._policy.observation_codec)
            both = self._network.run(inputs)
            outputs, states = both[..., :-size], both[..., -size:]
        else:
            outputs = self._network.run(self._features(rows))
        if masks.size:
            outputs = self._policy.action_codec.apply_masks(outputs, masks)
        return outputs, states

    def sample(self, rows: Array, masks: Array, states: Array) -> tuple[Any, Array, Array]:
        """The draw, the next states, and the outputs that it was drawn from."""
        if self._state_size or masks.size:
            outputs, states = self.outputs(rows, masks, states)
        else:  # the usual case, which is worth a call less
            outputs = self._network.run(self._features(rows))
        distribution = self._distribution
        if rows.ndim > 1:
            noise = distribution.noise(self._rng, len(rows))
        else:
            if not self._noise:
                count = max(1, BLOCK // distribution.noise_size)
                self._noise = list(distribution.noise(self._rng, count))
            noise = self._noise.pop()
        return distribution.sample(outputs, noise), states, outputs

    def mode(self, rows: Array, masks: Array, states: Array) -> tuple[Any, Array, Array]:
        outputs, states = self.outputs(rows, masks, states)
        return self._distribution.mode(outputs), states, outputs

    def state_dict(self) -> dict[str, Any]:
        return {"generator": self._rng.bit_generator.state, "rows": np.array(self._noise)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rng.bit_generator.state, self._noise = state["generator"], list(state["rows"])


class ExploringSampler(Sampler):
    """For an agent that learns from the steps of any policy, and so may act otherwise than π.

    Args:
        correlation: Of the Gaussian noise of one step and the next. Each step is still drawn
            from π, but the draws no longer cancel out before the env has felt them.
        is_uniform: While it returns True, all legal actions are equally likely.
    """

    def __init__(
        self,
        policy: BasePolicy,
        network: Network,
        rng: np.random.Generator,
        correlation: float,
        is_uniform: Callable[[], bool],
    ) -> None:
        super().__init__(policy, network, rng)
        self._correlation, self._is_uniform = correlation, is_uniform
        self._last: Array = np.zeros(0, np.float32)

    def sample(self, rows: Array, masks: Array, states: Array) -> tuple[Any, Array, Array]:
        outputs, states = self.outputs(rows, masks, states)
        codec, distribution = self._policy.action_codec, self._distribution
        noise = distribution.noise(self._rng, len(rows) if rows.ndim > 1 else 1)
        if kept := self._correlation * (self._last.shape == noise.shape):
            noise = kept * self._last + sqrt(1 - kept**2) * noise
        self._last, noise = noise, noise if rows.ndim > 1 else noise[0]
        if not self._is_uniform():
            return distribution.sample(outputs, noise), states, outputs
        if codec.is_mean.any():
            units = self._rng.uniform(-1 + 1e-7, 1, noise.shape)
            return (
                np.float32(codec.centers + codec.half_ranges * np.arctanh(units)),
                states,
                outputs,
            )
        evens = codec.apply_masks(0 * outputs, masks) if masks.size else 0 * outputs
        return distribution.sample(evens, noise), states, evens

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"last": self._last}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._last = state["last"]
