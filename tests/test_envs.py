"""The forms that an env can take, and what it may return."""

import gc
import weakref

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from pgagents import BaseAgent, BaseCallback, evaluate_policy
from pgagents.callbacks import EvalCallback
from pgagents.errors import EnvDataError
from tests.agents import ALGORITHMS, assert_same_run, lengths, record_batches, weights
from tests.toy_envs import AnySpaces, Bandit, Countdown, ReusesItsArray, Spoil

CLIFF = next(name for name in gym.registry if name.startswith("CliffWalking-"))


def test_an_id_a_function_and_an_object_give_the_same_run(make_agent):
    sources = "CartPole-v1", lambda: gym.make("CartPole-v1"), gym.make("CartPole-v1")
    first, *others = (make_agent(source).learn(4) for source in sources)
    for other in others:
        assert_same_run(first, other)
    assert others[-1].env is sources[-1]


def test_the_agent_closes_only_the_envs_that_it_made(make_agent):
    given = Countdown()
    agent = make_agent(given).learn(1)
    evaluate_policy(agent, given, 1)
    agent.close()
    assert given.n_closes == 0

    agent = make_agent(Countdown, n_envs=2).learn(1)
    agent.close()
    agent.close()
    assert [env.n_closes for env in agent.env.envs] == [1, 1]


def test_n_envs_needs_a_way_to_make_new_envs(make_agent):
    env = Countdown()
    with pytest.raises(ValueError, match="n_envs=2 goes with an env id"):
        make_agent(env, n_envs=2)
    with pytest.raises(ValueError, match="a new env each time"):
        make_agent(lambda: env, n_envs=2)


@pytest.mark.parametrize("env", [None, 3, lambda: None, [Countdown]])
def test_what_is_not_an_env_is_refused(env):
    with pytest.raises(TypeError, match="env must be an id"):
        ALGORITHMS["PPO"](env)


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("name", "advice"), [("LunarLander-v2", "LunarLander-v3"), ("Cartpole-v1", "CartPole")]
)
def test_a_wrong_id_says_what_to_use(make_agent, name, advice):
    with pytest.raises(ValueError, match=advice):
        make_agent(name)


class FourValues(Countdown):
    def step(self, action):
        return self.observe(), 1.0, True, {}


class ResetWithoutSeed(Countdown):
    def reset(self):
        return self.observe()


class ResetWithoutInfo(Countdown):
    def reset(self, seed=None):
        return self.observe()


class NotGymnasium:
    step, reset = FourValues.step, ResetWithoutSeed.reset


@pytest.mark.parametrize("old", [FourValues, ResetWithoutSeed, ResetWithoutInfo, NotGymnasium])
def test_an_old_gym_env_says_what_to_use(make_agent, old):
    with pytest.raises(TypeError, match="Port it to Gymnasium"):
        make_agent(old()).learn(1)


@pytest.mark.parametrize("old", [FourValues, ResetWithoutSeed])
def test_so_does_one_inside_a_wrapper(old):
    with pytest.raises(TypeError, match="Port it to Gymnasium"):
        ALGORITHMS["PPO"](lambda: gym.wrappers.TimeLimit(old(), 9), n_envs=2).learn(1)


class OneArray(ReusesItsArray, Bandit):
    pass


@pytest.mark.parametrize("n_envs", [1, 2])
def test_an_env_that_reuses_its_array(make_variant, n_envs):
    copying = make_variant(lambda: Bandit(truncates=True), n_envs=n_envs).learn(12)
    assert_same_run(make_variant(OneArray, n_envs=n_envs).learn(12), copying)


REWARD_FORMS = {
    "int": int,
    "bool": np.bool_,
    "float32": np.float32,
    "array": lambda reward: np.array([reward]),
    "tensor": lambda reward: torch.tensor([reward], requires_grad=True),
}


