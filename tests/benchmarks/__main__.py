"""Measure pgagents beside its peers, then write the tables and the learning curves.

Each measurement is one line of the results file, and a repeated command does only what is missing.
README.md in this directory has the rules.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from . import contenders, isolation, machine, report, runner
from .results import Results
from .sections import SECTIONS, ablation
from .selection import Selection
from .tasks import TASK_GROUPS

CONTENDERS = {name: [name] for name in (*contenders.ALL, *ablation.PARTS)} | {
    "pgagents": [*contenders.OURS, *contenders.SAC],
    "peers": list(contenders.PEERS),
}
TASKS = {
    entry.task: [entry.task]
    for section in SECTIONS.values()
    for entry in section.entries(Selection())
} | {group: [task.name for task in tasks] for group, tasks in TASK_GROUPS.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    add = parser.add_argument
    names = {"nargs": "+", "default": [], "metavar": "NAME"}
    steps = [*SECTIONS, "report"]
    add("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(steps)} (default: all)")
    add("--short", action="store_true", help="one seed of each step, in brief")
    add("--contenders", choices=CONTENDERS, help="any of %(choices)s", **names)
    add("--tasks", choices=TASKS, help="any of %(choices)s", **names)
    add("--seeds", nargs="+", type=int, default=[], help="from 100 up, they are reported apart")
    add("--redo", action="store_true", help="first drop the results that the filters select")
    add("--core", type=int, help="the core to run on (default: the last)")
    add("--results", type=Path, help="default: bench/results.jsonl in the temporary directory")
    add("--output", type=Path, help="directory for the report (default: beside the results)")
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(steps):
        parser.error(f"unknown step {unknown.pop()!r}: choose from {', '.join(steps)}")
    if arguments.redo and not arguments.contenders:
        parser.error("--redo needs --contenders, for example --contenders pgagents")
    arguments.steps = arguments.steps or steps
    if arguments.results is None:
        name = "short.jsonl" if arguments.short else "results.jsonl"
        arguments.results = Path(tempfile.gettempdir(), "bench", name)
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results = Results(arguments.results)
    selection = Selection(
        contenders=tuple(name for key in arguments.contenders for name in CONTENDERS[key]),
        tasks=tuple(name for key in arguments.tasks for name in TASKS[key]),
        seeds=tuple(arguments.seeds),
        short=arguments.short,
    )
    sections = [step for step in arguments.steps if step in SECTIONS]
    if sections:
        isolation.confine(arguments.core)
        results.add({"section": "machine", "text": machine.describe()})
    for section in sections if arguments.redo else []:
        runner.forget(section, selection, results)
    failures = sum(runner.run(section, selection, results) for section in sections)
    if "report" in arguments.steps:
        print(report.write(results, arguments.output or results.path.parent))
    if failures:
        print(f"{failures} measurements failed; the same command retries them.", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
