"""The same envs in each kind of vector env."""

from contextlib import closing

import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

MODES = {
    "next-step": AutoresetMode.NEXT_STEP,
    "same-step": AutoresetMode.SAME_STEP,
    "disabled": AutoresetMode.DISABLED,
}
# A bare SyncVectorEnv is stepped env by env; a wrapped one goes through its own autoreset.
CONTAINERS = {
    "sync": SyncVectorEnv,
    "wrapped": lambda makers, **mode: VectorWrapper(SyncVectorEnv(makers, **mode)),
    "async": AsyncVectorEnv,
    "piped": lambda makers, **mode: AsyncVectorEnv(makers, shared_memory=False, **mode),
}
VECTOR_KINDS = [f"{container} {mode}" for container in CONTAINERS for mode in MODES] + ["sb3"]


def sb3(module):
    """A module of Stable-Baselines3, without which the test is skipped."""
    return pytest.importorskip(f"stable_baselines3.common.{module}")


def vectorized(kind, makers):
    """A context manager that gives the vector env, and closes it. Kind None is the first env."""
    if kind is None:
        return closing(makers[0]())
    if kind == "sb3":
        return closing(sb3("vec_env").DummyVecEnv(makers))
    container, mode = kind.split()
    return closing(CONTAINERS[container](makers, autoreset_mode=MODES[mode]))
