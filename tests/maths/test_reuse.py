"""Learning again from earlier batches, with V-trace's corrections."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgagents import PPO, ActorCritic
from pgagents.estimators import generalized_advantages
from tests.maths.access import assign, flat
from tests.maths.toy_envs import Bandit, Recorded


def test_a_trace_passes_through_a_step_only_as_far_as_the_policy_would_take_it():
    errors, ratios = np.array([1.0, 2.0, 4.0, 8.0]), np.array([0.1, 0.5, 3.0, 0.1])
    advantages = generalized_advantages(errors, 0.5, 1.0, np.array([2, 3]), ratios)
    assert_allclose(advantages, [1 + 0.5 * 0.5 * 4, 2 + 0.5 * 4, 4, 8])


@pytest.mark.parametrize("agent_class", [ActorCritic, PPO])
def test_an_earlier_batch_counts_by_its_truncated_ratio(agent_class):
    env = Recorded(Bandit(gym.spaces.Discrete(2), pay=lambda action: 1.0 + action))
    options = {"optimizer": "sgd", "learning_rate": 1.0, "critic_learning_rate": 0.0}
    options |= {"normalize_advantage": False, "n_steps": 10, "n_batches": 2, "seed": 0}
    options |= {"n_epochs": 1} if agent_class is PPO else {}
    agent = agent_class("LinearPolicy", env, **options).learn(10)
    pi = np.array([0.1, 0.9])  # the first batch was played at even chances
    assign(agent.policy.actor, np.log(pi))
    agent.learn(10)

    actions = np.array([step.action for step in env.steps])
    ratios = np.concatenate([np.array([0.2, 1.5])[actions[:10]], np.ones(10)])
    gradient = (ratios * (1 + actions)) @ (np.eye(2)[actions] - pi) / 20
    assert_allclose(flat(agent.policy.actor) - np.log(pi), gradient, atol=1e-6)


@pytest.mark.parametrize("options", [{"critic": "q"}, {"n_steps": 1}], ids=str)
def test_it_is_refused_where_there_is_no_correction(options):
    with pytest.raises(ValueError, match="n_batches does not go with"):
        ActorCritic("MlpPolicy", "CartPole-v1", n_batches=2, **options)
