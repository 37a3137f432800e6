"""`learn`: its budgets, its history, its errors, and what it leaves alone."""

import io
import math
import random
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

from pgagents import SAC, BaseAgent, BaseCallback, DivergenceError, evaluate_policy
from pgagents.callbacks import CSVLogger, EvalCallback
from pgagents.training import budget
from tests.agents import ALGORITHMS, assert_same_run, episodes, lengths, record_batches, weights
from tests.toy_envs import Bandit, Countdown, Spoil


def with_threshold(threshold):
    spec = gym.envs.registration.EnvSpec("Countdown-v0", Countdown, reward_threshold=threshold)
    return gym.make(spec, disable_env_checker=True)


@pytest.mark.parametrize("n_envs", [1, 4])
def test_episode_budgets_are_exact_and_add_up(make_variant, n_envs):
    agent = make_variant(Countdown, n_envs=n_envs)
    assert agent.learn(5) is agent
    assert [agent.learn(n).num_episodes for n in (0, 1, 3)] == [5, 6, 9]


@pytest.mark.parametrize(("n_envs", "totals"), [(1, [10, 10, 11]), (4, [12, 12, 16])])
def test_step_budgets_round_up_to_a_vector_step(make_variant, n_envs, totals):
    agent = make_variant(Countdown, n_envs=n_envs)
    assert [agent.learn(total_timesteps=n).num_timesteps for n in (10, 0, 1)] == totals


def test_the_budget_that_ends_first_counts(make_agent):
    assert make_agent(Countdown()).learn(2, total_timesteps=100).num_timesteps == 6
    assert make_agent(Countdown()).learn(100, total_timesteps=7).num_episodes == 2


def test_without_a_budget_it_learns_until_solved(make_agent, capsys):
    agent = make_agent(with_threshold(3)).learn(progress_bar=True)
    assert agent.num_episodes == 100
    assert "solved (mean of the last 100" in capsys.readouterr().err
    assert agent.learn().num_episodes == 200


@pytest.mark.parametrize(("threshold", "ending"), [(4, ", not solved:"), (None, ":")])
def test_without_a_budget_there_is_a_step_limit(threshold, ending, monkeypatch, capsys):
    assert budget.DEFAULT_TIMESTEPS == 1_000_000
    monkeypatch.setattr(budget, "DEFAULT_TIMESTEPS", 400)
    agent = ALGORITHMS["Reinforce"](with_threshold(threshold)).learn(progress_bar=True)
    assert agent.num_timesteps == 400
    assert f"step limit reached{ending}" in capsys.readouterr().err


def test_a_budget_is_not_cut_short_by_solving(make_agent):
    assert make_agent(with_threshold(3)).learn(110).num_episodes == 110


def test_an_unfinished_batch_waits_for_the_next_call(make_variant):
    piecewise = make_variant(Bandit())
    for _ in range(9):
        piecewise.learn(1)
    assert_same_run(piecewise, make_variant(Bandit()).learn(9))


def test_history(make_agent):
    agent = make_agent(Countdown()).learn(2).learn(1)
    assert episodes(agent) == [(3.0, 3, 3), (3.0, 3, 6), (3.0, 3, 9)]
    table = pytest.importorskip("pandas").DataFrame(agent.history)
    assert list(table) == ["reward", "length", "timesteps", "seconds"]
    assert table["seconds"].is_monotonic_increasing


