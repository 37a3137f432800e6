"""The vector env of `n_workers=`: a few processes, each with its share of the envs."""

import os
import signal
import weakref
from collections.abc import Sequence
from concurrent import futures
from contextlib import suppress
from threading import Timer
from typing import Any

import gymnasium as gym
from loky.process_executor import BrokenProcessPool

from pgagents.envs.remote import RemoteEnv, RemoteVectorEnv
from pgagents.errors import RemoteEnvError
from pgagents.processes import serve, start_worker

CLOSE_SECONDS, START_SECONDS = 10, 120
ONLY_LOOKING = ("has_wrapper_attr", "get_wrapper_attr", "render", "action_masks")


class WorkerVectorEnv(RemoteVectorEnv):
    def __init__(
        self,
        makers: Sequence[Any],
        n_workers: int,
        timeout: float,
        specimen: gym.Env[Any, Any],
        spaces: Any,
    ) -> None:
        self.specimens = [specimen]
        """A closed env like those in the workers, for as long as nobody has changed them."""
        self._pool = pool = _Pool(n_workers, max(timeout, START_SECONDS))
        self._kill = weakref.finalize(self, pool.kill)
        members = [_WorkerEnv(pool, index) for index in range(len(makers))]
        try:
            super().__init__(members, makers, observation_mode=spaces)
        except BaseException:
            self._kill()
            raise
        pool.timeout = timeout

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        if name not in ONLY_LOOKING:
            self.specimens = []
        return super().call(name, *args, **kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return super().call(name)

    def set_attr(self, name: str, values: Any) -> None:
        self.specimens = []
        super().set_attr(name, values)

    def close_extras(self, **kwargs: Any) -> None:
        try:
            if self._kill.alive:
                self._pool.timeout = min(self._pool.timeout, CLOSE_SECONDS)
                for env in self.envs:
                    env.send("call", "close")
                for env in self.envs:
                    with suppress(RemoteEnvError):  # a dead or stuck env has nothing to tidy up
                        env.receive()
        finally:
            self._kill()


class _Pool:
    """Requests wait until an answer is needed, and then go to each worker as one message."""

    def __init__(self, size: int, timeout: float) -> None:
        self._workers, self.timeout = [start_worker() for _ in range(size)], timeout
        self._pids = [worker.submit(os.getpid) for worker in self._workers]
        self._unsent: dict[int, tuple[str, bytes]] = {}
        self._answers: dict[int, futures.Future[dict[int, bytes]]] = {}
        self._fates: dict[int, str] = {}

    def post(self, env: int, method: str, request: bytes) -> None:
        self._unsent[env] = method, request

    def fetch(self, env: int) -> bytes:
        if self._unsent:
            self._flush()
        number = env % len(self._workers)
        if number not in self._fates:
            answer = self._answers[env]
            if not self._arrives(answer):
                self._end(number, f"has not answered in {self.timeout:g} s (worker_timeout)")
            elif isinstance(error := answer.exception(), BrokenProcessPool):
                self._end(number, _death(error))
            else:
                return answer.result()[env]  # or the env's own exception, with its traceback
        raise RemoteEnvError(
            f"The worker process of env {env} {self._fates[number]}. The agent is intact: save "
            "it, or go on in new workers with set_env."
        )

    def _arrives(self, answer: futures.Future[Any]) -> bool:
        try:
            return bool(futures.wait([answer], self.timeout).done)
        except KeyboardInterrupt:  # Python would wait for a stuck worker before it exits
            timer = Timer(CLOSE_SECONDS, self._end_busy, [dict(self._answers)])
            timer.daemon = True
            timer.start()
            raise

    def _end_busy(self, answers: dict[int, futures.Future[Any]]) -> None:
        for env, answer in answers.items():
            if not answer.done():
                number = env % len(self._workers)
                self._fates.setdefault(number, f"was still busy {CLOSE_SECONDS} s after Ctrl-C")
                if self._pids[number].done():  # at exit, its executor no longer takes orders
                    with suppress(OSError):
                        os.kill(self._pids[number].result(), signal.SIGTERM)

    def _flush(self) -> None:
        unsent, self._unsent, size = self._unsent, {}, len(self._workers)
        for number in {env % size for env in unsent} - self._fates.keys():
            share = {env: request for env, request in unsent.items() if env % size == number}
            try:
                self._answers |= dict.fromkeys(share, self._workers[number].submit(serve, share))
            except BrokenProcessPool as error:
                self._end(number, _death(error))

    def _end(self, number: int, fate: str) -> None:
        self._fates.setdefault(number, fate)
        self._workers[number].shutdown(kill_workers=True)

    def kill(self) -> None:
        for number in range(len(self._workers)):
            self._end(number, "has been closed")


def _death(error: Exception) -> str:
    codes = str(error).partition("exit codes of the workers are ")[2].partition("\n")[0]
    return f"has died, with the exit code {codes.strip('{}')}" if codes else "has died"


class _WorkerEnv(RemoteEnv):
    def __init__(self, pool: _Pool, index: int) -> None:
        self._pool, self._index = pool, index

    def post(self, method: str, request: bytes) -> None:
        self._pool.post(self._index, method, request)

    def fetch(self) -> bytes:
        return self._pool.fetch(self._index)

    def action_masks(self) -> Any:
        if not self.has_masks:
            return None
        self.send("call", "action_masks")
        return self.receive()
