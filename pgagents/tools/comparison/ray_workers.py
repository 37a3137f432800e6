"""Trials as tasks on a Ray cluster."""

from collections.abc import Generator, Sequence
from typing import Any

from pgagents.tools.comparison.trial import Outcome, run_trial
from pgagents.tools.ray_connection import connect


def run_on_ray(
    trials: Sequence[bytes], workers: int | None, address: str | None
) -> Generator[tuple[int, Outcome]]:
    """Each trial's index and outcome, as they finish."""
    ray = connect(address)
    # A run whose node was lost deserves a second try; one that crashes twice is at fault itself.
    task = ray.remote(num_cpus=1, max_retries=1)(run_trial)
    waiting = list(enumerate(trials))[::-1]
    running: dict[Any, int] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (workers or len(trials)):
                index, trial = waiting.pop()
                running[task.remote(trial)] = index
            (finished,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(finished)
            except ray.exceptions.RayError as error:
                outcome = Outcome(error=f"Ray lost the run: {type(error).__name__}.\n{error}")
            yield running.pop(finished), outcome
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
