"""Stable-Baselines3's vector envs."""

from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.envs.collector import Player
from pgagents.envs.layers import layers
from pgagents.envs.source import EnvHandle
from pgagents.envs.steppers.base import Outcome
from pgagents.envs.steppers.batch import BatchStepper
from pgagents.spaces.tree import to_numpy


class Sb3Stepper(BatchStepper):
    """A Stable-Baselines3 `VecEnv`, which resets in the step that ends an episode."""

    def __init__(self, handle: EnvHandle, player: Player) -> None:
        super().__init__(handle, player)
        scalers = [x for x in layers(self.env) if hasattr(type(x), "get_original_reward")]
        self._scaler = scalers[-1] if scalers else None

    def unscaled(self, rewards: Array) -> Array:
        return rewards if self._scaler is None else self._scaler.get_original_reward()

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self.env.seed(seed)
        self.rows = self._pack(self.env.reset())
        self.masks = self._read_masks(self.env.unwrapped.reset_infos)

    def step(self, samples: Array, active: Array) -> Outcome:
        decode = self.player.actions.decode
        is_nested = self.handle.action_space.shape is None
        actions = [decode(sample) for sample in samples] if is_nested else decode(samples)
        observations, rewards, dones, infos = self._finals.step(actions)
        self._last = actions, observations, list(infos)
        is_over = to_numpy(dones).astype(bool)
        terminated = is_over & [not info.get("TimeLimit.truncated") for info in infos]
        before, self.rows = self.rows, self._pack(observations)
        lasts = [info.get("terminal_observation") for info in infos]
        rows = self._with_finals(before, is_over, terminated, lasts)
        starts = self.env.unwrapped.reset_infos
        masks = self.masks = self._read_masks(np.where(is_over, starts, infos))
        if self.player.masked and is_over.any():
            finals = self._masks([info.get("action_mask") for info in infos], True)
            masks = np.where(is_over[:, None], finals, masks)
        is_real = np.ones(self.size, bool)
        return Outcome(rows, masks, self._rewards(rewards), terminated, is_over, is_real)

    def restart(self, ended: Array, capped: Array) -> Array:
        if not capped.any():
            return ended
        self.reset(None)
        return np.ones(self.size, bool)

    def _read_masks(self, infos: Any) -> Array:
        if not self.player.masked:
            return self._no_masks()
        if all("action_mask" in info for info in infos):
            return self._masks([info["action_mask"] for info in infos])
        has_method = self.env.has_attr("action_masks")
        return self._masks(self.env.env_method("action_masks") if has_method else None)

    def last_step(self) -> tuple[Any, Any, list[dict[str, Any]]]:
        return self._last

    def last_info(self, env: int) -> dict[str, Any]:
        info: dict[str, Any] = self._last[2][env]
        return info
