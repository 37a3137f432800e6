"""Each kind of vector env behind one stepping interface."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from pgagents.arrays import Array
from pgagents.envs.collector import Player
from pgagents.envs.member import Member
from pgagents.envs.reading import NO_MASK, read_reward, require_count
from pgagents.envs.source import EnvHandle, is_sb3_vec_env
from pgagents.errors import EnvDataError


class Outcome(NamedTuple):
    """One vector step. `rows` and `masks` are the true successors, never those of a reset."""

    rows: Array
    masks: Array
    rewards: Array
    terminated: Array
    is_over: Array
    is_real: Array
    """False for an env that only reset, or that waited."""


class Stepper(ABC):
    """`rows` and `masks` are what each env acts on next. They are replaced, never changed."""

    can_wait = False
    """Whether an env that is not `active` stays where it is."""
    rows: Array
    masks: Array

    def __init__(self, handle: EnvHandle, player: Player) -> None:
        self.handle, self.env, self.player = handle, handle.env, player
        self.size = handle.num_envs
        self.suspect = 0
        """The env whose data is being read, for error messages."""

    @abstractmethod
    def reset(self, seed: int | None) -> None:
        """Start an episode in every env."""

    @abstractmethod
    def step(self, samples: Array, active: Array) -> Outcome:
        """Step once."""

    @abstractmethod
    def restart(self, ended: Array, capped: Array) -> Array:
        """Renew the `ended` envs; the `capped` do not know of it. Returns all that start anew."""

    @abstractmethod
    def last_step(self) -> tuple[Any, Any, list[dict[str, Any]]]:
        """The latest actions, observations and infos."""


class MemberStepper(Stepper):
    """Steps the envs of a `SyncVectorEnv` itself, which is quicker and lets them wait."""

    can_wait = True

    def __init__(self, handle: EnvHandle, player: Player) -> None:
        super().__init__(handle, player)
        self._members = [
            Member(env, player.observations, player.actions, player.masked)
            for env in handle.members
        ]

    def reset(self, seed: int | None) -> None:
        starts = []
        for index, member in enumerate(self._members):
            self.suspect = index
            starts.append(member.reset(None if seed is None else seed + index))
        self.rows, self.masks = map(np.array, zip(*starts, strict=True))

    def step(self, samples: Array, active: Array) -> Outcome:
        results = []
        for index, is_active in enumerate(active.tolist()):
            self.suspect = index
            if is_active:
                results.append(self._members[index].step(samples[index]))
            else:
                results.append((self.rows[index], self.masks[index], 0.0, False, False))
        self.rows, self.masks, rewards, terminated, is_over = map(
            np.array, zip(*results, strict=True)
        )
        return Outcome(self.rows, self.masks, rewards, terminated, is_over, active)

    def restart(self, ended: Array, capped: Array) -> Array:
        self.rows, self.masks = self.rows.copy(), self.masks.copy()
        for index in np.flatnonzero(ended).tolist():
            self.suspect = index
            self.rows[index], self.masks[index] = self._members[index].reset(None)
        return ended

    def last_step(self) -> tuple[Any, Any, list[dict[str, Any]]]:
        actions, observations, infos = zip(*(m.last for m in self._members), strict=True)
        spaces = self.handle.action_space, self.handle.observation_space
        batches = [
            concatenate(space, values, create_empty_array(space, self.size))
            for space, values in zip(spaces, (actions, observations), strict=True)
        ]
        return batches[0], batches[1], list(infos)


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
        self._keeps_autoreset = getattr(core, "shared_memory", True) is False
        self._resetting = np.zeros(self.size, bool)
        self._maybe_resetting = self._resetting
        self._has_mask_method: bool | None = None
        self._last: tuple[Any, Any, dict[str, Any]] = (None, None, {})

    def reset(self, seed: int | None) -> None:
        observations, infos = require_count(self.env.reset(seed=seed), 2, "reset")
        if self._keeps_autoreset:
            self._maybe_resetting = self._maybe_resetting | self._resetting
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
    """One env's share of Gymnasium's batched info, where `_key` says who has `key`."""
    return {
        key: _info_of(value, index) if isinstance(value, dict) else value[index]
        for key, value in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][index]
    }


class Sb3Stepper(BatchStepper):
    """A Stable-Baselines3 `VecEnv`, which resets in the step that ends an episode."""

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self.env.seed(seed)
        self.rows = self._pack(self.env.reset())
        self.masks = self._read_masks(self.env.unwrapped.reset_infos)

    def step(self, samples: Array, active: Array) -> Outcome:
        decode = self.player.actions.decode
        is_nested = self.handle.action_space.shape is None
        actions = [decode(sample) for sample in samples] if is_nested else decode(samples)
        observations, rewards, dones, infos = self.env.step(actions)
        self._last = actions, observations, list(infos)
        is_over = np.array(dones, bool)
        terminated = is_over & [not info.get("TimeLimit.truncated") for info in infos]
        self.rows = self._pack(observations)
        rows = self._with_finals(is_over, [info.get("terminal_observation") for info in infos])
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


def create_stepper(handle: EnvHandle, player: Player) -> Stepper:
    if type(handle.env) is SyncVectorEnv:
        return MemberStepper(handle, player)
    return (Sb3Stepper if is_sb3_vec_env(handle.env) else GymnasiumStepper)(handle, player)
