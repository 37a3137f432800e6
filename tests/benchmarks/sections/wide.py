"""The wide suite: scores after a fixed number of steps."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .. import contenders
from ..clock import Clock
from ..isolation import in_own_process
from ..referee import FIRST_EPISODE_SEED, play
from ..selection import Entry, Selection
from ..suite import PLANS, SUITE, WITH_RULES, WideTask

SHORT_SHARE = 4  # the short form plays one in so many of the episodes


def entries(selection: Selection) -> Iterator[Entry]:
    for agent, plan in PLANS.items():
        for task in (SUITE[name] for name in plan):
            if task.short_steps or not selection.short:
                yield from (Entry(agent, task.name, s) for s in selection.seeds_or(task.seeds))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(planned_score, entry, short)


def planned_score(entry: Entry, short: bool) -> dict:
    task = SUITE[entry.task]
    steps = task.short_steps if short else PLANS[entry.contender][task.name][0]
    episodes = task.episodes // SHORT_SHARE if short else task.episodes
    algorithm = contenders.algorithm(entry.contender)
    return train_and_score(algorithm, task, steps, episodes, entry.seed, {})


def train_and_score(
    algorithm: type, task: WideTask, steps: int, episodes: int, seed: int, options: dict
) -> dict:
    clock = Clock()
    agent = algorithm("MlpPolicy", task.make(), seed=seed, **options)
    agent.learn(total_timesteps=steps, progress_bar=False)
    figures = {"steps": steps, "cpu": clock.cpu}
    figures["score"] = score(task, episodes, partial(act, agent, task.deterministic))
    if task.name in WITH_RULES:
        figures["rule"] = rule_score(task, episodes)
    return figures


def rule_score(task: WideTask, episodes: int | None = None) -> float:
    rule = task.make().rule
    return score(task, episodes or task.episodes, lambda obs, **_: (rule(obs), None))


def act(agent, is_deterministic: bool, observations: np.ndarray, **_) -> tuple:
    return agent.predict(observations, is_deterministic)


def score(task: WideTask, episodes: int, predict) -> float:
    return float(play(predict, [task.make() for _ in range(episodes)], FIRST_EPISODE_SEED).mean())
