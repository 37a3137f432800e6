"""`imitate`: the fit, for every space, and what `learn` does with it."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from pgagents import SAC, ActorCritic, Reinforce, evaluate_policy
from pgagents.learning.imitation import SMOOTHING
from tests.agents import weights
from tests.toy_envs import AnySpaces, Countdown, Masked

SEEN = np.random.default_rng(0).normal([1000, 0], [50, 1e-3], (600, 2)).astype(np.float32)
HIGH, UP = (SEEN > [1000, 0]).T
LINE = (SEEN[:, :1] - 1000) / 250


def agent_for(action_space, cls=ActorCritic, **options):
    return cls("MlpPolicy", AnySpaces(action_space=action_space), seed=0, **options)


@pytest.mark.parametrize(
    ("space", "actions"),
    [
        (spaces.Discrete(3, start=-1), HIGH + 0 - UP),
        (spaces.MultiDiscrete([2, 3]), np.c_[HIGH, 2 * UP]),
        (spaces.MultiBinary(2), np.c_[UP, HIGH].astype(np.int8)),
        (spaces.Box(0, 5, (1,), np.int32), 5 * UP[:, None].astype(np.int32)),
    ],
)
def test_it_learns_choices(space, actions):
    agent = agent_for(space).imitate(SEEN, actions)
    assert (agent.predict(SEEN, True)[0] == actions).mean() > 0.97


@pytest.mark.parametrize(
    ("cls", "options", "bound"),
    [
        (ActorCritic, {}, 1),
        (ActorCritic, {}, np.inf),
        (Reinforce, {"learning_rate": 1e-3}, 1),
        (SAC, {}, 1),
    ],
)
def test_it_learns_numbers_and_keeps_some_noise(cls, options, bound):
    agent = agent_for(spaces.Box(-bound, bound, (1,)), cls, **options).imitate(SEEN, LINE)
    assert np.abs(agent.predict(SEEN, True)[0] - LINE).mean() < 0.01
    assert 0.03 < (agent.predict(SEEN)[0] - LINE).std() < 0.06


def test_it_learns_nested_actions_from_a_list():
    space = spaces.Dict({"side": spaces.Discrete(2), "force": spaces.Box(-1, 1, (1,))})
    actions = [{"side": int(up), "force": line} for up, line in zip(UP, LINE, strict=True)]
    taken = agent_for(space).imitate(list(SEEN), actions).predict(SEEN, True)[0]
    assert (taken["side"] == UP).mean() > 0.95
    assert np.abs(taken["force"] - LINE).mean() < 0.02


def test_the_fit_is_the_smoothed_frequency_of_each_choice():
    agent = Reinforce("LinearPolicy", AnySpaces(spaces.Discrete(1), spaces.Discrete(3)), seed=0)
    agent.imitate(np.zeros(100, int), [0] * 75 + [1] * 25)
    expected = (np.array([0.75, 0.25, 0]) + SMOOTHING / 3) / (1 + SMOOTHING)
    np.testing.assert_allclose(agent.action_probabilities(0), expected, atol=0.002)


def test_a_recurrent_policy_learns_what_only_memory_can_tell():
    cues = np.random.default_rng(0).integers(2, size=60)
    observations = np.c_[cues, np.full((60, 3), 2)].ravel()
    starts = np.arange(240) % 4 == 0
    agent = ActorCritic("MlpLstmPolicy", AnySpaces(spaces.Discrete(3)), seed=0)
    with pytest.raises(ValueError, match="needs episode_starts"):
        agent.imitate(observations, cues.repeat(4))
    agent.imitate(observations, cues.repeat(4), episode_starts=starts)
    actions, state = agent.predict(np.array([0, 1]), True)
    for _ in range(3):
        actions, state = agent.predict(np.array([2, 2]), True, state=state)
    assert actions.tolist() == [0, 1]


def test_masked_actions_are_not_learned_against():
    agent = ActorCritic("MlpPolicy", Masked(), use_action_masks=True, seed=0)
    seen, masks = np.zeros((4, 1)), np.array([[1, 1, 0, 0]] * 4)
    with pytest.raises(ValueError, match="Pass action_masks"):
        agent.imitate(seen, [0] * 4)
    with pytest.raises(ValueError, match="step 2 is illegal"):
        agent.imitate(seen, [0, 0, 3, 0], action_masks=masks)
    agent.imitate(seen, [0] * 4, action_masks=masks)
    chances = agent.action_probabilities(seen[0], action_masks=True)
    assert chances[0] > chances[2] > chances[1]


@pytest.mark.parametrize(
    ("observations", "actions", "words"),
    [
        (SEEN, UP[:5], "600 observations need as many actions, not 5"),
        (SEEN[0], 0, "a batch of observations"),
        (SEEN[:0], [], "a batch of observations"),
        (SEEN[:2], [0, 2], "(?s)action .* is outside its space"),
        (SEEN[:2] * np.nan, [0, 1], "NaN"),
    ],
)
def test_bad_demonstrations_change_nothing(observations, actions, words):
    agent = agent_for(spaces.Discrete(2))
    before = weights(agent)
    with pytest.raises(ValueError, match=words):
        agent.imitate(observations, actions)
    np.testing.assert_array_equal(weights(agent), before)


def test_actions_far_outside_their_bounds_are_refused():
    with pytest.raises(ValueError, match="step 1 lies outside"):
        agent_for(spaces.Box(-1, 1, (1,))).imitate(SEEN[:2], [[1.0001], [50]])


@pytest.mark.parametrize("earlier_steps", [0, 1500])
def test_learning_starts_from_the_rule_without_falling(earlier_steps, tmp_path):
    seen = np.random.default_rng(0).normal(0, [0.5, 0.5, 0.05, 0.5], (1000, 4))
    agent = ActorCritic("MlpPolicy", gym.make("CartPole-v1"), seed=0)
    agent.learn(total_timesteps=earlier_steps).imitate(seen, seen @ [0.1, 0.3, 5, 1] > 0)
    agent = ActorCritic.load(agent.save(tmp_path / "agent"))
    for _ in range(3):
        assert evaluate_policy(agent, "CartPole-v1", 2, seed=0)[0] == 500
        agent.learn(total_timesteps=1500)
    assert agent.logger.name_to_value["train/step_kl"] < 1e-4


def test_frozen_layers_and_the_critic_stay_as_they_are():
    agent = ActorCritic("MlpPolicy", Countdown(), normalize_observations=False, seed=0)
    agent.policy.actor[1][0].requires_grad_(False)
    kept = [agent.policy.actor[1][0].weight, *agent.policy.critic.parameters()]
    before = [weight.clone() for weight in kept]
    agent.imitate([[0], [1]], [1, 0])
    assert all(map(torch.equal, kept, before, strict=True))
    assert agent.predict([[0], [1]], True)[0].tolist() == [1, 0]
