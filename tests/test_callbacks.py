"""The callback hooks, and the stock callbacks."""

import csv
import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from pgagents import BaseAgent, BaseCallback, Reinforce
from pgagents.callbacks import (
    CheckpointCallback,
    CSVLogger,
    EvalCallback,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)
from tests.agents import ALGORITHMS, assert_same_run, lengths, record_batches, weights
from tests.full_disk import files_limited_to
from tests.toy_envs import AnySpaces, Bandit, Countdown
from tests.vector_envs import vectorized

make_ppo = ALGORITHMS["PPO"]


class Diary(BaseCallback):
    def __init__(self):
        super().__init__()
        self.events, self.steps = [], []

    def _on_training_start(self):
        self.events.append("start")

    def _on_rollout_start(self):
        self.events.append("(")

    def _on_step(self):
        self.events.append(self.num_timesteps)
        self.steps.append(dict(self.locals))

    def _on_episode_end(self, episode):
        self.events.append("episode")

    def _on_rollout_end(self):
        self.events.append(")")

    def _on_training_end(self):
        self.events.append("end")


class Script(Countdown):
    """Episodes of one step, which pay the given rewards in turn."""

    def __init__(self, rewards):
        super().__init__(length=1)
        self.rewards = iter(rewards)

    def reward(self, action):
        return next(self.rewards)


def test_the_hooks_come_in_order(make_agent):
    make, diary = make_agent.with_batches_of(1 if make_agent.cls is Reinforce else 2), Diary()
    agent = make(Countdown(2)).learn(2, callback=diary)
    rollouts = ["(", 1, "episode", 2, ")", "(", 3, "episode", 4, ")"]
    assert diary.events == ["start", *rollouts, "end"]
    assert (diary.model, diary.logger, diary.n_calls) == (agent, agent.logger, 4)
    assert diary.training_env is agent.env


@pytest.mark.parametrize("kind", [None, "sync next-step", "wrapped disabled", "sb3"])
def test_locals_hold_the_latest_step(make_agent, kind):
    diary, count = Diary(), 2 if kind else 1
    with vectorized(kind or "sync disabled", [Bandit] * 2) as env:
        make_agent(env if kind else Bandit()).learn(count, callback=diary)
    assert diary.n_calls == 3
    for time, step in enumerate(diary.steps, 1):
        assert step["actions"].tolist() == step["rewards"].tolist()
        assert step["dones"].tolist() == [time == 3] * count
        assert [info["time"] for info in step["infos"]] == [time] * count
    assert diary.steps[1]["new_obs"].tolist() == [[2]] * count


@pytest.mark.parametrize("n_envs", [1, 2])
def test_locals_are_batched_like_the_space(n_envs):
    space, diary = Dict(a=Discrete(3), b=Box(-1, 1, (4,))), Diary()
    make_ppo(lambda: AnySpaces(space, space), n_envs=n_envs).learn(1, callback=diary)
    for name in ("actions", "new_obs"):
        assert diary.steps[0][name] in gym.vector.utils.batch_space(space, n_envs)


def test_locals_are_current_when_an_episode_ends(make_agent):
    class Finals(BaseCallback):
        def _on_episode_end(self, episode):
            seen.append((self.n_calls, self.locals["infos"][0]["time"], self.locals["dones"][0]))

    seen = []
    make_agent(Countdown()).learn(2, callback=[Finals(), Diary()])
    assert seen == [(3, 3, True), (6, 3, True)]


def test_an_env_that_waits_does_not_repeat_its_last_info():
    diary = Diary()
    with vectorized("sync next-step", [lambda: Countdown(1), Countdown]) as env:
        ALGORITHMS["Reinforce"](env).learn(2, callback=diary)
    assert [step["infos"][0] for step in diary.steps] == [{"time": 1}, {}, {}]


