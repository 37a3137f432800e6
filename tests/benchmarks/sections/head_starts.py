"""Starting from something: a trained agent in a changed env, and the steps of a mediocre rule."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import gymnasium as gym
import numpy as np

from pgagents import ActorCritic

from ..applied import Cranes, Inventory, Queues, Seats
from ..isolation import in_own_process
from ..referee import FIRST_EPISODE_SEED, play
from ..selection import Entry, Selection

SEEDS, EPISODES = 3, 100
BUDGETS = (20_000, 50_000, 100_000)
IMITATION_BUDGETS = (0, 2000, 5000, 10_000, 15_000, 20_000, 30_000, 50_000, 100_000, 200_000)
DEMONSTRATED_STEPS = 2000


def with_demand(factor: float) -> gym.Env:
    env = Inventory()
    env.DEMAND = factor * env.DEMAND
    return env


def with_rewards(factor: float) -> gym.Env:
    return gym.wrappers.TransformReward(Inventory(), lambda reward: factor * reward)


pendulum = partial(gym.make, "Pendulum-v1")
# The env that is trained in, for how long, and the changed ones.
CHANGES = {
    "Inventory-changed": (
        Inventory,
        300_000,
        {
            "demand × 2": partial(with_demand, 2),
            "demand × 0.5": partial(with_demand, 0.5),
            "rewards × 100": partial(with_rewards, 100),
            "rewards × 0.01": partial(with_rewards, 0.01),
        },
    ),
    "Pendulum-changed": (
        pendulum,
        100_000,
        {"gravity 14": partial(pendulum, g=14.0), "gravity 4": partial(pendulum, g=4.0)},
    ),
}
# Each is about 20% off the optimum.
MEDIOCRE_RULES = {
    "Inventory-rule": (Inventory, lambda seen: np.maximum(0, 204 - seen.sum(1, keepdims=True))),
    "Cranes-rule": (Cranes, lambda seen: 0.48 * Cranes.rule(seen)),
    "Seats-rule": (Seats, lambda seen: np.full(len(seen), 3)),
    "Queues-rule": (Queues, lambda seen: ((seen > 0) * [3, 1.5, 2, 1]).argmax(axis=1)),
}


def entries(selection: Selection) -> Iterator[Entry]:
    for task in ["Cranes-rule"] if selection.short else [*CHANGES, *MEDIOCRE_RULES]:
        yield from (Entry("actor-critic", task, seed) for seed in selection.seeds_or(SEEDS))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(fine_tune if entry.task in CHANGES else imitate, entry)


def score(make: Callable[[], gym.Env], act: Callable) -> float:
    envs = [make() for _ in range(EPISODES)]
    return float(play(lambda seen, **_: (act(seen), None), envs, FIRST_EPISODE_SEED).mean())


def curve(agent: ActorCritic, make: Callable[[], gym.Env], budgets: tuple[int, ...]) -> list[float]:
    scores = []
    for steps in np.diff(budgets, prepend=0).tolist():
        agent.learn(total_timesteps=steps, progress_bar=False)
        scores.append(score(make, lambda seen: agent.predict(seen, True)[0]))
    return scores


def fine_tune(entry: Entry) -> dict:
    first, steps, changes = CHANGES[entry.task]
    trained = ActorCritic("MlpPolicy", first(), seed=entry.seed)
    trained.learn(total_timesteps=steps, progress_bar=False)
    curves = []
    for name, make in changes.items():
        moved, new = copy.deepcopy(trained), ActorCritic("MlpPolicy", make(), seed=entry.seed)
        moved.set_env(make())
        curves.append([name, curve(moved, make, BUDGETS), curve(new, make, BUDGETS)])
    return {"curves": curves}


def imitate(entry: Entry) -> dict:
    make, rule = MEDIOCRE_RULES[entry.task]
    env, observations, actions = make(), [], []
    observation, _ = env.reset(seed=entry.seed)
    for _ in range(DEMONSTRATED_STEPS):
        observations.append(observation)
        actions.append(rule(observation[None])[0])
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            observation, _ = env.reset()
    agent = ActorCritic("MlpPolicy", make(), seed=entry.seed).imitate(observations, actions)
    scores = curve(agent, make, IMITATION_BUDGETS)
    return {"rule": score(make, rule), "optimum": score(make, make.rule), "scores": scores}
