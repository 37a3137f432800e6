"""The env that an agent trains in, or for a loaded agent what is known of it."""

import warnings
from typing import Any, Self

import gymnasium as gym

from pgagents.envs.normalizers import Normalizers, Statistics
from pgagents.envs.recipe import Recipe, RecipeWriter, UnknownEnvError
from pgagents.envs.settings import fingerprint
from pgagents.envs.source import AS_GIVEN, Copies, EnvHandle


class TrainingEnv:
    """Without a handle, it makes the env from the recipe once something needs it."""

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        recipe: Recipe | None = None,
        statistics: Statistics | None = None,
        copies: Copies = AS_GIVEN,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._recipe, self._statistics, self._copies = recipe, statistics or {}, copies
        self._handle: EnvHandle | None = None
        self.fingerprint: int | None = None
        """Of the env as the agent took it."""

    @classmethod
    def of(cls, handle: EnvHandle) -> Self:
        env = cls(handle.observation_space, handle.action_space)
        env.attach(handle)
        return env

    def attach(self, handle: EnvHandle) -> None:
        """Train in this env, with the statistics of the earlier one."""
        handle.require_spaces(self.observation_space, self.action_space)
        self._normalizers = Normalizers(handle.env)
        self._normalizers.write(self._statistics)
        self._handle, self._writer = handle, RecipeWriter(handle)
        self.fingerprint = fingerprint(handle)

    def handle(self) -> EnvHandle:
        if self._handle is None:
            recipe = self.require_recipe()
            copies = self._copies
            n_envs = copies.n_envs or max(recipe.n_envs, copies.n_workers or 1)
            self.attach(EnvHandle(recipe.make, Copies.read(copies._asdict() | {"n_envs": n_envs})))
        assert self._handle is not None
        return self._handle

    def recipe(self) -> Recipe | None:
        return self._recipe if self._handle is None else self._writer.write()

    def require_recipe(self) -> Recipe:
        if (recipe := self.recipe()) is None:
            raise UnknownEnvError("it did not come from gymnasium.make, or ran in other processes")
        return recipe

    def statistics(self) -> Statistics:
        """Those of its normalising wrappers."""
        if self._handle is not None:
            try:
                self._statistics = self._normalizers.read()
            except Exception as error:  # its processes have ended, which must not prevent a save
                warnings.warn(
                    f"The env cannot be asked for its statistics ({error!r:.200}), so those from "
                    "the last finished learn() call or save are used.",
                    stacklevel=1,
                )
        return self._statistics

    def set_statistics(self, statistics: Statistics) -> None:
        self._normalizers.write(statistics)

    def shares_state_with(self, other: EnvHandle) -> bool:
        return self._handle is not None and self._handle.shares_state_with(other)

    def close(self) -> None:
        if self._handle is not None:
            self._handle.close()
