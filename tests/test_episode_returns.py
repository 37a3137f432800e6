"""What is reported is the env's own return, whatever wrappers do to the rewards."""

import gymnasium as gym
import pytest
from gymnasium.wrappers import (
    ClipReward,
    NormalizeReward,
    RecordEpisodeStatistics,
    TimeLimit,
    TransformReward,
)

from pgagents import evaluate_policy
from pgagents.callbacks import CSVLogger, EvalCallback, StopTrainingOnRewardThreshold
from tests.agents import ALGORITHMS, record_batches
from tests.toy_envs import Countdown
from tests.vector_envs import MODES, VECTOR_KINDS, sb3, vectorized

make_ppo = ALGORITHMS["PPO"]
RECORDERS = {
    "gymnasium": RecordEpisodeStatistics,
    "another key": lambda env: RecordEpisodeStatistics(env, stats_key="stats"),
    "sb3": lambda env: sb3("monitor").Monitor(env),
}
each_recorder = pytest.mark.parametrize("record", RECORDERS.values(), ids=RECORDERS)
each_kind = pytest.mark.parametrize("kind", [None, *VECTOR_KINDS])


def shrunk(env):
    return TransformReward(env, lambda reward: reward / 100)


def scores(agent):
    return {(episode.reward, episode.length) for episode in agent.history}


@each_recorder
def test_every_report_has_the_recorded_return(make_agent, record, tmp_path):
    def make_env():
        return shrunk(record(Countdown()))

    agent, watcher = make_agent(make_env), EvalCallback(make_env, eval_freq=100, verbose=0)
    batches = record_batches(agent)
    stop = StopTrainingOnRewardThreshold(3)
    agent.learn(200, callback=[watcher, CSVLogger(tmp_path / "log.csv"), stop])
    assert (agent.num_episodes, scores(agent)) == (100, {(3, 3)})
    assert agent.logger.name_to_value["rollout/ep_rew_mean"] == watcher.best_mean_reward == 3
    assert (tmp_path / "log.csv").read_text().splitlines()[1].startswith("1,3.0,3,3,")
    assert set(batches[0].rewards) == {0.01}  # learning keeps to the wrapper's rewards


@each_recorder
@each_kind
@pytest.mark.parametrize(("cap", "expected"), [(None, {2, 5}), (4, {2, 4})])
def test_a_recorder_on_each_env(kind, record, cap, expected):
    record(Countdown())  # skips here, and not in a worker
    makers = [lambda n=n: shrunk(record(Countdown(n))) for n in (5, 2)]
    with vectorized(kind, makers) as env:
        wanted = expected if kind else {max(expected)}
        for make in (make_ppo, ALGORITHMS["Reinforce"]):
            agent = make(env, max_episode_steps=cap).learn(10)
            assert scores(agent) == {(n, n) for n in wanted}
            assert evaluate_policy(agent, env, 4)[0] == sum(wanted) / len(wanted)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("cap", [None, 4])
def test_gymnasiums_vector_recorder(make_agent, mode, cap):
    wrappers = gym.wrappers.vector
    with vectorized(f"sync {mode}", [lambda: Countdown(5), lambda: Countdown(2)]) as inner:
        recorder = wrappers.RecordEpisodeStatistics(inner)
        env = wrappers.TransformReward(recorder, lambda rewards: rewards / 100)
        agent = make_agent(env, max_episode_steps=cap).learn(12)
    assert scores(agent) == {(2, 2), (cap or 5, cap or 5)}


@pytest.mark.parametrize("recorder", ["Monitor", "VecMonitor", None])
def test_an_untrained_agent_is_not_solved_under_vec_normalize(recorder):
    vec_env = sb3("vec_env")
    record = RECORDERS["sb3"] if recorder == "Monitor" else gym.Wrapper
    env = vec_env.DummyVecEnv([lambda: record(gym.make("Acrobot-v1", max_episode_steps=30))] * 2)
    env = vec_env.VecNormalize(vec_env.VecMonitor(env) if recorder == "VecMonitor" else env)
    agent = make_ppo(env).learn(4)
    assert (scores(agent), agent.reward_threshold) == ({(-30, 30)}, -100)
    assert evaluate_policy(agent, env, 2) == (-30, 0)


