"""How a saved agent gets its env back, when that needs nothing but Gymnasium's registry."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from pgagents import checks
from pgagents.envs.source import MAX_ENVS, EnvHandle


def describe_env(handle: EnvHandle) -> dict[str, Any] | None:
    """The arguments for `gymnasium.make`, or None if they would not give the same env."""
    if not (handle.is_single or type(handle.env) is gym.vector.SyncVectorEnv):
        return None
    first, *others = map(_describe_member, handle.members)
    if first is None or any(other != first for other in others):
        return None
    return first | {"n_envs": handle.num_envs}


def _describe_member(env: gym.Env[Any, Any]) -> dict[str, Any] | None:
    spec = env.spec
    if spec is None or spec.additional_wrappers:
        return None
    kwargs = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
    if not _is_plain_data(list(kwargs.values())):
        return None
    limits = []  # a spec shows only the outermost TimeLimit
    while isinstance(env, gym.Wrapper):
        limits.append(env.spec.max_episode_steps if env.spec else None)
        env = env.env
    limit = min(filter(None, limits), default=-1)  # Gymnasium's way to say "no time limit"
    return {"id": spec.id, "kwargs": kwargs, "max_episode_steps": limit}


def _is_plain_data(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain_data, value))
    # Gymnasium reads "module:name" as an order to import the module.
    return ":" not in value if isinstance(value, str) else isinstance(value, int | float | None)


@dataclass
class MissingEnv:
    """Stands in for the env of a loaded agent until something needs it."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    recipe: dict[str, Any] | None
    n_envs: int | None = None

    @property
    def can_make(self) -> bool:
        recipe = self.recipe
        return (
            recipe is not None
            and recipe["id"] in gym.registry
            and _is_plain_data([recipe["id"], *recipe["kwargs"].values()])
        )

    def make(self) -> EnvHandle:
        recipe = self.recipe
        if recipe is None or not self.can_make:
            raise ValueError(
                "This agent was loaded without its env, which was wrapped, vectorised or is not "
                "registered here, so it cannot be made again. Pass it: load(path, env)."
            )
        limit, kwargs = recipe["max_episode_steps"], recipe["kwargs"]
        n_envs = checks.whole("n_envs", self.n_envs or recipe["n_envs"], 1, MAX_ENVS)
        handle = EnvHandle(lambda: gym.make(recipe["id"], limit, **kwargs), n_envs)
        handle.require_spaces(self.observation_space, self.action_space)
        return handle
