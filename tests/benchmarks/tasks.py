"""The tasks: how to make each env, what counts as solved, and who runs on it."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation, TransformReward


@dataclass(frozen=True, kw_only=True)
class Task:
    """One env with its threshold and step budget.

    ``peers`` lists the likely fastest first, because its time limits the others' runs.
    """

    name: str
    threshold: float
    budget: int
    peers: tuple[str, ...] = ()
    policy: str = "MlpPolicy"
    factory: Callable[[], gym.Env] | None = None

    def make(self) -> gym.Env:
        return self.factory() if self.factory else gym.make(self.name)


def cartpole_without_velocities() -> gym.Env:
    """CartPole with both velocities set to zero, which is how RL Zoo hides them."""
    env = gym.make("CartPole-v1")
    visible = np.array([1, 0, 1, 0], dtype=np.float32)
    return TransformObservation(env, lambda obs: obs * visible, env.observation_space)


def in_other_units(env_id: str, scale: float, shift: float = 0.0) -> gym.Env:
    """The env with its rewards scaled, and its observations scaled and shifted."""
    env = gym.make(env_id)

    def convert(obs: np.ndarray) -> np.ndarray:
        return obs * np.float32(scale) + np.float32(shift)

    space = gym.spaces.Box(convert(env.observation_space.low), convert(env.observation_space.high))
    return TransformReward(TransformObservation(env, convert, space), lambda reward: reward * scale)


RL_TOOLS = "rl-tools-ppo"  # it has a target of its own
REINFORCE_PEERS = ("tianshou-reinforce", "plain-reinforce")

RACE = (
    Task(
        name="CartPole-v1",
        threshold=475,
        budget=200_000,
        peers=("sb3-a2c", "sb3-ppo", "sbx-ppo", *REINFORCE_PEERS),
    ),
    Task(
        name="Acrobot-v1", threshold=-100, budget=300_000, peers=("sb3-a2c", "sb3-ppo", "sbx-ppo")
    ),
    Task(
        name="Pendulum-v1",
        threshold=-200,
        budget=500_000,
        peers=("sb3-ppo", "sbx-ppo", "sb3-a2c", RL_TOOLS),
    ),
    Task(
        name="LunarLander-v3",
        threshold=200,
        budget=1_000_000,
        peers=("sbx-ppo", "sb3-ppo", "sb3-a2c", *REINFORCE_PEERS),
    ),
    Task(
        name="LunarLanderContinuous-v3",
        threshold=200,
        budget=1_000_000,
        peers=("sbx-ppo", "sb3-ppo", "sb3-a2c", RL_TOOLS),
    ),
)

MEMORY = Task(
    name="CartPoleNoVel-v1",
    threshold=475,
    budget=500_000,
    peers=("sb3-recurrent-ppo",),
    policy="MlpLstmPolicy",
    factory=cartpole_without_velocities,
)

OTHERS = (
    Task(name="InvertedPendulum-v5", threshold=950, budget=300_000),
    Task(
        name="CartPole-large-units",
        threshold=475_000,
        budget=200_000,
        factory=lambda: in_other_units("CartPole-v1", scale=1000, shift=500),
    ),
    Task(
        name="LunarLander-small-units",
        threshold=0.2,
        budget=1_000_000,
        factory=lambda: in_other_units("LunarLander-v3", scale=0.001),
    ),
)

TASKS = {task.name: task for task in (*RACE, MEMORY, *OTHERS)}
TASK_GROUPS = {"five": RACE, "memory": (MEMORY,), "others": OTHERS}
