"""The short corridor with switched actions (Sutton and Barto, chapter 13).

All three cells look the same and the middle one swaps left and right, so the best policy is
random: right with probability 2 − √2 ≈ 0.59, which is worth −11.66.
"""

import argparse
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import gymnasium as gym
import torch
from gymnasium import spaces

from pgagents import Reinforce, plot_learning_curve

LEFT, RIGHT = 0, 1
SWITCHED_CELL, GOAL = 1, 3
FIRST_CHANCE_OF_RIGHT = 0.05  # a uniform policy would start almost at the optimum
# A baseline leaves the mean update as it is. It removes noise, which allows a far larger rate.
VARIANTS: dict[str, dict[str, Any]] = {
    "no baseline": {"update": "step", "learning_rate": 2**-12},
    "baseline": {
        "update": "step",
        "learning_rate": 2**-9,
        "baseline": "value",
        "critic_learning_rate": 2**-6,
    },
}


class ShortCorridor(gym.Env[int, int]):
    """Each step costs 1 until the goal."""

    def __init__(self) -> None:
        self.observation_space, self.action_space = spaces.Discrete(1), spaces.Discrete(2)
        self._cell = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        goes_right = (action == RIGHT) != (self._cell == SWITCHED_CELL)
        self._cell = max(0, self._cell + (1 if goes_right else -1))
        return 0, -1.0, self._cell == GOAL, False, {}


def start_value(chance_of_right: float) -> float:
    """The solution of the three cells' Bellman equations."""
    return 2 * (chance_of_right - 2) / (chance_of_right * (1 - chance_of_right))


def chance_of_right(agent: Reinforce) -> float:
    return float(agent.action_probabilities(0)[RIGHT])


def train(options: dict[str, Any], episodes: int, seed: int) -> Reinforce:
    agent = Reinforce.textbook("LinearPolicy", ShortCorridor(), gamma=1, seed=seed, **options)
    (logits,) = agent.policy.actor.parameters()
    logits.data[RIGHT] = torch.tensor(FIRST_CHANCE_OF_RIGHT).logit()
    return agent.learn(episodes)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--plot", help="a picture to write, such as corridor.png")
    args = parser.parse_args(argv)

    runs = {}
    for name, options in VARIANTS.items():
        runs[name] = agents = [train(options, args.episodes, seed) for seed in range(args.seeds)]
        chances = sorted(map(chance_of_right, agents))
        early = fmean(episode.reward for agent in agents for episode in agent.history[:200])
        print(
            f"{name}: median P(right) {median(chances):.2f} "
            f"({chances[0]:.2f} to {chances[-1]:.2f}), "
            f"median value {median(map(start_value, chances)):.2f}, "
            f"mean return of the first 200 episodes {early:.1f}"
        )
    if args.plot:
        plot_learning_curve(runs, args.plot, x="episodes", window=20, title="Short corridor")


if __name__ == "__main__":
    main()
