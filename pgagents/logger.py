"""Training metrics, under Stable-Baselines3's keys: kept, printed, and sent to trackers."""

from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from tqdm import tqdm

from pgagents.arrays import Array
from pgagents.optional import require
from pgagents.spaces.tree import to_numpy


class Logger:
    """Holds each metric's latest value. Callbacks add their own with `record`."""

    def __init__(self, name: str, verbose: int, tensorboard_log: str | None) -> None:
        self._name, self._verbose, self._tensorboard_log = name, verbose, tensorboard_log
        self._values: dict[str, Any] = {}
        self._sources: dict[str, Callable[[], Mapping[str, float]]] = {}
        self._written: dict[str, Any] = {}
        self._run_folder: Path | None = None
        self._joins_latest = False
        self._writer: Any = None
        self._outputs: list[Callable[[dict[str, float], int], Any]] = []

    def add_output(self, output: Callable[[dict[str, float], int], Any]) -> None:
        """Have `output(metrics, step)` called with the numbers that are new at each `dump`."""
        if not callable(output):
            raise TypeError(f"An output is a function of the metrics and the step, not {output!r}.")
        self._outputs.append(output)

    def record(self, key: str, value: Any) -> None:
        """Set a metric: a number, a text, or an array or tensor, which is copied."""
        if isinstance(value, (np.ndarray, np.bool_, Tensor)):
            values = to_numpy(value)
            value = values.item() if values.size == 1 else values.copy()
        self._values[key] = value
        self._written.pop(key, None)

    def defer(self, topic: str, source: Callable[[], Mapping[str, float]]) -> None:
        """Set metrics that are computed only if somebody looks."""
        self._sources.pop(topic, None)  # the latest source of a key wins
        self._sources[topic] = source

    @property
    def name_to_value(self) -> dict[str, Any]:
        """The latest value of every metric."""
        while self._sources:
            with np.errstate(all="ignore"):
                for key, value in self._sources.pop(next(iter(self._sources)))().items():
                    self.record(key, value)
        return self._values

    def choose_folder(self, name: str | None, is_new: bool | None) -> None:
        """TensorBoard's next: a new one of that name, its latest, or with None the one in use."""
        if name not in (None, self._name) or is_new:
            self._run_folder = None
        self._name, self._joins_latest = name or self._name, is_new is False

    def open(self) -> None:
        if self._tensorboard_log is None:
            return
        tensorboard = require("torch.utils.tensorboard", "tensorboard")
        if self._run_folder is None:
            root = Path(self._tensorboard_log).expanduser()
            ends = (x.name.rpartition("_") for x in (root.iterdir() if root.is_dir() else ()))
            numbers = [int(end) for name, _, end in ends if name == self._name and end.isdecimal()]
            number = max(1, max(numbers, default=0) + (not self._joins_latest))
            self._run_folder = root / f"{self._name}_{number}"
        self._writer = tensorboard.SummaryWriter(str(self._run_folder))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def dump(self, step: int) -> None:
        """Send the metrics that are new to TensorBoard and the outputs."""
        if self._writer is None and not self._outputs:
            return
        new = {key: x for key, x in self.name_to_value.items() if key not in self._written}
        self._written = dict(self._values)
        for key, value in new.items() if self._writer else ():
            if isinstance(value, Real):
                self._writer.add_scalar(key, value, step)
            elif len(numbers := _finite_numbers(value)):
                self._writer.add_histogram(key, numbers, step)
            else:
                self._writer.add_text(key, str(value), step)
        if scalars := {key: float(x) for key, x in new.items() if isinstance(x, Real)}:
            for output in self._outputs:
                output(dict(scalars), step)

    def print(self) -> None:
        """Print all metrics, if `verbose` is on."""
        if not self._verbose or not self.name_to_value:
            return
        width = max(map(len, self._values))
        lines = [f"{key:<{width}}  {_brief(value)}" for key, value in sorted(self._values.items())]
        tqdm.write("\n".join(["-" * (width + 12), *lines]))


def _finite_numbers(value: Any) -> Array:
    """Those in an array or a list of numbers; none for anything else."""
    try:
        numbers = np.array([] if isinstance(value, str) else value, np.float64).ravel()
    except TypeError, ValueError:
        return np.zeros(0)
    return numbers[np.isfinite(numbers)]


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value.ravel(), max_line_width=200, precision=4, threshold=8)
    return format(value, ".4g" if isinstance(value, float) else "")
