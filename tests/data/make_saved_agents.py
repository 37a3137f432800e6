"""Adds saved agents in the installed release's format, and what each of them predicts.

Files of a released format must stay loadable, so those that exist are left as they are.
Usage: python tests/data/make_saved_agents.py
"""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
from torch import nn

from pgagents import PPO, SAC, ActorCritic, Reinforce
from pgagents.saving.archive import FORMAT

FOLDER = Path(__file__).with_name(f"format_{FORMAT}")


def small_agents():
    """Between them they cover the step rules, the kinds of space and the ways to give a policy."""
    small = {"seed": 0, "max_episode_steps": 10, "policy_kwargs": {"net_arch": [4]}}
    yield "reinforce", Reinforce("MlpPolicy", "CartPole-v1", episodes_per_update=2, **small)
    yield "actor_critic", ActorCritic("MlpPolicy", "Pendulum-v1", n_steps=8, **small)
    yield "online", ActorCritic("LinearPolicy", "Blackjack-v1", n_steps=1, seed=0)
    module = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 2))
    yield "ppo", PPO(module, "CartPole-v1", n_steps=8, learning_rate=0.01, **small)
    yield "q_critic", ActorCritic("MlpPolicy", "Acrobot-v1", critic="q", n_steps=8, **small)
    tiny = small | {"policy_kwargs": {"net_arch": [4], "lstm_hidden_size": 2}}
    yield "recurrent", PPO("MlpLstmPolicy", "Pendulum-v1", n_steps=8, **tiny)
    yield "sac", SAC("MlpPolicy", "Pendulum-v1", learning_starts=20, batch_size=8, **small)


def main():
    index = FOLDER / "expected.json"
    expected = json.loads(index.read_text()) if index.exists() else {}
    for name, agent in small_agents():
        if name in expected:
            continue
        agent.learn(5).save(FOLDER / name)
        batch = gym.make_vec(agent.env.spec.id, 4, vectorization_mode="sync").reset(seed=0)[0]
        observations = np.transpose(batch) if isinstance(batch, tuple) else batch
        expected[name] = {
            "class": type(agent).__name__,
            "timesteps": agent.num_timesteps,
            "rewards": [episode.reward for episode in agent.history],
            "observations": observations.tolist(),
            "actions": agent.predict(batch, deterministic=True)[0].tolist(),
            "values": agent.value(batch).tolist(),
        }
        if isinstance(agent.action_space, gym.spaces.Discrete):
            expected[name]["probabilities"] = agent.action_probabilities(batch).tolist()
    lines = (f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in expected.items())
    index.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