@pytest.mark.parametrize("n_envs", [1, 2])
@pytest.mark.parametrize("form", REWARD_FORMS.values(), ids=REWARD_FORMS)
def test_a_reward_in_any_form_is_a_float(make_agent, form, n_envs):
    agent = make_agent(lambda: gym.wrappers.TransformReward(Bandit(), form), n_envs=n_envs).learn(6)
    assert {type(episode.reward) for episode in agent.history} == {float}
    assert_same_run(agent, make_agent(Bandit, n_envs=n_envs).learn(6))


@pytest.mark.parametrize("reward", [np.ones(2), torch.ones(2), None, "1", np.nan, -np.inf])
def test_a_bad_reward_is_an_error_at_that_step(make_agent, reward):
    env = Spoil(Bandit(), 14, lambda observation, _, *rest: (observation, reward, *rest))
    agent = make_agent(env)
    with pytest.raises(EnvDataError, match=r"reward.*step 2 of episode 5"):
        agent.learn(10)
    assert env.n_steps == 14
    assert np.isfinite(weights(agent.learn(6))).all()


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_bad_observation_is_an_error_at_that_step(make_variant, value):
    agent = make_variant(
        Spoil(Bandit(truncates=True), 15, lambda _, *rest: (np.array([value]), *rest))
    )
    with pytest.raises(EnvDataError, match=r"observation holds NaN or inf.*step 3 of episode 5"):
        agent.learn(10)
    assert np.isfinite(weights(agent.learn(6))).all()


def test_an_observation_of_the_wrong_shape_names_both(make_agent):
    agent = make_agent(Spoil(Bandit(), 1, lambda _, *rest: (np.zeros(2), *rest)))
    with pytest.raises(EnvDataError, match=r"shape \(2,\).*shape \(1,\)"):
        agent.learn(1)


def test_a_greedy_walk_along_the_cliff_ends(make_agent):
    agent = make_agent(CLIFF, "LinearPolicy", max_episode_steps=30)
    assert evaluate_policy(agent, CLIFF, 2) == (-30, 0)  # always up, against the wall
    assert max(lengths(agent.learn(3))) == 30


def limited(env):
    return gym.wrappers.TimeLimit(env, 1000)


@pytest.mark.parametrize("wrap", [limited, gym.Wrapper])
@pytest.mark.parametrize("touch", [lambda env: env.step(0), lambda env: env.reset()])
def test_training_starts_afresh_if_the_user_touched_the_env(make_variant, wrap, touch):
    env = wrap(Countdown(10))
    agent = make_variant(env)
    batches = record_batches(agent)
    agent.learn(total_timesteps=4)
    touch(env)
    assert lengths(agent.learn(3)) == [10] * 3
    assert agent.num_timesteps == 34
    for batch in batches:
        np.testing.assert_array_equal(batch.times, batch.seen.rows[:, 0])


def test_training_starts_afresh_if_the_user_touched_a_vector_env(make_variant):
    agent = make_variant(lambda: limited(Countdown(10)), n_envs=2).learn(total_timesteps=8)
    agent.env.reset()
    agent.env.step([0, 0])
    assert lengths(agent.learn(2)) == [10, 10]
    assert agent.num_timesteps == 28


@pytest.mark.parametrize("n_envs", [1, 2])
def test_an_untouched_episode_goes_on_in_the_next_call(make_variant, n_envs, tmp_path):
    agent = make_variant("CartPole-v1", n_envs=n_envs)
    while agent.num_timesteps < 120:
        agent.learn(total_timesteps=min(6, 120 - agent.num_timesteps))
        if agent.num_timesteps < 20:
            agent.save(tmp_path / "agent")
    whole = make_variant("CartPole-v1", n_envs=n_envs).learn(total_timesteps=agent.num_timesteps)
    assert_same_run(agent, whole)


def test_an_agent_that_is_collected_closes_nothing():
    env = Countdown()
    agent = ALGORITHMS["PPO"](lambda: env).learn(1, callback=EvalCallback(lambda: env))
    alive = weakref.ref(agent)
    del agent
    gc.collect()
    assert (alive(), env.n_closes) == (None, 0)


