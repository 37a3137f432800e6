"""The referee: when a run is checked, whether it has solved its task, and when it ends.

A task is solved when the deterministic policy's mean return over 100 fixed episodes, which
training never sees, reaches the threshold. A check is due every 10% more steps, 1,000 at least,
and the clock stands still during it. The first 8 episodes are a screen: the other 92 are played
unless those 8 fall short by more than two standard errors.
"""

import math
from collections.abc import Callable

import gymnasium as gym
import numpy as np

from .clock import Clock
from .tasks import Task

EPISODES = 100
SCREEN_EPISODES = 8
FIRST_EPISODE_SEED = 1_000_000

# SB3's signature: predict(obs, state=, episode_start=, deterministic=) -> (actions, state).
Predict = Callable[..., tuple]


def next_check(steps: int) -> int:
    """The first point after ``steps`` on the schedule of checks that all contenders share."""
    point = 0
    while point <= steps:
        point += max(1000, point // 10)
    return point


def play(predict: Predict, envs: list[gym.Env], first_seed: int) -> np.ndarray:
    """The return of one episode in each env, stepped together so that ``predict`` is batched.

    Finished envs keep their row: recurrent states stay aligned, and JAX compiles for one shape.
    """
    obs = np.stack([env.reset(seed=first_seed + i)[0] for i, env in enumerate(envs)])
    returns = np.zeros(len(envs))
    state, starts = None, np.ones(len(envs), dtype=bool)
    running = set(range(len(envs)))
    while running:
        actions, state = predict(obs, state=state, episode_start=starts, deterministic=True)
        starts = np.zeros(len(envs), dtype=bool)
        for i in tuple(running):
            obs[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
            returns[i] += reward
            if terminated or truncated:
                running.remove(i)
    return returns


class Judge:
    """Plays a task's fixed episodes."""

    def __init__(self, task: Task) -> None:
        self._threshold = task.threshold
        self._envs = [task.make() for _ in range(EPISODES)]

    def __call__(self, predict: Predict) -> dict:
        returns = play(predict, self._envs[:SCREEN_EPISODES], FIRST_EPISODE_SEED)
        standard_error = returns.std(ddof=1) / math.sqrt(SCREEN_EPISODES)
        if returns.mean() + 2 * standard_error >= self._threshold:
            rest = play(predict, self._envs[SCREEN_EPISODES:], FIRST_EPISODE_SEED + SCREEN_EPISODES)
            returns = np.concatenate([returns, rest])
        mean = float(returns.mean())
        return {"mean_return": mean, "episodes": len(returns), "solved": mean >= self._threshold}


class Referee:
    """Watches one run. Making it starts the clock.

    ``outcome`` ends as "solved", "unsolved" (out of steps) or "stopped" (out of CPU seconds).
    """

    def __init__(self, judge: Judge, budget: int, cpu_limit: float = math.inf) -> None:
        self.budget = budget
        self.due = min(next_check(0), budget)
        self.checks: list[dict] = []
        self.outcome = "unsolved"
        self._judge = judge
        self._cpu_limit = cpu_limit
        self.clock = Clock()

    def ends_run(self, steps: int, predict: Predict) -> bool:
        """Check the policy if a check is due, and say whether training must end now."""
        cpu = self.clock.cpu
        if steps < self.due and cpu < self._cpu_limit:
            return False
        reading = {"steps": int(steps), "cpu": round(cpu, 4), "wall": round(self.clock.wall, 4)}
        with self.clock.stopped():
            verdict = self._judge(predict)
            self.checks.append(reading | verdict)
            self.due = min(next_check(steps), self.budget)
        if verdict["solved"]:
            self.outcome = "solved"
        elif steps < self.budget and cpu >= self._cpu_limit:
            self.outcome = "stopped"
        return self.outcome != "unsolved" or steps >= self.budget
