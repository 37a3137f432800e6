"""Action masks."""

import io

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple

from pgagents import BaseAgent, evaluate_policy
from pgagents.errors import EnvDataError
from tests.agents import ALGORITHMS, lengths, weights
from tests.toy_envs import AnySpaces, Countdown, Masked, Spoil
from tests.vector_envs import VECTOR_KINDS, vectorized

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


class OnlyLegalActions(gym.Wrapper):
    def step(self, action):
        assert self.unwrapped.action_mask(self.unwrapped.s)[action]
        return self.env.step(action)


def test_taxi_takes_only_legal_actions(make_variant):
    env = OnlyLegalActions(gym.make(TAXI, max_episode_steps=20))
    agent = make_variant(env, use_action_masks=True, ent_coef=0.01).learn(4)
    observation, info = env.reset(seed=0)
    chances = agent.action_probabilities(observation, action_masks=info["action_mask"])
    np.testing.assert_array_equal(chances > 0, info["action_mask"] == 1)
    assert chances.sum() == pytest.approx(1)
    assert evaluate_policy(agent, env, 2, deterministic=False)[0] >= -20  # no fine of 10


@pytest.mark.parametrize("by_method", [False, True])
def test_one_legal_action_among_1400(make_variant, by_method):
    env = Masked(by_method, n_actions=1400)
    agent = make_variant(env, use_action_masks=True, ent_coef=0.01).learn(6)
    assert np.isfinite(weights(agent)).all()
    assert agent.logger.name_to_value["train/entropy_loss"] == 0

    file = io.BytesIO()
    agent.save(file)
    loaded = BaseAgent.load(file, env).learn(3)
    observation, _ = env.reset()
    assert loaded.action_probabilities(observation, action_masks=env.mask())[0] == 1


@pytest.mark.parametrize("by_method", [False, True])
@pytest.mark.parametrize("kind", VECTOR_KINDS)
def test_masks_in_vector_envs(kind, by_method):
    with vectorized(kind, [lambda: gym.Wrapper(Masked(by_method))] * 2) as env:
        for make in ALGORITHMS.values():
            assert lengths(make(env, use_action_masks=True).learn(12)) == [3] * 12
            capped = make(env, use_action_masks=True, max_episode_steps=2)
            assert lengths(capped.learn(12)) == [2] * 12


@pytest.mark.parametrize("kind", ["sync next-step", "wrapped next-step", "sb3"])
def test_an_empty_mask_is_an_error(make_agent, kind):
    def no_legal_action(*result):
        return *result[:4], {"action_mask": np.zeros(4, np.int8)}

    with pytest.raises(EnvDataError, match=r"mask is empty.*step 2 of episode 1"):
        make_agent(Spoil(Masked(), 2, no_legal_action), use_action_masks=True).learn(1)
    with vectorized(kind, [Masked, lambda: Spoil(Masked(), 2, no_legal_action)]) as env:
        agent = make_agent(env, use_action_masks=True)
        with pytest.raises(EnvDataError, match=r"mask is empty.*step 2 .* env 1"):
            agent.learn(1)
    with pytest.raises(EnvDataError, match="mask is empty"):
        agent.predict([0.0], action_masks=[0, 0, 0, 0])


@pytest.mark.parametrize("kind", ["sync next-step", "async same-step", "sb3"])
def test_an_env_without_masks_is_an_error(kind):
    with vectorized(kind, [Countdown] * 2) as env, pytest.raises(EnvDataError, match="no mask"):
        ALGORITHMS["PPO"](env, use_action_masks=True).learn(1)


def test_masks_need_discrete_actions(make_agent):
    env = AnySpaces(action_space=Box(-1, 1, (2,)))
    with pytest.raises(ValueError, match="use_action_masks"):
        make_agent(env, use_action_masks=True)
    with pytest.raises(ValueError, match="action_masks"):
        make_agent(env).predict([0, 0], action_masks=[1, 1])


@pytest.mark.parametrize(
    "masks",
    [
        [[0, 1, 0], [0, 0, 1]],
        (np.int8([0, 1, 0]), np.int8([0, 0, 1])),  # as VectorEnv.call returns them
        torch.tensor([[False, True, False], [False, False, True]]),
    ],
    ids=["list", "tuple", "tensor"],
)
def test_predict_takes_a_mask_for_each_observation(masks):
    agent = ALGORITHMS["PPO"](AnySpaces(action_space=Discrete(3, start=5)))
    assert agent.predict(np.zeros((2, 2)), action_masks=masks)[0].tolist() == [6, 7]


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [([0, 2, 3], "1 for each legal"), ([0, -np.inf, 0], "1 for each legal"), ([1, 1], r"\(3,\)")],
)
def test_what_is_not_a_mask_is_refused(mask, complaint):
    agent = ALGORITHMS["PPO"](AnySpaces(action_space=Discrete(3)))
    with pytest.raises(EnvDataError, match=complaint):
        agent.predict([0, 0], action_masks=mask)


@pytest.mark.parametrize("mask", [[0, 1, 0, 0, 1], (np.int8([0, 1]), np.int8([0, 0, 1]))])
def test_masks_of_several_choices(mask):
    agent = ALGORITHMS["PPO"](AnySpaces(action_space=MultiDiscrete([2, 3])))
    assert agent.predict(np.zeros((20, 2)), action_masks=mask)[0].tolist() == [[1, 2]] * 20
    with pytest.raises(EnvDataError, match="mask is empty"):
        agent.predict([0, 0], action_masks=[1, 1, 0, 0, 0])


def test_a_mask_covers_only_the_discrete_part_of_an_action():
    agent = ALGORITHMS["PPO"](AnySpaces(action_space=Tuple([Box(-1, 1, (2,)), Discrete(3)])))
    pushes, choices = agent.predict(np.zeros((20, 2)), action_masks=[0, 0, 1])[0]
    assert set(choices) == {2}
    assert pushes.std() > 0.1


def test_masks_can_be_switched_on_when_loading(make_agent):
    file = io.BytesIO()
    make_agent(Countdown()).learn(1).save(file)  # with an unfinished batch that has no masks

    class BothLegal(Countdown):
        def action_masks(self):
            return [True, True]

    loaded = BaseAgent.load(file, BothLegal(), custom_objects={"use_action_masks": True})
    assert loaded.learn(6).num_episodes == 7


def test_an_agent_trained_with_masks_needs_one_to_act(make_agent):
    agent = make_agent(Masked(), use_action_masks=True).learn(3)
    agent.save(file := io.BytesIO())
    for each in (agent, BaseAgent.load(file)):
        for method in (each.predict, each.action_probabilities):
            with pytest.raises(ValueError, match="action_masks=True if all are legal"):
                method([0.0])
    np.testing.assert_array_equal(
        agent.action_probabilities([[0.0], [1.0]], action_masks=True),
        agent.action_probabilities([[0.0], [1.0]], action_masks=np.ones(4)),
    )
    if not agent.critic.is_by_action:
        assert agent.value([0.0]) == agent.value([0.0], action_masks=[1, 0, 0, 0])


def test_a_value_made_of_q_values_needs_the_mask_too():
    agent = ALGORITHMS["ActorCritic"](Masked(), use_action_masks=True, critic="q")
    with pytest.raises(ValueError, match="action_masks"):
        agent.value([0.0])