def test_an_eval_callback_closes_the_env_that_it_made():
    made, given = EvalCallback(Countdown), EvalCallback(Countdown())
    for callback in (made, made, given):
        callback.close()
    assert (made.eval_env.n_closes, given.eval_env.n_closes) == (1, 0)


class EndsWith(Bandit):
    def __init__(self, last, truncates=False):
        super().__init__(truncates=truncates)
        self.last = last

    def observe(self):
        return self.last if self.time == self.length else super().observe()


@pytest.mark.parametrize("n_envs", [1, 2])
@pytest.mark.parametrize("last", [None, np.zeros(0), {}, np.float32([np.nan])], ids=repr)
def test_the_observation_of_a_terminating_step_may_be_anything(make_variant, last, n_envs):
    class ReadsLocals(BaseCallback):
        def _on_step(self):
            assert self.locals["new_obs"].shape == (n_envs, 1)

    agent = make_variant(lambda: EndsWith(last), n_envs=n_envs).learn(12, callback=ReadsLocals())
    assert_same_run(agent, make_variant(Bandit, n_envs=n_envs).learn(12))
    with pytest.raises(EnvDataError, match="step 3 of episode 1"):
        make_variant(lambda: EndsWith(last, truncates=True), n_envs=n_envs).learn(1)


def bounded(high, dtype=np.float32):
    return AnySpaces(Dict(price=Box(0, high, (2,), dtype), day=Discrete(7)))


def test_observation_bounds_may_differ(make_agent, tmp_path):
    agent, test_env = make_agent(bounded(5)).learn(3), bounded(9, np.float64)
    assert evaluate_policy(agent, test_env, 2, return_episode_rewards=True)[1] == [4, 4]
    watcher = EvalCallback(test_env, eval_freq=4, verbose=0)
    loaded = BaseAgent.load(agent.save(tmp_path / "agent"), bounded(7)).learn(1, callback=watcher)
    assert (loaded.num_episodes, watcher.evaluations_timesteps) == (4, [16])
    highs = iter([3, 4])
    assert lengths(make_agent(lambda: bounded(next(highs)), n_envs=2).learn(2)) == [4, 4]


@pytest.mark.parametrize(
    ("role", "mine", "other"),
    [
        ("observation", Discrete(3), Discrete(4)),
        ("observation", Discrete(3), Discrete(3, start=1)),
        ("observation", Box(0, 1, (2,)), Box(0, 1, (1, 2))),
        ("observation", Box(0, 255, (3, 3), np.uint8), Box(0, 1, (3, 3))),
        ("observation", Dict(a=Box(0, 1, (2,))), Dict(b=Box(0, 1, (2,)))),
        ("action", Box(0, 1, (2,)), Box(0, 2, (2,))),
    ],
)
def test_any_other_difference_in_the_spaces_is_refused(role, mine, other):
    agent = ALGORITHMS["PPO"](AnySpaces(**{f"{role}_space": mine}))
    with pytest.raises(ValueError, match=f"{role} space is"):
        evaluate_policy(agent, AnySpaces(**{f"{role}_space": other}))


def test_set_env_goes_on_in_another_env_and_closes_the_one_that_was_made(make_agent):
    first, second = Countdown(3), Countdown(5)
    agent = make_agent(lambda: first).learn(total_timesteps=7)
    with pytest.raises(ValueError, match="observation space"):
        agent.set_env("CartPole-v1")
    assert (agent.get_env(), first.n_closes) == (first, 0)
    agent.set_env(second)
    assert (agent.get_env(), first.n_closes) == (second, 1)
    agent.learn(2).close()
    assert [(e.length, e.timesteps) for e in agent.history] == [(3, 3), (3, 6), (5, 12), (5, 17)]
    assert second.n_closes == 0
