"""Learning curves."""

from __future__ import annotations  # or inspect.signature would look for matplotlib's Axes

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pgagents import checks
from pgagents.episode import WINDOW
from pgagents.optional import require
from pgagents.saving.atomic import replacing
from pgagents.tools.curves import Curve, is_one_run, read_curve, trailing_mean

if TYPE_CHECKING:
    from matplotlib.axes import Axes

X_LABELS = {"timesteps": "Env steps", "episodes": "Episodes", "seconds": "Seconds of training"}
BAND_POINTS = 500
FIGURE = {"figsize": (7, 4), "layout": "constrained"}


def plot_learning_curve(
    runs: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    x: Literal["timesteps", "episodes", "seconds"] | None = None,
    window: int = WINDOW,
    threshold: float | Literal["auto"] | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the return of the training episodes, and return the Matplotlib axes.

    Args:
        runs: One run (an agent, its `history`, a list of returns, or a CSV file's path), a list
            of runs, or a dict from labels to either. A list is drawn as the median and the
            quartiles over its runs; one that ended early keeps its last value.
        path: Where to save the picture. Without it, the figure is pyplot's, for `plt.show()`.
        x: The horizontal axis. By default env steps, or episodes if a run has only returns.
        window: The episodes in the trailing mean. 1 turns smoothing off.
        threshold: The return that counts as solved. `"auto"` takes it from the agents' env.
        ax: Axes to draw on.
    """
    window = checks.whole("window", window)
    labelled = runs if isinstance(runs, Mapping) else {"": runs}
    groups = {label: [one] if is_one_run(one) else one for label, one in labelled.items()}
    if not groups:
        raise ValueError("There is nothing to plot: runs is empty.")
    curves = {label: [read_curve(run) for run in group] for label, group in groups.items()}
    axis = _choose_axis(x, [curve for group in curves.values() for curve in group])
    if threshold == "auto":
        threshold = _shared_threshold([run for group in groups.values() for run in group])
    level = None if threshold is None else checks.number("threshold", threshold)

    if ax is None:
        ax = _new_axes(for_pyplot=path is None)
    legend = []
    for label, group in curves.items():
        line = _draw_one(ax, group[0], axis, window) if len(group) == 1 else None
        line = line or _draw_band(ax, group, axis, window)
        count = f"median and quartiles of {len(group)} runs" if len(group) > 1 else ""
        if label != "":
            line.set_label(_literal(label) + (f" ({len(group)} runs)" if count else ""))
        elif count:
            line.set_label(count)
        legend += [line] if label != "" or count else []
    if level is not None:
        legend.append(ax.axhline(level, color="0.3", ls="--", lw=1, label=f"solved: {level:g}"))
    if legend:
        ax.legend(legend, [line.get_label() for line in legend], loc="best")
    _annotate(ax, axis, window, title)
    if path is not None:
        _save(ax.figure, Path(checks.path("path", path)).expanduser())
    return ax


def _choose_axis(x: str | None, curves: list[Curve]) -> str:
    known = [name for name in X_LABELS if all(name in curve for curve in curves)]
    if x is not None and checks.choice("x", x, X_LABELS) not in known:
        raise ValueError(f"x={x!r} needs a {x} column in every run. These all have {known}.")
    return x or known[0]


def _shared_threshold(runs: list[Any]) -> float | None:
    found = {run.reward_threshold for run in runs if getattr(run, "env", None) is not None}
    return found.pop() if len(found) == 1 else None


def _new_axes(for_pyplot: bool) -> Axes:
    # A bare Figure needs no screen, and does not pile up in pyplot's list of open figures.
    module = require("matplotlib.pyplot" if for_pyplot else "matplotlib.figure", "plot")
    axes: Axes = (module.figure if for_pyplot else module.Figure)(**FIGURE).subplots()
    return axes


def _draw_one(ax: Axes, curve: Curve, axis: str, window: int) -> Any:
    (line,) = ax.plot(curve[axis], trailing_mean(curve["reward"], window), zorder=3)
    ax.scatter(
        curve[axis], curve["reward"], s=5, color=line.get_color(), alpha=0.25, lw=0, rasterized=True
    )
    return line


def _draw_band(ax: Axes, curves: list[Curve], axis: str, window: int) -> Any:
    start, end = max(c[axis][0] for c in curves), max(c[axis][-1] for c in curves)
    grid = np.linspace(start, end, BAND_POINTS)
    heights = [np.interp(grid, c[axis], trailing_mean(c["reward"], window)) for c in curves]
    low, middle, high = np.percentile(heights, [25, 50, 75], axis=0)
    (line,) = ax.plot(grid, middle, zorder=3)
    ax.fill_between(grid, low, high, color=line.get_color(), alpha=0.2, lw=0)
    return line


def _annotate(ax: Axes, axis: str, window: int, title: str | None) -> None:
    ax.set_xlabel(X_LABELS[axis])
    ax.set_ylabel("Return" if window == 1 else f"Return (mean of the last {window} episodes)")
    ax.xaxis.set_major_formatter(require("matplotlib.ticker", "plot").EngFormatter(sep=""))
    if axis == "seconds":
        ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(alpha=0.3)
    if title is not None:
        ax.set_title(_literal(title))


def _literal(text: object) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def _save(figure: Any, path: Path) -> None:
    kind = path.suffix[1:].lower()
    if kind not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"Cannot save a plot as {path.name!r}. End it in .png, .svg or .pdf.")
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=120)
