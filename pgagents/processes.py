"""Worker processes, and the envs that live in them. This imports no torch, so they start quickly.

loky's workers, unlike those of `multiprocessing`, do not run the user's script again.
"""

import os
import signal
import time
import traceback
from collections import defaultdict
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any

import cloudpickle
import gymnasium as gym
import loky

from pgagents.errors import RemoteEnvError

Requests = dict[int, tuple[str, bytes]]
"""For each env, a method of its `EnvHost` and that method's argument."""


def _environment() -> dict[str, str]:
    return {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}


def start_worker() -> Any:
    """An executor of one process, since one that dies takes all of its executor's tasks with it."""
    env = _environment() | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # or one that grows is replaced
    return loky.ProcessPoolExecutor(1, initializer=_prepare, initargs=(os.getpid(),), env=env)


def start_server() -> tuple[Any, Connection]:
    """A process for envs, and the pipe to it. Its first message, which is empty, comes unasked."""
    context = loky.backend.get_context("loky")
    ours, theirs = context.Pipe()
    with theirs:
        process = context.Process(target=_serve, args=(os.getpid(), theirs), env=_environment())
        process.start()
    return process, ours


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if os.getppid() == parent:  # on Windows a launcher may stand between them
        Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def make_registered(pickled_maker: bytes, spec: Any) -> Any:
    maker = cloudpickle.loads(pickled_maker)
    if spec is not None:
        gym.registry.setdefault(spec.id, spec)
    return maker()


class EnvHost:
    """Holds one env. It trades in pickles, because Ray would make arrays read-only."""

    def make(self, request: bytes) -> bytes:
        (maker,), _ = cloudpickle.loads(request)
        self._env = maker()
        names = ("observation_space", "action_space", "spec", "metadata", "render_mode")
        facts = {name: getattr(self._env, name) for name in names}
        facts["has_masks"] = self._env.has_wrapper_attr("action_masks")
        return bytes(cloudpickle.dumps(facts))

    def call(self, request: bytes) -> bytes:
        (name, *args), kwargs = cloudpickle.loads(request)
        found = self._env.get_wrapper_attr(name)
        return bytes(cloudpickle.dumps(found(*args, **kwargs) if callable(found) else found))


def _serve(parent: int, pipe: Connection) -> None:
    """Answers each message with what its envs' hosts return, or with the first exception."""
    _prepare(parent)
    if os.name == "posix":  # an env's own processes must not hold the pipe open when this one dies
        os.set_inheritable(pipe.fileno(), False)
        os.register_at_fork(after_in_child=pipe.close)
    # Or a worker that wakes takes the parent's core before the others have been told to step.
    with suppress(AttributeError, OSError):  # Linux only
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    hosts: defaultdict[int, EnvHost] = defaultdict(EnvHost)
    requests: Requests = {}
    with suppress(EOFError, OSError):  # the parent has gone
        while True:
            try:
                answers = {env: getattr(hosts[env], x)(data) for env, (x, data) in requests.items()}
            except BaseException as error:  # an env may call `sys.exit`
                answers = dict.fromkeys(requests, _portable(error))
            pipe.send_bytes(cloudpickle.dumps(answers))
            requests = pipe.recv()


def _portable(error: BaseException) -> BaseException:
    note = "In a worker process:\n" + "".join(traceback.format_exception(error))
    try:
        cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:  # as with most that have arguments of their own
        error = RemoteEnvError(f"An env raised {type(error).__name__}: {error}")
    error.add_note(note)
    return error
