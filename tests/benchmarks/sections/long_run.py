"""Whether a long run keeps its speed and memory, and long episodes cost in proportion."""

from collections.abc import Iterator

import gymnasium as gym

from .. import contenders
from ..clock import Clock
from ..isolation import in_own_process
from ..selection import Entry, Selection

STRETCHES, STRETCH_STEPS = 10, 500_000
LENGTHS = (10_000, 100_000)


def entries(selection: Selection) -> Iterator[Entry]:
    if not selection.short:
        yield Entry("actor-critic", "five-million-steps")
        yield Entry("reinforce", "long-episodes")


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(stretches if entry.task == "five-million-steps" else episodes, entry)


def stretches(entry: Entry) -> dict:
    import resource

    env = gym.make_vec("CartPole-v1", 256)
    agent = contenders.algorithm(entry.contender)("MlpPolicy", env, seed=entry.seed)
    seconds, peaks = [], []
    for _ in range(STRETCHES):
        clock = Clock()
        agent.learn(total_timesteps=STRETCH_STEPS, progress_bar=False)
        seconds.append(clock.cpu)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return {"early": seconds[0], "late": seconds[-1], "memory_growth": peaks[-1] / peaks[0]}


def episodes(entry: Entry) -> dict:
    seconds = []
    for length in LENGTHS:
        env = gym.make("Pendulum-v1", max_episode_steps=length)
        agent = contenders.algorithm(entry.contender)("MlpPolicy", env, seed=entry.seed)
        clock = Clock()
        agent.learn(2, progress_bar=False)
        seconds.append(clock.cpu)
    return {"early": seconds[0], "late": seconds[1]}
