"""The machine that figures were measured on: its processor, its packages and its pace."""

import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import gymnasium as gym

from .clock import Clock

PACKAGES = (
    *("torch", "numpy", "gymnasium", "mujoco"),
    *("stable-baselines3", "sb3-contrib", "rl_zoo3", "sbx-rl", "jax", "tianshou"),
)


def processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def pace(steps: int = 5000) -> int:
    """The bare CartPole's steps a CPU second, right now.

    On a shared host a CPU second buys more at one time than at another, and this shows by how much.
    """
    env = gym.make("CartPole-v1")
    env.reset(seed=0)
    clock = Clock()
    for step in range(steps):
        if any(env.step(step % 2)[2:4]):
            env.reset()
    return round(steps / clock.cpu)


def describe() -> str:
    parts = [f"One core of: {processor()}. Python {platform.python_version()}"]
    for package in PACKAGES:
        try:
            parts.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            continue
    return ", ".join(parts) + "."
