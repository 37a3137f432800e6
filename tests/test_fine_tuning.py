"""A trained agent adapts to an env that has changed, and only to such a one."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from pgagents import SAC, ActorCritic, Episode
from pgagents.envs import EnvHandle
from pgagents.envs.settings import fingerprint
from pgagents.training.probation import shows_a_change, when_as_good
from tests.agents import assert_same_run
from tests.toy_envs import Countdown
from tests.vector_envs import sb3

OUTSIDE = {"target": None}


class Aim(Countdown):
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, target=0.7):
        super().__init__(length=10)
        self.target = target

    def reward(self, action):
        return -abs(action[0] - (OUTSIDE["target"] or self.target))


def aim(agent):
    return agent.predict(np.ones(1), True)[0][0]


@pytest.fixture(scope="module")
def trained():
    agent = ActorCritic("MlpPolicy", Aim(), seed=0).learn(total_timesteps=6000)
    agent.learner.num_timesteps += 1_000_000  # its schedules are those of a long run
    agent.policy.actor[-2].log_std.weight.data.fill_(-3)
    return agent.learn(total_timesteps=600)


def history(rewards):
    return [Episode(float(reward), 10, 10 * n, 0.0) for n, reward in enumerate(rewards, 1)]


def test_the_rank_test_needs_four_episodes_beyond_all_earlier_ones():
    verdicts = [shows_a_change(history([*range(50), *[-1] * n]), 50, True) for n in (2, 3, 4)]
    assert verdicts == [False, False, True]
    rises = [shows_a_change(history([*range(50), *[x] * 30]), 50, True) for x in (98, 99)]
    assert rises == [False, True]
    assert not shows_a_change(history([*range(50), *range(10, 40)]), 50, True)


def test_an_env_that_looks_the_same_needs_a_fall_beyond_the_returns_whole_size():
    def is_changed(reward):
        return shows_a_change(history([*range(100, 150), *[reward] * 10]), 50, False)

    assert [is_changed(x) for x in (1000, 0, -24, -25)] == [False, False, False, True]


def test_the_schedules_go_back_to_when_the_agent_was_as_good():
    def steps(reward, since=0):
        return when_as_good(history([*range(50), reward]), 50, since)

    assert [steps(-5), steps(20), steps(99), steps(-5, since=100)] == [0, 210, 510, 100]


@pytest.mark.parametrize("way", ["set_env", "load", "a save in between", "a hidden change"])
def test_it_adapts(trained, way, tmp_path, monkeypatch):
    agent = copy.deepcopy(trained)
    if way == "a hidden change":
        monkeypatch.setitem(OUTSIDE, "target", -0.7)
    if way in ("set_env", "a save in between"):
        agent.set_env(Aim(-0.7))
    if way != "set_env":
        env = Aim() if way == "a hidden change" else Aim(-0.7)
        agent = ActorCritic.load(agent.save(tmp_path / "agent"), env)
    assert aim(agent) == aim(trained) > 0.5
    agent.learn(total_timesteps=5000)
    assert aim(agent) == pytest.approx(-0.7, abs=0.15)
    assert agent.gamma < 0.991 < trained.gamma
    assert agent.num_timesteps == trained.num_timesteps + 5000
    assert ActorCritic.load(agent.save(tmp_path / "agent")).gamma == agent.gamma


@pytest.mark.parametrize("env", [Aim, lambda: gym.Wrapper(Aim())])
def test_an_env_that_pays_the_same_sets_nothing_back(trained, env):
    agent = copy.deepcopy(trained)
    agent.set_env(env())
    assert agent.learn(total_timesteps=500).gamma == trained.gamma


@pytest.mark.parametrize(("target", "is_kept"), [(0.7, True), (0.69, False)])
def test_recent_steps_are_dropped_at_once_if_the_env_differs(trained, target, is_kept):
    agent = copy.deepcopy(trained)
    agent.set_env(Aim(target))
    recent = agent.learn(1).critic.state_dict()["recent"]
    assert (recent["steps"] is not None) == is_kept


def test_an_agent_that_moves_after_each_episode_still_learns():
    agent = ActorCritic("MlpPolicy", Aim(), seed=0)
    for target in np.random.default_rng(0).uniform(0.6, 0.8, 400):
        agent.set_env(Aim(target))
        agent.learn(1)
    assert aim(agent) == pytest.approx(0.7, abs=0.2)


def test_a_run_that_is_saved_while_it_adapts_resumes_exactly(trained, tmp_path):
    first = copy.deepcopy(trained)
    first.set_env(Aim(-0.7))
    second = ActorCritic.load(first.learn(2).save(tmp_path / "agent"), Aim(-0.7))
    assert_same_run(first.learn(100), second.learn(100))


def test_sac_drops_the_steps_of_the_earlier_env():
    agent = SAC("MlpPolicy", Aim(), seed=0).learn(total_timesteps=500)
    agent.set_env(gym.wrappers.TransformReward(Aim(), lambda reward: 100 * reward))
    agent.learn(total_timesteps=1100)
    assert 1000 <= len(agent.replay_buffer) < 1100 * 1.1


def test_a_monitors_clock_does_not_make_an_env_look_different():
    monitor = sb3("monitor").Monitor
    assert len({fingerprint(EnvHandle(monitor(Aim()))) for _ in range(2)}) == 1


def test_an_env_may_hold_anything(tmp_path):
    class Config:
        def __getattr__(self, name):
            raise KeyError(name)

    np.savez(tmp_path / "data.npz", x=[1])
    env = Aim()
    with np.load(tmp_path / "data.npz") as env.data:
        env.period, env.config = np.timedelta64(1, "h"), Config()
    assert ActorCritic("MlpPolicy", env).learn(1).num_episodes == 1


def test_what_makes_an_env_look_different():
    class Subclass(Aim):
        LIMIT = 3

    def of(env):
        return fingerprint(EnvHandle(env))

    played = Aim()
    played.reset(seed=0)
    played.step(np.zeros(1))
    assert of(played) == of(Aim())
    others = [Aim(), Aim(0.1), Subclass(), gym.wrappers.TimeLimit(Aim(), 5), "Pendulum-v1"]
    others += [gym.wrappers.TimeLimit(Aim(), 6), gym.make("Pendulum-v1", g=3)]
    assert len(set(map(of, others))) == len(others)
