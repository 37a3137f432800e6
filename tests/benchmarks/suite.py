"""The wide suite: its tasks, and the score that each agent should have after so many steps."""

from dataclasses import dataclass

import gymnasium as gym

from . import applied

LOCOMOTION_SHARE = 0.85  # of `ActorCritic`'s targets, for `PPO`
INVENTORY_OPTIMUM = -4540
RULE_SLACK = 0.1


@dataclass(frozen=True)
class WideTask:
    """``short_steps`` is the budget in the short form, which leaves the task out if it is 0."""

    name: str
    steps: int
    target: float | None
    short_steps: int = 0
    episodes: int = 100
    seeds: int = 5
    deterministic: bool = True
    is_held_out: bool = False

    def make(self) -> gym.Env:
        return getattr(applied, self.name)() if hasattr(applied, self.name) else gym.make(self.name)


SUITE = {
    task.name: task
    for task in (
        WideTask("HalfCheetah-v5", 500_000, 4700, 100_000, episodes=20),
        WideTask("Hopper-v5", 500_000, 3200, 100_000, episodes=20),
        WideTask("Ant-v5", 500_000, 3100, 100_000, episodes=20),
        WideTask("BipedalWalker-v3", 500_000, 288, 100_000, episodes=20),
        WideTask("Reacher-v5", 300_000, -4.4, 60_000),
        WideTask("InvertedDoublePendulum-v5", 200_000, 9100, 40_000, episodes=20),
        WideTask("MountainCarContinuous-v0", 100_000, 90, 30_000, episodes=20, seeds=10),
        WideTask("Inventory", 300_000, 1.05 * INVENTORY_OPTIMUM, 80_000),
        WideTask("Patrol", 200_000, -540, 50_000, deterministic=False),
        WideTask("Cranes", 300_000, None, 50_000),
        WideTask("Seats", 300_000, None, 50_000),
        WideTask("Queues", 300_000, None, 50_000),
        WideTask("Walker2d-v5", 500_000, 3400, episodes=20, is_held_out=True),
        WideTask("Swimmer-v5", 500_000, None, episodes=20, is_held_out=True),
        WideTask("Humanoid-v5", 500_000, None, episodes=20, is_held_out=True),
    )
}
WITH_RULES = ("Inventory", "Cranes", "Seats", "Queues")
LOCOMOTION = ("HalfCheetah-v5", "Hopper-v5", "Ant-v5", "BipedalWalker-v3", "Walker2d-v5")

# For each agent and task: the steps, and the target. None stands for the task's rule, if any.
PLANS = {
    "actor-critic": {name: (task.steps, task.target) for name, task in SUITE.items()},
    "ppo": {name: (SUITE[name].steps, LOCOMOTION_SHARE * SUITE[name].target) for name in LOCOMOTION}
    | {"Inventory": (300_000, 1.1 * INVENTORY_OPTIMUM)},
    "reinforce": {
        "HalfCheetah-v5": (1_000_000, 3000),
        "Hopper-v5": (1_000_000, 2500),
        "Inventory": (1_000_000, 1.15 * INVENTORY_OPTIMUM),
    },
}
