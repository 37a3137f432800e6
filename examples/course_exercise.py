"""The usual REINFORCE exercise: your own network, one Adam step for each time step.

For each env it trains, writes a CSV row for each episode, saves the agent, loads it and plays.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import gymnasium as gym
import torch
from gymnasium.spaces import flatdim
from torch import nn

from pgagents import Reinforce
from pgagents.callbacks import CSVLogger


def train(env_id: str, episodes: int, seed: int, folder: Path) -> Path:
    """Returns the saved agent's path."""
    torch.manual_seed(seed)  # the agent's seed does not reach a network that you build
    with gym.make(env_id) as env:
        network = nn.Sequential(
            nn.Linear(flatdim(env.observation_space), 64),
            nn.ReLU(),
            nn.Linear(64, flatdim(env.action_space)),
            nn.Softmax(dim=-1),
        )
        agent = Reinforce.textbook(
            network,
            env,
            optimizer="adam",
            learning_rate=1e-4,
            gamma=0.999,
            update="step",
            seed=seed,
        )
        log = folder / f"{env_id}.csv"
        log.unlink(missing_ok=True)  # CSVLogger would add to an earlier run's rows
        agent.learn(episodes, callback=CSVLogger(log))
        recent = [episode.reward for episode in agent.history[-100:]]
        print(f"{env_id}: the last {len(recent)} episodes averaged {fmean(recent):.1f}; see {log}")
        return agent.save(folder / env_id)


def play(agent: Reinforce, env_id: str, seed: int, watch: bool) -> float:
    """One episode's total reward."""
    with gym.make(env_id, render_mode="human" if watch else None) as env:
        observation, _ = env.reset(seed=seed)
        total, is_over = 0.0, False
        while not is_over:
            action, _ = agent.predict(observation)
            observation, reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            is_over = terminated or truncated
    return total


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=["CartPole-v1", "LunarLander-v3"])
    parser.add_argument("--episodes", type=int, default=1200)
    parser.add_argument("--out", type=Path, default=Path("runs"), help="a folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--watch", action="store_true", help="play in a window")
    args = parser.parse_args(argv)

    for env_id in args.envs:
        agent = Reinforce.load(train(env_id, args.episodes, args.seed, args.out))
        total = play(agent, env_id, args.seed, args.watch)
        print(f"{env_id}: the loaded agent scored {total:.1f}")


if __name__ == "__main__":
    main()
