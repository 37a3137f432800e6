"""One Gymnasium env, with everything that it returns checked and packed."""

from math import isfinite
from typing import Any

import gymnasium as gym
import numpy as np

from pgagents.arrays import Array
from pgagents.envs.reading import NO_MASK, find_mask, read_observation, read_reward, require_count
from pgagents.envs.source import OLD_GYM_ADVICE
from pgagents.errors import EnvDataError
from pgagents.spaces import ActionCodec, ObservationCodec

NOTHING = np.zeros(0, bool)  # the mask when masks are off


class Member:
    """Steps one env on a policy's samples."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        observations: ObservationCodec,
        actions: ActionCodec,
        masked: bool,
    ) -> None:
        self.env, self._actions, self._masked = env, actions, masked
        self._observations = observations
        self._pack, self._decode = observations.pack, actions.decode
        self.last: tuple[Any, Any, Any] = (None, None, {})
        """The latest action, observation and info, as the env saw or gave them."""

    def reset(self, seed: int | None) -> tuple[Array, Array]:
        """The first row and mask."""
        try:
            result = self.env.reset() if seed is None else self.env.reset(seed=seed)
        except TypeError as error:
            _explain_old_gym(error, "reset() got an unexpected keyword argument")
            raise
        observation, info = require_count(result, 2, "reset")
        return self._pack(observation), self._mask(info, False) if self._masked else NOTHING

    def step(self, sample: Any) -> tuple[Array, Array, float, bool, bool]:
        """The next row and mask, the reward, terminated, and whether the episode is over."""
        action = self._decode(sample)
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except ValueError as error:  # from this line, or from the same in a wrapper
            _explain_old_gym(error, "(expected 5, got 4)")
            raise
        if terminated:
            observation, row = read_observation(self._observations, observation, True)
        else:
            row = self._pack(observation)
        self.last = action, observation, info
        if not (isinstance(reward, float) and isfinite(reward)):
            reward = read_reward(reward)
        is_over = bool(terminated or truncated)
        mask = self._mask(info, is_over) if self._masked else NOTHING
        return row, mask, reward, bool(terminated), is_over

    def _mask(self, info: Any, is_final: bool) -> Array:
        found = find_mask(self.env, info)
        mask = None if found is None else self._actions.read_mask(found)
        if mask is not None and self._actions.is_playable(mask):
            return mask
        if is_final:  # nobody acts on a final state
            return np.ones(len(self._actions.mask_columns), bool)
        if mask is None:
            raise EnvDataError(NO_MASK)
        return self._actions.require_playable(mask)


def _explain_old_gym(error: Exception, symptom: str) -> None:
    if symptom in str(error):
        raise TypeError(f"The env has gym's old API: {error}. {OLD_GYM_ADVICE}") from error
