import shlex

import pytest

from pgagents import Reinforce
from pgagents.cli import main


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


@pytest.fixture
def cartpole_agent():
    return Reinforce("MlpPolicy", "CartPole-v1", seed=0).learn(12)


@pytest.fixture
def pgagents(capsys):
    """Runs a command, checks its exit code, and returns what it printed."""

    def run(command, code=0):
        try:
            found = main(shlex.split(command))
        except SystemExit as exit:
            found = exit.code
        out, err = capsys.readouterr()
        assert found == code, err
        return out + err

    return run
