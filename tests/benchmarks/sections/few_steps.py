"""`SAC`: its scores after few steps, its steps to solve, and a race on envs that are slow."""

import time
from collections.abc import Iterator
from dataclasses import replace

import gymnasium as gym

from .. import contenders
from ..clock import Clock
from ..isolation import in_own_process
from ..referee import Judge, Referee
from ..selection import Entry, Selection
from ..standings import OUR_SEEDS
from ..suite import SUITE
from ..tasks import TASKS, Task
from .wide import train_and_score

STEPS, SEEDS = 100_000, 3
# The target, and SAC's published scores at 100,000 and 500,000 steps.
SCORES = {
    "HalfCheetah-v5": (6500, 6510, 10_410),
    "Hopper-v5": (3150, 2610, 3150),
    "Walker2d-v5": (4000, 1310, 4570),
    "Ant-v5": (1500, 1020, 5130),
    "BipedalWalker-v3": (250, None, 298),
    "Humanoid-v5": (None, 630, 3510),
}
STEPS_TO_SOLVE = {
    "Pendulum-v1": 4000,
    "InvertedDoublePendulum-v5": 25_000,
    "LunarLander-v3": 40_000,
    "LunarLanderContinuous-v3": 40_000,
}
DOUBLE_PENDULUM = Task(name="InvertedDoublePendulum-v5", threshold=9100, budget=0)
DELAY = 0.005
SLOW = {"Pendulum-slow": "Pendulum-v1", "LunarLanderContinuous-slow": "LunarLanderContinuous-v3"}
SLOW_BUDGETS = {"sac": 80_000, "actor-critic": 200_000, "sbx-sac": 40_000}
SLOW_CPU_LIMIT = 420  # seconds
RATE_TASK, RATE_STEPS = "HalfCheetah-v5", 3000


class Slow(gym.Wrapper):
    def step(self, action):
        time.sleep(DELAY)
        return self.env.step(action)


def entries(selection: Selection) -> Iterator[Entry]:
    for task in ["Pendulum-v1"] if selection.short else STEPS_TO_SOLVE:
        yield from (Entry("sac", task, seed) for seed in selection.seeds_or(OUR_SEEDS))
    if selection.short:
        return
    pairs = [("sac", task) for task in SCORES] + [("sbx-sac", RATE_TASK)]
    for pair in pairs + [(agent, task) for task in SLOW for agent in SLOW_BUDGETS]:
        yield from (Entry(*pair, seed) for seed in selection.seeds_or(SEEDS))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    if entry.task not in SCORES:
        return in_own_process(solve, entry)
    return in_own_process(score if entry.contender == "sac" else peer_rate, entry)


def score(entry: Entry) -> dict:
    task = SUITE[entry.task]
    return train_and_score(contenders.algorithm("sac"), task, STEPS, task.episodes, entry.seed, {})


def peer_rate(entry: Entry) -> dict:
    """With its own defaults, once it has begun to learn and JAX has compiled."""
    model = contenders.algorithm(entry.contender)(
        "MlpPolicy", gym.make(entry.task), seed=entry.seed
    )
    model.learn(300)
    clock = Clock()
    model.learn(RATE_STEPS, reset_num_timesteps=False)
    return {"steps": RATE_STEPS, "cpu": clock.cpu}


def solve(entry: Entry) -> dict:
    task = TASKS.get(SLOW.get(entry.task, entry.task), DOUBLE_PENDULUM)
    train, judge = contenders.load(entry.contender), Judge(task)
    if entry.task in SLOW:
        task = replace(task, factory=lambda: Slow(gym.make(SLOW[entry.task])))
        referee = Referee(judge, SLOW_BUDGETS[entry.contender], SLOW_CPU_LIMIT)
    else:
        referee = Referee(judge, 2 * STEPS_TO_SOLVE[entry.task])
    train(task, entry.seed, referee)
    return {"outcome": referee.outcome, **referee.checks[-1]}
