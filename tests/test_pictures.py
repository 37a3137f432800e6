"""`CnnPolicy`, and how pictures are stored."""

import io

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from pgagents import ActorCritic, BaseAgent, evaluate_policy
from pgagents.networks.pictures import PictureEncoder
from tests.agents import ALGORITHMS, actor_weights, record_batches
from tests.toy_envs import AnySpaces, Guess

make_ppo = ALGORITHMS["PPO"]


def picture(*shape):
    return Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("shape", "channel_axes"),
    [
        ((10, 12), ()),
        ((3, 10, 12), (0,)),
        ((10, 12, 3), (2,)),
        ((10, 12, 1), (2,)),
        ((4, 84, 84), (0,)),
        ((2, 10, 12, 3), (0, 3)),  # stacked frames
        ((2, 3, 10, 12), (0, 1)),
        ((8, 8, 12), (2,)),  # boards, with more planes than rows
        ((12, 4, 4), (0,)),
        ((3, 3, 2), (2,)),
    ],
)
def test_the_convolutions_see_channels_first(shape, channel_axes):
    agent = make_ppo(AnySpaces(picture(*shape)), "CnnPolicy", normalize_observations=False)
    (encoder,) = (x for x in agent.policy.actor.modules() if isinstance(x, PictureEncoder))
    seen = []
    encoder.convolutions.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    observation = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    agent.predict(observation)
    moved = np.moveaxis(observation, channel_axes, range(len(channel_axes)))
    expected = torch.tensor(moved.reshape(1, -1, *moved.shape[-2:]) / 255, dtype=torch.float32)
    torch.testing.assert_close(seen[0], expected)


@pytest.mark.parametrize("n_envs", [1, 2])
def test_pictures_inside_a_dict_are_stored_as_bytes(make_agent, n_envs):
    space = Dict(
        front=picture(10, 10, 3), gear=Discrete(3), rear=picture(5, 5), speed=Box(0, 1, (2,))
    )
    agent = make_agent(lambda: AnySpaces(space), "CnnPolicy", n_envs=n_envs)
    batches, before, file = record_batches(agent), actor_weights(agent), io.BytesIO()
    agent.learn(6).save(file)
    rows = batches[0].seen.rows
    assert (rows.dtype, rows.shape[1]) == (np.uint8, 300 + 25 + 3 * 4)
    assert sum(isinstance(x, PictureEncoder) for x in agent.policy.actor.modules()) == 2
    assert (actor_weights(agent) != before).any()
    observation = space.sample()
    np.testing.assert_array_equal(
        BaseAgent.load(file).action_probabilities(observation),
        agent.action_probabilities(observation),
    )


def test_it_learns_to_tell_upright_bars_from_flat_ones(make_agent):
    def bar(is_upright, rng):
        image = rng.integers(40, size=(8, 8, 1), dtype=np.uint8)
        row, column = rng.integers(8), rng.integers(4)
        image[row, column : column + 5] = 255
        return image.swapaxes(0, 1) if is_upright else image

    env = Guess(picture(8, 8, 1), bar)
    agent = make_agent.with_batches_of(64)(env, "CnnPolicy", policy_kwargs={"net_arch": [16]})
    for _ in range(12):
        if evaluate_policy(agent.learn(320), env, 100, seed=0)[0] >= 0.95:
            return
    pytest.fail("The task was not learned in 3,840 steps.")


@pytest.mark.parametrize(
    ("policy", "given", "expected"),
    [("CnnPolicy", None, False), ("CnnPolicy", True, True), ("MlpPolicy", None, True)],
)
def test_convolutions_seek_novelty_only_if_asked(policy, given, expected):
    agent = ActorCritic(policy, AnySpaces(picture(5, 5)), seek_novelty=given)
    assert agent.seek_novelty is expected


def test_it_needs_a_picture():
    with pytest.raises(ValueError, match=r'needs a picture.*Use "MlpPolicy"'):
        make_ppo("CartPole-v1", "CnnPolicy")
