"""From the `env` argument to a live env, and the facts about it."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from pgagents import checks
from pgagents.envs.layers import is_sb3_vec_env
from pgagents.envs.workers import WorkerVectorEnv
from pgagents.processes import make_registered
from pgagents.spaces.tree import leaves

EnvSource = Any
"""An id, a `gymnasium.Env`, a function that makes one, a `VectorEnv`, or an SB3 `VecEnv`."""

MAX_ENVS, MAX_WORKERS, WORKER_TIMEOUT = 2**16, 1024, 600.0
BOX2D_ADVICE = (
    "This env needs Box2D, which has no wheel for this Python. With a C++ compiler, and your "
    "virtual environment activated, build it: pip install swig setuptools, then "
    "pip install --no-build-isolation box2d-py"
)
OLD_GYM_ADVICE = (
    "Port it to Gymnasium (reset(seed=None, options=None) returns obs, info; step returns obs, "
    "reward, terminated, truncated, info), or wrap it with Shimmy's GymV21CompatibilityV0."
)


class Copies(NamedTuple):
    """How many envs to make from an id or a function, and where."""

    n_envs: int | None = None
    n_workers: int | None = None
    worker_timeout: float | None = None

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> Copies:
        """From among an agent's options, checked."""
        n_envs, n_workers, timeout = map(options.get, cls._fields)
        if n_workers is not None:
            n_workers = checks.whole("n_workers", n_workers, 1, MAX_WORKERS)
        if n_envs is not None:
            n_envs = checks.whole("n_envs", n_envs, 1, MAX_ENVS)
            if n_envs < (n_workers or 0):
                raise ValueError(f"n_workers={n_workers} needs as many envs, not n_envs={n_envs}.")
        if timeout is not None:
            timeout = checks.positive("worker_timeout", timeout)
            if n_workers is None:
                raise ValueError("worker_timeout goes with n_workers.")
        return cls(n_envs, n_workers, timeout)

    @property
    def has_workers(self) -> bool:
        return (self.n_workers or 1) > 1


AS_GIVEN = Copies()


class EnvHandle:
    """An env of any kind. It closes the env only if it made it."""

    def __init__(self, source: EnvSource, copies: Copies = AS_GIVEN) -> None:
        self._is_to_close = is_made_from(source)
        self.env: Any = _make(source, copies) if self._is_to_close else source
        if not _is_env(self.env):
            advice = OLD_GYM_ADVICE if hasattr(self.env, "step") else 'Try "CartPole-v1".'
            raise TypeError(
                "env must be an id, a gymnasium.Env, a function that makes one, a Gymnasium "
                f"VectorEnv or an SB3 VecEnv, not {self.env!r}. {advice}"
            )
        self.is_single = isinstance(self.env, gym.Env)
        self.num_envs: int = 1 if self.is_single else self.env.num_envs
        if copies.has_workers and not isinstance(self.env, WorkerVectorEnv):
            self.close()
            raise ValueError("n_workers goes with an env id or a function that makes one env.")
        if copies.n_envs not in (None, self.num_envs):
            raise ValueError(
                f"n_envs={copies.n_envs} goes with an env id or a function that makes one env. "
                f"An env object is used as it is, and this one holds {self.num_envs}."
            )
        prefix = "single_" if isinstance(self.env, VectorEnv) else ""
        self.observation_space: gym.Space[Any] = getattr(self.env, prefix + "observation_space")
        self.action_space: gym.Space[Any] = getattr(self.env, prefix + "action_space")
        self.members = _members(self.env)
        if len({id(member.unwrapped) for member in self.members}) < len(self.members):
            raise ValueError(
                "The same env object stands in several slots, which would step it for each other. "
                "The env function must make a new env each time, which `lambda: env` does not."
            )
        self.spec = self._find_spec()

    @property
    def specimens(self) -> list[gym.Env[Any, Any]]:
        """Envs in this process that show what the single envs are like."""
        return self.env.specimens if isinstance(self.env, WorkerVectorEnv) else self.members

    def _find_spec(self) -> EnvSpec | None:
        if self.members:
            return self.members[0].spec
        if is_sb3_vec_env(self.env) or isinstance(self.env.unwrapped, AsyncVectorEnv):
            holder = self.env if is_sb3_vec_env(self.env) else self.env.unwrapped
            spec: EnvSpec | None = holder.get_attr("spec")[0]
            return spec
        return getattr(self.env, "spec", None)

    def close(self) -> None:
        if self._is_to_close:
            self._is_to_close = False
            self.env.close()

    def inherit(self, other: EnvHandle) -> None:
        """Take over the closing of an env that this one is, or wraps."""
        self._is_to_close |= other.owns_env

    @property
    def owns_env(self) -> bool:
        return self._is_to_close

    def shares_state_with(self, other: EnvHandle) -> bool:
        """Whether stepping one would disturb the other."""
        mine, theirs = ({id(env.unwrapped) for env in (x.env, *x.members)} for x in (self, other))
        return not mine.isdisjoint(theirs)

    def require_spaces(self, observation_space: Any, action_space: Any) -> None:
        _require_same("observation", self.observation_space, observation_space)
        _require_same("action", self.action_space, action_space)


