"""`predict`, `action_probabilities` and `value`."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from tests.agents import ALGORITHMS, VARIANTS, weights
from tests.toy_envs import AnySpaces, Countdown

make_ppo = ALGORITHMS["PPO"]


@pytest.mark.parametrize(
    "form",
    [np.asarray, np.ndarray.tolist, lambda x: torch.tensor(x, requires_grad=True)],
    ids=["array", "list", "tensor"],
)
def test_one_observation_or_a_batch(make_variant, form):
    agent = make_variant("CartPole-v1")
    observations = np.random.default_rng(0).normal(size=(4, 4))
    singly = [agent.predict(form(observation), True)[0] for observation in observations]
    assert {type(action) for action in singly} == {int}
    assert agent.predict(form(observations[:1]), True)[0].tolist() == singly[:1]
    assert agent.predict(form(observations), True)[0].tolist() == singly
    with pytest.raises(ValueError, match=r"\(3,\).*\(4,\)"):
        agent.predict(form(np.zeros(3)))


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_the_pair_from_reset_must_be_unpacked(make_agent, name):
    with pytest.raises(ValueError, match="Unpack it"):
        make_agent(name).predict(gym.make(name).reset())


@pytest.mark.parametrize("observation", [None, "left", [[0, 0], [0]], [np.nan, 0], {"a": 1}])
def test_nonsense_is_refused(observation):
    with pytest.raises(ValueError, match="The observation"):
        make_ppo(AnySpaces()).predict(observation)


HANDS = [(1, 0, 1), (0, 1, 1), (0, 0, 0)]  # legal too when read by columns


@pytest.mark.parametrize(
    "batch", [HANDS, np.array(HANDS), tuple(np.array(HANDS).T)], ids=["list", "rows", "gymnasium"]
)
def test_a_batch_of_tuples(batch):
    agent = make_ppo("Blackjack-v1")
    expected = [agent.action_probabilities(hand) for hand in HANDS]
    np.testing.assert_allclose(agent.action_probabilities(batch), expected, atol=1e-6)
    np.testing.assert_array_equal(agent.action_probabilities(list(HANDS[0])), expected[0])


@pytest.mark.parametrize("hand", [(1, 0), (1, 0, 1, 0), [1, 0, 1, 0], 3, np.array(3)])
def test_a_tuple_of_the_wrong_length_is_refused(hand):
    with pytest.raises(ValueError, match="not a member of Tuple"):
        make_ppo("Blackjack-v1").predict(hand)


def test_a_batch_of_dicts():
    agent = make_ppo(AnySpaces(Dict(a=Discrete(3), b=Box(-1, 1, (2,)))))
    listed = agent.action_probabilities([{"a": 0, "b": [1, 1]}, {"a": 2, "b": [0, -1]}])
    nested = agent.action_probabilities({"a": [0, 2], "b": [[1, 1], [0, -1]]})
    assert listed.shape == (2, 2)
    np.testing.assert_array_equal(listed, nested)


def test_actions_are_drawn_with_their_probabilities(make_agent):
    agent = make_agent(AnySpaces(Discrete(1), Discrete(3)), "LinearPolicy")
    with torch.no_grad():
        next(agent.policy.actor.parameters())[:, 0] = torch.tensor([0.1, 0.2, 0.7]).log()
    np.testing.assert_allclose(agent.action_probabilities(0), [0.1, 0.2, 0.7], atol=1e-6)
    assert agent.predict(0, deterministic=True) == (2, None)
    for actions in (agent.predict([0] * 2000)[0], [agent.predict(0)[0] for _ in range(2000)]):
        np.testing.assert_allclose(np.bincount(actions) / 2000, [0.1, 0.2, 0.7], atol=0.04)


def test_probabilities_need_discrete_actions():
    with pytest.raises(ValueError, match="needs Discrete actions"):
        make_ppo("Pendulum-v1").action_probabilities([1, 0, 0])


def test_value_is_in_the_units_of_the_reward(make_agent):
    env = gym.wrappers.TransformReward(Countdown(2), lambda reward: 500 * reward)
    agent = make_agent(env, gamma=1.0).learn(600)
    np.testing.assert_allclose(agent.value([[0], [1]]), [1000, 500], rtol=0.1)
    assert np.shape(agent.value([0])) == ()


def test_value_needs_a_critic():
    with pytest.raises(ValueError, match="no critic"):
        ALGORITHMS["Reinforce"](Countdown(), baseline=None).value([0])


def test_the_state_dict_holds_all_that_acting_needs(make_variant):
    trained, fresh = make_variant("CartPole-v1").learn(5), make_variant("CartPole-v1", seed=1)
    observation = [0.1, -0.5, 0.02, 0.3]
    fresh.predict(observation)
    fresh.policy.load_state_dict(trained.policy.state_dict())
    expected = trained.action_probabilities(observation)
    np.testing.assert_array_equal(fresh.action_probabilities(observation), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.bias.data.copy_(torch.tensor([-50.0, 50.0])),
        lambda layer: setattr(layer.bias, "data", torch.tensor([-50.0, 50.0])),
        lambda layer: setattr(layer, "bias", torch.nn.Parameter(torch.tensor([-50.0, 50.0]))),
        lambda layer: layer.register_forward_hook(lambda *call: call[2] + torch.tensor([0, 99])),
    ],
    ids=["in place", "new data", "new parameter", "hook"],
)
def test_predict_follows_a_change_to_the_policy(change):
    agent = make_ppo(AnySpaces())
    assert agent.action_probabilities([0, 0])[1] == pytest.approx(0.5, abs=0.05)
    change([x for x in agent.policy.actor.modules() if isinstance(x, torch.nn.Linear)][-1])
    assert agent.action_probabilities([0, 0])[1] == pytest.approx(1)


def test_using_the_policy_leaves_it_unchanged(make_variant):
    agent = make_variant("CartPole-v1").learn(3)
    before, far = weights(agent), np.full((5, 4), 100.0)
    agent.predict(far), agent.value(far), agent.action_probabilities(far)
    np.testing.assert_array_equal(weights(agent), before)


def test_a_recurrent_state_is_carried_and_cleared():
    agent = VARIANTS["recurrent"](AnySpaces())
    observations = np.ones((2, 2))
    _, first = agent.predict(observations)
    _, second = agent.predict(observations, state=first, episode_start=[True, False])
    np.testing.assert_array_equal(second[0][:, 0], first[0][:, 0])
    assert (second[0][:, 1] != first[0][:, 1]).all()
    with pytest.raises(ValueError, match="state must be what predict returned"):
        agent.predict(observations[0], state=first)
    with pytest.raises(ValueError, match="3 flags for 2"):
        agent.predict(observations, state=first, episode_start=[True] * 3)
    with pytest.raises(TypeError, match="deterministic"):
        agent.predict(observations, first)


def test_a_loop_that_drops_the_recurrent_state_is_told_so(recwarn):
    agent, state = VARIANTS["recurrent"]("CartPole-v1"), None
    for _ in range(9):
        _, state = agent.predict(np.zeros(4), state=state)
    for _ in range(9):
        agent.predict(np.zeros(4), episode_start=True)
    assert not recwarn
    for _ in range(9):
        agent.predict(np.zeros(4))
    assert ["state=state" in str(warning.message) for warning in recwarn] == [True]


def test_a_large_batch_gives_what_its_halves_give(make_variant):
    agent = make_variant("CartPole-v1").learn(5)
    observations = np.random.default_rng(0).normal(size=(1001, 4))
    masks = np.c_[np.arange(1001) % 7 > 0, np.ones(1001, bool)]
    whole, first, second = (
        agent.predict(observations[part], True, action_masks=masks[part])
        for part in (slice(None), slice(500), slice(500, None))
    )
    assert whole[0].tolist() == first[0].tolist() + second[0].tolist()
    if whole[1] is not None:
        np.testing.assert_allclose(whole[1], np.concatenate([first[1], second[1]], 2), atol=1e-6)
