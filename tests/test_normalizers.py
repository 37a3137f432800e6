"""The statistics of an env's normalising wrappers go wherever the agent goes."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from pgagents import BaseAgent, evaluate_policy
from pgagents.callbacks import EvalCallback
from tests.agents import ALGORITHMS
from tests.toy_envs import AnySpaces, Countdown
from tests.vector_envs import sb3

make_ppo = ALGORITHMS["PPO"]


def normalized():
    return NormalizeReward(NormalizeObservation(Countdown(9)))


def vec_normalized(make_env=lambda: Countdown(9), **options):
    vec_env = sb3("vec_env")
    return vec_env.VecNormalize(vec_env.DummyVecEnv([make_env] * 2), **options)


def vector_normalized():
    wrappers = gym.wrappers.vector
    return wrappers.NormalizeObservation(SyncVectorEnv([lambda: Countdown(9)] * 2))


KINDS = {  # how to make the env, and how to find its moments
    "single": (normalized, lambda env: env.get_wrapper_attr("obs_rms")),
    "sync": (lambda: SyncVectorEnv([normalized] * 2), lambda env: env.get_attr("obs_rms")[1]),
    "async": (lambda: AsyncVectorEnv([normalized] * 2), lambda env: env.get_attr("obs_rms")[1]),
    "vector wrapper": (vector_normalized, lambda env: env.obs_rms),
    "VecNormalize": (vec_normalized, lambda env: env.obs_rms),
    "SubprocVecEnv": (
        lambda: sb3("vec_env").SubprocVecEnv([normalized] * 2, "fork"),
        lambda env: env.get_attr("obs_rms")[1],
    ),
}


def numbers(moments):
    return moments.mean.tolist(), moments.var.tolist(), moments.count


@pytest.mark.parametrize(("make_env", "find"), KINDS.values(), ids=KINDS)
def test_evaluation_uses_the_training_statistics_and_leaves_them(make_env, find):
    with closing(make_env()) as env, closing(make_env()) as other:
        agent = make_ppo(env).learn(4)
        trained = numbers(find(env))
        for stage in (other, env):
            evaluate_policy(agent, stage, 2)
            assert numbers(find(stage)) == trained
        agent.learn(2)
        assert find(env).count > trained[2]


@pytest.mark.parametrize(("make_env", "find"), KINDS.values(), ids=KINDS)
@pytest.mark.filterwarnings("ignore:The env cannot be asked")
def test_a_file_holds_them_also_if_the_env_was_closed(make_env, find, tmp_path):
    with closing(make_env()) as env:
        agent = make_ppo(env).learn(4)
        trained = numbers(find(env))
    path = agent.save(tmp_path / "agent")
    with closing(make_env()) as env:
        BaseAgent.load(path, env)
        assert numbers(find(env)) == trained
    with pytest.warns(UserWarning, match="not on raw ones"):
        loaded = BaseAgent.load(path)
    with closing(make_env()) as env:
        evaluate_policy(BaseAgent.load(loaded.save(path), normalized()), env, 1)
        assert find(env).count == pytest.approx(trained[2])


def test_the_best_model_has_the_statistics_that_it_was_scored_with(tmp_path):
    frozen = vec_normalized(training=False, norm_reward=False)
    watcher = EvalCallback(frozen, eval_freq=40, best_model_save_path=tmp_path, verbose=0)
    agent = make_ppo(vec_normalized()).learn(total_timesteps=60, callback=watcher)
    assert frozen.obs_rms.count == pytest.approx(42, abs=0.01)
    assert (frozen.training, agent.env.training) == (False, True)
    best = BaseAgent.load(tmp_path / "best_model", vec_normalized()).env
    assert numbers(best.obs_rms) == numbers(frozen.obs_rms)
    assert best.ret_rms.count == pytest.approx(40, abs=0.01)


def test_the_statistics_of_some_keys_of_a_dict():
    def make_env(key):
        space = Dict(a=Box(5, 6, (2,)), b=Box(0, 1, (1,)), c=Discrete(2))
        return vec_normalized(lambda: AnySpaces(space), norm_obs_keys=[key])

    agent, other = make_ppo(make_env("a")).learn(4), make_env("a")
    evaluate_policy(agent, other, 1)
    np.testing.assert_allclose(other.obs_rms["a"].mean, 5.5, atol=0.3)
    with pytest.raises(ValueError, match=r"normalises the observations \['b'\]"):
        evaluate_policy(agent, make_env("b"))


def test_an_env_without_the_wrapper_is_refused(tmp_path):
    agent = make_ppo(normalized()).learn(1)
    for use in (
        lambda env: evaluate_policy(agent, env),
        lambda env: agent.learn(1, callback=EvalCallback(env)),
        lambda env: BaseAgent.load(agent.save(tmp_path / "agent"), env),
    ):
        with pytest.raises(ValueError, match="normalises observations"):
            use(Countdown(9))
    assert agent.num_episodes == 1


@pytest.mark.filterwarnings("error")
def test_normalised_rewards_ask_nothing_of_other_envs(tmp_path):
    agent = make_ppo(NormalizeReward(Countdown())).learn(1)
    assert evaluate_policy(BaseAgent.load(agent.save(tmp_path / "agent")), Countdown()) == (3, 0)
