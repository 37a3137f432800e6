"""The vector env of `n_workers=`: a few processes, each with its share of the envs.

A run is the same as in one process, until the env is borrowed for an evaluation or a check. The
function that makes an env may count its calls in its closure, but each worker has its own copy of
any imported module.
"""

import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import gymnasium as gym
from loky.backend.utils import kill_process_tree

from pgagents.envs.remote import RemoteEnv, RemoteVectorEnv
from pgagents.errors import RemoteEnvError
from pgagents.interruptions import held_back
from pgagents.processes import Requests, start_server

CLOSE_SECONDS, START_SECONDS = 10, 120
ONLY_LOOKING = ("has_wrapper_attr", "get_wrapper_attr", "render", "action_masks")
SIGNAL_NAMES = {-number: number.name for number in signal.Signals}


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
        # Unlike `weakref.finalize`, it runs before multiprocessing waits for them at exit.
        self._kill = Finalize(self, pool.kill, exitpriority=0)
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
            if self._kill.still_active():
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
        self._workers, self.timeout = [_Worker() for _ in range(size)], timeout
        self._unsent: dict[_Worker, Requests] = {}

    def _worker_of(self, env: int) -> _Worker:
        return self._workers[env % len(self._workers)]

    def post(self, env: int, method: str, request: bytes) -> None:
        self._unsent.setdefault(self._worker_of(env), {})[env] = method, request

    def fetch(self, env: int) -> bytes:
        if self._unsent:
            self._flush()
        worker = self._worker_of(env)
        worker.wait(self.timeout)
        if worker.fate:
            raise RemoteEnvError(
                f"The worker process of env {env} {worker.fate}. The agent is intact: save "
                "it, or go on in new workers with set_env."
            )
        if isinstance(answer := worker.answers[env], BaseException):
            raise copy(answer)  # a traceback that is kept here would keep the workers alive
        return answer

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        for worker in unsent:  # a busy one would not read, and sending could then hang
            worker.wait(self.timeout)
        with held_back():
            for worker, requests in unsent.items():
                worker.send(requests)

    def kill(self) -> None:
        for worker in self._workers:
            worker.end("has been closed")


class _Worker:
    """A process behind a bare pipe. An executor's threads would add a millisecond to each step."""

    def __init__(self) -> None:
        self._process, self._pipe = start_server()
        self._is_busy = True  # until it says that it has started
        self.answers: dict[int, bytes | BaseException] = {}
        self.fate = ""

    def send(self, requests: Requests) -> None:
        self._is_busy = True
        with suppress(OSError):  # `wait` finds out why
            self._pipe.send(requests)

    def wait(self, timeout: float) -> None:
        """For the answers that it owes, or for its end."""
        deadline = time.monotonic() + timeout
        while self._is_busy and not self.fate:
            if self._pipe.poll(min(1.0, timeout)):
                self._receive()
            elif not self._process.is_alive():  # while another process holds its end of the pipe
                self._note_death()
            elif time.monotonic() >= deadline:
                self.end(f"has not answered in {timeout:g} s (worker_timeout)")

    def _receive(self) -> None:
        try:
            with held_back():
                message, self._is_busy = self._pipe.recv_bytes(), False
        except EOFError, OSError:
            self._note_death()
        else:
            self.answers |= cloudpickle.loads(message)

    def _note_death(self) -> None:
        self._process.join(CLOSE_SECONDS)
        code = self._process.exitcode
        self.end(f"has died, with the exit code {SIGNAL_NAMES.get(code, code)}")

    def end(self, fate: str) -> None:
        self.fate = self.fate or fate
        if self._process.is_alive():
            kill_process_tree(self._process)
        self._pipe.close()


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
