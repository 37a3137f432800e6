"""Whether a bare ``learn()`` ends solved, and as many steps again leave it solved."""

from collections.abc import Iterator

from .. import contenders
from ..isolation import in_own_process
from ..referee import Judge
from ..selection import Entry, Selection
from ..standings import OUR_SEEDS
from ..tasks import TASKS

AGENTS = ("actor-critic", "reinforce")
SEEDS_NEEDED = {"CartPole-v1": 10, "LunarLander-v3": 9}


def entries(selection: Selection) -> Iterator[Entry]:
    for task in ["CartPole-v1"] if selection.short else SEEDS_NEEDED:
        for agent in AGENTS:
            yield from (Entry(agent, task, seed) for seed in selection.seeds_or(OUR_SEEDS))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(learn_twice, entry)


def learn_twice(entry: Entry) -> dict:
    task = TASKS[entry.task]
    judge = Judge(task)
    agent = contenders.algorithm(entry.contender)(task.policy, task.make(), seed=entry.seed)
    steps = agent.learn(progress_bar=False).num_timesteps
    first = judge(agent.predict)
    agent.learn(total_timesteps=steps, progress_bar=False)
    second = judge(agent.predict)
    return {
        "steps": int(steps),
        "first_return": first["mean_return"],
        "second_return": second["mean_return"],
        "solved_both": first["solved"] and second["solved"],
    }
