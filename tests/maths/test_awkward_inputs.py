"""Time limits, clipped actions and flat rewards, as whole agents meet them."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from pgagents import PPO, ActorCritic, Reinforce
from tests.maths.access import assign, flat
from tests.maths.toy_envs import Bandit, Recorded, Script

each_agent = pytest.mark.parametrize("agent_class", [Reinforce, ActorCritic, PPO])
ONLINE_TOO = [
    (Reinforce, {}),
    (Reinforce, {"update": "step"}),
    (ActorCritic, {}),
    (ActorCritic, {"n_steps": 1}),
    (ActorCritic, {"critic": "q"}),
    (PPO, {}),
]


def one_batch(agent_class, env, gamma, values, n_steps, n_episodes=1):
    """A table after one update, at the rate that moves each value exactly onto its target."""
    batch = {
        Reinforce: {"episodes_per_update": n_episodes, "learning_rate": n_episodes},
        ActorCritic: {"n_steps": n_steps, "gae_lambda": 1, "learning_rate": n_steps},
    }
    batch[PPO] = batch[ActorCritic] | {"n_epochs": 1, "batch_size": n_steps, "vf_coef": 0.5}
    plain = {"optimizer": "sgd", "normalize_advantage": False, "ent_coef": 0, "seed": 0}
    agent = agent_class("LinearPolicy", env, gamma=gamma, **plain, **batch[agent_class])
    assign(agent.policy.critic, values)
    return agent.learn(n_episodes)


@each_agent
def test_the_targets_are_the_returns(agent_class):
    agent = one_batch(agent_class, Script([1, 2, 3]), 0.5, [0] * 4, n_steps=3)
    assert_allclose(agent.value([0, 1, 2]), [2.75, 3.5, 3], rtol=1e-6)


@each_agent
@pytest.mark.parametrize(
    ("terminated", "truncated", "targets"),
    [(False, True, [10, 10, 10]), (True, False, [2.71, 1.9, 1]), (True, True, [2.71, 1.9, 1])],
)
def test_only_truncation_bootstraps(agent_class, terminated, truncated, targets):
    env = Script([1, 1, 1], terminated=terminated, truncated=truncated)
    agent = one_batch(agent_class, env, 0.9, [10] * 4, n_steps=3)
    assert_allclose(agent.value([0, 1, 2]), targets, rtol=1e-5)


@each_agent
def test_truncation_bootstraps_from_the_last_observation(agent_class):
    env = Script([1, 1, 1], terminated=False, truncated=True)
    agent = one_batch(agent_class, env, 0.9, [0, 1, 2, 3], n_steps=3)
    assert agent.value(2) == pytest.approx(3.7)


@each_agent
def test_nothing_leaks_from_the_next_episode_of_a_batch(agent_class):
    def first_episodes_logits(later_pay):
        env = Script([0, 0], [later_pay] * 2, terminated=False, truncated=True)
        agent = one_batch(agent_class, env, 0.9, np.arange(6) / 10, n_steps=4, n_episodes=2)
        return flat(agent.policy.actor).reshape(2, 6)[:, :2]

    assert first_episodes_logits(0).all()
    assert_array_equal(first_episodes_logits(1000), first_episodes_logits(0))


def test_the_env_gets_a_clipped_action_and_the_gradient_the_drawn_one():
    def one_update(bound):
        env = Recorded(Bandit(spaces.Box(-bound, bound, (1,)), pay=lambda action: 1.0))
        mean = nn.Linear(1, 1, bias=False)
        assign(mean, [3])
        kwargs = {"log_std_init": -1}
        Reinforce.textbook(mean, env, learning_rate=0.01, policy_kwargs=kwargs, seed=0).learn(1)
        return env.steps[0].action.item(), mean.weight.item()

    (drawn, _), (clipped, new_mean) = one_update(np.inf), one_update(1)
    assert drawn > 2
    assert clipped == 1
    assert new_mean == pytest.approx(3 + 0.01 * (drawn - 3) * np.exp(2), abs=1e-6)


@pytest.mark.parametrize(("agent_class", "options"), ONLINE_TOO)
def test_a_bandit_is_learned(agent_class, options):
    agent = agent_class("MlpPolicy", Bandit(spaces.Discrete(2)), seed=0, **options)
    for _ in range(20):
        if agent.learn(1000).action_probabilities(0)[1] > 0.9:
            break
    assert agent.action_probabilities(0)[1] > 0.9


@pytest.mark.parametrize("reward", [0.0, 1.0, 1e6])
@pytest.mark.parametrize("actions", [spaces.Discrete(1), spaces.Discrete(2), spaces.Box(-1, 1)])
@pytest.mark.parametrize(
    ("agent_class", "options"),
    [
        (Reinforce, {"episodes_per_update": 1}),
        (Reinforce, {"episodes_per_update": 8, "baseline": "mean"}),
        (ActorCritic, {"n_steps": 1}),
        (ActorCritic, {"n_steps": 8}),
        (PPO, {"n_steps": 8, "batch_size": 4}),
    ],
)
def test_equal_rewards_leave_finite_weights(agent_class, options, actions, reward):
    env = Bandit(actions, pay=lambda action: reward)
    agent = agent_class("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0, **options)
    assert all(tensor.isfinite().all() for tensor in agent.learn(40).policy.state_dict().values())


class RulesOutTheFirstAction(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs).index_fill(-1, torch.tensor(0), -torch.inf)


def test_a_module_that_rules_an_action_out_with_minus_infinity_learns():
    module = RulesOutTheFirstAction(1, 3)
    assign(module, np.zeros(6))
    options = {"optimizer": "natural", "step_kl": 0.02, "ent_coef": 0.01, "n_steps": 32}
    agent = ActorCritic(module, Bandit(spaces.Discrete(3)), seed=0, **options).learn(640)
    assert_allclose(agent.action_probabilities(0), [0, 0, 1], atol=0.1)
