"""A small project from end to end: an own env, a rule of thumb, learning, a change, and export."""

import argparse
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from pgagents import ActorCritic, evaluate_policy, export_onnx


class Warehouse(gym.Env):
    """Order each day. Deliveries take two days, and a unit short costs nine in stock."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))  # stock, and the two deliveries due
    action_space = gym.spaces.Box(0, 500, (1,))

    def __init__(self, demand: float = 50) -> None:
        self.demand = demand

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.state, self.day = np.full(3, self.demand, np.float32), 0
        return self.state, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        stock = self.state[0] + self.state[1] - max(0, self.np_random.normal(self.demand, 15))
        self.state, self.day = np.array([stock, self.state[2], action[0]], np.float32), self.day + 1
        return self.state, -max(stock, -9 * stock), False, self.day == 100, {}


def rule_of_thumb(observation: np.ndarray) -> np.ndarray:
    """Keep four days' demand in stock or on the way, and a little more."""
    return np.maximum(0, 205 - observation.sum(keepdims=True))


def log_of_the_rule(days: int, seed: int) -> tuple[list, list, float]:
    env, observations, actions, cost = Warehouse(), [], [], 0.0
    observation, _ = env.reset(seed=seed)
    for _ in range(days):
        observations.append(observation)
        actions.append(rule_of_thumb(observation))
        observation, reward, _, truncated, _ = env.step(actions[-1])
        cost -= reward
        if truncated:
            observation, _ = env.reset()
    return observations, actions, cost / days


def report(label: str, agent: ActorCritic, env: Warehouse) -> None:
    mean, _ = evaluate_policy(agent, env, n_eval_episodes=50, seed=0)
    print(f"{label}: {-mean / 100:.1f} a day")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--steps", type=int, help="of each training; by default until it levels off"
    )
    parser.add_argument("--out", default="warehouse.onnx")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)

    observations, actions, cost = log_of_the_rule(2000, args.seed)
    print(f"The rule: {cost:.1f} a day")
    agent = ActorCritic("MlpPolicy", Warehouse(), seed=args.seed).imitate(observations, actions)
    report("Imitated", agent, Warehouse())
    agent.learn(total_timesteps=args.steps)
    report(f"Trained ({agent.stop_reason})", agent, Warehouse())

    agent.set_env(Warehouse(demand=100))
    report("Demand has doubled", agent, Warehouse(demand=100))
    agent.learn(total_timesteps=args.steps)
    report(f"Fine-tuned ({agent.stop_reason})", agent, Warehouse(demand=100))
    print(f"Exported to {export_onnx(agent, args.out)}")


if __name__ == "__main__":
    main()