@pytest.mark.parametrize("answer", [False, 0, np.False_])
def test_a_false_answer_stops_training(make_agent, answer):
    class StopAtFive(BaseCallback):
        def _on_step(self):
            return answer if self.num_timesteps == 5 else None

    diary = Diary()
    agent = make_agent(Countdown()).learn(9, callback=[StopAtFive(), diary])
    assert agent.num_timesteps == 5
    assert diary.events[-2:] == [5, "end"]
    assert agent.learn(9, callback=lambda _: answer).num_episodes == 2


def test_a_function_hears_of_each_episode(make_agent):
    heard = []
    assert make_agent(Bandit, n_envs=2).learn(5, callback=heard.append).history == heard


def test_watching_changes_nothing(make_variant):
    watched = make_variant("CartPole-v1").learn(4, callback=Diary())
    assert_same_run(watched, make_variant("CartPole-v1").learn(4))


def test_a_hook_that_nobody_overrides_does_not_slow_the_loop(tmp_path):
    def count_pauses(callback):
        agent = ALGORITHMS["Reinforce"](Countdown(50)).learn(0)
        collector, pauses = agent.experience.collector, []
        advance = collector.advance
        collector.advance = lambda count: pauses.append(advance(count))
        agent.learn(2, callback=callback)
        return len(pauses)

    idle = [BaseCallback(), CheckpointCallback(500, tmp_path), StopTrainingOnRewardThreshold(1)]
    assert count_pauses(idle) == count_pauses(None) < count_pauses(Diary()) == 100


@pytest.mark.parametrize(
    ("stock", "arguments"),
    [(CheckpointCallback, (500, "unused")), (StopTrainingOnRewardThreshold, (9,))],
)
def test_a_subclass_of_a_stock_callback_hears_of_every_step(stock, arguments):
    class Counting(stock):
        def _on_step(self):
            heard.append(self.num_timesteps)
            return super()._on_step()

    heard = []
    make_ppo(Countdown()).learn(2, callback=Counting(*arguments))
    assert heard == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("callback", [Diary, "log.csv", [Diary(), 3]])
def test_what_is_not_a_callback_is_refused(callback):
    with pytest.raises(TypeError, match="callback must be"):
        make_ppo(Countdown()).learn(1, callback=callback)


