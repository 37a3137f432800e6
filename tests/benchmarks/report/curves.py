"""Learning curves: the referee's checks against CPU time, with a band over seeds."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .. import contenders
from ..standings import runs_of
from ..tasks import TASKS

COLUMNS = 3


def quartiles(runs: list[dict]) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the three quartiles over seeds at each. A finished run keeps its last value."""
    start = max(run["checks"][0]["cpu"] for run in runs)
    times = np.geomspace(start, max(run["cpu"] for run in runs), 200)
    curves = [
        np.interp(times, *zip(*((c["cpu"], c["mean_return"]) for c in run["checks"]), strict=True))
        for run in runs
    ]
    return times, np.percentile(curves, [25, 50, 75], axis=0)


def draw(runs: list[dict], path: Path) -> bool:
    """One panel for each task that has runs. Says whether there was anything to draw."""
    tasks = [task for task in TASKS.values() if any(run["task"] == task.name for run in runs)]
    if not tasks:
        return False
    rows = math.ceil(len(tasks) / COLUMNS)
    figure = Figure(figsize=(4.2 * COLUMNS, 3 * rows + 1), layout="constrained")
    legend = {}
    for place, task in enumerate(tasks, start=1):
        axes = figure.add_subplot(rows, COLUMNS, place)
        axes.set(title=task.name, xscale="log", xlabel="CPU seconds", ylabel="Mean return")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.axhline(task.threshold, color="black", linewidth=0.8, linestyle=":")
        lowest = task.threshold
        for index, name in enumerate(contenders.ALL):
            if own := runs_of(runs, name, task):
                times, (low, middle, high) = quartiles(own)
                style = "-" if name in contenders.OURS else "--"
                (legend[name],) = axes.plot(times, middle, style, color=f"C{index}")
                axes.fill_between(times, low, high, color=f"C{index}", alpha=0.15, linewidth=0)
                lowest = min(lowest, np.percentile(middle, 25))
        # An early policy can score far below all the rest, which would flatten the panel.
        span = task.threshold - lowest
        if span > 0:
            bottom, top = axes.get_ylim()
            axes.set_ylim(max(bottom, lowest - span), min(top, task.threshold + span / 4))
    names = [name for name in contenders.ALL if name in legend]
    figure.legend(
        [legend[name] for name in names],
        [contenders.label(name).replace("`", "") for name in names],
        title="Median over seeds, with the band between the quartiles. Dotted: the threshold.",
        loc="outside lower center",
        ncols=5,
        frameon=False,
    )
    figure.savefig(path, dpi=100)
    return True
