import pytest

from pgagents import Reinforce


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture
def cartpole_agent():
    return Reinforce("MlpPolicy", "CartPole-v1", seed=0).learn(12)
