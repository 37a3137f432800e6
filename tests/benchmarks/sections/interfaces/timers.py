"""How each kind of case is timed. Each returns a rate for one CPU second, after a warm-up."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np

from ...clock import Clock
from ...isolation import settle


def calls_per_second(call: Callable[[], object], seconds: float) -> float:
    call()
    settle()
    clock, calls = Clock(), 0
    while clock.cpu < seconds:
        burst = 1 + calls // 4  # Reading the clock at every call would slow a fast one.
        for _ in range(burst):
            call()
        calls += burst
    return calls / clock.cpu


def training(library, seconds: float, *, callback: bool = False, **options) -> float:
    """Env steps a second, timed from one update to another so that none is left out."""
    agent = library.build(**options)
    hook = library.reward_counter() if callback else None
    settle()

    def weights() -> float:
        return sum(float(p.detach().double().sum()) for p in agent.policy.parameters())

    def learn_until_update(steps: int, clock: Clock) -> None:
        with clock.stopped():
            before = weights()
        for _ in range(100):  # A policy that has converged may never move again.
            library.learn(agent, steps, hook)
            with clock.stopped():
                if weights() != before:
                    return

    steps = 16
    while True:  # Find a length of call beside which the cost of calling `learn` is small.
        clock = Clock()
        library.learn(agent, steps, hook)
        if clock.cpu > seconds / 20 and steps > 16:
            break
        steps *= 2
    learn_until_update(steps, clock)

    clock, start = Clock(), agent.num_timesteps
    while clock.cpu < seconds:
        learn_until_update(steps, clock)
    return (agent.num_timesteps - start) / clock.cpu


def predicting(library, seconds: float, *, shape: tuple[int, ...], deterministic: bool) -> float:
    agent = library.build("CartPole-v1")
    obs = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    return calls_per_second(lambda: agent.predict(obs, deterministic=deterministic), seconds)


def evaluating(library, seconds: float, *, episodes: int) -> float:
    """On Pendulum, whose episodes are as long for one policy as for another."""
    agent = library.build("Pendulum-v1")
    env = gym.make("Pendulum-v1")
    warnings.filterwarnings("ignore", message=".*Monitor")  # SB3 asks for a wrapper of its own.
    return calls_per_second(lambda: library.evaluate_policy(agent, env, episodes), seconds)


def storing(library, seconds: float, *, load: bool, net_arch: list[int]) -> float:
    agent = library.build("CartPole-v1", policy_kwargs={"net_arch": net_arch})
    library.learn(agent, 1000)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "agent.zip")
        saved = agent.save(path) or path  # SB3 returns nothing.
        if load:
            return calls_per_second(lambda: library.algorithm.load(saved, device="cpu"), seconds)
        return calls_per_second(lambda: agent.save(path), seconds)
