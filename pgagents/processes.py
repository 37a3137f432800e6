"""Worker processes, and the envs that live in them. This imports no torch, so they start quickly.

loky's workers, unlike those of `multiprocessing`, do not run the user's script again. Each has an
executor of its own, since a worker that dies takes all of its executor's tasks with it.
"""

import os
import signal
import time
from collections import defaultdict
from threading import Thread
from typing import Any

import cloudpickle
import gymnasium as gym
import loky

from pgagents.errors import RemoteEnvError


def start_worker() -> Any:
    env = {
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
        "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # or a worker that grows is replaced, with its envs
    }
    return loky.ProcessPoolExecutor(1, initializer=_prepare, initargs=(os.getpid(),), env=env)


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


_hosts: defaultdict[int, EnvHost] = defaultdict(EnvHost)


def serve(requests: dict[int, tuple[str, bytes]]) -> dict[int, bytes]:
    """In a worker: the answer of each env's host to a method and its request."""
    try:
        return {env: getattr(_hosts[env], name)(data) for env, (name, data) in requests.items()}
    except Exception as error:
        try:
            cloudpickle.loads(cloudpickle.dumps(error))
        except Exception:  # as with most that have arguments of their own
            raise RemoteEnvError(f"An env raised {type(error).__name__}: {error}") from error
        raise
