"""The wide suite's scores beside their targets, and what each part of the defaults is worth."""

from collections.abc import Iterator
from statistics import mean, median

from ..contenders import label
from ..sections import ablation
from ..suite import PLANS, RULE_SLACK, SUITE
from .markdown import table

NEEDED_SHARE = {"MountainCarContinuous-v0": 0.9}  # of the seeds; elsewhere the median counts


def shown(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"


def by_seed(results: list[dict], contender: str, task: str) -> list[dict]:
    own = [row for row in results if (row["contender"], row["task"]) == (contender, task)]
    return sorted(own, key=lambda row: row["seed"])


def _rows(results: list[dict], agent: str) -> Iterator[tuple[str, ...]]:
    for name, (_, target) in PLANS[agent].items():
        if not (own := by_seed(results, agent, name)):
            continue
        task, scores, rule = SUITE[name], [row["score"] for row in own], own[0].get("rule")
        if target is None and rule is not None:
            target = rule - RULE_SLACK * abs(rule)
        verdict = ""
        if target is not None:
            share = mean(score >= target for score in scores)
            is_met = (
                share >= NEEDED_SHARE[name] if name in NEEDED_SHARE else median(scores) >= target
            )
            verdict = ("yes" if is_met else "**no**") if len(own) >= task.seeds else "incomplete"
        yield (
            name + (" (held out)" if task.is_held_out else ""),
            label(agent),
            f"{own[0]['steps'] // 1000:,}k",
            f"{median(row['cpu'] for row in own):.0f} s",
            "; ".join(map(shown, scores)),
            shown(median(scores)),
            ("" if target is None else shown(target)) + (f" (rule: {shown(rule)})" if rule else ""),
            verdict,
        )


def scores(results: list[dict]) -> str:
    header = ("Task", "Agent", "Steps", "CPU time", "Score by seed", "Median", "Target", "Met")
    return table(header, (row for agent in PLANS for row in _rows(results, agent)))


def ablations(results: list[dict]) -> str:
    """A cell is empty where the part plays no role, or the run would be long."""

    def cell(scores: list[float]) -> str:
        return f"**{shown(median(scores))}** ({'; '.join(map(shown, scores))})" if scores else ""

    rows = []
    for name, part in ablation.PARTS.items():
        cells = [cell([row["score"] for row in by_seed(results, name, x)]) for x in ablation.TASKS]
        if any(cells):
            rows.append((part.label, *cells))
    tasks = (f"{name.split('-')[0]}, {steps // 1000}k" for name, steps in ablation.TASKS.items())
    return table(("`ActorCritic`: median (each seed)", *tasks), rows)