def test_a_schedule_sees_the_share_of_the_budget_that_remains():
    shares = []
    agent = ALGORITHMS["ActorCritic"](Bandit(), learning_rate=lambda x: shares.append(x) or 1e-3)
    agent.learn(total_timesteps=32)
    assert sorted(set(shares)) == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.5}, "gamma must be from 0 to 1, not 1.5"),
        ({"gamma": math.nan}, "gamma"),
        ({"gamma": "0.9"}, "gamma"),
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"policy": "MLPPolicy"}, "Did you mean 'MlpPolicy'"),
        ({"optimizer": "Adam"}, "Did you mean 'adam'"),
        ({"optimizer": "natural", "learning_rate": 0.1}, "learning_rate does not go with"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"policy_kwargs": {"netarch": [8]}}, "Did you mean 'net_arch'"),
        ({"policy_kwargs": {"net_arch": [0]}}, "net_arch"),
        ({"n_envs": 0}, "n_envs"),
        ({"seed": -1}, "seed"),
        ({"max_episode_steps": 2.5}, "max_episode_steps"),
        ({"use_action_masks": "yes"}, "use_action_masks"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_a_bad_option_is_refused_by_name(make_agent, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_agent(Countdown(), **options)


@pytest.mark.parametrize("name", ["total_episodes", "total_timesteps"])
@pytest.mark.parametrize("value", [-5, 2.5, math.inf, "10", True])
def test_a_bad_budget_is_refused_by_name(make_agent, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        make_agent(Countdown()).learn(**{name: value})


def test_floats_and_numpy_scalars_are_accepted_and_saved(make_agent):
    options = {
        "gamma": np.float32(0.5),
        "seed": np.int64(3),
        "learning_rate": np.float64(0.01),
        "normalize_observations": np.False_,
        "max_episode_steps": 1e2,
    }
    kwargs = {"net_arch": np.array([4]), "log_std_init": np.float32(-1)}
    agent = make_agent(Countdown(1), policy_kwargs=kwargs, **options).learn(1e2)
    file = io.BytesIO()
    agent.learn(total_timesteps=np.int32(2)).save(file)
    loaded = BaseAgent.load(file)
    assert loaded.num_episodes == 102
    assert {name: getattr(loaded, name) for name in options} == options


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("rate", [1e20, 1e300])
def test_a_huge_learning_rate_is_a_catchable_error(make_variant, optimizer, rate):
    agent = make_variant(
        "Pendulum-v1", optimizer=optimizer, learning_rate=rate, max_episode_steps=5
    )
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        agent.learn(20)
    assert np.isfinite(weights(agent)).all()


def global_state():
    legacy = np.random.get_state()
    generators = random.getstate(), legacy[1].tolist(), legacy[2:], torch.get_rng_state().tolist()
    return *generators, torch.get_num_threads(), torch.is_grad_enabled(), np.geterr()


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("options", [{}, {"seed": None, "optimizer": "adam", "n_envs": 2}])
def test_nothing_global_is_touched(make_variant, options):
    before, file = global_state(), io.BytesIO()
    agent = make_variant("CartPole-v1", **options).learn(4)
    agent.predict(np.zeros(4))
    evaluate_policy(agent, "CartPole-v1", 1, deterministic=False)
    agent.save(file)
    BaseAgent.load(file).learn(1)
    assert global_state() == before


def test_importing_touches_nothing_global():
    program = """
import pickle, random, numpy, torch
def state():
    generators = random.getstate(), numpy.random.get_state(), torch.get_rng_state().numpy()
    return pickle.dumps((generators, torch.get_num_threads()))
torch.set_num_threads(3)
before = state()
from pgagents import *
print(state() == before)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"


def test_a_seed_fixes_the_run_whatever_happens_in_between(make_variant):
    plain, disturbed = make_variant("CartPole-v1"), make_variant("CartPole-v1")
    watcher = EvalCallback("CartPole-v1", n_eval_episodes=1, eval_freq=30, deterministic=False)
    for _ in range(3):
        disturbed.learn(2, callback=[watcher, lambda _: disturbed.predict(np.zeros(4))])
        evaluate_policy(disturbed, disturbed.env, 1, deterministic=False)
    assert watcher.evaluations_timesteps
    assert_same_run(plain.learn(6), disturbed)


def test_other_seeds_give_other_runs(make_agent):
    runs = [make_agent("CartPole-v1", seed=seed).learn(1) for seed in (0, 1, None, None)]
    assert len({weights(agent).tobytes() for agent in runs}) == 4


class RaiseOnce(BaseCallback):
    def __init__(self, hook, error):
        self.has_ended = False

        def fail(*_):
            if self.num_timesteps > 10:
                raise error

        setattr(self, hook, fail)

    def _on_training_end(self):
        self.has_ended = True


@pytest.mark.parametrize("n_envs", [1, 2])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("source", ["env", "_on_step", "_on_episode_end", "_on_rollout_end"])
def test_an_exception_leaves_an_agent_that_can_go_on(
    make_variant, source, error, n_envs, tmp_path, capsys
):
    def fail(*_):
        raise error

    agent = make_variant(lambda: Spoil(Bandit(), 11 * (source == "env"), fail), n_envs=n_envs)
    batches = record_batches(agent)
    logger, raiser = CSVLogger(tmp_path / "log.csv"), RaiseOnce(source, error)
    with pytest.raises(error):
        agent.learn(50, callback=[logger, raiser], progress_bar=True)
    assert raiser.has_ended and logger._file.closed
    last_bar = capsys.readouterr().err.split("\r")[-1]
    assert last_bar.startswith("stopped") and last_bar.endswith("\n")

    done = agent.num_episodes
    assert lengths(BaseAgent.load(agent.save(tmp_path / "agent"), Bandit()).learn(6)) == [3] * (
        done + 6
    )
    if source == "env":
        for env in getattr(agent.env, "envs", []):
            env.at = 0
    assert lengths(agent.learn(6)) == [3] * (done + 6)
    for batch in batches:
        np.testing.assert_array_equal(batch.times, batch.seen.rows[:, 0])


def test_learn_cannot_be_nested(make_agent):
    agent = make_agent(Countdown())
    with pytest.raises(RuntimeError, match="already learning"):
        agent.learn(1, callback=lambda _: agent.learn(1))


def test_it_is_silent_by_default(make_agent, capsys):
    make_agent(Countdown()).learn(6)
    assert capsys.readouterr() == ("", "")


def test_verbose_prints_the_metrics(make_variant, capsys):
    make_variant(Countdown(), verbose=1).learn(6)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    metrics = dict(line for line in lines if len(line) == 2)
    assert metrics["rollout/ep_rew_mean"] == metrics["rollout/ep_len_mean"] == "3"
    assert (metrics["time/total_timesteps"], metrics["time/episodes"]) == ("18", "6")
    critic_loss = "train/critic_loss" if make_variant.cls is SAC else "train/value_loss"
    assert {"time/fps", "train/entropy_loss", critic_loss} <= metrics.keys()


@pytest.mark.parametrize(
    ("budget", "count"), [({"total_episodes": 4}, "4/4"), ({"total_timesteps": 11}, "11/11")]
)
def test_the_bar_follows_the_budget(budget, count, capsys):
    ALGORITHMS["PPO"](Countdown, n_envs=2).learn(**budget, progress_bar=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert last.startswith("done") and count in last and "mean return 3" in last


@pytest.mark.parametrize(("asked", "shows"), [(None, True), (False, False)])
def test_the_bar_shows_by_itself_on_a_terminal(asked, shows, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ALGORITHMS["PPO"](Countdown()).learn(1, progress_bar=asked)
    assert ("1/1" in capsys.readouterr().err) == shows
