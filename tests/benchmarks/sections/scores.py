"""Scores after a fixed budget: tasks with discrete observations, and the online agent."""

from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from .. import contenders
from ..isolation import in_own_process
from ..referee import FIRST_EPISODE_SEED, Judge, Referee
from ..selection import Entry, Selection
from ..tasks import TASKS

TABLE_STEPS = 1_000_000
TABLE_SEEDS = 5
# The agents that play each, and the episodes in its score; Taxi plays every start state.
TABLES = {
    "FrozenLake-v1": (("actor-critic",), 10_000),
    "Taxi-v4": (("actor-critic",), None),
    "Blackjack-v1": (("actor-critic", "reinforce"), 100_000),
}
ONLINE_STEPS = 150_000
ONLINE_SEEDS = {"CartPole-v1": 10, "Acrobot-v1": 3, "LunarLander-v3": 3}


def entries(selection: Selection) -> Iterator[Entry]:
    if selection.short:
        return
    for task, (agents, _) in TABLES.items():
        for agent in agents:
            yield from (Entry(agent, task, seed) for seed in selection.seeds_or(TABLE_SEEDS))
    for task, count in ONLINE_SEEDS.items():
        yield from (Entry("actor-critic", task, seed) for seed in selection.seeds_or(count))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(table_score if entry.task in TABLES else online_score, entry)


def table_score(entry: Entry) -> dict:
    from pgagents import evaluate_policy

    episodes = TABLES[entry.task][1]
    agent = contenders.algorithm(entry.contender)(
        "MlpPolicy", gym.make(entry.task), seed=entry.seed, use_action_masks=episodes is None
    )
    agent.learn(total_timesteps=TABLE_STEPS, progress_bar=False)
    if episodes is None:
        return {"score": taxi_score(agent, gym.make(entry.task)), "steps": TABLE_STEPS}
    score, _ = evaluate_policy(agent, entry.task, episodes, seed=FIRST_EPISODE_SEED)
    return {"score": score, "steps": TABLE_STEPS}


def taxi_score(agent, env: gym.Env) -> float:
    taxi, total = env.unwrapped, 0.0
    starts = np.flatnonzero(taxi.initial_state_distrib).tolist()
    for state in starts:
        env.reset(seed=FIRST_EPISODE_SEED)
        taxi.s, is_over = state, False
        while not is_over:
            action, _ = agent.predict(state, True, action_masks=taxi.action_mask(state))
            state, reward, terminated, truncated, _ = env.step(action)
            total, is_over = total + reward, terminated or truncated
    return total / len(starts)


def online_score(entry: Entry) -> dict:
    """``n_steps=1`` under the race's referee: the score and the steps at its last check."""
    task = TASKS[entry.task]
    agent = contenders.algorithm(entry.contender)(
        task.policy, task.make(), seed=entry.seed, n_steps=1
    )
    referee = Referee(Judge(task), ONLINE_STEPS)
    while not referee.ends_run(agent.num_timesteps, agent.predict):
        agent.learn(total_timesteps=referee.due - agent.num_timesteps, progress_bar=False)
    last = referee.checks[-1]
    return {"score": last["mean_return"], "steps": last["steps"], "outcome": referee.outcome}
