"""Gymnasium's vector envs, which renew their episodes in one of three ways."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from pgagents.arrays import Array
from pgagents.envs.collector import Player
from pgagents.envs.layers import layers
from pgagents.envs.reading import require_count
from pgagents.envs.source import EnvHandle
from pgagents.envs.steppers.base import Outcome
from pgagents.envs.steppers.batch import BatchStepper
from pgagents.spaces.tree import to_numpy

Infos = dict[str, Any] | list[dict[str, Any]]
"""Batched as usual, or one for each env, as from `DictInfoToList`."""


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
        self._maybe_resetting = self.resetting
        self._step = self._finals.step if self._mode is AutoresetMode.SAME_STEP else self.env.step
        self._recorders = [x for x in layers(self.env) if isinstance(x, RecordEpisodeStatistics)]
        self._has_mask_method: bool | None = None
        self._last: tuple[Any, Any, Infos] = (None, None, {})

    def reset(self, seed: int | None) -> None:
        self._reset_all(seed)
        if self._keeps_autoreset:  # only a step tells which envs have one pending
            states = np.zeros((self.size, self.player.state_size), np.float32)
            samples = self.player.act(self.rows, self.masks, states)[0]
            self._maybe_resetting = self.step(samples, ~self.resetting).is_over
            self._reset_all(seed)

    def _reset_all(self, seed: int | None) -> None:
        observations, infos = require_count(self.env.reset(seed=seed), 2, "reset")
        self.resetting = np.zeros(self.size, bool)
        self.rows, self.masks = self._pack(observations), self._read_masks(infos)

    def step(self, samples: Array, active: Array) -> Outcome:
        actions = self.player.actions.decode(samples)
        result = require_count(self._step(actions), 5, "step")
        observations, rewards, terminated, truncated, infos = result
        self._last = actions, observations, infos
        rewards, terminated = self._rewards(rewards), to_numpy(terminated).astype(bool)
        is_over = terminated | to_numpy(truncated).astype(bool, copy=False)
        is_real = ~self.resetting
        if self._keeps_autoreset:
            is_real &= ~(self._maybe_resetting & (rewards == 0) & ~is_over)
            self._maybe_resetting = np.zeros(self.size, bool)
        before = self.rows
        unused = None if self._mode is AutoresetMode.SAME_STEP else terminated
        rows = self.rows = self._pack(observations, unused)
        if self._mode is AutoresetMode.SAME_STEP:
            masks = self.masks = self._read_masks(infos)
            if is_over.any():
                rows = self._with_finals(before, is_over, terminated, _of_all(infos, "final_obs"))
                if self.player.masked:
                    found = _of_all(_of_all(infos, "final_info") or {}, "action_mask")
                    finals = self._masks(found, True)
                    masks = np.where(is_over[:, None], finals, masks)
        else:
            masks = self.masks = self._read_masks(infos, is_over)
            if self._mode is AutoresetMode.NEXT_STEP:
                self.resetting = is_over
        return Outcome(rows, masks, rewards, terminated, is_over, is_real)

    def restart(self, ended: Array, capped: Array) -> Array:
        by_hand = ended if self._mode is AutoresetMode.DISABLED else capped
        if by_hand.any() and not self._resets_singly:
            self.reset(None)
            return np.ones(self.size, bool)
        counts = [(x.episode_returns * ~ended, x.episode_lengths * ~ended) for x in self._recorders]
        if by_hand.any():
            observations, infos = self.env.reset(options={"reset_mask": by_hand.copy()})
            renewed = by_hand[:, None]
            self.rows = np.where(renewed, self._pack(observations, ~by_hand), self.rows)
            self.masks = np.where(renewed, self._read_masks(infos, ~by_hand), self.masks)
        # Gymnasium's recorder clears every env's count at a masked reset, and some of its releases
        # skip the step after an episode's end in every autoreset mode.
        for recorder, count in zip(self._recorders, counts, strict=True):
            recorder.episode_returns, recorder.episode_lengths = count
            recorder.prev_dones = self.resetting.copy()
        return ended

    def _read_masks(self, infos: Infos, is_final: Any = False) -> Array:
        if not self.player.masked:
            return self._no_masks()
        if (found := _of_all(infos, "action_mask")) is not None:
            return self._masks(found, is_final)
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

    def last_info(self, env: int) -> dict[str, Any]:
        info = _info_of(self._last[2], env)
        return {**info["final_info"], **info} if "final_info" in info else info


def _of_all(infos: Infos, key: str) -> Any:
    """An entry for each env, or None if no env has one."""
    if isinstance(infos, dict):
        return infos.get(key)
    entries = [info.get(key) if info else None for info in infos]
    return None if all(entry is None for entry in entries) else entries


def _info_of(infos: Infos, index: int) -> dict[str, Any]:
    """One env's share of Gymnasium's batched info, where `_key`, if any, says who has `key`."""
    if not isinstance(infos, dict):
        return infos[index]
    return {
        key: _info_of(value, index) if isinstance(value, dict) else value[index]
        for key, value in infos.items()
        if _has_entry(infos, key, index)
    }


def _has_entry(infos: dict[str, Any], key: Any, index: int) -> bool:
    if f"_{key}" in infos:
        return bool(infos[f"_{key}"][index])
    value = infos[key]
    is_batch = isinstance(value, dict) or getattr(value, "ndim", 0) > 0
    return is_batch and not str(key).startswith("_")