def _require_same(role: str, found: Any, wanted: Any) -> None:
    if found != wanted and (role == "action" or _form(found) != _form(wanted)):
        raise ValueError(f"The env's {role} space is {found}, but the agent's is {wanted}.")


def _form(space: Any) -> list[Any]:
    """An observation space without what a policy never reads: a `Box`'s bounds and precision."""
    return [
        (leaf.path, leaf.space.shape, leaf.space.dtype == np.uint8)
        if isinstance(leaf.space, gym.spaces.Box)
        else leaf
        for leaf in leaves(space, "observation")
    ]


def is_made_from(source: EnvSource) -> bool:
    """True for an id or a function, and False for an env."""
    return isinstance(source, str) or (callable(source) and not _is_env(source))


def _is_env(value: Any) -> bool:
    return isinstance(value, gym.Env | VectorEnv) or is_sb3_vec_env(value)


def _members(env: Any) -> list[gym.Env[Any, Any]]:
    """The single envs inside, if they live in this process."""
    if isinstance(env, gym.Env):
        return [env]
    return list(getattr(env.unwrapped, "envs", []))


def _make(source: Any, copies: Copies) -> Any:
    make_one = (lambda: _make_by_id(source)) if isinstance(source, str) else source
    as_given = cloudpickle.dumps(source) if copies.has_workers else b""
    first, n_envs = make_one(), copies.n_envs or copies.n_workers
    if n_envs in (None, 1) or not isinstance(first, gym.Env):
        return first
    space = first.observation_space
    # Giving the spaces lets their bounds differ.
    spaces = gym.vector.utils.batch_space(space, n_envs), space
    if copies.n_workers and copies.has_workers:
        first.close()
        makers = _for_workers(source, as_given, first, n_envs)
        timeout = copies.worker_timeout or WORKER_TIMEOUT
        return WorkerVectorEnv(makers, copies.n_workers, timeout, first, spaces)
    members = [first, *(make_one() for _ in range(n_envs - 1))]
    for member in members:
        _require_same("observation", member.observation_space, space)
    return SyncVectorEnv([lambda x=member: x for member in members], observation_mode=spaces)


def _for_workers(source: Any, as_given: bytes, first: gym.Env[Any, Any], n_envs: int) -> list[Any]:
    """A function for each env. It takes along the env's id, which a worker may not know."""
    spec = first.unwrapped.spec
    registered = spec and gym.registry.get(spec.id)
    if isinstance(source, str) and spec:
        source = partial(gym.make, spec.id)
        as_given = cloudpickle.dumps(source)
    states = [as_given] * n_envs
    if cloudpickle.dumps(source) != as_given:  # it counts its calls, so each env needs its turn
        for index in range(1, n_envs):
            states[index] = cloudpickle.dumps(source)
            source().close()
    return [partial(make_registered, state, registered) for state in states]


def _make_by_id(env_id: str) -> gym.Env[Any, Any]:
    try:
        return make(env_id)
    except gym.error.Error as error:
        raise ValueError(f"Cannot make the env {env_id!r}: {error}") from error


def make(env_id: str | EnvSpec, **kwargs: Any) -> gym.Env[Any, Any]:
    """`gymnasium.make`, whose own advice on Box2D fails in pip's isolated build."""
    try:
        return gym.make(env_id, **kwargs)
    except gym.error.DependencyNotInstalled as error:
        if "box2d" not in str(error).lower():
            raise
        raise gym.error.DependencyNotInstalled(BOX2D_ADVICE) from error
