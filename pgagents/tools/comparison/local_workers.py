"""Trials in processes on this machine.

Not `multiprocessing`, whose pools lose every pending task when one worker dies, and whose
workers run the user's script again unless it has a `__main__` guard.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock

from pgagents.tools.comparison.trial import Outcome, run_trial

# Ctrl-C reaches the whole process group, and it is the parent's to handle.
WORKER_PROGRAM = (
    f"import signal, sys; signal.signal({signal.SIGINT:d}, signal.SIG_IGN); "
    f"sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
)


def run_locally(
    trials: Sequence[bytes], workers: int | None
) -> Generator[tuple[int, Outcome], None, None]:
    """Each trial's index and outcome, as they finish."""
    everyone = [_Worker() for _ in range(min(workers or _usable_cores(), len(trials)))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in everyone:
        idle.put(worker)

    def run(index: int) -> tuple[int, Outcome]:
        worker = idle.get()
        try:
            return index, worker.run(trials[index])
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(len(everyone)) as threads:
        try:
            for future in as_completed([threads.submit(run, i) for i in range(len(trials))]):
                yield future.result()
        finally:
            for worker in everyone:
                worker.dismiss()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Worker:
    """A process that runs trial after trial, so torch is imported once. It restarts if it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._is_dismissed = False
        self._lock = Lock()

    def run(self, trial: bytes) -> Outcome:
        with self._lock:
            if self._is_dismissed:
                return Outcome(error="The comparison was stopped.")
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-c", WORKER_PROGRAM, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"OMP_NUM_THREADS": "1", **os.environ},
            )
        assert process.stdin and process.stdout
        try:
            pickle.dump(trial, process.stdin)
            process.stdin.flush()
            outcome: Outcome = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)  # for its own exit code
            self._end()
            return Outcome(error=f"The run's process died, with exit code {process.returncode}.")
        return outcome

    def dismiss(self) -> None:
        self._is_dismissed = True
        self._end()

    def _end(self) -> None:
        with self._lock:
            if self._process is not None:
                with suppress(OSError), self._process:  # closes the pipes and waits
                    self._process.kill()
            self._process = None


def serve() -> None:
    """The worker's side. It moves the pipes aside first, since an env may print or read."""
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        while True:
            outcome = run_trial(pickle.load(orders))
            sys.stdout.flush()
            pickle.dump(outcome, replies)
            replies.flush()
