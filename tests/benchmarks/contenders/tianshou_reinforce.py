"""Tianshou's REINFORCE. The Zoo has no values for it, so these are common ones, not tuned."""

from collections.abc import Callable

import numpy as np
import torch
from tianshou.algorithm import Reinforce
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

from ..referee import Referee
from ..tasks import TASKS, Task

EPISODES_PER_UPDATE = 8
LEARNING_RATE = 1e-3
MINIBATCH = 64


def train(task: Task, seed: int, referee: Referee) -> None:
    torch.manual_seed(seed)
    np.random.seed(seed)  # Tianshou shuffles with NumPy's global generator.
    env = task.make()
    envs = DummyVectorEnv([task.make] * EPISODES_PER_UPDATE)
    envs.seed(seed)
    actor = Net(
        state_shape=env.observation_space.shape,
        action_shape=int(env.action_space.n),
        hidden_sizes=[64, 64],
    )
    policy = DiscreteActorPolicy(actor=actor, action_space=env.action_space)
    algorithm = Reinforce(
        policy=policy, optim=AdamOptimizerFactory(lr=LEARNING_RATE), return_standardization=True
    )
    capacity = EPISODES_PER_UPDATE * env.spec.max_episode_steps
    collector = Collector(algorithm, envs, VectorReplayBuffer(capacity, EPISODES_PER_UPDATE))
    collector.reset()

    @torch.no_grad()
    def predict(obs, **_) -> tuple:
        logits, _ = actor(obs)
        return logits.argmax(-1).numpy(), None

    while not referee.ends_run(collector.collect_step, predict):
        with policy_within_training_step(policy):
            collector.collect(n_episode=EPISODES_PER_UPDATE)
            algorithm.update(buffer=collector.buffer, batch_size=MINIBATCH, repeat=1)
        collector.reset_buffer()


def trainer() -> Callable:
    # Numba compiles Tianshou's helpers on first use, the same for any task. That counts as an
    # import, so one throwaway update gets it done before the clock starts.
    train(TASKS["CartPole-v1"], 0, Referee(lambda _: {"solved": False}, budget=1))
    return train
