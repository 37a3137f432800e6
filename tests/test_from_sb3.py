"""Scripts written for Stable-Baselines3, with only their imports changed."""

from importlib import import_module
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from pgagents import PPO, SAC, evaluate_policy
from pgagents import ActorCritic as A2C
from pgagents.callbacks import (
    BaseCallback,
    CallbackList,
    CheckpointCallback,
    EvalCallback,
    EveryNTimesteps,
    StopTrainingOnMaxEpisodes,
    StopTrainingOnRewardThreshold,
)
from tests.agents import actor_weights
from tests.toy_envs import AnySpaces, Countdown, Guess

pytest.importorskip("stable_baselines3")

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor
from stable_baselines3.common.vec_env import VecNormalize


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pendulums(count):
    return make_vec_env(lambda: gym.make("Pendulum-v1"), n_envs=count, seed=0)


def test_vector_envs_with_normalisation_and_callbacks():
    env, eval_env = VecNormalize(pendulums(4)), VecNormalize(pendulums(1), training=False)
    checkpoints = CheckpointCallback(save_freq=1, save_path="saves", save_vecnormalize=True)
    evaluation = EvalCallback(
        eval_env, best_model_save_path="best", eval_freq=800, n_eval_episodes=1, render=False
    )
    callback = CallbackList(
        [
            EveryNTimesteps(n_steps=600, callback=checkpoints),
            evaluation,
            StopTrainingOnMaxEpisodes(max_episodes=2, verbose=1),
        ]
    )
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=lambda remaining: 3e-4 * remaining,
        clip_range=lambda remaining: 0.2 * remaining,
        n_steps=64,
        use_sde=False,
        sde_sample_freq=-1,
        policy_kwargs={"ortho_init": False, "net_arch": {"pi": [16], "vf": [16]}},
    )
    with pytest.warns(UserWarning, match="For steps, write"):
        model.learn(int(1e10), callback=callback, log_interval=4)
    assert (model.num_timesteps, model.get_env()) == (1600, env)
    assert {x.name for x in Path("saves").iterdir()} == {
        "rl_model_600_steps.zip",
        "rl_model_1200_steps.zip",
    }
    assert callback.callbacks[1].evaluations_timesteps == [800, 1600]

    env.save("statistics.pkl")
    fresh = VecNormalize.load("statistics.pkl", pendulums(1))
    best = PPO.load("best/best_model", env=fresh, trusted=True, print_system_info=False)
    assert evaluate_policy(best, best.get_env(), n_eval_episodes=1, render=False)[0] < 0


class Stripes(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim=8):
        super().__init__(observation_space, features_dim)
        self.cnn = nn.Sequential(nn.Conv2d(observation_space.shape[0], 4, 3), nn.Flatten())
        with torch.no_grad():
            width = self.cnn(torch.as_tensor(observation_space.sample()[None]).float()).shape[1]
        self.linear = nn.Sequential(nn.Linear(width, features_dim), nn.ReLU())

    def forward(self, observations):
        return self.linear(self.cnn(observations))


def test_a_features_extractor():
    def show(answer, rng):
        image = rng.integers(50, size=(6, 5, 3), dtype=np.uint8)
        image[..., answer] += 200
        return image

    env = Guess(spaces.Box(0, 255, (6, 5, 3), np.uint8), show)
    policy_kwargs = {
        "features_extractor_class": Stripes,
        "features_extractor_kwargs": {"features_dim": 16},
    }
    model = PPO("CnnPolicy", env, policy_kwargs=policy_kwargs, n_steps=64, seed=0)
    model.learn(total_timesteps=640).save("stripes")
    assert evaluate_policy(PPO.load("stripes", trusted=True), env, 30)[0] == 1


