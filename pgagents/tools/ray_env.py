"""A Gymnasium `VectorEnv` whose envs live in Ray actors."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from pgagents import checks
from pgagents.tools.portable_env import EnvMaker, portable_env
from pgagents.tools.ray_connection import connect

CLOSE_SECONDS = 10
# Task events would report every single step to the cluster's head.
ACTOR_DEFAULTS = {"scheduling_strategy": "SPREAD", "enable_task_events": False}


class RemoteEnvError(RuntimeError):
    """An env's Ray actor has died, or has not answered in time."""


class RayVectorEnv(SyncVectorEnv):
    """Steps its envs at the same time, each in a Ray actor. Close it to end the actors.

    It gives the same results as Gymnasium's `SyncVectorEnv`, whose bookkeeping it inherits: each
    call is first sent to all actors, and the base class then collects the answers one by one.

    Args:
        env: An id, a function that makes one env, or a list with one of these for each env.
        n_envs: How many envs to make from an id or a function.
        address: A cluster's address. If left out, the cluster that is connected or that
            `RAY_ADDRESS` names, or else a new Ray on this machine's loopback interface.
        actor_options: Ray's options for each actor, such as `{"num_cpus": 2}`. By default the
            actors reserve no core, and are spread over the nodes.
        timeout: The seconds to wait for an actor, also for its start. By default no limit.
    """

    envs: list["_RemoteEnv"]  # type: ignore[assignment]

    def __init__(
        self,
        env: str | EnvMaker | Sequence[str | EnvMaker],
        n_envs: int | None = None,
        *,
        address: str | None = None,
        actor_options: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> None:
        is_list = isinstance(env, list | tuple)
        sources: Any = env if is_list else [env] * checks.whole("n_envs", n_envs)
        if not sources or n_envs not in (None, len(sources)):
            raise ValueError(f"Got a list of {len(sources)} envs, and n_envs={n_envs}.")
        makers = [portable_env(source) for source in sources]
        timeout = None if timeout is None else checks.positive("timeout", timeout)
        ray = connect(address)
        host = ray.remote(_Host).options(**{**ACTOR_DEFAULTS, **(actor_options or {})})
        members = [_RemoteEnv(ray, host.remote(), index, timeout) for index in range(len(makers))]
        try:
            for member, maker in zip(members, makers, strict=True):
                member.send("make", maker)
            super().__init__([partial(_RemoteEnv.made, member) for member in members])
        except BaseException:
            for member in members:
                member.kill()
            raise
        self._is_over = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """Reset all envs, or those in `options["reset_mask"]`."""
        options = None if options is None else dict(options)  # the base class changes it
        own_options = options and {k: v for k, v in options.items() if k != "reset_mask"}
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        if seed is None or isinstance(seed, int):
            seed = [None if seed is None else seed + index for index in range(self.num_envs)]
        if not len(seed) == len(chosen) == self.num_envs:
            raise ValueError(f"A list of seeds or a reset_mask needs {self.num_envs} entries.")
        for index in np.flatnonzero(chosen).tolist():
            self.envs[index].send("call", "reset", seed=seed[index], options=own_options)
        result = super().reset(seed=seed, options=options)
        self._is_over[chosen] = False
        return result

    def step(self, actions: Any) -> Any:
        """Step all envs. One whose episode ended in the last step resets instead."""
        assert self.autoreset_mode is AutoresetMode.NEXT_STEP
        singly = iterate(self.action_space, actions)
        for member, action, is_over in zip(self.envs, singly, self._is_over, strict=True):
            member.send("call", *(("reset",) if is_over else ("step", action)))
        result = super().step(actions)
        self._is_over = result[2] | result[3]
        return result

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute, or the result of its method."""
        for member in self.envs:
            member.send("call", name, *args, **kwargs)
        return tuple(member.receive() for member in self.envs)

    def render(self) -> Any:
        """Each env's frame."""
        return self.call("render")


class _RemoteEnv(gym.Env[Any, Any]):
    """Stands in for one env. `step` and `reset` return the answer to what was sent before."""

    def __init__(self, ray: Any, actor: Any, index: int, timeout: float | None) -> None:
        self._ray, self._actor, self._index, self._timeout = ray, actor, index, timeout

    def send(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        if self._actor is None:
            raise gym.error.ClosedEnvironmentError("This RayVectorEnv is closed.")
        self._answer = getattr(self._actor, method).remote(cloudpickle.dumps((args, kwargs)))

    def receive(self) -> Any:
        errors = self._ray.exceptions
        try:
            return cloudpickle.loads(self._ray.get(self._answer, timeout=self._timeout))
        except errors.RayTaskError:
            raise  # the env's own exception, with its type and its remote traceback
        except errors.RayError as error:
            fate = f"has died ({type(error).__name__})"
            if isinstance(error, errors.GetTimeoutError):
                fate = f"has not answered in {self._timeout:g} s"
            raise RemoteEnvError(
                f"The Ray actor of env {self._index} {fate}. The agent is intact: save it, and "
                "load it with a new RayVectorEnv."
            ) from error

    def made(self) -> "_RemoteEnv":
        vars(self).update(self.receive())
        return self

    def reset(self, **_: Any) -> Any:
        return self.receive()

    def step(self, action: Any) -> Any:
        return self.receive()

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        self.send("call", "set_wrapper_attr", name, value, force=force)
        return bool(self.receive())

    def close(self) -> None:
        try:
            if self._actor is not None and self._ray.is_initialized():
                with suppress(RemoteEnvError):  # a dead or stuck env has nothing to tidy up
                    self._timeout = self._timeout or CLOSE_SECONDS
                    self.send("call", "close")
                    self.receive()
        finally:
            self.kill()

    def kill(self) -> None:
        if self._actor is not None and self._ray.is_initialized():
            self._ray.kill(self._actor)
        self._actor = None


class _Host:
    """The actor. It trades in pickles, because Ray would make the arrays in objects read-only."""

    def make(self, request: bytes) -> bytes:
        (maker,), _ = cloudpickle.loads(request)
        self._env = maker()
        facts = ("observation_space", "action_space", "spec", "metadata", "render_mode")
        return bytes(cloudpickle.dumps({name: getattr(self._env, name) for name in facts}))

    def call(self, request: bytes) -> bytes:
        (name, *args), kwargs = cloudpickle.loads(request)
        found = self._env.get_wrapper_attr(name)
        return bytes(cloudpickle.dumps(found(*args, **kwargs) if callable(found) else found))
