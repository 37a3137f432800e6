"""Where a bare ``learn()`` stops, and how good the agent is that it leaves."""

from collections.abc import Iterator
from functools import partial

import gymnasium as gym

from pgagents import ActorCritic, BaseCallback

from ..isolation import in_own_process
from ..referee import next_check
from ..selection import Entry, Selection
from ..standings import OUR_SEEDS
from ..suite import RULE_SLACK, SUITE, WITH_RULES, WideTask
from .wide import act, rule_score, score

LONG_RUN = 1_000_000


class Counted(gym.Wrapper):
    """Counts the steps of the agent's checks too."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


class FirstReach(BaseCallback):
    """Notes the training steps at which the policy first scores `level`."""

    def __init__(self, task: WideTask, level: float) -> None:
        self.task, self.level, self.due, self.steps = task, level, next_check(0), None

    def _on_rollout_start(self) -> None:
        if self.steps is None and self.num_timesteps >= self.due:
            self.due = next_check(self.num_timesteps)
            if score_of(self.model, self.task) >= self.level:
                self.steps = self.num_timesteps


def score_of(agent, task: WideTask) -> float:
    return score(task, task.episodes, partial(act, agent, task.deterministic))


def entries(selection: Selection) -> Iterator[Entry]:
    for task in ["Cranes"] if selection.short else SUITE:
        seeds = selection.seeds_or(OUR_SEEDS if task in WITH_RULES else 1)
        yield from (Entry("actor-critic", task, seed) for seed in seeds)


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(learn_until_done, entry, entry.seed % 100 == 0 and not short)


def learn_until_done(entry: Entry, goes_on: bool) -> dict:
    task, figures = SUITE[entry.task], {}
    env, watch = Counted(task.make()), None
    agent = ActorCritic("MlpPolicy", env, seed=entry.seed)
    if task.name in WITH_RULES:
        figures["rule"] = rule = rule_score(task)
        watch = FirstReach(task, rule - RULE_SLACK * abs(rule))
    agent.learn(callback=watch, progress_bar=False)
    figures |= {"steps": agent.num_timesteps, "all_steps": env.steps, "reason": agent.stop_reason}
    figures |= {"score": score_of(agent, task), "reached": watch and watch.steps}
    if goes_on:
        agent.learn(total_timesteps=max(0, LONG_RUN - agent.num_timesteps), progress_bar=False)
        figures["long_score"] = score_of(agent, task)
    return figures
