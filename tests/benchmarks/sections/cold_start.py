"""Time and peak memory of a whole Python process, imports included."""

import os
import sys
import time
from collections.abc import Iterator

from ..isolation import in_own_process
from ..selection import Entry, Selection
from .race import run_once

SEEDS = 5
LABELS = {"start-up": "Import, build, one step", "cold-solve": "A process that solves CartPole"}

# SB3's script has the Zoo's values for CartPole: the defaults, with 8 envs.
SCRIPTS = {
    "actor-critic": """
import gymnasium as gym
from pgagents import ActorCritic
ActorCritic("MlpPolicy", gym.make("CartPole-v1"), seed={seed}).learn(total_timesteps={steps})
""",
    "sb3-a2c": """
import gymnasium as gym
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
env = make_vec_env(lambda: gym.make("CartPole-v1"), n_envs=8, seed={seed})
A2C("MlpPolicy", env, seed={seed}).learn({steps})
""",
}


def entries(selection: Selection) -> Iterator[Entry]:
    for task in LABELS:
        for seed in selection.seeds_or(SEEDS):
            yield from (Entry(contender, task, seed) for contender in SCRIPTS)


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    steps = 1
    if entry.task == "cold-solve":
        # The referee finds how many steps this seed needs; the cold process then takes them.
        run = in_own_process(run_once, entry._replace(task="CartPole-v1"))
        if run["outcome"] != "solved":
            return dict.fromkeys(("cpu", "wall", "megabytes"), float("inf"))
        steps = run["steps"]
    return run_script(SCRIPTS[entry.contender].format(seed=entry.seed, steps=steps))


def run_script(script: str) -> dict:
    start = time.perf_counter()
    pid = os.posix_spawn(sys.executable, [sys.executable, "-c", script], os.environ)
    _, status, usage = os.wait4(pid, 0)
    if status != 0:
        raise RuntimeError(f"This script failed:{script}")
    return {
        "cpu": usage.ru_utime + usage.ru_stime,
        "wall": time.perf_counter() - start,
        "megabytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }
