"""Checking the whole batches that a vector env returns."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from pgagents.arrays import Array
from pgagents.envs.collector import Player
from pgagents.envs.reading import NO_MASK, read_observation, read_reward
from pgagents.envs.source import EnvHandle
from pgagents.envs.steppers.base import Stepper
from pgagents.envs.steppers.finals import FinalObservations
from pgagents.errors import EnvDataError
from pgagents.spaces.tree import to_numpy


class BatchStepper(Stepper):
    """Shared by the envs that take and return whole batches."""

    def __init__(self, handle: EnvHandle, player: Player) -> None:
        super().__init__(handle, player)
        self._finals = FinalObservations(handle)

    def _pack(self, observations: Any, terminated: Array | None = None) -> Array:
        codec = self.player.observations
        try:
            return codec.pack_batch(observations, (self.size,))
        except EnvDataError:
            rows, unused = [], [] if terminated is None else np.flatnonzero(terminated).tolist()
            singly = iterate(batch_space(codec.space, self.size), observations)
            for self.suspect, observation in enumerate(singly):
                rows.append(read_observation(codec, observation, self.suspect in unused)[1])
            if len(rows) != self.size or not unused:
                raise
            return np.array(rows)

    def _rewards(self, rewards: Any) -> Array:
        is_list = isinstance(rewards, list | tuple)
        values = np.array(
            list(map(to_numpy, rewards)) if is_list else to_numpy(rewards), np.float64
        )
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

    def _with_finals(self, before: Array, is_over: Array, terminated: Array, finals: Any) -> Array:
        """`rows`, with the last observation in place of a new episode's first."""
        rows, codec = self.rows.copy(), self.player.observations
        for env in np.flatnonzero(is_over).tolist():
            self.suspect = env
            rows[env] = read_observation(codec, finals[env], terminated[env])[1]
            if not terminated[env]:
                self._finals.check(before[env], rows[env], self.rows[env])
        return rows
