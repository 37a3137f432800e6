"""Training metrics, under Stable-Baselines3's keys: kept, printed, and sent to TensorBoard."""

from collections.abc import Callable, Mapping
from itertools import count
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
        self._writer: Any = None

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

    def open(self) -> None:
        if self._tensorboard_log is None:
            return
        tensorboard = require("torch.utils.tensorboard", "tensorboard")
        if self._run_folder is None:
            root = Path(self._tensorboard_log).expanduser()
            folders = (root / f"{self._name}_{number}" for number in count(1))
            self._run_folder = next(folder for folder in folders if not folder.exists())
        self._writer = tensorboard.SummaryWriter(str(self._run_folder))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def dump(self, step: int) -> None:
        """Send the metrics that are new to TensorBoard."""
        if self._writer is None:
            return
        for key, value in self.name_to_value.items():
            if key not in self._written:
                if isinstance(value, Real):
                    self._writer.add_scalar(key, value, step)
                elif len(numbers := _finite_numbers(value)):
                    self._writer.add_histogram(key, numbers, step)
                else:
                    self._writer.add_text(key, str(value), step)
        self._written = dict(self._values)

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
    except (TypeError, ValueError):
        return np.zeros(0)
    return numbers[np.isfinite(numbers)]


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value.ravel(), max_line_width=200, precision=4, threshold=8)
    return format(value, ".4g" if isinstance(value, float) else "")
