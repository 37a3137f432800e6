"""REINFORCE as a lecture writes it: one forward pass a step, one Adam step an episode."""

import itertools
from collections.abc import Callable

import torch
from torch import nn
from torch.distributions import Categorical

from ..referee import Referee
from ..tasks import Task

GAMMA = 0.99
LEARNING_RATE = 1e-2
HIDDEN_UNITS = 128


def train(task: Task, seed: int, referee: Referee) -> None:
    torch.manual_seed(seed)
    env = task.make()
    env.reset(seed=seed)
    policy = nn.Sequential(
        nn.Linear(env.observation_space.shape[0], HIDDEN_UNITS),
        nn.ReLU(),
        nn.Linear(HIDDEN_UNITS, int(env.action_space.n)),
    )
    optimizer = torch.optim.Adam(policy.parameters(), lr=LEARNING_RATE)

    @torch.no_grad()
    def predict(obs, **_) -> tuple:
        return policy(torch.as_tensor(obs)).argmax(-1).numpy(), None

    steps = 0
    while not referee.ends_run(steps, predict):
        obs, _ = env.reset()
        log_probs, rewards, done = [], [], False
        while not done:
            distribution = Categorical(logits=policy(torch.as_tensor(obs)))
            action = distribution.sample()
            obs, reward, terminated, truncated, _ = env.step(action.item())
            log_probs.append(distribution.log_prob(action))
            rewards.append(float(reward))
            done = terminated or truncated
        steps += len(rewards)

        backwards = itertools.accumulate(reversed(rewards), lambda later, r: r + GAMMA * later)
        returns = torch.tensor(list(backwards)).flip(0)
        returns = (returns - returns.mean()) / (returns.std() + 1e-8)
        optimizer.zero_grad()
        (-torch.stack(log_probs) @ returns).backward()
        optimizer.step()


def trainer() -> Callable:
    return train
