"""Each target beside its figure. A target gets a verdict only once it has all its seeds."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..contenders import OURS, label
from ..sections.cold_start import SCRIPTS, SEEDS
from ..sections.interfaces.cases import CASES
from ..sections.stays_solved import AGENTS, SEEDS_NEEDED
from ..standings import (
    OUR_SEEDS,
    PEER_SEEDS,
    fastest_peer,
    median_to_solve,
    runs_of,
    solved_count,
    speedup,
)
from ..tasks import MEMORY, RACE, RL_TOOLS, TASKS, Task
from .markdown import number, table
from .tables import cold_median, interface_rates


class Line(NamedTuple):
    what: str
    target: str
    figure: str
    met: bool
    complete: bool

    def cells(self) -> tuple[str, ...]:
        verdict = ("yes" if self.met else "**no**") if self.complete else "incomplete"
        return self.what, self.target, self.figure, verdict


def race_lines(
    runs: list[dict],
    agent: str,
    tasks: Sequence[Task],
    title: str,
    *,
    mean: float,
    each: float | None = None,
    seeds: int | None = None,
) -> Iterator[Line]:
    """Targets for the speed-up in geometric ``mean`` and on ``each`` task, and ``seeds`` solved."""
    ours = [runs_of(runs, agent, task) for task in tasks]
    complete = all(len(own) >= OUR_SEEDS for own in ours) and all(
        fastest_peer(runs, task, least_seeds=PEER_SEEDS)[0] for task in tasks
    )
    ratios = [speedup(runs, agent, task) for task in tasks]
    what = f"{label(agent)}, {title}"
    overall = math.prod(ratios) ** (1 / len(ratios))
    target = f"{mean}x sooner" + (" in geometric mean" if len(tasks) > 1 else "")
    yield Line(what, target, number(overall, "x"), overall >= mean, complete)
    if each:
        figure = ", ".join(number(ratio, "x") for ratio in ratios)
        yield Line(what, f"{each}x on each", figure, all(r >= each for r in ratios), complete)
    if seeds:
        figure = ", ".join(f"{solved_count(own)}/{len(own)}" for own in ours)
        met = all(solved_count(own) * OUR_SEEDS >= seeds * len(own) for own in ours)
        yield Line(what, f"{seeds} of {OUR_SEEDS} seeds on each", figure, met, complete)


def rl_tools_lines(runs: list[dict]) -> Iterator[Line]:
    for task in RACE:
        theirs = runs_of(runs, RL_TOOLS, task)
        times = {name: median_to_solve(own) for name in OURS if (own := runs_of(runs, name, task))}
        if theirs and times:
            best = min(times, key=times.get)
            ratio = median_to_solve(theirs) / times[best]
            complete = len(theirs) >= PEER_SEEDS and len(runs_of(runs, best, task)) >= OUR_SEEDS
            what = f"{label(best)}, {task.name}"
            yield Line(what, "sooner than rl-tools", number(ratio, "x"), ratio > 1, complete)


def stays_solved_lines(results: list[dict]) -> Iterator[Line]:
    for agent in AGENTS:
        for task, needed in SEEDS_NEEDED.items():
            own = runs_of(results, agent, TASKS[task])
            solved = sum(row["solved_both"] for row in own)
            yield Line(
                f"{label(agent)}, {task}, solved after `learn()` and after as many steps more",
                f"{needed} of {OUR_SEEDS} seeds",
                f"{solved}/{len(own)}",
                met=solved * OUR_SEEDS >= needed * len(own),
                complete=len(own) >= OUR_SEEDS,
            )


def speed_lines(interfaces: list[dict]) -> Iterator[Line]:
    for name, case in CASES.items():
        if case.target:
            ours, peer = interface_rates(interfaces, name)
            ratio, target = ours / peer, f"{case.target}x SB3's rate"
            yield Line(case.label, target, number(ratio, "x"), ratio >= case.target, ratio > 0)


def cold_start_lines(results: list[dict]) -> Iterator[Line]:
    complete = sum(row["task"] == "cold-solve" for row in results) >= SEEDS * len(SCRIPTS)
    for what, field, unit in (("peak memory", "megabytes", " MB"), ("CPU time", "cpu", " s")):
        ours, peer = (cold_median(results, name, "cold-solve", field) for name in SCRIPTS)
        what = f"A cold process that solves CartPole, {what}"
        yield Line(
            what, f"under SB3's {number(peer, unit)}", number(ours, unit), ours < peer, complete
        )


def missing_peers(runs: list[dict]) -> str:
    """A caution, since a peer that has not run in full might yet be the fastest."""
    missing = [
        f"{label(peer)} on {task.name}"
        for task in TASKS.values()
        for peer in task.peers
        if len(runs_of(runs, peer, task)) < PEER_SEEDS
    ]
    return f"\n\nPeers with fewer than {PEER_SEEDS} seeds: {', '.join(missing)}." if missing else ""


def table_of(section: Callable[[str], list[dict]]) -> str:
    """``section(name)`` gives a section's rows."""
    runs = section("race")
    pair = TASKS["CartPole-v1"], TASKS["LunarLander-v3"]
    lines = [
        *race_lines(runs, "actor-critic", RACE, "the five tasks", mean=7, each=2, seeds=9),
        *race_lines(runs, "reinforce", pair, "CartPole and LunarLander", mean=4, seeds=9),
        *race_lines(runs, "ppo", RACE, "the five tasks", mean=7, each=2, seeds=9),
        *rl_tools_lines(runs),
    ]
    for agent in OURS:
        lines += race_lines(runs, agent, [MEMORY], "CartPole without velocities", mean=3)
    lines += stays_solved_lines(section("stays-solved"))
    lines += speed_lines(section("interfaces"))
    lines += cold_start_lines(section("cold-start"))
    header = "What", "Target", "Figure", "Met"
    return table(header, (line.cells() for line in lines)) + missing_peers(runs)
