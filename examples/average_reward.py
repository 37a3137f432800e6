"""A task that never ends: when should a wearing machine be repaired?

There are no episodes to wait for and no reason to discount, so the online actor-critic
maximises the reward per step.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from pgagents import ActorCritic

RUN, REPAIR = 0, 1
OUTPUT_BY_WEAR = (1.0, 0.9, 0.3, 0.1, 0.0)
CHANCE_OF_WEAR = 0.3
REPAIR_COST = 1.0


class Machine(gym.Env[int, int]):
    """Running earns less as the wear grows. A repair takes a step and makes it new."""

    def __init__(self) -> None:
        self.observation_space = spaces.Discrete(len(OUTPUT_BY_WEAR))
        self.action_space = spaces.Discrete(2)
        self._wear = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._wear = 0
        return self._wear, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action == REPAIR:
            reward, self._wear = -REPAIR_COST, 0
        else:
            reward = OUTPUT_BY_WEAR[self._wear]
            if self.np_random.random() < CHANCE_OF_WEAR:
                self._wear = min(self._wear + 1, len(OUTPUT_BY_WEAR) - 1)
        return self._wear, reward, False, False, {}


def reward_per_step(repair_at: int) -> float:
    """The exact figure for always repairing at this wear: a cycle's reward over its length."""
    earned = sum(OUTPUT_BY_WEAR[:repair_at]) / CHANCE_OF_WEAR - REPAIR_COST
    return earned / (repair_at / CHANCE_OF_WEAR + 1)


def train(steps: int, seed: int) -> ActorCritic:
    agent = ActorCritic.textbook(
        "LinearPolicy",
        Machine(),
        objective="average",
        gae_lambda=0.5,
        learning_rate=0.05,
        critic_learning_rate=0.02,
        seed=seed,
    )
    return agent.learn(total_timesteps=steps)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)

    agent = train(args.steps, args.seed)
    wears = range(len(OUTPUT_BY_WEAR))
    chances = agent.action_probabilities(np.array(wears))[:, REPAIR]
    print("P(repair) by wear:", " ".join(f"{chance:.2f}" for chance in chances))
    print(f"Learned reward per step: {agent.average_reward:.3f}")
    best = max(wears, key=reward_per_step)
    print(f"Best possible: {reward_per_step(best):.3f}, by repairing at wear {best}")


if __name__ == "__main__":
    main()
