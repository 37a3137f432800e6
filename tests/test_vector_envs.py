"""Every kind of vector env gives the same episodes."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from pgagents import BaseCallback, Reinforce, evaluate_policy
from pgagents.errors import EnvDataError
from tests.agents import (
    ALGORITHMS,
    VARIANTS,
    actor_weights,
    assert_same_run,
    lengths,
    record_batches,
    weights,
)
from tests.toy_envs import AnySpaces, Bandit, Countdown, Masked, ReusesItsArray, Spoil
from tests.vector_envs import MODES, VECTOR_KINDS, vectorized

each_kind = pytest.mark.parametrize("kind", VECTOR_KINDS)


def transitions(batches):
    """(observation, reward, next observation, terminated) for every step of `Countdown`."""
    found = []
    for batch in batches:
        after, terminated = np.roll(batch.seen.rows[:, 0], -1), np.zeros(batch.n_steps, bool)
        after[batch.last], terminated[batch.last] = batch.final.rows[:, 0], batch.terminated
        found += zip(batch.seen.rows[:, 0], batch.rewards, after, terminated, strict=True)
        np.testing.assert_array_equal(batch.times, batch.seen.rows[:, 0])
    return found


@each_kind
@pytest.mark.parametrize("truncates", [False, True])
def test_every_episode_has_its_three_transitions(kind, truncates):
    expected = {(0, 1, 1, False), (1, 1, 2, False), (2, 1, 3, not truncates)}
    with vectorized(kind, [lambda: Countdown(3, truncates)] * 2) as env:
        for make in VARIANTS.values():
            agent = make(env)
            batches = record_batches(agent)
            agent.learn(total_timesteps=48)
            assert (agent.num_timesteps, lengths(agent)) == (48, [3] * 16)
            assert len(transitions(batches)) == 48
            assert set(transitions(batches)) == expected


@each_kind
def test_envs_that_end_at_different_times(kind):
    with vectorized(kind, [lambda: Countdown(2), lambda: Countdown(5)]) as env:
        for make in VARIANTS.values():
            agent = make(env)
            batches = record_batches(agent)
            assert set(lengths(agent.learn(20))) == {2, 5}
            assert all(after == before + 1 for before, _, after, _ in transitions(batches))
            ends = {after for _, _, after, terminated in transitions(batches) if terminated}
            assert ends == {2, 5}


@each_kind
def test_a_recurrent_state_is_cleared_with_each_episode_and_only_then(kind):
    with vectorized(kind, [lambda: Countdown(2), lambda: Countdown(5)]) as env:
        agent = VARIANTS["recurrent"](env)
        batches = record_batches(agent)
        agent.learn(20)
    for batch in batches[1:]:  # by then even the observation 0 leaves a trace
        np.testing.assert_array_equal(batch.seen.states.any(axis=1), batch.times > 0)


@each_kind
def test_short_episodes_are_not_favoured(kind):
    with vectorized(kind, [lambda: Countdown(1), lambda: Countdown(100)]) as env:
        agent = ALGORITHMS["Reinforce"](env, episodes_per_update=2)
        assert evaluate_policy(agent, env, 10) == (50.5, 49.5)
        batches = record_batches(agent)
        assert lengths(agent.learn(4)) == [1, 100] * 2
    assert [batch.last.tolist() for batch in batches] == [[0, 100]] * 2
    assert all(batch.terminated.all() for batch in batches)


def test_evaluation_is_unbiased_for_every_agent(make_variant):
    with vectorized("sync next-step", [lambda: Countdown(1), lambda: Countdown(100)]) as env:
        assert evaluate_policy(make_variant(env), env, 10)[0] == 50.5


@each_kind
def test_the_cap_truncates_an_env_that_never_ends(kind):
    with vectorized(kind, [lambda: Countdown(np.inf)] * 2) as env:
        for make in ALGORITHMS.values():
            agent = make(env, max_episode_steps=4)
            batches = record_batches(agent)
            assert lengths(agent.learn(8)) == [4] * 8
            assert set(transitions(batches)) == {(t, 1, t + 1, False) for t in range(4)}
            assert evaluate_policy(agent, env, 3) == (4, 0)


@each_kind
def test_the_cap_of_one_env_reports_no_half_episode_of_another(kind):
    with vectorized(kind, [lambda: Countdown(np.inf), lambda: Countdown(3)]) as env:
        for make in ALGORITHMS.values():
            agent = make(env, max_episode_steps=7)
            batches = record_batches(agent)
            assert set(lengths(agent.learn(12))) == {3, 7}
            assert all(after == before + 1 for before, _, after, _ in transitions(batches))


@pytest.mark.parametrize("kind", ["wrapped same-step", "async disabled", "sb3"])
def test_the_same_seed_learns_the_same_in_each_kind(make_agent, kind):
    runs = []
    for each in ("sync next-step", kind):
        with vectorized(each, [Bandit] * 2) as env:
            runs.append(make_agent(env).learn(16))
    assert_same_run(*runs)


@pytest.mark.parametrize("kind", ["sync next-step", "wrapped same-step", "async next-step", "sb3"])
def test_nested_spaces(kind):
    space = Dict(a=Box(0, 9, (3, 3), np.uint8), b=Discrete(3, start=1))
    with vectorized(
        kind, [lambda: AnySpaces(space, Tuple([Discrete(2), Box(0, 1, (2,))]))] * 2
    ) as env:
        assert lengths(ALGORITHMS["PPO"](env).learn(8)) == [4] * 8


def test_native_vector_cartpole(make_variant):
    def train():
        env = gym.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")
        return make_variant(env).learn(12)

    agent = train()
    assert all(episode.reward == episode.length > 7 for episode in agent.history)
    assert agent.reward_threshold == 475
    assert (actor_weights(agent) != actor_weights(make_variant("CartPole-v1"))).any()
    assert_same_run(agent, train())


def test_sb3s_wrappers_and_processes():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    env = vec_env.VecFrameStack(vec_env.SubprocVecEnv([Countdown] * 2, "fork"), 2)
    agent = ALGORITHMS["Reinforce"](env)
    batches = record_batches(agent)
    assert lengths(agent.learn(4)) == [3] * 4
    env.close()
    assert batches[0].final.rows.tolist() == [[2, 3]] * 4


@pytest.mark.parametrize("kind", ["sync next-step", "wrapped same-step", "async next-step", "sb3"])
@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("observation", lambda _, *rest: (np.float32([np.nan]), *rest)),
        ("reward", lambda observation, _, *rest: (observation, np.inf, *rest)),
    ],
)
def test_bad_data_names_the_env(kind, field, change):
    with vectorized(kind, [Countdown, lambda: Spoil(Countdown(), 2, change)]) as env:
        agent = ALGORITHMS["ActorCritic"](env)
        with pytest.raises(EnvDataError, match=rf"(?s){field}.*step 2 of episode 1.*env 1"):
            agent.learn(4)


def test_bad_data_from_a_later_reset_is_blamed_on_the_reset():
    class SecondStartIsBad(Countdown):
        def reset(self, *, seed=None, options=None):
            is_first = self.time == 0
            observation, info = super().reset(seed=seed)
            return observation if is_first else observation + np.nan, info

    for n_envs in (1, 2):
        with pytest.raises(EnvDataError, match=f"at the reset for episode {n_envs + 1}"):
            ALGORITHMS["ActorCritic"](SecondStartIsBad, n_envs=n_envs).learn(4)


def test_each_env_gets_its_own_seed():
    agent = Reinforce("MlpPolicy", "CartPole-v1", n_envs=3, seed=0, episodes_per_update=3)
    batches = record_batches(agent)
    agent.learn(3)
    starts = batches[0].seen.rows[batches[0].times == 0]
    assert len(np.unique(starts, axis=0)) == 3


@pytest.mark.parametrize("kind", ["sync next-step", "wrapped same-step"])
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["bare", "wrapped"])
def test_one_env_in_every_slot_is_refused(kind, wrap):
    shared = Countdown()
    with vectorized(kind, [lambda: wrap(shared)] * 2) as env:
        with pytest.raises(ValueError, match="same env object"):
            ALGORITHMS["PPO"](env)
        with pytest.raises(ValueError, match="same env object"):
            evaluate_policy(ALGORITHMS["PPO"](Countdown()), env)


class OneArray(ReusesItsArray, Countdown):
    pass


@each_kind
def test_an_env_that_reuses_its_array_gives_the_right_last_observation_or_an_error(kind):
    with vectorized(kind, [OneArray] * 2) as env:
        agent = ALGORITHMS["ActorCritic"](env)
        batches = record_batches(agent)
        if kind in ("async same-step", "piped same-step"):
            with pytest.raises(EnvDataError, match="reuses its array"):
                agent.learn(16)
            assert not batches
        else:
            agent.learn(16)
            assert set(transitions(batches)) == {(t, 1, t + 1, False) for t in range(3)}
            assert {type(member) for member in getattr(env.unwrapped, "envs", [])} <= {OneArray}


def test_a_last_observation_may_now_and_then_equal_the_next_first():
    class Wanders(Countdown):
        def observe(self):
            return np.float32([self.np_random.integers(2)])

    with vectorized("async same-step", [lambda: Wanders(truncates=True)] * 2) as env:
        assert lengths(ALGORITHMS["PPO"](env).learn(100)) == [3] * 100


@each_kind
def test_the_observation_of_a_terminating_step_may_be_nan(kind):
    class EndsInNan(Countdown):
        def observe(self):
            return super().observe() + (np.nan if self.time == self.length else 0)

    with vectorized(kind, [lambda: EndsInNan(2), lambda: EndsInNan(3)]) as env:
        agent = ALGORITHMS["ActorCritic"](env).learn(20)
    assert set(lengths(agent)) == {2, 3}
    assert np.isfinite(weights(agent)).all()


@pytest.mark.parametrize("mode", MODES)
def test_infos_as_a_list(make_agent, mode):
    class ReadsInfos(BaseCallback):
        def _on_step(self):
            assert [type(info) for info in self.locals["infos"]] == [dict] * 2

    with vectorized(f"sync {mode}", [Masked] * 2) as env:
        listed = gym.wrappers.vector.DictInfoToList(env)
        agent = make_agent(listed, use_action_masks=True).learn(8, callback=ReadsInfos())
    assert lengths(agent) == [3] * 8


@pytest.mark.parametrize(
    "form",
    [
        lambda rewards: torch.tensor(rewards, requires_grad=True),
        lambda rewards: torch.tensor(rewards)[:, None],
        lambda rewards: list(torch.tensor(rewards, requires_grad=True)),
    ],
    ids=["with a gradient", "column", "list"],
)
@pytest.mark.filterwarnings("error")
def test_vector_rewards_as_tensors(form):
    class AsTensors(gym.vector.VectorWrapper):
        def step(self, actions):
            observations, rewards, *flags, infos = self.env.step(actions)
            return observations, form(rewards), *map(torch.tensor, flags), infos

    with vectorized("sync same-step", [Bandit] * 2) as env:
        agent = ALGORITHMS["PPO"](AsTensors(env)).learn(16)
        assert_same_run(agent, ALGORITHMS["PPO"](env).learn(16))
