"""Rewards, action masks and batches, in the forms that envs give them."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from pgagents.arrays import Array
from pgagents.envs.source import OLD_GYM_ADVICE
from pgagents.errors import EnvDataError
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import to_numpy

NO_MASK = (
    'use_action_masks=True, but the env gives no mask: put it in info["action_mask"], '
    "or define an action_masks() method."
)


def read_reward(reward: Any) -> float:
    """A finite float from a number, or from an array or tensor of one element."""
    if not isinstance(reward, float | int | np.number):
        values = to_numpy(reward)
        if values.size != 1 or values.dtype.kind not in "biuf":
            raise EnvDataError(f"The reward must be one number, not {reward!r:.200}.")
        reward = values.item()
    if not isfinite(reward):
        raise EnvDataError(f"The reward is {reward}; it must not be NaN or inf.")
    return float(reward)


def read_observation(codec: ObservationCodec, value: Any, terminated: bool) -> tuple[Any, Array]:
    """The observation and its row. None is used after a termination, so a bad one is replaced."""
    try:
        return value, codec.pack(value)
    except EnvDataError:
        if not terminated:
            raise
    return read_observation(codec, codec.observation(codec.example()), False)


def find_mask(env: gym.Env[Any, Any], info: Mapping[str, Any]) -> Any:
    """The env's mask now, or None if it gives none."""
    if "action_mask" in info:
        return info["action_mask"]
    try:
        method = env.get_wrapper_attr("action_masks")
    except AttributeError:
        return None
    return method()


def require_count(result: Any, count: int, method: str) -> Any:
    """What `reset` or `step` returned, if it follows Gymnasium's API."""
    if not (isinstance(result, tuple | list) and len(result) == count):
        raise TypeError(f"env.{method}() must return {count} values. {OLD_GYM_ADVICE}")
    return result


def batch_of(space: gym.Space[Any], members: Sequence[Any]) -> Any:
    """Members of a space, batched as a vector env would."""
    if space.shape is not None:
        return np.array(members)
    empty: Any = create_empty_array(space, len(members))
    return concatenate(space, members, empty)