def test_a_callback_can_record_a_metric(capsys):
    class Records(BaseCallback):
        def _on_episode_end(self, episode):
            self.logger.record("mine/twice", 2 * episode.reward)

    make_ppo(Countdown(), verbose=1).learn(1, callback=Records())
    assert ["mine/twice", "6"] in [line.split() for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize("n_envs", [1, 8])
def test_frequencies_count_the_steps_of_all_envs(make_agent, n_envs, tmp_path):
    agent = make_agent.with_batches_of(200)(lambda: Countdown(50), n_envs=n_envs)
    watcher = EvalCallback(Countdown(), eval_freq=1000, verbose=0)
    callbacks = [watcher, CheckpointCallback(1000, tmp_path / "new", "run_0.1")]
    agent.learn(total_timesteps=1600, callback=callbacks)
    agent.learn(total_timesteps=1600, callback=callbacks)
    assert watcher.evaluations_timesteps == [1000, 2000, 3000]
    files = sorted((tmp_path / "new").iterdir())
    assert [file.name for file in files] == [f"run_0.1_{n}000_steps.zip" for n in (1, 2, 3)]
    assert [BaseAgent.load(file).num_timesteps for file in files] == [1000, 2000, 3000]


def test_a_checkpoint_between_episodes_resumes_exactly(make_variant, tmp_path):
    whole = make_variant(Bandit()).learn(12, callback=CheckpointCallback(12, tmp_path))
    assert_same_run(BaseAgent.load(tmp_path / "rl_model_24_steps", Bandit()).learn(4), whole)


def test_the_best_model_is_the_whole_agent_at_that_moment(make_variant, tmp_path):
    class Snapshot(BaseCallback):
        def _on_step(self):
            self.weights, self.history = weights(self.model), list(self.model.history)

    best = Snapshot()
    watcher = EvalCallback(
        Script([1, 5, 2]), best, None, 1, 12, log_path=tmp_path, best_model_save_path=tmp_path
    )
    agent = make_variant(Bandit()).learn(total_timesteps=36, callback=watcher)
    assert (watcher.best_mean_reward, watcher.last_mean_reward, best.n_calls) == (5, 2, 2)
    assert agent.logger.name_to_value["eval/mean_reward"] == 2
    loaded = BaseAgent.load(tmp_path / "best_model")
    np.testing.assert_array_equal(weights(loaded), best.weights)
    assert (loaded.history, loaded.num_timesteps) == (best.history, 24)
    with np.load(tmp_path / "evaluations.npz") as log:
        assert log["timesteps"].tolist() == [12, 24, 36]
        assert log["results"].tolist() == [[1], [5], [2]]


def test_a_resumed_run_keeps_the_better_model_and_the_earlier_evaluations(tmp_path):
    def watcher(rewards):
        return EvalCallback(Script(rewards), None, None, 1, 6, tmp_path, tmp_path)

    path = make_ppo(Bandit()).learn(2, callback=watcher([5])).save(tmp_path / "last")
    BaseAgent.load(path, Bandit()).learn(2, callback=watcher([1]))
    score = json.loads((tmp_path / "best_model.json").read_text())
    assert score == {"mean_reward": 5, "timesteps": 6, "run_id": BaseAgent.load(path).run_id}
    assert BaseAgent.load(tmp_path / "best_model").num_timesteps == 6
    with np.load(tmp_path / "evaluations.npz") as log:
        assert log["results"].tolist() == [[5], [1]]


def test_another_runs_files_are_not_taken_for_this_runs(tmp_path):
    for reward in (5, 1):
        watcher = EvalCallback(Script([reward]), None, None, 1, 6, tmp_path, tmp_path)
        agent = make_ppo(Bandit()).learn(2).learn(2, callback=watcher)
    assert BaseAgent.load(tmp_path / "best_model").run_id == agent.run_id
    with np.load(tmp_path / "evaluations.npz") as log:
        assert log["results"].tolist() == [[1]]


def test_evaluating_on_the_training_env_leaves_the_run_as_it_was(make_variant):
    env = gym.make("CartPole-v1")
    watcher = EvalCallback(env, n_eval_episodes=1, eval_freq=25)
    agent = make_variant(env).learn(6, callback=watcher)
    assert len(watcher.evaluations_timesteps) > 1
    assert_same_run(agent, make_variant("CartPole-v1").learn(6))


@pytest.mark.parametrize("kind", ["sync next-step", "wrapped next-step", "async same-step", "sb3"])
def test_evaluating_on_the_training_vector_env_corrupts_no_episode(make_agent, kind):
    with vectorized(kind, [Countdown, lambda: Countdown(5)]) as env:
        agent, watcher = make_agent(env), EvalCallback(env, n_eval_episodes=2, eval_freq=25)
        batches = record_batches(agent)
        assert set(lengths(agent.learn(20, callback=watcher))) == {3, 5}
    assert len(watcher.evaluations_timesteps) > 1
    for batch in batches:
        np.testing.assert_array_equal(batch.times, batch.seen.rows[:, 0])
        if make_agent.cls is Reinforce:
            assert batch.terminated.all()


def test_eval_callback_refuses_mistakes_before_training():
    agent = make_ppo(Countdown())
    with pytest.raises(ValueError, match="observation space is"):
        agent.learn(1, callback=EvalCallback("CartPole-v1"))
    assert agent.num_timesteps == 0
    with pytest.raises(ValueError, match="eval_freq"):
        EvalCallback(Countdown(), eval_freq=0)
    with pytest.raises(TypeError, match="BaseCallback instances"):
        EvalCallback(Countdown(), callback_after_eval=[print])


def test_the_threshold_alone_watches_the_last_100_episodes(make_agent):
    agent = make_agent(Script([0] * 20 + [1] * 500))
    assert agent.learn(500, callback=StopTrainingOnRewardThreshold(0.9)).num_episodes == 110


def test_the_threshold_defaults_to_the_envs():
    spec = gym.envs.registration.EnvSpec("Countdown-v0", Countdown, reward_threshold=3)
    stop = StopTrainingOnRewardThreshold()
    env = gym.make(spec, disable_env_checker=True)
    assert make_ppo(env).learn(500, callback=stop).num_episodes == 100
    with pytest.raises(ValueError, match="no reward_threshold"):
        make_ppo(Countdown()).learn(1, callback=stop)


def test_the_threshold_inside_an_eval_callback_watches_evaluations(make_agent):
    watcher = EvalCallback(Script([1, 2, 7, 9]), StopTrainingOnRewardThreshold(7), None, 1, 5)
    assert make_agent(Countdown()).learn(100, callback=watcher).num_timesteps == 15


@pytest.mark.parametrize(("min_evals", "n_evaluations"), [(0, 5), (5, 7)])
def test_stopping_when_nothing_improves(min_evals, n_evaluations):
    stop = StopTrainingOnNoModelImprovement(1, min_evals)
    watcher = EvalCallback(Script([1, 0, 2] + [2] * 9), None, stop, 1, 5)
    assert make_ppo(Countdown()).learn(100, callback=watcher).num_timesteps == 5 * n_evaluations
    with pytest.raises(ValueError, match="callback_after_eval"):
        make_ppo(Countdown()).learn(1, callback=stop)


def test_a_resumed_csv_keeps_its_rows_and_one_header(make_agent, tmp_path):
    log = tmp_path / "new" / "log.csv"
    path = make_agent(Countdown()).learn(2, callback=CSVLogger(log)).save(tmp_path / "agent")
    log.write_text(log.read_text().rstrip())  # as some editors leave it
    BaseAgent.load(path, Countdown()).learn(1, callback=CSVLogger(log))
    header, *rows = csv.reader(log.read_text().splitlines())
    assert header == ["episode", "reward", "length", "timesteps", "seconds"]
    assert [row[:4] for row in rows] == [[str(n), "3.0", "3", str(3 * n)] for n in (1, 2, 3)]


def test_a_csv_of_something_else_is_left_alone(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("name,age\n")
    with pytest.raises(ValueError, match="Log to another file"):
        make_ppo(Countdown()).learn(1, callback=CSVLogger(log))
    assert log.read_text() == "name,age\n"


@pytest.mark.parametrize("torn", ["2", "2,3.", "2,3.0,3,6,"])
def test_a_row_that_a_crash_cut_short_is_dropped(torn, tmp_path):
    log = tmp_path / "log.csv"
    agent = make_ppo(Countdown()).learn(1, callback=CSVLogger(log))
    log.write_text(log.read_text() + torn)
    agent.learn(1, callback=CSVLogger(log))
    assert [row[:4] for row in csv.reader(log.read_text().splitlines()[1:])] == [
        ["1", "3.0", "3", "3"],
        ["2", "3.0", "3", "6"],
    ]


def test_a_full_disk_leaves_no_half_row(tmp_path):
    log = tmp_path / "log.csv"
    agent = make_ppo(Countdown()).learn(1, callback=CSVLogger(log))
    earlier = log.read_bytes()
    with pytest.raises(OSError, match="too large"), files_limited_to(len(earlier) + 5):
        agent.learn(1, callback=CSVLogger(log))
    assert log.read_bytes() == earlier


def test_arrays_and_tensors_can_be_recorded(capsys):
    agent, counts = make_ppo(Countdown(), verbose=1), np.arange(4).reshape(2, 2)
    agent.logger.record("counts", counts)
    agent.logger.record("loss", torch.tensor([0.5], requires_grad=True))
    counts += 1
    agent.learn(1)
    lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
    assert ["counts", "[0 1 2 3]"] in lines and ["loss", "0.5"] in lines