@pytest.mark.parametrize("cls", [A2C, SAC])
def test_an_extractor_sees_what_it_would_in_sb3(cls):
    parts = {"picture": spaces.Box(0, 255, (40, 36, 3), np.uint8), "gear": spaces.Discrete(3)}
    env, seen = AnySpaces(spaces.Dict(parts), spaces.Box(-1, 1, (2,))), []

    class Watched(CombinedExtractor):
        def forward(self, observations):
            seen.append(observations)
            return super().forward(observations)

    observation, kwargs = env.observation_space.sample(), {"features_extractor_class": Watched}
    theirs = import_module("stable_baselines3").PPO("MultiInputPolicy", env, policy_kwargs=kwargs)
    ours = cls("MultiInputPolicy", env, policy_kwargs=kwargs)
    seen.clear()
    ours.predict(observation)
    theirs.predict(observation)
    torch.testing.assert_close(seen[0], seen[-1])


def test_continued_training_with_tensorboard():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    model = A2C("MlpPolicy", "CartPole-v1", n_steps=50, tensorboard_log="logs")
    model.learn(total_timesteps=200, tb_log_name="first", log_interval=2).save("model")
    model = A2C.load("model", tensorboard_log="logs")
    model.set_env(gym.make("CartPole-v1"))
    model.learn(total_timesteps=100, tb_log_name="first", reset_num_timesteps=False)
    model.learn(total_timesteps=100, tb_log_name="first", reset_num_timesteps=True)

    def steps(folder):
        log = events.EventAccumulator(f"logs/{folder}").Reload()
        return [event.step for event in log.Scalars("time/total_timesteps")]

    assert sorted(x.name for x in Path("logs").iterdir()) == ["first_1", "first_2"]
    assert (steps("first_1"), steps("first_2")) == ([100, 200, 300], [100])
    model = A2C.load(model.save("model"))
    assert model.num_timesteps == 100
    with pytest.warns(UserWarning, match="give it to load too"):
        model.learn(total_timesteps=1, tb_log_name="first")


def test_a_clip_range_schedule_gets_the_share_that_remains():
    def trained(clip_range):
        options = {"n_steps": 16, "n_epochs": 8, "learning_rate": 0.03, "seed": 0}
        agent = PPO("MlpPolicy", "CartPole-v1", clip_range=clip_range, **options)
        return actor_weights(agent.learn(total_timesteps=64))

    shares = []
    np.testing.assert_array_equal(trained(lambda x: shares.append(x) or 0.01), trained(0.01))
    assert shares == [0.75, 0.5, 0.25, 0]
    assert (trained(0.01) != trained(0.2)).any()


def test_render_is_called_after_each_step():
    env, times = Countdown(), []
    env.render = lambda: times.append(env.time)
    evaluate_policy(PPO("MlpPolicy", Countdown()), env, 2, render=True)
    assert times == [1, 2, 3, 1, 2, 3]


def test_every_n_timesteps_can_stop_training():
    class Second(BaseCallback):
        def _on_step(self):
            return self.n_calls < 2

    agent = PPO("MlpPolicy", Countdown())
    assert agent.learn(100, callback=EveryNTimesteps(7, Second())).num_timesteps == 14
    with pytest.raises(ValueError, match="Pass it to an EvalCallback"):
        agent.learn(1, callback=EveryNTimesteps(7, StopTrainingOnRewardThreshold(1)))


@pytest.mark.parametrize(
    ("attempt", "error", "advice"),
    [
        (lambda: PPO("MlpPolicy", Countdown(), use_sde=True), TypeError, "log_std_init"),
        (lambda: A2C("MlpPolicy", Countdown(), vf_coef=0.5), TypeError, "critic_learning_rate"),
        (lambda: PPO("MlpPolicy", Countdown(), policy_kwargs={"n_critics": 3}), TypeError, "two"),
        (lambda: PPO("MlpPolicy", Countdown()).get_parameters(), AttributeError, "state_dict"),
        (lambda: PPO("MlpPolicy", Countdown()).save("x", exclude=["a"]), TypeError, "resumable"),
        (lambda: exec("from pgagents import DQN"), ImportError, "Use SAC"),
        (lambda: exec("from pgagents.callbacks import ProgressBarCallback"), ImportError, "bar="),
    ],
)
def test_other_names_say_what_to_use(attempt, error, advice):
    with pytest.raises(error, match=advice):
        attempt()
