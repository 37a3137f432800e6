"""Reading and setting weights, and training a critic by itself."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector


def flat(module: nn.Module) -> np.ndarray:
    """A copy of all weights, end to end."""
    return parameters_to_vector(module.parameters()).detach().numpy().astype(np.float64)


def assign(module: nn.Module, values) -> None:
    """The reverse of `flat`, in place."""
    rest = torch.tensor(np.ravel(values))
    for parameter in module.parameters():
        parameter.data.copy_(rest[: parameter.numel()].view(parameter.shape))
        rest = rest[parameter.numel() :]
    assert not len(rest)


def randomize(module: nn.Module, seed: int = 0, scale: float = 0.5) -> nn.Module:
    """Weights that hide no fault, as the zeros of a fresh layer would."""
    assign(module, np.random.default_rng(seed).normal(0, scale, len(flat(module))))
    return module


def rescale_critic(agent, targets: np.ndarray) -> None:
    agent.critic.scale.follow(targets)


def regress_critic(agent, observations: np.ndarray, targets: np.ndarray) -> None:
    actions = [agent.action_space.sample() for _ in targets]
    batch = agent.learner.batch_of([*observations, observations[0]], actions, targets)
    agent.critic.regress(batch, targets)
