"""Checking the whole batches that a vector env returns."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from pgagents.arrays import Array
from pgagents.envs.reading import NO_MASK, read_reward
from pgagents.envs.steppers.base import Stepper
from pgagents.errors import EnvDataError


class BatchStepper(Stepper):
    """Shared by the envs that take and return whole batches."""

    def _pack(self, observations: Any) -> Array:
        codec = self.player.observations
        try:
            return codec.pack_batch(observations, (self.size,))
        except EnvDataError:
            singly = iterate(batch_space(codec.space, self.size), observations)
            for self.suspect, observation in enumerate(singly):
                codec.pack(observation)
            raise

    def _rewards(self, rewards: Any) -> Array:
        values = np.array(rewards, np.float64)
        if values.shape != (self.size,) or not np.isfinite(values).all():
            for self.suspect, reward in enumerate(values):
                read_reward(reward)
        return values.reshape(self.size)

    def _masks(self, found: Any, is_final: Any = False) -> Array:
        """Check the masks of all envs. Nobody acts on a final state, so there anything goes."""
        codec = self.player.actions
        if found is None and not np.all(is_final):
            raise EnvDataError(NO_MASK)
        if found is None:
            return np.ones((self.size, len(codec.mask_columns)), bool)
        if not isinstance(found, np.ndarray) or found.dtype == object:
            empty = np.zeros(len(codec.mask_columns), bool)
            found = [empty if mask is None else codec.read_mask(mask) for mask in found]
        masks = codec.read_mask(found, (self.size,))
        masks[is_final & ~codec.is_playable(masks)] = True
        self.suspect = int(codec.is_playable(masks).argmin())
        return codec.require_playable(masks)

    def _no_masks(self) -> Array:
        return np.empty((self.size, 0), bool)

    def _with_finals(self, is_over: Array, finals: Any) -> Array:
        """`rows`, with the last observation in place of a new episode's first."""
        rows = self.rows.copy()
        for self.suspect in np.flatnonzero(is_over).tolist():
            rows[self.suspect] = self.player.observations.pack(finals[self.suspect])
        return rows
