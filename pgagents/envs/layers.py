"""The wrappers around an env, and their attributes, in this process or in others."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper


def is_sb3_vec_env(env: Any) -> bool:
    return all(hasattr(type(env), name) for name in ("step_wait", "env_method"))


def layers(env: Any) -> list[Any]:
    """The env and what it wraps, outermost first. A vector env's single envs are not among them."""
    if isinstance(env, gym.Wrapper | VectorWrapper):
        return [env, *layers(env.env)]
    return [env, *layers(env.venv)] if "venv" in vars(env) else [env]


class VectorLayer:
    """The attributes of one layer of a vector env, each as a list of one value."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer

    def has(self, name: str) -> bool:
        # SB3's wrappers would answer for the layers inside them too.
        return name in vars(self._layer) or hasattr(type(self._layer), name)

    def get(self, name: str) -> list[Any]:
        return [getattr(self._layer, name)]

    def set(self, name: str, values: list[Any]) -> None:
        setattr(self._layer, name, values[0])


class SingleEnvs:
    """The attributes of all the single envs in an env, on whichever of their wrappers."""

    def __init__(self, env: Any) -> None:
        self._core = layers(env)[-1]
        self._single = env if isinstance(env, gym.Env) else None

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        core = self._core
        if self._single is not None:
            return [getattr(self._single, method)(*arguments)]
        if isinstance(core, SyncVectorEnv | AsyncVectorEnv):
            return list(core.call(method, *arguments))
        if is_sb3_vec_env(core) and vars(core).keys() & {"envs", "remotes"}:
            return list(core.env_method(method, *arguments))
        return []  # a native vector env holds none

    def has(self, name: str) -> bool:
        answers = self._call("has_wrapper_attr", name)
        return bool(answers) and all(answers)

    def get(self, name: str) -> list[Any]:
        return self._call("get_wrapper_attr", name)

    def set(self, name: str, values: list[Any]) -> None:
        if self._single is not None:
            self._single.set_wrapper_attr(name, values[0])
        elif is_sb3_vec_env(self._core):
            for index, value in enumerate(values):
                self._core.env_method("set_wrapper_attr", name, value, indices=index)
        else:
            self._core.set_attr(name, values)


Level = VectorLayer | SingleEnvs


def levels(env: Any) -> list[Level]:
    """Every place where a wrapper of this env can stand, outermost first."""
    outer = [] if isinstance(env, gym.Env) else layers(env)
    return [*map(VectorLayer, outer), SingleEnvs(env)]
