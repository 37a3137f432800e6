"""The running moments of the observations, and of the critic's targets."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from numpy.testing import assert_allclose
from torch import nn

from pgagents import PPO, ActorCritic, Reinforce
from pgagents.policies import MlpPolicy
from pgagents.policies.scaler import ObservationScaler
from pgagents.spaces import ObservationCodec
from tests.maths.access import randomize, regress_critic, rescale_critic
from tests.maths.toy_envs import Drift, Recorded, Script

STATES = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)


def scaled(space, features, sizes, pictures=False):
    codec = ObservationCodec(space)
    scaler = ObservationScaler(codec, codec.leaves if pictures else [], adapts=True)
    for batch in np.split(features, np.cumsum(sizes)[:-1]):
        scaler.measure(batch)
        scaler.apply_to([])
    return scaler.rescale(torch.tensor(features)).numpy()


@pytest.mark.parametrize("sizes", [[50], [1] * 50, [1, 30, 2, 17]])
def test_observations_are_standardised_however_they_are_batched(sizes):
    features = STATES * np.float32([1e-4, 1, 1e4]) + np.float32([0, 100, 1e4])
    expected = (features - features.mean(axis=0, dtype=float)) / features.std(axis=0, dtype=float)
    assert_allclose(scaled(Drift.observation_space, features, sizes), expected, atol=1e-4)


def test_one_hot_features_are_left_alone_and_constant_ones_become_zero():
    space = spaces.Tuple([spaces.Discrete(2), spaces.Box(-9, 9, (2,))])
    features = np.float32([[1, 0, 0.1, 2], [0, 1, 0.1, 6]] * 5)
    assert_allclose(scaled(space, features, [3, 7])[:2], [[1, 0, 0, -1], [0, 1, 0, 1]], atol=1e-6)


def test_a_pictures_numbers_share_one_spread_and_lose_their_background():
    features = np.random.default_rng(0).integers(0, 20, (50, 9)) * np.arange(1, 10)
    space = spaces.Box(0, 255, (3, 3), np.uint8)
    found = scaled(space, features.astype(np.float32), [20, 30], pictures=True)
    assert_allclose(found, (features - features.mean(axis=0)) / features.std(), atol=1e-5)


def test_an_agent_scales_by_all_that_it_has_learned_from():
    env = Recorded(Drift())
    agent = ActorCritic("MlpPolicy", env, n_steps=20, normalize_observations=True, seed=0)
    agent.learn(total_timesteps=60)
    seen = torch.tensor(np.array([step.state for step in env.steps]))
    expected = (seen - seen.mean(dim=0)) / seen.std(dim=0, correction=0)
    assert_allclose(agent.policy.scaler.rescale(seen), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("policy", "critic"),
    [("MlpPolicy", "v"), ("MlpPolicy", "q"), ("LinearPolicy", "v"), ("MlpLstmPolicy", "v")],
)
def test_rescaling_keeps_the_critics_values(policy, critic):
    agent = ActorCritic(policy, Drift(), critic=critic, optimizer="natural", n_steps=20, seed=0)
    agent.learn(total_timesteps=20)
    randomize(agent.policy.critic)
    values, spread = agent.value(STATES), agent.policy.value_scale[1].item()
    rescale_critic(agent, 300 + 100 * STATES[:, 0].astype(float))
    assert agent.policy.value_scale[1] > 20 * spread
    assert_allclose(agent.value(STATES), values, atol=1e-3)


def test_a_critic_copied_from_another_agent_keeps_its_values():
    options = {"optimizer": "adam", "normalize_observations": False, "n_steps": 20, "seed": 0}
    teacher = ActorCritic("MlpPolicy", Drift(), learning_rate=0.01, **options)
    teacher.learn(total_timesteps=200)
    pupil = ActorCritic("MlpPolicy", Drift(), learning_rate=0, **options)
    pupil.policy.load_state_dict(teacher.policy.state_dict())
    pupil.learn(total_timesteps=20)
    assert_allclose(pupil.value(STATES), teacher.value(STATES), atol=1e-4)


def test_the_value_scale_is_the_moments_of_the_targets_so_far():
    agent = ActorCritic("MlpPolicy", Drift(), optimizer="natural", seed=0)
    targets = 5 + 20 * STATES[:, 0].astype(float)
    for batch in np.split(targets, [1, 20]):
        rescale_critic(agent, batch)
    assert_allclose(agent.policy.value_scale, [targets.mean(), targets.std()], rtol=1e-4)


def test_natural_steps_fit_a_linear_critic_to_the_least_squares_solution():
    agent = ActorCritic("LinearPolicy", Drift(), optimizer="natural", seed=0)
    inputs = STATES * np.float32([1, 2, 3])
    targets = STATES @ [300.0, -100, 200] + 50 * np.sin(np.arange(50))
    rescale_critic(agent, targets)
    for _ in range(100):
        regress_critic(agent, inputs, targets)
    best = inputs @ np.linalg.lstsq(inputs, targets, rcond=None)[0]
    assert_allclose(agent.value(inputs), best, atol=0.1)


BATCHES = [
    (Reinforce, {"episodes_per_update": 10}),
    (ActorCritic, {"n_steps": 30}),
    (PPO, {"n_steps": 30, "batch_size": 30}),
]


@pytest.mark.parametrize(("agent_class", "options"), BATCHES)
@pytest.mark.parametrize(("reward_unit", "observation_unit"), [(1024, 1), (1 / 1024, 1), (1, 1024)])
def test_natural_steps_do_not_depend_on_the_tasks_units(
    agent_class, options, reward_unit, observation_unit
):
    def trained(reward_unit, observation_unit):
        env = TransformReward(Drift(), lambda reward: reward * reward_unit)
        env = TransformObservation(env, lambda state: state * observation_unit, None)
        scaling = {"normalize_advantage": True, "normalize_observations": True}
        agent = agent_class("MlpPolicy", env, optimizer="natural", seed=0, **scaling, **options)
        assign_uniform_policy(agent)
        agent.learn(total_timesteps=100)
        states = STATES * observation_unit
        return agent.action_probabilities(states), agent.value(states) / reward_unit

    for found, expected in zip(trained(reward_unit, observation_unit), trained(1, 1), strict=True):
        assert_allclose(found, expected, atol=1e-3)


def assign_uniform_policy(agent):
    """The first batch is played before any scale is known, so its actions must not need one."""
    list(agent.policy.actor.parameters())[-2].data.zero_()


@pytest.mark.parametrize(("agent_class", "options"), BATCHES)
def test_values_come_out_in_the_envs_units(agent_class, options):
    env = Script([1000, 2000, 3000])
    agent = agent_class("MlpPolicy", env, gamma=0.5, optimizer="natural", seed=0, **options)
    agent.learn(400)
    assert_allclose(agent.value([0, 1, 2]), [2750, 3500, 3000], rtol=0.03)


class OwnForward(nn.Module):
    def __init__(self, n_values):
        super().__init__()
        self.head, self.body = nn.Linear(8, n_values), nn.Linear(3, 8)

    def forward(self, features):
        return self.head(self.body(features).tanh())


def test_rescaling_keeps_the_values_of_a_critic_with_its_own_forward():
    class Policy(MlpPolicy):
        def build_critic(self, n_values):
            return OwnForward(n_values)

    agent = ActorCritic(Policy, Drift(), n_steps=20, seed=0).learn(total_timesteps=20)
    values, spread = agent.value(STATES), agent.policy.value_scale[1].item()
    rescale_critic(agent, 300 + 100 * STATES[:, 0].astype(float))
    assert agent.policy.value_scale[1] > 20 * spread
    assert_allclose(agent.value(STATES), values, atol=1e-3)


def test_one_batch_is_enough_to_learn_the_level_of_the_values():
    env = Script([5.0] * 40, terminated=False, truncated=True)
    agent = ActorCritic("MlpPolicy", env, gamma=0.99, n_steps=40, seed=0).learn(1)
    assert_allclose(agent.value([0, 20, 39]), 5 / (1 - 0.99), rtol=1e-4)


def test_single_steps_take_their_units_from_more_than_the_start_of_one_episode():
    agent = ActorCritic("MlpPolicy", "Acrobot-v1", n_steps=1, learning_rate=0, seed=0)
    first_layer = agent.policy.actor[1][0].weight
    as_built = first_layer.detach().clone()
    agent.learn(total_timesteps=2000)  # by now the swings are several times as wide as at first
    assert torch.equal(first_layer, as_built)
    agent.learn(total_timesteps=1500)
    assert not torch.equal(first_layer, as_built)
