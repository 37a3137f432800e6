"""How a saved agent gets its env back, when that needs nothing but Gymnasium's registry."""

from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from pgagents.envs.bookmark import MOVING, own_attributes
from pgagents.envs.layers import layers
from pgagents.envs.settings import Settings, differing
from pgagents.envs.source import EnvHandle, make
from pgagents.envs.workers import WorkerVectorEnv

ADDED_BY_MAKE = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
NO_LIMIT = -1  # as `gymnasium.make` takes it


class UnknownEnvError(ValueError):
    """The env that an agent was trained on cannot be made again."""

    def __init__(self, reason: str) -> None:
        self.fact = f"The agent's env cannot be made again, as {reason}."
        super().__init__(f"{self.fact} Pass it: load(path, env).")


@dataclass(frozen=True)
class Recipe:
    """The arguments that `gymnasium.make` had, and what tells whether they give the same env."""

    id: str
    kwargs: dict[str, Any]
    max_episode_steps: int
    n_envs: int
    settings: dict[str, int] = field(default_factory=dict)
    obstacle: str | None = None
    """Why these arguments are known not to be enough."""
    unsaved: list[str] = field(default_factory=list)
    """The arguments that are not plain data."""

    @property
    def arguments(self) -> dict[str, Any]:
        return {"max_episode_steps": self.max_episode_steps, **self.kwargs}

    def make(self) -> gym.Env[Any, Any]:
        """The same env, or else `UnknownEnvError`."""
        if self.obstacle:
            raise UnknownEnvError(self.obstacle)
        if self.id not in gym.registry:
            raise UnknownEnvError(f"{self.id} is not registered here")
        if unsaved := self.unsaved + _not_plain(self.kwargs):
            raise UnknownEnvError(f"its argument {unsaved[0]} is not plain data")
        env = make(self.id, **self.arguments)
        if changed := differing(env.unwrapped, self.settings):
            env.close()
            raise UnknownEnvError(f"gymnasium.make gives it another {', '.join(changed)}")
        return env


class RecipeWriter:
    """Watches an env from when an agent takes it."""

    def __init__(self, handle: EnvHandle) -> None:
        self._handle = handle
        self._settings = [Settings(x.unwrapped) for x in handle.specimens if x.unwrapped.spec]

    def write(self) -> Recipe | None:
        """None for an env that did not come from `gymnasium.make` in this process."""
        handle = self._handle
        if not 0 < len(self._settings) == len(handle.specimens):
            return None
        first, *others = map(self._describe, handle.specimens, self._settings, strict=True)
        if not (
            handle.is_single or type(handle.env) in (gym.vector.SyncVectorEnv, WorkerVectorEnv)
        ):
            return replace(first, obstacle=f"it was in a {type(handle.env).__name__}")
        if not all(_are_alike(first, other) for other in others):
            return replace(first, obstacle="its copies differed from each other")
        return first

    def _describe(self, env: gym.Env[Any, Any], settings: Settings) -> Recipe:
        *wrappers, core = layers(env)
        spec = core.spec
        kwargs = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
        unsaved = _not_plain(kwargs)
        # A spec shows only the outermost limit, and not one that was changed afterwards.
        limits = [
            x.get_wrapper_attr("_max_episode_steps") for x in wrappers if isinstance(x, TimeLimit)
        ]
        limit = min(limits, default=NO_LIMIT)
        return Recipe(
            spec.id,
            {key: value for key, value in kwargs.items() if key not in unsaved},
            int(limit) if limit < 2**63 else NO_LIMIT,
            self._handle.num_envs,
            settings.read(),
            next((f"it was wrapped in {type(x).__name__}" for x in wrappers if _is_added(x)), None),
            unsaved,
        )


def _is_added(wrapper: Any) -> bool:
    """A subclass, or one with a patched method, may do anything."""
    is_patched = not own_attributes(wrapper).keys().isdisjoint(MOVING)
    return type(wrapper) not in ADDED_BY_MAKE or is_patched


def _are_alike(first: Recipe, second: Recipe) -> bool:
    shared = first.settings.keys() & second.settings.keys()
    is_set_alike = all(first.settings[name] == second.settings[name] for name in shared)
    return is_set_alike and replace(first, settings={}) == replace(second, settings={})


def _not_plain(kwargs: dict[str, Any]) -> list[str]:
    return [name for name, value in kwargs.items() if not _is_plain_data(value)]


def _is_plain_data(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain_data, value.items() if type(value) is dict else value))
    # Gymnasium reads "module:name" as an order to import the module.
    return ":" not in value if isinstance(value, str) else isinstance(value, int | float | None)
