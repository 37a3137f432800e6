from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from pgagents import PPO, SAC, ActorCritic, Reinforce, evaluate_policy, record_video
from tests.tools.envs import OneLegalAction


def gif_frames(path):
    with Image.open(path) as film:
        frames = ImageSequence.Iterator(film)
        return [(np.array(frame.convert("L")), frame.info["duration"]) for frame in frames]


def masked_agent(cls=PPO):
    policy = "MlpPolicy" if cls is SAC else "MlpLstmPolicy"
    return cls(policy, OneLegalAction, use_action_masks=True)


@pytest.mark.parametrize("cls", [Reinforce, ActorCritic, PPO, SAC])
def test_a_gif_has_every_frame_with_masks_and_memory(cls):
    env = OneLegalAction("rgb_array")
    frames = gif_frames(record_video(masked_agent(cls), "a/b.gif", env, n_episodes=2))
    assert [pixels[0, 0] for pixels, _ in frames] == [0, 40, 80, 120, 160, 200] * 2
    assert {duration for _, duration in frames} == {100}
    assert not env.is_closed


def test_a_quick_gif_keeps_real_time_and_its_last_frame():
    record_video(masked_agent(), "a.gif", OneLegalAction("rgb_array"), fps=50, width=42)
    frames = gif_frames("a.gif")
    assert [(pixels[0, 0], time) for pixels, time in frames] == [(x, 40) for x in (0, 80, 160, 200)]
    assert frames[0][0].shape == (30, 42)


def test_an_mp4_with_odd_sides_and_a_step_limit():
    record_video(masked_agent(), "a.mp4", lambda: OneLegalAction("rgb_array"), max_steps=3)
    facts, *frames = imageio_ffmpeg.read_frames("a.mp4")
    assert (facts["size"], facts["fps"]) == ((22, 16), 10)
    assert [frame[0] for frame in frames] == pytest.approx([0, 40, 80, 120], abs=8)


def test_a_loaded_agent_makes_its_own_env_again(cartpole_agent):
    loaded = Reinforce.load(cartpole_agent.save("agent"))
    record_video(loaded, "a.mp4", seed=1, width=60)
    length, _ = evaluate_policy(loaded, "CartPole-v1", 1, seed=1)
    assert len(list(imageio_ffmpeg.read_frames("a.mp4"))[1:]) == length + 1


def test_filming_leaves_training_as_it_would_have_been():
    filmed, plain = (PPO("MlpPolicy", "CartPole-v1", n_steps=32, seed=0) for _ in range(2))
    record_video(filmed.learn(total_timesteps=50), "a.gif", deterministic=False, max_steps=2)
    filmed.learn(total_timesteps=50), plain.learn(total_timesteps=100)
    assert all(map(torch.equal, filmed.policy.parameters(), plain.policy.parameters(), strict=True))


def test_refusals(cartpole_agent):
    with pytest.raises(ValueError, match=r"\.gif or \.mp4"):
        record_video(cartpole_agent, "a.avi")
    with pytest.raises(ValueError, match='render_mode="rgb_array"'):
        record_video(cartpole_agent, "a.gif", gym.make("CartPole-v1"))
    wrapped = PPO("MlpPolicy", gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")))
    with pytest.raises(ValueError, match="cannot be made again"):
        record_video(wrapped, "a.gif")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_failure_midway_leaves_the_earlier_file(name):
    class Blank(OneLegalAction):
        def render(self):
            return super().render() if self.time < 3 else None

    Path(name).write_text("earlier")
    with pytest.raises(ValueError, match="must return a uint8 array"):
        record_video(masked_agent(), name, Blank("rgb_array"))
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_an_env_that_was_changed_after_make_is_not_swapped_for_the_usual_one(cartpole_agent):
    cartpole_agent.env.unwrapped.gravity = 20
    with pytest.raises(ValueError, match=r"another gravity.*render_mode"):
        record_video(cartpole_agent, "pole.gif")
