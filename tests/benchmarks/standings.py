"""What the race's rows add up to: medians, each task's fastest peer, and the peers' time limit."""

import math
from statistics import median

from .tasks import REINFORCE_PEERS, RL_TOOLS, TASKS, Task

OUR_SEEDS = 10
PEER_SEEDS = 5
LIMIT_FACTOR = 1.5
LEAST_LIMIT = 30.0


def median_to_solve(runs: list[dict], field: str = "cpu") -> float:
    """The median of "cpu", "wall" or "steps", where a run that did not solve counts as infinite."""
    return median(run[field] if run["outcome"] == "solved" else math.inf for run in runs)


def solved_count(runs: list[dict]) -> int:
    return sum(run["outcome"] == "solved" for run in runs)


def runs_of(runs: list[dict], contender: str, task: Task) -> list[dict]:
    return [run for run in runs if run["contender"] == contender and run["task"] == task.name]


def fastest_peer(runs: list[dict], task: Task, least_seeds: int = 1) -> tuple[str | None, float]:
    """Of those with the Zoo's values, by median CPU time; `(None, inf)` if none has solved it."""
    best, best_time = None, math.inf
    for peer in task.peers:
        own = runs_of(runs, peer, task)
        is_tuned = peer not in (RL_TOOLS, *REINFORCE_PEERS)
        if is_tuned and len(own) >= least_seeds and median_to_solve(own) < best_time:
            best, best_time = peer, median_to_solve(own)
    return best, best_time


def speedup(runs: list[dict], contender: str, task: Task) -> float:
    """The fastest peer's median time over the contender's; NaN until there are both."""
    own, (fastest, seconds) = runs_of(runs, contender, task), fastest_peer(runs, task)
    return seconds / median_to_solve(own) if own and fastest else math.nan


def cpu_limit(runs: list[dict], contender: str, task: Task) -> float:
    """The CPU seconds after which a run is stopped unsolved.

    A peer gets 1.5 times the median of the task's fastest peer, and 30 s at least: by then it
    cannot be the one to beat. The fastest peer and pgagents have no limit.
    """
    fastest, seconds = fastest_peer(runs, task, least_seeds=PEER_SEEDS)
    if contender == fastest or contender not in task.peers:
        return math.inf
    return max(LEAST_LIMIT, LIMIT_FACTOR * seconds)


def is_owed_a_rerun(run: dict, runs: list[dict]) -> bool:
    """Whether a run of the race was stopped, and its peer has since turned out fastest."""
    if run["section"] != "race" or run.get("outcome") != "stopped":
        return False
    fastest, _ = fastest_peer(runs, TASKS[run["task"]], least_seeds=PEER_SEEDS)
    return run["contender"] == fastest
