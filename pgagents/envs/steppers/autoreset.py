"""Gymnasium's vector envs, which renew their episodes in one of three ways."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from pgagents.arrays import Array
from pgagents.envs.collector import Player
from pgagents.envs.reading import require_count
from pgagents.envs.source import EnvHandle
from pgagents.envs.steppers.base import Outcome
from pgagents.envs.steppers.batch import BatchStepper


class GymnasiumStepper(BatchStepper):
    """Any Gymnasium `VectorEnv`, in any of the three autoreset modes."""

    def __init__(self, handle: EnvHandle, player: Player) -> None:
        super().__init__(handle, player)
        core = self.env.unwrapped
        declared = self.env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(core, "autoreset_mode", declared))
        # Native envs ignore reset masks, and some vector wrappers refuse them.
        self._resets_singly = self._mode is AutoresetMode.DISABLED or (
            core is self.env and isinstance(core, SyncVectorEnv | AsyncVectorEnv)
        )
        # Without shared memory, AsyncVectorEnv's reset leaves a pending autoreset in place.
        is_piped = getattr(core, "shared_memory", True) is False
        self._keeps_autoreset = is_piped and self._mode is AutoresetMode.NEXT_STEP
        self._resetting = np.zeros(self.size, bool)
        self._maybe_resetting = self._resetting
        self._has_mask_method: bool | None = None
        self._last: tuple[Any, Any, dict[str, Any]] = (None, None, {})

    def reset(self, seed: int | None) -> None:
        self._reset_all(seed)
        if self._keeps_autoreset:  # only a step tells which envs have one pending
            states = np.zeros((self.size, self.player.state_size), np.float32)
            samples, _ = self.player.act(self.rows, self.masks, states)
            self._maybe_resetting = self.step(samples, ~self._resetting).is_over
            self._reset_all(seed)

    def _reset_all(self, seed: int | None) -> None:
        observations, infos = require_count(self.env.reset(seed=seed), 2, "reset")
        self._resetting = np.zeros(self.size, bool)
        self.rows, self.masks = self._pack(observations), self._read_masks(infos)

    def step(self, samples: Array, active: Array) -> Outcome:
        actions = self.player.actions.decode(samples)
        result = require_count(self.env.step(actions), 5, "step")
        observations, rewards, terminated, truncated, infos = result
        self._last = actions, observations, infos
        rewards, terminated = self._rewards(rewards), np.array(terminated, bool)
        is_over = terminated | np.asarray(truncated, bool)
        is_real = ~self._resetting
        if self._keeps_autoreset:
            is_real &= ~(self._maybe_resetting & (rewards == 0) & ~is_over)
            self._maybe_resetting = np.zeros(self.size, bool)
        rows = self.rows = self._pack(observations)
        if self._mode is AutoresetMode.SAME_STEP:
            masks = self.masks = self._read_masks(infos)
            if is_over.any():
                rows = self._with_finals(is_over, infos["final_obs"])
                if self.player.masked:
                    finals = self._masks(infos.get("final_info", {}).get("action_mask"), True)
                    masks = np.where(is_over[:, None], finals, masks)
        else:
            masks = self.masks = self._read_masks(infos, is_over)
            if self._mode is AutoresetMode.NEXT_STEP:
                self._resetting = is_over
        return Outcome(rows, masks, rewards, terminated, is_over, is_real)

    def restart(self, ended: Array, capped: Array) -> Array:
        by_hand = ended if self._mode is AutoresetMode.DISABLED else capped
        if by_hand.any() and not self._resets_singly:
            self.reset(None)
            return np.ones(self.size, bool)
        if by_hand.any():
            observations, infos = self.env.reset(options={"reset_mask": by_hand.copy()})
            renewed = by_hand[:, None]
            self.rows = np.where(renewed, self._pack(observations), self.rows)
            self.masks = np.where(renewed, self._read_masks(infos, ~by_hand), self.masks)
        return ended

    def _read_masks(self, infos: dict[str, Any], is_final: Any = False) -> Array:
        if not self.player.masked:
            return self._no_masks()
        if "action_mask" in infos:
            return self._masks(infos["action_mask"], is_final)
        core = self.env.unwrapped
        if hasattr(core, "action_masks"):
            return self._masks(core.action_masks(), is_final)
        if self._has_mask_method is None:  # asking an async env for a missing method kills it
            self._has_mask_method = hasattr(core, "call") and all(
                core.call("has_wrapper_attr", "action_masks")
            )
        return self._masks(core.call("action_masks") if self._has_mask_method else None, is_final)

    def last_step(self) -> tuple[Any, Any, list[dict[str, Any]]]:
        actions, observations, infos = self._last
        return actions, observations, [_info_of(infos, index) for index in range(self.size)]


def _info_of(infos: dict[str, Any], index: int) -> dict[str, Any]:
    """One env's share of Gymnasium's batched info, where `_key`, if any, says who has `key`."""
    return {
        key: _info_of(value, index) if isinstance(value, dict) else value[index]
        for key, value in infos.items()
        if _has_entry(infos, key, index)
    }


def _has_entry(infos: dict[str, Any], key: Any, index: int) -> bool:
    if f"_{key}" in infos:
        return bool(infos[f"_{key}"][index])
    value = infos[key]
    return not str(key).startswith("_") and isinstance(value, np.ndarray) and value.ndim > 0
