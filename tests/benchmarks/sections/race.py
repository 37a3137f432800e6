"""The race: every contender's time to solve every task, seed by seed."""

import math
from collections.abc import Iterator

from .. import contenders, machine
from ..isolation import in_own_process, settle
from ..referee import Judge, Referee
from ..selection import Entry, Selection
from ..standings import OUR_SEEDS, PEER_SEEDS, cpu_limit
from ..tasks import RACE, TASKS


def entries(selection: Selection) -> Iterator[Entry]:
    for task in RACE[:1] if selection.short and not selection.tasks else TASKS.values():
        for peer in task.peers[:1] if selection.short else task.peers:
            yield from (Entry(peer, task.name, seed) for seed in selection.seeds_or(PEER_SEEDS))
        for agent in contenders.OURS if task.peers else ["actor-critic"]:
            yield from (Entry(agent, task.name, seed) for seed in selection.seeds_or(OUR_SEEDS))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(run_once, entry, cpu_limit(rows, entry.contender, TASKS[entry.task]))


def run_once(entry: Entry, limit: float = math.inf) -> dict:
    """One run. Imports are off the clock; making the envs and the agent is on it."""
    task = TASKS[entry.task]
    train = contenders.load(entry.contender)
    judge = Judge(task)
    settle()
    referee = Referee(judge, task.budget, limit)
    train(task, entry.seed, referee)
    last = {field: referee.checks[-1][field] for field in ("cpu", "wall", "steps")}
    return {"outcome": referee.outcome, **last, "pace": machine.pace(), "checks": referee.checks}
