"""SAC's expectations, what they converge to, and what it refuses."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose
from torch import nn

from pgagents import SAC
from pgagents.learning.soft import AllActions
from pgagents.learning.soft_options import SACOptions
from pgagents.spaces.distributions import ILLEGAL_LOGIT
from tests.maths.toy_envs import Bandit, Drift, Script
from tests.toy_envs import AnySpaces

QUICK = {"seed": 0, "learning_starts": 30, "batch_size": 32, "policy_kwargs": {"net_arch": [16]}}


def test_the_sum_over_discrete_actions_has_autograds_gradient():
    logits, values = np.random.default_rng(0).normal(size=(2, 5, 4))
    logits[0, 1] = ILLEGAL_LOGIT
    tensor = torch.tensor(logits, requires_grad=True)
    pi = torch.distributions.Categorical(logits=tensor)
    objective = (pi.probs * torch.tensor(values)).sum(dim=1) + 0.3 * pi.entropy()
    objective.sum().backward()
    choices = AllActions(logits)
    assert_allclose(choices.mean(values - 0.3 * choices.log_probs), objective.detach())
    assert_allclose(choices.gradient(values, None, 0.3), tensor.grad, atol=1e-12)


def test_a_fixed_temperature_gives_the_boltzmann_policy():
    agent = SAC("MlpPolicy", Bandit(spaces.Discrete(3)), ent_coef=2.0, **QUICK).learn(600)
    expected = np.exp(np.arange(3) / 2)
    assert_allclose(agent.action_probabilities(0), expected / expected.sum(), atol=0.01)


def test_a_learned_temperature_meets_its_target():
    options = QUICK | {"batch_size": 256, "target_entropy": 0.8}
    agent = SAC("MlpPolicy", Bandit(spaces.Discrete(3)), **options).learn(7000)
    probabilities = agent.action_probabilities(0)
    assert -probabilities.dot(np.log(probabilities)) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("options", "age", "n_numbers", "expected"),
    [({}, 0, 1, -0.8), ({}, 60_000, 4, 0.15), ({}, 0, 9, -1.5), ({"learning_rate": 1}, 0, 3, -3)],
)
def test_the_usual_target_entropy(options, age, n_numbers, expected):
    assert SACOptions.read(options).box_entropy(age, n_numbers) == pytest.approx(expected)


@pytest.mark.parametrize(("terminated", "expected"), [(True, [1.5, 1]), (False, [2, 2])])
def test_values_are_bootstrapped_at_a_time_limit_only(terminated, expected):
    class Blind(Script):
        """A time limit leads back to the second state."""

        def step(self, action):
            state, *rest = super().step(action)
            return min(state, 1), *rest

    env = Blind([1, 1], terminated=terminated, truncated=not terminated)
    agent = SAC("MlpPolicy", env, gamma=0.5, ent_coef=0.0, **QUICK).learn(200)
    assert_allclose(agent.value([0, 1]), expected, atol=0.02)


@pytest.mark.parametrize("own_module", [False, True])
def test_the_best_action_is_found_in_the_envs_units(own_module):
    env = Bandit(spaces.Box(100, 200, (1,)), lambda action: -abs(float(action[0]) - 170))
    module = nn.Linear(1, 1)
    nn.init.constant_(module.bias, 150)
    agent = SAC(module if own_module else "MlpPolicy", env, **QUICK).learn(800)
    assert agent.predict(0, True)[0] == pytest.approx([170], abs=3)
    assert agent.value(0) == pytest.approx(0, abs=4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"train_freq": 4, "gradient_steps": 3}, 30),
        ({"train_freq": (4, "step"), "gradient_steps": -1}, 40),
        ({"train_freq": 4, "gradient_steps": -1, "n_envs": 2}, 40),
        ({"learning_rate": 1e-3, "learning_starts": 31}, 10),
    ],
)
def test_the_number_of_gradient_steps(options, expected):
    agent = SAC("MlpPolicy", Drift, **QUICK | {"learning_starts": 0} | options)
    assert agent.learn(total_timesteps=40).n_gradient_steps == expected


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        ("MlpLstmPolicy", {}, "cannot train a recurrent policy"),
        ("LinearPolicy", {}, 'cannot use "LinearPolicy"'),
        ("MlpPolicy", {"ent_coef": "auto_x"}, "ent_coef must be"),
        ("MlpPolicy", {"ent_coef": 0.1, "target_entropy": -1}, 'needs ent_coef="auto"'),
        ("MlpPolicy", {"tau": 2}, "tau"),
        ("MlpPolicy", {"train_freq": (1, "episode")}, "train_freq"),
        ("MlpPolicy", {"buffer_size": 1}, "buffer_size"),
    ],
)
def test_refusals(policy, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        SAC(policy, AnySpaces(action_space=spaces.Box(-1, 1, (2,))), **options)
