"""No episode is cut unless the user or the env asks: not by its length, nor between two calls."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from pgagents import evaluate_policy
from tests.agents import ALGORITHMS, assert_same_run, lengths, record_batches
from tests.toy_envs import Bandit, Countdown
from tests.vector_envs import VECTOR_KINDS, sb3, vectorized

make_ppo = ALGORITHMS["PPO"].with_batches_of(4096)


class Table(Countdown):
    """Pays on its last row alone."""

    def reward(self, action):
        return float(self.time == self.length)


@pytest.mark.parametrize(
    ("make_env", "expected"),
    [
        (lambda: Table(25_000), (1, 25_000)),
        (lambda: gym.wrappers.TimeLimit(Countdown(np.inf), 12_000), (12_000, 12_000)),
    ],
    ids=["table", "time limit"],
)
def test_a_long_episode_is_played_to_its_end(make_env, expected):
    agent = ALGORITHMS["Reinforce"](make_env).learn(1)
    assert agent.history[0][:2] == expected
    assert evaluate_policy(agent, make_env, 1)[0] == expected[0]


@pytest.fixture
def short_wait(monkeypatch):
    from pgagents.envs import collector

    assert collector.LONGEST_WAIT == 1_000_000
    monkeypatch.setattr(collector, "LONGEST_WAIT", 1500)


@pytest.mark.usefixtures("short_wait")
@pytest.mark.parametrize("n_envs", [1, 2])
def test_waiting_for_an_episode_that_never_ends_is_an_error(n_envs, tmp_path):
    def build(make):
        return make(lambda: Countdown(np.inf), n_envs=n_envs)

    agent = build(make_ppo)
    for wait in (
        lambda: agent.learn(1),
        lambda: evaluate_policy(agent, agent.env, 1),
        lambda: build(ALGORITHMS["Reinforce"]).learn(total_timesteps=9000),
    ):
        with pytest.raises(ValueError, match="max_episode_steps"):
            wait()
    assert agent.save(tmp_path / "agent").exists()


@pytest.mark.usefixtures("short_wait")
def test_it_is_none_where_no_episode_is_needed_or_one_will_come():
    assert make_ppo(Countdown(np.inf)).learn(total_timesteps=3000).history == []
    assert lengths(make_ppo(Countdown(np.inf), max_episode_steps=3000).learn(1)) == [3000]
    assert lengths(make_ppo(lambda: Countdown(1200), n_envs=3).learn(4)) == [1200] * 4


def test_reinforce_says_if_a_long_call_ends_with_nothing_learned():
    with pytest.warns(UserWarning, match="learned nothing yet.*max_episode_steps"):
        ALGORITHMS["Reinforce"](Countdown(np.inf)).learn(total_timesteps=10_000)


def test_five_short_calls_on_an_unwrapped_env(make_agent):
    agent = make_agent.with_batches_of(500)(Countdown(1500))
    for _ in range(5):
        agent.learn(total_timesteps=1000)
    assert lengths(agent) == [1500] * 3


@pytest.mark.parametrize("kind", [None, *VECTOR_KINDS])
def test_many_short_calls_equal_one_long_call(make_agent, kind):
    with vectorized(kind, [lambda: Bandit(7)] * 2) as env:
        agent = make_agent(env)
        for _ in range(12):
            agent.learn(total_timesteps=4)
    with vectorized(kind, [lambda: Bandit(7)] * 2) as env:
        assert_same_run(agent, make_agent(env).learn(total_timesteps=48))


class Hidden(Countdown):
    """Keeps its state where no look at its attributes would show a change."""

    def __init__(self):
        self.clock = [0]
        super().__init__(10)

    time = property(lambda self: self.clock[0], lambda self, t: self.clock.__setitem__(0, t))


def assert_starts_afresh(env, touch):
    agent = ALGORITHMS["ActorCritic"](env)
    batches = record_batches(agent)
    agent.learn(total_timesteps=4)
    touch(env)
    assert lengths(agent.learn(4)) == [10] * 4
    for batch in batches:
        np.testing.assert_array_equal(batch.times, batch.seen.rows[:, 0])


@pytest.mark.parametrize(
    "kind", [None, "sync disabled", "wrapped next-step", "async same-step", "sb3"]
)
@pytest.mark.parametrize("touch", ["reset", "step"])
def test_a_touch_in_between_starts_a_fresh_episode(kind, touch):
    arguments = [np.array([0, 0]) if kind else 0] if touch == "step" else []
    with vectorized(kind, [Hidden] * 2) as env:
        assert_starts_afresh(env, lambda env: getattr(env, touch)(*arguments))


def test_so_does_one_that_goes_around_the_outer_env():
    assert_starts_afresh(gym.Wrapper(Hidden()), lambda env: env.unwrapped.reset())
    with vectorized("wrapped next-step", [Hidden] * 2) as env:
        assert_starts_afresh(env, lambda env: env.unwrapped.envs[1].reset())
    assert_starts_afresh(Hidden(), lambda env: ALGORITHMS["PPO"](env).learn(total_timesteps=2))


def test_so_does_a_reset_by_name_in_other_processes():
    env = sb3("vec_env").SubprocVecEnv([Hidden] * 2, "fork")
    assert_starts_afresh(env, lambda env: env.env_method("reset"))
    env.close()


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]
)
def test_a_copy_made_in_between_is_an_env_of_its_own(duplicate):
    env = Countdown(10)
    attributes = set(vars(env)) | {"_np_random", "_np_random_seed"}
    agent = ALGORITHMS["PPO"](env).learn(total_timesteps=4)
    twin = duplicate(env)
    assert set(vars(twin)) == attributes
    twin.step(0)
    assert (twin.time, env.time) == (5, 4)
    assert agent.learn(1).num_timesteps == 10
    env.reset()
    assert set(vars(env)) == attributes


def test_a_method_that_the_user_patched_stays():
    env, steps = Countdown(10), []
    env.step = patched = lambda action: steps.append(action) or Countdown.step(env, action)
    ALGORITHMS["PPO"](env).learn(total_timesteps=4).learn(total_timesteps=2)
    env.step(0)
    assert (len(steps), env.time, env.step) == (7, 7, patched)
