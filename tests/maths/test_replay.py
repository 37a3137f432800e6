"""What the replay buffer gives back, against the steps that the envs took."""

import io

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from pgagents import SAC
from tests.maths.toy_envs import Drift, Recorded, Script
from tests.toy_envs import AnySpaces

GAMMA = 0.5


def collector(env, policy="MlpPolicy", **options):
    """An agent that stores its steps and learns nothing."""
    fixed = {"gradient_steps": 0, "learning_starts": 0, "policy_kwargs": {"net_arch": [2]}}
    return SAC(policy, env, seed=0, **fixed | options)


def replay_all(agent, n_steps):
    buffer = agent.replay_buffer
    positions = np.unique(buffer.draw(np.random.default_rng(0), 5000))
    return buffer.transitions(positions, np.full(len(positions), n_steps), GAMMA)


@pytest.mark.parametrize(
    ("terminated", "truncated", "discounts"),
    [
        (True, False, [1 / 8, 0, 0, 0]),
        (True, True, [1 / 8, 0, 0, 0]),
        (False, True, [1 / 8, 1 / 8, 1 / 4, 1 / 2]),
    ],
)
def test_a_time_limit_is_bootstrapped_and_an_end_is_not(terminated, truncated, discounts):
    env = Script([1, 10, 100, 1000], [7, 7], terminated=terminated, truncated=truncated)
    agent = collector(env, train_freq=3).learn(2)
    batch, found = replay_all(agent, 3)
    assert batch.rewards.tolist() == [31, 310, 600, 1000, 10.5, 7]
    assert found[:4].tolist() == discounts
    features = batch.final.inputs(agent.policy.observation_codec)
    assert features.argmax(axis=1).tolist() == [3, 4, 4, 4, 7, 7]


def expected_transitions(envs, n_steps):
    """By the first number of the observation, which no two steps share."""
    found = {}
    for env in envs:
        for start, first in enumerate(env.steps):
            path = env.steps[start : start + n_steps]
            path = path[: next((i + 1 for i, x in enumerate(path) if x.is_last), None)]
            reward = sum(GAMMA**i * step.reward for i, step in enumerate(path))
            discount = GAMMA ** len(path) * (not path[-1].terminated)
            found[first.state[0]] = (first.action, reward, path[-1].next_state[0], discount)
    return found


def assert_true_transitions(agent, envs, n_steps):
    batch, discounts = replay_all(agent, n_steps)
    expected = expected_transitions(envs, n_steps)
    found = np.column_stack([batch.actions, batch.rewards, batch.final.rows[:, 0], discounts])
    np.testing.assert_allclose(found, [expected[key] for key in batch.seen.rows[:, 0]], atol=1e-12)
    return batch.n_steps


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    n_envs=st.integers(1, 3),
    train_freq=st.integers(1, 6),
    n_steps=st.integers(1, 5),
    capacity=st.sampled_from([25, 40, 1000]),
    ends=st.booleans(),
)
def test_each_transition_happened(n_envs, train_freq, n_steps, capacity, ends):
    envs = []

    def make_env():
        envs.append(Recorded(Drift(ends=ends)))
        return envs[-1]

    agent = collector(make_env, n_envs=n_envs, train_freq=train_freq, buffer_size=capacity)
    agent.learn(total_timesteps=60 * n_envs)
    count = assert_true_transitions(agent, envs, n_steps)
    assert count == 60 * n_envs if capacity == 1000 else capacity / 2 <= count < capacity


@pytest.mark.parametrize(("before", "after"), [(1000, 30), (30, 1000), (30, 20)])
def test_load_can_change_the_capacity(before, after):
    first, second = Recorded(Drift()), Recorded(Drift())
    collector(first, buffer_size=before).learn(total_timesteps=60).save(file := io.BytesIO())
    agent = SAC.load(file, second, custom_objects={"buffer_size": after})
    assert len(agent.replay_buffer) == min(before, after)
    assert_true_transitions(agent.learn(total_timesteps=6), [first, second], 3)


@pytest.mark.parametrize("capacity", [2, 3, 5])
def test_a_buffer_shorter_than_a_batch(capacity):
    env = Recorded(Drift(ends=False))
    agent = collector(env, buffer_size=capacity, train_freq=8).learn(total_timesteps=24)
    assert assert_true_transitions(agent, [env], 3) == capacity - 1


def test_a_picture_is_stored_once_as_bytes():
    env = AnySpaces(spaces.Box(0, 255, (12, 12, 3), np.uint8), length=50)
    agent = collector(env, "CnnPolicy", train_freq=5).learn(2)
    rows = agent.replay_buffer.state_dict()["columns"]["rows"]
    assert (rows.dtype, rows.shape) == (np.uint8, (102, 12 * 12 * 3))


def test_the_capacity_stays_under_the_limit():
    env = AnySpaces(spaces.Box(0, 255, (4, 84, 84), np.uint8))
    assert collector(env, "CnnPolicy").replay_buffer.capacity == 152_039
    with pytest.raises(ValueError, match="limit of 4 GiB, which holds 152,039"):
        collector(env, "CnnPolicy", buffer_size=1_000_000)
