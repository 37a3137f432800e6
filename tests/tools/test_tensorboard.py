from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pgagents import PPO, ActorCritic, Reinforce
from pgagents.callbacks import EvalCallback

SHARED_TAGS = {
    *("rollout/ep_rew_mean", "rollout/ep_len_mean", "time/fps", "eval/mean_reward"),
    *("train/entropy_loss", "train/value_loss", "train/explained_variance"),
}
PPO_TAGS = {"train/approx_kl", "train/clip_fraction", "train/policy_gradient_loss"}


@pytest.mark.parametrize("cls", [Reinforce, ActorCritic, PPO])
def test_tensorboard_reads_sb3s_tags_back(cls):
    agent = cls("MlpPolicy", "CartPole-v1", tensorboard_log="logs", seed=0)
    evaluation = EvalCallback("CartPole-v1", n_eval_episodes=1, eval_freq=2000, verbose=0)
    agent.learn(total_timesteps=3000, callback=evaluation).learn(total_timesteps=1000)

    (folder,) = Path("logs").iterdir()
    assert folder.name == f"{cls.__name__}_1"
    events = EventAccumulator(str(folder)).Reload()
    assert set(events.Tags()["scalars"]) >= SHARED_TAGS | (PPO_TAGS if cls is PPO else set())
    rewards = events.Scalars("rollout/ep_rew_mean")
    steps = [event.step for event in rewards]
    assert len(steps) > 2 and steps == sorted(steps) and steps[-1] == 4000
    recent = np.mean([episode.reward for episode in agent.history[-100:]])
    assert rewards[-1].value == pytest.approx(recent)
    scores = [(event.step, event.value) for event in events.Scalars("eval/mean_reward")]
    assert scores == [(2000, evaluation.last_mean_reward)]


def test_a_second_agent_gets_its_own_folder():
    for _ in range(2):
        PPO("MlpPolicy", "CartPole-v1", tensorboard_log=Path("logs")).learn(1)
    assert sorted(path.name for path in Path("logs").iterdir()) == ["PPO_1", "PPO_2"]


def test_arrays_become_histograms_and_other_values_text():
    agent = PPO("MlpPolicy", "CartPole-v1", tensorboard_log="logs")
    values = {"array": np.array([1, 2, np.nan]), "list": [1, 2], "one": np.ones(1), "none": None}
    for key, value in values.items():
        agent.logger.record(key, value)
    agent.learn(1)
    events = EventAccumulator("logs/PPO_1").Reload()
    assert [events.Histograms(key)[0].histogram_value.sum for key in ("array", "list")] == [3, 3]
    assert events.Scalars("one")[0].value == 1
    assert events.Tags()["tensors"] == ["none/text_summary"]


def test_another_tracker_gets_the_numbers():
    mlflow = pytest.importorskip("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{Path('mlflow.db').resolve()}")
    agent = PPO("MlpPolicy", "CartPole-v1", seed=0)
    agent.logger.add_output(mlflow.log_metrics)
    agent.logger.record("note", "text is left out")
    with mlflow.start_run() as run:
        agent.learn(total_timesteps=2500)
    log = mlflow.MlflowClient().get_metric_history(run.info.run_id, "rollout/ep_rew_mean")
    assert len(log) == 3 and log[-1].step == 2500
    assert log[-1].value == agent.logger.name_to_value["rollout/ep_rew_mean"]
