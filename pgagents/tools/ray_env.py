"""A Gymnasium `VectorEnv` whose envs live in Ray actors."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym

from pgagents import checks
from pgagents.envs.remote import RemoteEnv, RemoteVectorEnv
from pgagents.errors import RemoteEnvError
from pgagents.processes import EnvHost
from pgagents.tools.portable_env import EnvMaker, portable_env
from pgagents.tools.ray_connection import connect

CLOSE_SECONDS = 10
# Task events would report every single step to the cluster's head.
ACTOR_DEFAULTS = {"scheduling_strategy": "SPREAD", "enable_task_events": False}


class RayVectorEnv(RemoteVectorEnv):
    """Steps its envs at the same time, each in a Ray actor. Close it to end the actors.

    It gives the same results as Gymnasium's `SyncVectorEnv`.

    Args:
        env: An id, a function that makes one env, or a list with one of these for each env.
        n_envs: How many envs to make from an id or a function.
        address: A cluster's address. If left out, the cluster that is connected or that
            `RAY_ADDRESS` names, or else a new Ray on this machine's loopback interface.
        actor_options: Ray's options for each actor, such as `{"num_cpus": 2}`. By default the
            actors reserve no core, and are spread over the nodes.
        timeout: The seconds to wait for an actor, also for its start. By default no limit.
    """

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
        host = ray.remote(EnvHost).options(**{**ACTOR_DEFAULTS, **(actor_options or {})})
        members = [_ActorEnv(ray, host.remote(), index, timeout) for index in range(len(makers))]
        try:
            super().__init__(members, makers)
        except BaseException:
            for member in members:
                member.kill()
            raise


class _ActorEnv(RemoteEnv):
    def __init__(self, ray: Any, actor: Any, index: int, timeout: float | None) -> None:
        self._ray, self._actor, self._index, self._timeout = ray, actor, index, timeout

    def post(self, method: str, request: bytes) -> None:
        if self._actor is None:
            raise gym.error.ClosedEnvironmentError("This RayVectorEnv is closed.")
        self._answer = getattr(self._actor, method).remote(request)

    def fetch(self) -> bytes:
        errors = self._ray.exceptions
        try:
            return bytes(self._ray.get(self._answer, timeout=self._timeout))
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
