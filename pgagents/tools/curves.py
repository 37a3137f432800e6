"""A run's episodes as columns of numbers, from any of the forms that users have them in."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.episode import Episode
from pgagents.tools.episode_csv import read_episodes

Curve = dict[str, Array]
"""`reward` and `episodes`, and where known `timesteps` and `seconds`."""


def is_one_run(value: Any) -> bool:
    """Whether this is one run, as opposed to a list of several."""
    if isinstance(value, np.ndarray):
        return value.ndim < 2
    if isinstance(value, str) or not isinstance(value, Sequence):
        return True
    return not value or isinstance(value[0], Episode | Real)


def read_curve(run: Any) -> Curve:
    """From an agent, a history, a data frame of one, a list of returns, or a CSV file's path."""
    columns = _columns(getattr(run, "history", run))
    if not len(columns["reward"]):
        raise ValueError("There is nothing to plot: a run has no finished episode.")
    columns["episodes"] = columns.pop("episode", np.arange(len(columns["reward"])) + 1)
    if "length" in columns:
        columns.setdefault("timesteps", np.cumsum(columns["length"]))
    return columns


def _columns(run: Any) -> dict[str, Array]:
    if isinstance(run, str | os.PathLike):
        return read_episodes(Path(run).expanduser())
    if "reward" in getattr(run, "columns", ()):
        return {name: np.asarray(run[name], float) for name in Episode._fields if name in run}
    if hasattr(run, "__len__") and not isinstance(run, Mapping):
        if all(isinstance(item, Real) for item in run):
            return {"reward": np.asarray(run, float)}
        if all(isinstance(item, Episode) for item in run):
            return dict(zip(Episode._fields, np.array(run, float).T, strict=True))
    raise TypeError(
        "A run must be an agent, its history, a list of returns or the path of a CSV file, "
        f"not {run!r:.100}."
    )


def trailing_mean(values: Array, window: int) -> Array:
    """The mean of the last `window` values at each point, or of all so far if there are fewer."""
    ends = np.arange(1, len(values) + 1)
    starts = np.maximum(ends - window, 0)
    totals = np.concatenate([[0.0], np.cumsum(values)])
    means: Array = (totals[ends] - totals[starts]) / (ends - starts)
    return means
