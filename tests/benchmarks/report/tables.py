"""One table of figures for each section."""

import math
from statistics import median

from .. import contenders
from ..contenders import label
from ..sections import scores
from ..sections.cold_start import LABELS, SCRIPTS
from ..sections.interfaces.cases import CASES
from ..sections.stays_solved import AGENTS, SEEDS_NEEDED
from ..standings import fastest_peer, median_to_solve, runs_of, solved_count, speedup
from ..tasks import TASK_GROUPS, TASKS
from .markdown import number, table


def time_to_solve(runs: list[dict]) -> str:
    """The median CPU time. Where stopped runs hide it, the least that it could be."""
    exact = median_to_solve(runs)
    least = median(math.inf if run["outcome"] == "unsolved" else run["cpu"] for run in runs)
    if math.isinf(least):
        return "unsolved"
    return number(exact, " s") if exact == least else f"> {number(least)} s"


def race(runs: list[dict], *groups: str) -> str:
    rows = []
    for task in (task for group in groups for task in TASK_GROUPS[group]):
        fastest, _ = fastest_peer(runs, task)
        for contender in (*contenders.OURS, *task.peers):
            if own := runs_of(runs, contender, task):
                lead = "fastest peer" if contender == fastest else ""
                if contender in contenders.OURS and fastest:
                    lead = number(speedup(runs, contender, task), "x")
                stopped = sum(run["outcome"] == "stopped" for run in own)
                seeds = f"{solved_count(own)} of {len(own)}"
                seeds += f" ({stopped} stopped)" if stopped else ""
                wall = number(median_to_solve(own, "wall"), " s")
                steps = number(median_to_solve(own, "steps"))
                rows.append(
                    (task.name, label(contender), time_to_solve(own), wall, steps, seeds, lead)
                )
    header = ("Task", "Contender", "CPU time", "Wall time", "Steps", "Seeds solved", "Speed-up")
    width = len(header) if any(row[-1] for row in rows) else -1
    return table(header[:width], (row[:width] for row in rows))


def race_seeds(runs: list[dict]) -> str:
    def outcome(run: dict) -> str:
        return number(run["cpu"]) if run["outcome"] == "solved" else run["outcome"]

    rows = (
        (task.name, label(contender), ", ".join(map(outcome, own)))
        for task in TASKS.values()
        for contender in (*contenders.OURS, *task.peers)
        if (own := _by_seed(runs, contender, task.name))
    )
    return table(("Task", "Contender", "CPU seconds to solve, by seed"), rows)


def pace(runs: list[dict]) -> str:
    """The machine's pace during each side's runs. If they differ, so do the CPU seconds."""
    rows = []
    for side, names in (("pgagents", contenders.OURS), ("Peers", contenders.PEERS)):
        if paces := [run["pace"] for run in runs if run["contender"] in names and "pace" in run]:
            rows.append((side, *(number(pick(paces)) for pick in (median, min, max))))
    return table(("Bare CartPole steps/s after the runs of", "Median", "Least", "Most"), rows)


def stays_solved(results: list[dict]) -> str:
    rows = []
    for task in SEEDS_NEEDED:
        for agent in AGENTS:
            if own := runs_of(results, agent, TASKS[task]):
                steps = number(median(row["steps"] for row in own))
                worst = [number(min(r[f] for r in own)) for f in ("first_return", "second_return")]
                both = f"{sum(row['solved_both'] for row in own)} of {len(own)}"
                rows.append((task, label(agent), steps, *worst, both))
    header = ("Task", "Agent", "Steps of `learn()`", "Worst seed then", "After as many more")
    return table((*header, "Solved both times"), rows)


def _by_seed(results: list[dict], agent: str, task: str) -> list[dict]:
    own = [row for row in results if (row["contender"], row["task"]) == (agent, task)]
    return sorted(own, key=lambda row: row["seed"])


def table_scores(results: list[dict]) -> str:
    rows = [
        (task, label(agent), ", ".join(f"{row['score']:.3f}" for row in own))
        for task, (agents, _) in scores.TABLES.items()
        for agent in agents
        if (own := _by_seed(results, agent, task))
    ]
    return table(("Task", "Agent", f"Score after {scores.TABLE_STEPS:,} steps, by seed"), rows)


def online_scores(results: list[dict]) -> str:
    def outcome(row: dict) -> str:
        is_solved = row["outcome"] == "solved"
        return f"{row['steps'] / 1000:.0f}k" if is_solved else f"unsolved ({row['score']:.0f})"

    rows = [
        (task, ", ".join(map(outcome, own)))
        for task in scores.ONLINE_SEEDS
        if (own := _by_seed(results, "actor-critic", task))
    ]
    header = f"Steps to solve with `n_steps=1` (at most {scores.ONLINE_STEPS:,}), by seed"
    return table(("Task", header), rows)


def long_run(results: list[dict]) -> str:
    compared = {
        "five-million-steps": "The first and the last tenth of 5M steps on 256 CartPoles",
        "long-episodes": "Two Pendulum episodes of 10,000 steps, and two of 100,000",
    }
    rows = [
        (
            compared[row["task"]],
            label(row["contender"]),
            f"{number(row['early'])} and {number(row['late'])}",
            f"{row['memory_growth'] - 1:.1%}" if "memory_growth" in row else "",
        )
        for row in results
    ]
    return table(("Compared", "Agent", "CPU seconds", "Growth of peak memory"), rows)


def env_share(results: list[dict]) -> str:
    header = ("Task", "Training, steps/s", "Bare env, same actions", "Bare env, random actions")
    rows = (
        (
            row["task"],
            *(number(row[field]) for field in ("training", "replay", "random")),
            f"{row['training'] / row['replay']:.0%}",
        )
        for row in results
    )
    return table((*header, "Share of time in the env"), rows)


def interface_rates(results: list[dict], name: str) -> list[float]:
    """Our rate and the peer's in one case; NaN for one that is not measured."""
    rates = {row["contender"]: row["rate"] for row in results if row["task"] == name}
    return [rates.get(contender, math.nan) for contender in CASES[name].contenders]


def interfaces(results: list[dict]) -> str:
    def shown(rate: float, unit: str) -> str:
        if unit == "steps":
            return number(rate, " steps/s")
        return number(1e6 / rate, " µs") if rate > 1000 else number(1e3 / rate, " ms")

    rows = []
    for name, case in CASES.items():
        ours, peer = interface_rates(results, name)
        if not (math.isnan(ours) and math.isnan(peer)):
            figures = shown(ours, case.unit), shown(peer, case.unit), number(ours / peer, "x")
            rows.append((case.label, label(case.contenders[1]), *figures))
    return table(("Case", "Peer", "pgagents", "The peer", "Speed-up"), rows)


def cold_median(results: list[dict], contender: str, task: str, field: str) -> float:
    own = [row[field] for row in results if (row["contender"], row["task"]) == (contender, task)]
    return median(own) if own else math.nan


def cold_start(results: list[dict]) -> str:
    units = {"cpu": " s", "wall": " s", "megabytes": " MB"}
    rows = (
        (
            text,
            label(contender),
            *(number(cold_median(results, contender, task, f), units[f]) for f in units),
        )
        for task, text in LABELS.items()
        for contender in SCRIPTS
        if not math.isnan(cold_median(results, contender, task, "cpu"))
    )
    return table(("Process", "Contender", "CPU time", "Wall time", "Peak memory"), rows)
