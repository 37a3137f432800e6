"""Trials in processes on this machine."""

from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any

import loky
from loky.process_executor import TerminatedWorkerError

from pgagents.processes import start_worker
from pgagents.tools.comparison.trial import Outcome, run_trial


def run_locally(trials: Sequence[bytes], workers: int | None) -> Generator[tuple[int, Outcome]]:
    """Each trial's index and outcome, as they finish."""
    waiting, idle = list(enumerate(trials))[::-1], list[Any]()
    running: dict[Any, tuple[int, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (workers or loky.cpu_count()):
                (index, trial), worker = waiting.pop(), idle.pop() if idle else start_worker()
                running[worker.submit(run_trial, trial)] = index, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, worker = running.pop(future)
                try:
                    outcome = future.result()
                    idle.append(worker)
                except TerminatedWorkerError as error:
                    outcome = Outcome(error=f"The run's process died.\n{error}")
                yield index, outcome
    finally:
        for worker in idle + [worker for _, worker in running.values()]:
            worker.shutdown(kill_workers=True)
