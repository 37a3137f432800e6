"""`SAC`'s figures beside their targets."""

from collections.abc import Iterator
from statistics import median

from ..contenders import label
from ..sections import few_steps as plan
from ..standings import OUR_SEEDS, median_to_solve
from .markdown import number, table
from .wide import by_seed, shown

SLOW_SPEEDUP, RATE_RATIO = 3, 12


def tables(results: list[dict]) -> str:
    scores = ("Task", "CPU time", "Score at 100k steps, by seed", "Median", "Target", "Met")
    steps = ("Task", "CPU time", "Thousands of steps to solve, by seed", "Target", "Met")
    slow = ("5 ms a step", "Agent", "Wall seconds to solve, by seed", "Median", "Sooner than SBX")
    parts = [
        table((*scores, "Published SAC at 100k", "at 500k"), _scores(results)),
        table(steps, _steps(results)),
        table((*slow, "Met"), _slow(results)),
        _rate(results),
    ]
    return "\n\n".join(filter(None, parts))


def _verdict(is_met: bool, own: list[dict], seeds: int) -> str:
    return ("yes" if is_met else "**no**") if len(own) >= seeds else "incomplete"


def _scores(results: list[dict]) -> Iterator[tuple[str, ...]]:
    for task, (target, *published) in plan.SCORES.items():
        if own := by_seed(results, "sac", task):
            scores = [row["score"] for row in own]
            yield (
                task + ("" if target else " (held out)"),
                f"{median(row['cpu'] for row in own):.0f} s",
                "; ".join(map(shown, scores)),
                shown(median(scores)),
                shown(target) if target else "",
                _verdict(median(scores) >= target, own, plan.SEEDS) if target else "",
                *(shown(score) if score else "" for score in published),
            )


def _steps(results: list[dict]) -> Iterator[tuple[str, ...]]:
    for task, target in plan.STEPS_TO_SOLVE.items():
        if own := by_seed(results, "sac", task):
            count = sum(row["solved"] and row["steps"] <= target for row in own)
            yield (
                task,
                number(median_to_solve(own), " s"),
                "; ".join(_at_least(row["steps"] / 1000, row["solved"]) for row in own),
                f"{target // 1000}, on 9 of 10 seeds",
                f"{_verdict(count >= 0.9 * len(own), own, OUR_SEEDS)}: {count} of {len(own)}",
            )


def _at_least(value: float, is_exact: bool, unit: str = "") -> str:
    return ("" if is_exact else "> ") + number(value, unit)


def _median_wall(own: list[dict]) -> tuple[float, bool]:
    """With unsolved runs as if solved at their end, and whether those leave it as it is."""
    seconds = median(row["wall"] for row in own)
    return seconds, seconds == median_to_solve(own, "wall")


def _slow(results: list[dict]) -> Iterator[tuple[str, ...]]:
    for task, name in plan.SLOW.items():
        peer = by_seed(results, "sbx-sac", task)
        for agent in plan.SLOW_BUDGETS:
            if not (own := by_seed(results, agent, task)):
                continue
            (seconds, is_exact), speedup, verdict = _median_wall(own), "", ""
            if peer and own != peer and is_exact:
                theirs, is_theirs_exact = _median_wall(peer)
                speedup = _at_least(theirs / seconds, is_theirs_exact, "x")
                if agent == "sac":
                    verdict = _verdict(theirs >= SLOW_SPEEDUP * seconds, own, plan.SEEDS)
            each = "; ".join(_at_least(row["wall"], row["solved"]) for row in own)
            yield name, label(agent), each, _at_least(seconds, is_exact, " s"), speedup, verdict


def _rate(results: list[dict]) -> str:
    runs = [by_seed(results, agent, plan.RATE_TASK) for agent in ("sac", "sbx-sac")]
    if not all(runs):
        return ""
    ours, theirs = (median(row["steps"] / row["cpu"] for row in own) for own in runs)
    return (
        f"On HalfCheetah `SAC` takes {number(ours)} steps a second, and SBX's SAC "
        f"{number(theirs)}: {number(ours / theirs, 'x')}, where the target is {RATE_RATIO}x."
    )
