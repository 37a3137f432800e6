"""Small, seeded agents that update every few steps, and ways to compare them."""

from typing import NamedTuple

import numpy as np
import torch

from pgagents import PPO, SAC, ActorCritic, Reinforce


class Maker(NamedTuple):
    cls: type
    options: dict
    policy: str = "MlpPolicy"

    def with_batches_of(self, size):
        """The same agent, updating after `size` episodes (`Reinforce`) or steps of each env."""
        sizes = self.options.keys() - {"n_epochs", "learning_starts", "gradient_steps"}
        return self._replace(options=self.options | dict.fromkeys(sizes, size))

    def __call__(self, env, policy=None, **options):
        small = {"policy_kwargs": {"net_arch": [8]}} if policy is None else {}
        policy = self.policy if policy is None else policy
        return self.cls(policy, env, **{"seed": 0} | small | self.options | options)


ON_POLICY = {
    "Reinforce": Maker(Reinforce, {"episodes_per_update": 3}),
    "ActorCritic": Maker(ActorCritic, {"n_steps": 8}),
    "PPO": Maker(PPO, {"n_steps": 8, "batch_size": 8, "n_epochs": 2}),
}
ALGORITHMS = ON_POLICY | {
    "SAC": Maker(
        SAC, {"train_freq": 8, "batch_size": 8, "gradient_steps": 2, "learning_starts": 0}
    ),
}
VARIANTS = ALGORITHMS | {
    "online": Maker(ActorCritic, {"n_steps": 1}),
    "recurrent": Maker(ActorCritic, {"n_steps": 8}, "MlpLstmPolicy"),
}


def weights(agent):
    """All that the policy holds, statistics too, as one vector."""
    tensors = agent.policy.state_dict().values()
    return torch.cat([tensor.double().ravel() for tensor in tensors]).numpy()


def actor_weights(agent):
    return torch.nn.utils.parameters_to_vector(agent.policy.actor.parameters()).detach().numpy()


def episodes(agent):
    """The history without its seconds."""
    return [(e.reward, e.length, e.timesteps) for e in agent.history]


def lengths(agent):
    return [episode.length for episode in agent.history]


def assert_same_run(first, second):
    assert episodes(first) == episodes(second)
    np.testing.assert_array_equal(weights(first), weights(second))


def record_batches(agent):
    """A list that fills with each batch that the agent learns from."""
    batches, update = [], agent.train

    def record_and_update(batch):
        batches.append(batch)
        update(batch)

    agent.train = record_and_update
    return batches