class Lives(gym.Wrapper):
    """Signals an end every three steps, and resets only once the game is over, as in Atari."""

    is_game_over = True

    def reset(self, **kwargs):
        if self.is_game_over:
            return self.env.reset(**kwargs)
        return self.env.step(0)[0], {}

    def step(self, action):
        observation, reward, self.is_game_over, truncated, info = self.env.step(action)
        is_dead = self.is_game_over or self.unwrapped.time % 3 == 0
        return observation, reward, is_dead, truncated, info


@each_recorder
@pytest.mark.parametrize("kind", [None, *(k for k in VECTOR_KINDS if k != "piped next-step")])
def test_a_lost_life_is_a_termination_but_no_episode(kind, record):
    record(Countdown())
    for make in (make_ppo, ALGORITHMS["Reinforce"]):
        with vectorized(kind, [lambda: shrunk(Lives(record(Countdown(9))))] * 2) as env:
            agent = make(env)
            batches = record_batches(agent)
            assert scores(agent.learn(6)) == {(9, 7)}  # two of the steps are the wrapper's
            assert set(batches[0].final.rows[batches[0].terminated, 0]) == {3, 6, 9}
        with vectorized(kind, [lambda: shrunk(Lives(record(Countdown(9))))] * 2) as env:
            assert evaluate_policy(agent, env, 2) == (9, 0)


class GivesUp(gym.Wrapper):
    def step(self, action):
        observation, reward, _, *rest = self.env.step(action)
        return observation, reward, self.unwrapped.time == 4, *rest


@each_kind
@pytest.mark.parametrize("end", [GivesUp, lambda env: TimeLimit(env, 4)], ids=["ends", "cuts"])
def test_an_end_that_the_recorder_does_not_see(kind, end):
    is_reset_at_once = kind is not None and ("same-step" in kind or kind == "sb3")
    scale = gym.Wrapper if is_reset_at_once and not kind.startswith("sync") else shrunk
    with vectorized(kind, [lambda: scale(end(RecordEpisodeStatistics(Countdown(9))))] * 2) as env:
        for make in (make_ppo, ALGORITHMS["Reinforce"]):
            agent = make(env).learn(6)
            assert scores(agent) == {(4, 4)}
            assert evaluate_policy(agent, env, 4) == (4, 0)


def test_an_episode_entry_of_another_kind_is_no_record():
    class Numbers(Countdown):
        def step(self, action):
            return *super().step(action)[:4], {"episode": 7}

    assert scores(make_ppo(Numbers()).learn(2)) == {(3, 3)}


@pytest.mark.parametrize("kind", [None, "sync next-step", "async next-step", "sb3"])
@pytest.mark.parametrize(
    ("wrap", "threshold"),
    [
        (NormalizeReward, None),
        (lambda env: RecordEpisodeStatistics(ClipReward(env, -0.1, 0)), None),
        (lambda env: NormalizeReward(RecordEpisodeStatistics(env)), -100),
    ],
    ids=["no recorder", "recorded too late", "recorded"],
)
def test_the_threshold_is_not_held_against_changed_rewards(kind, wrap, threshold):
    with vectorized(kind, [lambda: wrap(gym.make("Acrobot-v1"))]) as env:
        assert make_ppo(env).reward_threshold == threshold


def test_nor_under_a_vector_wrapper():
    env = gym.wrappers.vector.NormalizeReward(gym.make_vec("Acrobot-v1", 2))
    assert make_ppo(env).reward_threshold is None


def test_a_wrapper_that_comes_with_the_id_keeps_the_threshold():
    spec = gym.envs.registration.EnvSpec("Small-v0", lambda: shrunk(Countdown()), 0.5)
    assert make_ppo(gym.make(spec)).reward_threshold == 0.5
