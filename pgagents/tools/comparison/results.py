"""A comparison's runs, as a table and a plot."""

from __future__ import annotations  # or inspect.signature would look for matplotlib's Axes

import csv
import io
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgagents.episode import WINDOW
from pgagents.saving.atomic import replacing
from pgagents.tools.comparison import statistics
from pgagents.tools.comparison.trial import Run
from pgagents.tools.plot import plot_learning_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADINGS = ("setting", "runs", "return (IQM)", "95% interval", "solved", "steps to solve")


class Summary(NamedTuple):
    """One setting over its seeds. A figure that there are too few runs for is None."""

    setting: str
    """Its label."""
    runs: int
    """How many runs finished. The figures below cover these."""
    failed: int
    """How many ended in an error."""
    iqm: float | None = None
    """The interquartile mean of their scores."""
    low: float | None = None
    """The lower end of its 95% bootstrap interval."""
    high: float | None = None
    """The upper end."""
    solved: int | None = None
    """How many reached the threshold in training. None if there is no threshold."""
    steps_to_solve: float | None = None
    """The median env steps to get there; inf unless more than half did."""


@dataclass(repr=False)
class Comparison:
    """What `compare` returns. Print it for the table."""

    runs: list[Run]
    """Every run, by setting and then by seed."""
    reward_threshold: float | None
    """The mean return that counts as solved."""

    @property
    def failures(self) -> list[Run]:
        """The runs that ended in an error."""
        return [run for run in self.runs if run.error is not None]

    @property
    def table(self) -> list[Summary]:
        """A row for each setting. `pandas.DataFrame(comparison.table)` works."""
        return [self._summarize(label, runs) for label, runs in self._finished().items()]

    def _finished(self) -> dict[str, list[Run]]:
        groups: dict[str, list[Run]] = {run.setting: [] for run in self.runs}
        for run in self.runs:
            if run.error is None:
                groups[run.setting].append(run)
        return groups

    def _summarize(self, label: str, runs: list[Run]) -> Summary:
        row = Summary(label, len(runs), sum(run.setting == label for run in self.failures))
        if not runs:
            return row
        scores = np.array([run.score for run in runs])
        row = row._replace(iqm=float(statistics.interquartile_mean(scores)))
        if len(runs) > 1:
            low, high = statistics.bootstrap_interval(scores)
            row = row._replace(low=low, high=high)
        if self.reward_threshold is None:
            return row
        steps = [statistics.steps_to_solve(run.history, self.reward_threshold) for run in runs]
        solved = sum(map(math.isfinite, steps))
        return row._replace(solved=solved, steps_to_solve=float(np.median(steps)))

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Axes:
        """Each setting's learning curve over its seeds. See `plot_learning_curve`."""
        histories = {
            label: [run.history for run in runs if run.history]
            for label, runs in self._finished().items()
        }
        drawable = {label: group for label, group in histories.items() if group}
        options.setdefault("threshold", self.reward_threshold)
        return plot_learning_curve(drawable, path, **options)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the table. A label that a spreadsheet would run gets an apostrophe in front."""
        text = io.StringIO()
        rows = [row._replace(setting=_as_text(row.setting)) for row in self.table]
        csv.writer(text).writerows([Summary._fields, *rows])
        with replacing(Path(path).expanduser()) as file:
            file.write(text.getvalue().encode("utf-8-sig"))  # the mark tells Excel it is UTF-8

    def __repr__(self) -> str:
        rows = [HEADINGS, *map(_cells, self.table)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
            for row in rows
        ]
        if (threshold := self.reward_threshold) is not None:
            lines.append(f"Solved means {WINDOW} training episodes that average {threshold:g}.")
        lines += [
            f"Failed: {run.setting}, seed {run.seed}: {str(run.error).splitlines()[0]}"
            for run in self.failures
        ]
        return "\n".join(lines)


def _as_text(label: str) -> str:
    is_formula = label.lstrip().startswith(("=", "+", "-", "@")) or label.startswith(("\t", "\r"))
    return f"'{label}" if is_formula else label


def _cells(row: Summary) -> tuple[str, ...]:
    steps = row.steps_to_solve
    return (
        row.setting,
        f"{row.runs} of {row.runs + row.failed}" if row.failed else str(row.runs),
        "-" if row.iqm is None else f"{row.iqm:.5g}",
        "-" if row.low is None else f"{row.low:.5g} to {row.high:.5g}",
        "-" if row.solved is None else f"{row.solved}/{row.runs}",
        "-" if steps is None or steps == math.inf else f"{steps:,.0f}",
    )
