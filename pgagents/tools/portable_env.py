"""An env in a form that another process can make."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from pgagents.envs.source import make

EnvMaker = Callable[[], Any]


def portable_env(env: str | EnvMaker) -> EnvMaker:
    """An id travels as its spec, because the other process may not have registered it."""
    if isinstance(env, str):
        return partial(make, gym.registry.get(env, env))
    if isinstance(env, gym.Env) or not callable(env):
        raise TypeError(
            "Other processes each need an env of their own, so env must be an id or a function "
            f"that makes one, not {env!r}."
        )
    return env
