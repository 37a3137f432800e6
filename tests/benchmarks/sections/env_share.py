"""How much of ``ActorCritic``'s training time is the env's own.

A lander's step costs more on the ground than in the air, so the bare env is timed on the very
episodes that training played, through the same recording wrapper.
Its rate under random actions is given too.
"""

import copy
from collections.abc import Iterator

import gymnasium as gym

from .. import contenders
from ..clock import Clock
from ..isolation import in_own_process, settle
from ..selection import Entry, Selection
from ..tasks import RACE, TASKS

STEPS = 100_000
SHORT_STEPS = 3_000


class Recorder(gym.Wrapper):
    """Keeps each episode's seed and actions."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.episodes: list[tuple[int | None, list]] = []

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        self._actions: list = []
        self.episodes.append((seed, self._actions))
        self.last = self.env.reset(seed=seed, options=options)
        return self.last

    def step(self, action) -> tuple:
        # An agent may reuse the array that it passes.
        self._actions.append(action if type(action) is int else copy.copy(action))
        self.last = self.env.step(action)
        return self.last


def entries(selection: Selection) -> Iterator[Entry]:
    return (Entry("actor-critic", task.name) for task in RACE)


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(rates, entry, SHORT_STEPS if short else STEPS)


def rates(entry: Entry, steps: int) -> dict:
    """Steps a CPU second: in training, in the replay, and under random actions."""
    task = TASKS[entry.task]
    recorder = Recorder(task.make())
    agent = contenders.algorithm(entry.contender)(task.policy, recorder, seed=entry.seed)
    settle()
    clock = Clock()
    agent.learn(total_timesteps=steps, progress_bar=False)
    return {
        "training": steps / clock.cpu,
        "replay": steps / replay_seconds(Recorder(task.make()), recorder),
        "random": steps / random_seconds(task.make(), steps),
    }


def replay_seconds(env: gym.Env, recorder: Recorder) -> float:
    clock = Clock()
    for seed, actions in recorder.episodes:
        last = env.reset(seed=seed)
        for action in actions:
            last = env.step(action)
    seconds = clock.cpu
    if (last[0] != recorder.last[0]).any():
        raise RuntimeError("The replay ended on another observation than training did.")
    return seconds


def random_seconds(env: gym.Env, steps: int) -> float:
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    if isinstance(env.action_space, gym.spaces.Discrete):
        actions = [int(action) for action in actions]
    env.reset(seed=0)
    clock = Clock()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return clock.cpu
