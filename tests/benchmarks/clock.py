"""A stopwatch that reads wall seconds and this process's CPU seconds."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Runs from the moment it is made."""

    def __init__(self) -> None:
        self._wall_origin = time.perf_counter()
        self._cpu_origin = time.process_time()

    @property
    def wall(self) -> float:
        return time.perf_counter() - self._wall_origin

    @property
    def cpu(self) -> float:
        return time.process_time() - self._cpu_origin

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Leave the time spent in the block out of both readings."""
        pause = Clock()
        yield
        self._wall_origin += pause.wall
        self._cpu_origin += pause.cpu
