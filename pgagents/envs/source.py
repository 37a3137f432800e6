"""From the `env` argument to a live env, and the facts about it."""

import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

EnvSource = Any
"""An id, a `gymnasium.Env`, a function that makes one, a `VectorEnv`, or an SB3 `VecEnv`."""

MAX_ENVS = 2**16
DEFAULT_EPISODE_CAP = 10_000
OLD_GYM_ADVICE = (
    "Port it to Gymnasium (reset(seed=None, options=None) returns obs, info; step returns obs, "
    "reward, terminated, truncated, info), or wrap it with Shimmy's GymV21CompatibilityV0."
)


def is_sb3_vec_env(env: Any) -> bool:
    return all(hasattr(type(env), name) for name in ("step_wait", "env_method"))


class EnvHandle:
    """An env of any kind. It closes the env only if it made it."""

    def __init__(self, source: EnvSource, n_envs: int | None = None) -> None:
        self.is_own = isinstance(source, str) or (callable(source) and not _is_env(source))
        self.env: Any = _make(source, n_envs) if self.is_own else source
        if not _is_env(self.env):
            advice = OLD_GYM_ADVICE if hasattr(self.env, "step") else 'Try "CartPole-v1".'
            raise TypeError(
                "env must be an id, a gymnasium.Env, a function that makes one, a Gymnasium "
                f"VectorEnv or an SB3 VecEnv, not {self.env!r}. {advice}"
            )
        self.close: Callable[[], object] = (
            weakref.finalize(self, self.env.close) if self.is_own else lambda: None
        )
        self.is_single = isinstance(self.env, gym.Env)
        self.num_envs: int = 1 if self.is_single else self.env.num_envs
        if n_envs not in (None, self.num_envs):
            raise ValueError(
                f"n_envs={n_envs} goes with an env id or a function that makes one env. "
                f"An env object is used as it is, and this one holds {self.num_envs}."
            )
        prefix = "single_" if isinstance(self.env, VectorEnv) else ""
        self.observation_space: gym.Space[Any] = getattr(self.env, prefix + "observation_space")
        self.action_space: gym.Space[Any] = getattr(self.env, prefix + "action_space")
        self.members = _members(self.env)
        self.spec = self._find_spec()

    def _find_spec(self) -> EnvSpec | None:
        if self.members:
            return self.members[0].spec
        if is_sb3_vec_env(self.env) or isinstance(self.env.unwrapped, AsyncVectorEnv):
            holder = self.env if is_sb3_vec_env(self.env) else self.env.unwrapped
            spec: EnvSpec | None = holder.get_attr("spec")[0]
            return spec
        return getattr(self.env, "spec", None)

    @property
    def reward_threshold(self) -> float | None:
        return None if self.spec is None else self.spec.reward_threshold

    def episode_cap(self, max_episode_steps: int | None) -> int:
        """The length at which an episode counts as truncated."""
        own_limit = self.spec and self.spec.max_episode_steps
        return max_episode_steps or max(own_limit or 0, DEFAULT_EPISODE_CAP)

    def shares_state_with(self, other: "EnvHandle") -> bool:
        """Whether stepping one would disturb the other."""
        return not self._cores().isdisjoint(other._cores())

    def _cores(self) -> set[int]:
        return {id(env.unwrapped) for env in (self.env, *self.members)}

    def require_spaces(self, observation_space: Any, action_space: Any) -> None:
        for role, mine, wanted in (
            ("observation", self.observation_space, observation_space),
            ("action", self.action_space, action_space),
        ):
            if mine != wanted:
                raise ValueError(f"The env's {role} space is {mine}, but the agent's is {wanted}.")


def _is_env(value: Any) -> bool:
    return isinstance(value, gym.Env | VectorEnv) or is_sb3_vec_env(value)


def _members(env: Any) -> list[gym.Env[Any, Any]]:
    """The single envs inside, if they live in this process."""
    if isinstance(env, gym.Env):
        return [env]
    return list(getattr(env.unwrapped, "envs", []))


def _make(source: Any, n_envs: int | None) -> Any:
    make_one = (lambda: _make_by_id(source)) if isinstance(source, str) else source
    first = make_one()
    if n_envs in (None, 1) or not isinstance(first, gym.Env):
        return first
    members = [first, *(make_one() for _ in range(n_envs - 1))]
    if len({id(member.unwrapped) for member in members}) < len(members):
        raise ValueError(f"With n_envs={n_envs}, the env function must make a new env each time.")
    return SyncVectorEnv([lambda member=member: member for member in members])


def _make_by_id(env_id: str) -> gym.Env[Any, Any]:
    try:
        return gym.make(env_id)
    except gym.error.Error as error:
        raise ValueError(f"Cannot make the env {env_id!r}: {error}") from error
