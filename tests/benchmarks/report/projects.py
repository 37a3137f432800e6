"""The tables on stopping, fine-tuning and imitation."""

from collections.abc import Iterator
from statistics import median

from ..sections import head_starts
from ..suite import RULE_SLACK, SUITE, WITH_RULES
from .markdown import number, table
from .wide import by_seed, shown

MOST_STEPS = 3  # times those that first came within `RULE_SLACK`


def _above(score: float, other: float) -> float:
    return 100 * (score - other) / abs(other)


def _each(values: list[float]) -> str:
    return "; ".join(number(round(value, 1) + 0.0) for value in values)


def stopping(results: list[dict]) -> str:
    own = ("Task", "% below the optimum, by seed", "Thousands of steps, checks included")
    own += ("Times the steps that first came within 10%", "Within 10%", "And in 3x the steps")
    wide = ("Task, seed 0", "Steps", "Why it stopped", "Score", "At 1M steps", "At least 90%")
    return f"{table(own, _with_rules(results))}\n\n{table(wide, _wide(results))}".strip()


def _with_rules(results: list[dict]) -> Iterator[tuple[str, ...]]:
    for task in WITH_RULES:
        if own := by_seed(results, "actor-critic", task):
            gaps = [-_above(row["score"], row["rule"]) for row in own]
            ratios = [row["all_steps"] / (row["reached"] or float("nan")) for row in own]
            near = [gap <= 100 * RULE_SLACK for gap in gaps]
            both = sum(x and ratio <= MOST_STEPS for x, ratio in zip(near, ratios, strict=True))
            steps = [round(row["all_steps"] / 1000) for row in own]
            counts = (f"{count} of {len(own)}" for count in (sum(near), both))
            yield task, _each(gaps), _each(steps), _each(ratios), *counts


def _wide(results: list[dict]) -> Iterator[tuple[str, ...]]:
    for task in SUITE:
        for row in by_seed(results, "actor-critic", task)[:1]:
            if "long_score" in row:
                score, later = row["score"], row["long_score"]
                is_met = _above(score, later) >= -100 * RULE_SLACK
                steps, reason = f"{row['steps'] // 1000:,}k", row["reason"].split(" (")[0]
                yield task, steps, reason, shown(score), shown(later), "yes" if is_met else "**no**"


def fine_tuning(results: list[dict]) -> str:
    rows = []
    for task, (_, _, changes) in head_starts.CHANGES.items():
        own = by_seed(results, "actor-critic", task)
        for index, name in enumerate(changes if own else ()):
            trained, new = (
                map(median, zip(*(row["curves"][index][side] for row in own), strict=True))
                for side in (1, 2)
            )
            cells = (f"{shown(x)} / {shown(y)}" for x, y in zip(trained, new, strict=True))
            rows.append((f"{task.removesuffix('-changed')}, {name}", *cells))
    budgets = (f"{steps // 1000}k steps" for steps in head_starts.BUDGETS)
    return table(("Median score: trained / new", *budgets), rows)


def imitation(results: list[dict]) -> str:
    rows = []
    for task in head_starts.MEDIOCRE_RULES:
        if own := by_seed(results, "actor-critic", task):
            gains = [[_above(score, row["rule"]) for score in row["scores"]] for row in own]
            columns = ([pick(x) for x in gains] for pick in (lambda x: x[0], min, lambda x: x[-1]))
            gap = number(round(-_above(own[0]["rule"], own[0]["optimum"])), "%")
            rows.append((task.removesuffix("-rule"), gap, *map(_each, columns)))
    last = f"After {head_starts.IMITATION_BUDGETS[-1] // 1000}k steps"
    header = ("% above the rule, by seed", "The rule's gap", "After `imitate`", "At worst", last)
    return table(header, rows)
