"""The tables on pictures and workers."""

from math import inf
from statistics import median

from ..sections import pictures as plan
from .markdown import number, table
from .wide import by_seed, shown

RATE_RATIO, GRID_SPEEDUP, WORKER_SPEEDUP = 4, 5, 1.7


def _row(what: str, figures: str, target: str, is_met: bool, *runs: list[dict]) -> tuple[str, ...]:
    is_complete = all(len(own) >= plan.SEEDS for own in runs)
    return what, figures, target, ("yes" if is_met else "**no**") if is_complete else "incomplete"


def _each(values, unit: str = "") -> str:
    return "; ".join(number(value) for value in values) + unit


def _seconds_to(level: float, row: dict) -> float:
    return next((cpu for cpu, _, score in row["curve"] if score >= level), inf)


def tables(results: list[dict]) -> str:
    def runs(task: str) -> list[list[dict]]:
        return [by_seed(results, agent, task) for agent in ("actor-critic", "sb3-ppo")]

    rows = []
    if all(both := runs("Pong-rate")):
        ours, theirs = ([row["rate"] for row in own] for own in both)
        ratio = median(ours) / median(theirs)
        text = f"{_each(ours)}, and SB3's PPO {_each(theirs)}: {number(ratio, 'x')}"
        rows.append(
            _row("Pong, steps a second", text, f"{RATE_RATIO}x", ratio >= RATE_RATIO, *both)
        )
    if own := runs("Pong-score")[0]:
        seconds = [_seconds_to(plan.PONG_GOAL, row) for row in own]
        what, is_met = f"Pong, seconds to +{plan.PONG_GOAL}", median(seconds) <= plan.PONG_SECONDS
        steps = _each(row["steps"] / 1000 for row in own)
        rates = _each(row["steps"] / row["cpu"] for row in own)
        text = f"{_each(seconds)}, in {steps} thousand steps, at {rates} a second"
        rows.append(_row(what, text, f"{plan.PONG_SECONDS:,}", is_met, own))
    for task in plan.GRIDS:
        if all(both := runs(task)):
            scores = [row["score"] for row in both[1]]
            seconds = [_seconds_to(median(scores), row) for row in both[0]]
            what = f"{task}, seconds to SB3's score after {plan.PEER_SECONDS} s ({_each(scores)})"
            text = f"{_each(seconds)}; last scores {'; '.join(shown(x['score']) for x in both[0])}"
            limit = plan.PEER_SECONDS / GRID_SPEEDUP
            rows.append(_row(what, text, number(limit), median(seconds) <= limit, *both))
    if own := runs("workers")[0]:
        speedups = [row["speedup"] for row in own]
        text = f"{_each(speedups, 'x')}, after {median(row['start'] for row in own):.1f} s to start"
        what, is_met = "2 workers beside 1, at 2 ms a step", median(speedups) >= WORKER_SPEEDUP
        rows.append(_row(what, text, f"{WORKER_SPEEDUP}x", is_met, own))
    return table(("`ActorCritic`, 8 envs", "By seed", "Target", "Met"), rows)
