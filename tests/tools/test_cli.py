import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch

from pgagents import BaseAgent, Reinforce
from pgagents.cli import main
from pgagents.tools.curves import read_curve
from tests.full_disk import files_limited_to
from tests.tools.envs import Mishap, OneLegalAction

RUN = Path("runs/CartPole-v1")
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture
def register():
    before = set(gym.registry)
    yield gym.register
    for name in set(gym.registry) - before:
        del gym.registry[name]


def saved(folder=RUN):
    return BaseAgent.load(Path(folder, "model.zip"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_without(modules, *arguments):
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({modules}));"
        "runpy.run_module('pgagents', run_name='__main__')"
    )
    return subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)


def test_help_imports_nothing_slow():
    assert "--resume" in run_without(["torch", "numpy", "gymnasium"], "train", "--help")


def test_the_first_command_needs_no_extra():
    extras = ["matplotlib", "PIL", "imageio_ffmpeg", "tensorboard", "onnx", "onnxscript", "ray"]
    assert "(solved" in run_without(extras, "train", "CartPole-v1", "--seed", "0")
    assert {path.name for path in RUN.iterdir()} == {"model.zip", "episodes.csv", "settings.json"}


def test_options_reach_the_agent_and_the_env(pgagents):
    pgagents(
        "train FrozenLake-v1 --agent reinforce --episodes 3 --out 'my run' --seed 4"
        " --env-set is_slippery=false --set gamma=0.5 --set baseline=none --set optimizer=adam"
        " --set policy_kwargs.net_arch=[7] --set policy_kwargs.activation_fn=ReLU"
    )
    agent = saved("my run")
    assert isinstance(agent, Reinforce) and agent.num_episodes == 3
    assert (agent.gamma, agent.baseline, agent.optimizer, agent.seed) == (0.5, None, "adam", 4)
    assert agent.policy_kwargs == {"net_arch": [7], "activation_fn": torch.nn.ReLU}
    assert agent.env.spec.kwargs["is_slippery"] is False
    assert json.loads(Path("my run/settings.json").read_text())["options"]["gamma"] == 0.5


@pytest.mark.parametrize(
    "agent", ["reinforce", "actor-critic", "ppo", "sac", "actor-critic.textbook"]
)
def test_a_resumed_run_equals_an_unbroken_one(pgagents, agent):
    pgagents(f"train CartPole-v1 --agent {agent} --seed 0 --episodes 60 --out whole")
    pgagents(f"train CartPole-v1 --agent {agent} --seed 0 --episodes 30")
    pgagents("train CartPole-v1 --resume --episodes 30")
    assert all(
        map(
            torch.equal,
            saved().policy.parameters(),
            saved("whole").policy.parameters(),
            strict=True,
        )
    )
    rewards = [read_curve(Path(run, "episodes.csv"))["reward"].tolist() for run in (RUN, "whole")]
    assert rewards[0] == rewards[1]
    assert "has used its budget" in pgagents("train CartPole-v1 --resume")
    assert len(list(RUN.iterdir())) == 3


@pytest.fixture
def unhandled_signals():
    """One that `train` does not take fails the test, where it would end the whole test run."""
    before = [signal.signal(x, lambda *_: pytest.fail("unhandled signal")) for x in SIGNALS[1:]]
    yield
    for number, handler in zip(SIGNALS[1:], before, strict=True):
        signal.signal(number, handler)


@pytest.mark.usefixtures("unhandled_signals")
@pytest.mark.parametrize("number", SIGNALS)
def test_an_interrupted_run_is_saved_and_the_printed_command_finishes_it(
    pgagents, register, number
):
    signals = [number]
    register(
        "Bumpy-v0", lambda: Mishap(lambda: signals and signal.raise_signal(signals.pop()), 300)
    )
    said = pgagents("train Bumpy-v0 --timesteps 500 --out 'a b'", code=130)
    assert saved("a b").num_timesteps == 299
    pgagents(said.split("To go on: pgagents ")[1])
    assert saved("a b").num_timesteps == 500


def test_the_run_is_saved_as_it_goes_and_when_the_env_fails(pgagents, register, monkeypatch):
    def fail():
        raise RuntimeError(f"on disk: {saved('out').num_timesteps}")

    monkeypatch.setattr("pgagents.cli.recorder.AUTOSAVE_SECONDS", -1)
    register("Bumpy-v0", lambda: Mishap(fail, 250))
    said = pgagents("train Bumpy-v0 --timesteps 1000 --set n_steps=100 --out out", code=1)
    assert "RuntimeError: on disk: 200" in said and saved("out").num_timesteps == 249
    with pytest.raises(RuntimeError, match="on disk"):
        main(["train", "Bumpy-v0", "--resume", "--out=out", "--traceback"])


def test_a_csv_that_differs_from_the_agent_is_kept_aside(pgagents):
    pgagents("train CartPole-v1 --episodes 3")
    edited = (RUN / "episodes.csv").read_text().replace(",", ";")
    (RUN / "episodes.csv").write_text(edited)
    assert "episodes.1.csv" in pgagents("train CartPole-v1 --resume --episodes 2 --set gamma=0.5")
    assert (RUN / "episodes.1.csv").read_text() == edited
    assert read_curve(RUN / "episodes.csv")["episodes"].tolist() == [1, 2, 3, 4, 5]
    assert saved().gamma == 0.5


def test_overwrite_replaces_the_runs_own_files_alone(pgagents):
    pgagents("train CartPole-v1 --episodes 3")
    (RUN / "notes.txt").write_text("mine")
    pgagents("train CartPole-v1 --episodes 2 --overwrite")
    assert saved().num_episodes == len(read_curve(RUN / "episodes.csv")["reward"]) == 2
    assert (RUN / "notes.txt").read_text() == "mine"


def test_until_solved_stops_before_the_budget(pgagents):
    pgagents("train CartPole-v1 --episodes 500 --until-solved 5")
    assert saved().num_episodes == 100


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("", 2, "COMMAND"),
        ("train CartPole-v1 --gamma 0.9", 2, "--set NAME=VALUE"),
        ("train CartPole-v1 --episodes 0", 2, "above 0"),
        ("train CartPole-v1", 1, "--resume"),
        ("train CartPole-v1 --overwrite --set gama=1", 1, "Did you mean 'gamma'"),
        ("train CartPole-v1 --overwrite --set gamma", 1, "NAME=VALUE"),
        ("train CartPole-v1 --overwrite --agent pppo", 1, "Did you mean 'PPO'"),
        ("train CartPole-v1 --overwrite --env-set size=3", 1, "size"),
        ("train CartPole-v1 --overwrite --set use_action_masks=true", 1, "gives no mask"),
        ("train CartPole-v1 --resume --agent ppo", 1, "has agent ActorCritic, not PPO"),
        ("train Acrobot-v1 --resume --out runs/CartPole-v1", 1, "has env CartPole-v1"),
        ("train Acrobot-v1 --resume", 1, "no run to resume"),
        ("train Pendulum-v1 --until-solved", 1, "no threshold"),
        ("train LunarLander-v2", 1, "LunarLander-v3"),
        ("train nowhere:Env-v0", 1, "nowhere"),
        ("evaluate nothing", 1, "no saved agent"),
        ("evaluate runs/CartPole-v1 --env Acrobot-v1", 1, "observation space"),
        ("evaluate runs/CartPole-v1/episodes.csv", 1, "not a saved agent"),
        ("play runs/CartPole-v1 --out a.avi", 1, ".gif or .mp4"),
        ("plot nothing.csv", 1, "nothing.csv: No such file"),
        ("compare CartPole-v1 'ppo n_epoch=1'", 1, "Did you mean 'n_epochs'"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(pgagents, command, code, cause):
    pgagents("train CartPole-v1 --episodes 1")
    before = contents()
    (line,) = pgagents(command, code).splitlines()
    assert line.startswith("pgagents: error: ") and cause in line
    assert contents() == before


def test_every_command_on_a_run_with_masks_structure_and_memory(pgagents, register):
    register("Legal-v0", OneLegalAction)
    pgagents("train Legal-v0 --policy MlpLstmPolicy --set use_action_masks=true --episodes 4 -o r")
    scores = [pgagents(f"evaluate {run} --episodes 3 --seed 1") for run in ("r", "r/model.zip")]
    assert scores[0] == scores[1] and "Mean return over 3 episodes" in scores[0]
    for command, made in (
        ("play r -o a.gif --stochastic", "a.gif"),
        ("plot r", "r/curve.png"),
        ("plot a=r a=r/episodes.csv r/model.zip --x episodes -o b.svg", "b.svg"),
        ("export r", "r/model.onnx"),
    ):
        assert pgagents(command) == f"Wrote {Path(made)}\n" and Path(made).stat().st_size
    assert "a (2 runs)" in Path("b.svg").read_text()


def test_play_opens_a_window_where_there_is_a_screen(pgagents, monkeypatch):
    pgagents("train CartPole-v1 --episodes 1 --env-set max_episode_steps=4")
    assert pgagents(f"play {RUN} --episodes 2").endswith("Episode 2: return 4\n")
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    assert "no screen" in pgagents(f"play {RUN}", code=1)


def test_only_the_command_line_has_a_module_imported(pgagents, register, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    Path("my_envs.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    pgagents("train my_envs:Mine-v0 --episodes 1 --out r")
    del sys.modules["my_envs"], gym.registry["Mine-v0"]
    assert "--env MODULE:ID" in pgagents("evaluate r", code=1)
    assert "my_envs" not in sys.modules
    assert "Mean return" in pgagents("evaluate r --env my_envs:Mine-v0 --episodes 1")
    del sys.modules["my_envs"]


def test_pickled_objects_need_trusted(pgagents):
    Reinforce("MlpPolicy", "CartPole-v1", learning_rate=lambda left: 0.1).save("own")
    assert "--trusted" in pgagents("evaluate own.zip", code=1)
    assert "Mean return" in pgagents("evaluate own.zip --episodes 1 --trusted")


def test_compare_writes_the_table_and_the_plot_and_fails_if_a_run_does(pgagents):
    said = pgagents(
        "compare CartPole-v1 reinforce 'sac use_action_masks=true' --set gamma=0.9"
        " --seeds 2 --episodes 3 --workers 1 --out c",
        code=1,
    )
    assert said.count("gives no mask") == 2 and "2 runs failed" in said
    assert Path("c/table.csv").read_text("utf-8-sig").splitlines()[1].startswith("reinforce,2,0,")
    assert Path("c/curves.png").stat().st_size
    assert BaseAgent.load(next(Path("c/reinforce").glob("*.zip"))).gamma == 0.9


def test_plot_takes_the_name_that_save_was_given(pgagents):
    Reinforce("MlpPolicy", "CartPole-v1", seed=0).learn(3).save("agent")
    pgagents("plot agent")
    assert Path("curve.png").stat().st_size


@pytest.mark.usefixtures("unhandled_signals")
@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("is_interrupted", [True, False])
def test_a_signal_during_the_last_save_does_not_stop_it(
    pgagents, register, monkeypatch, number, is_interrupted
):
    def signal_and_sync(file, sync=os.fsync):
        signal.raise_signal(number)
        sync(file)

    def near_the_end():
        monkeypatch.setattr(os, "fsync", signal_and_sync)
        if is_interrupted:
            signal.raise_signal(signal.SIGTERM)

    register("Bumpy-v0", lambda: Mishap(near_the_end, 300))
    said = pgagents("train Bumpy-v0 --timesteps 310 --out r", code=130 * is_interrupted)
    assert "Saved in r" in said
    assert saved("r").num_timesteps == (299 if is_interrupted else 310)


@pytest.mark.usefixtures("unhandled_signals")
def test_a_hangup_under_nohup_stays_ignored(pgagents, register):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    register("Bumpy-v0", lambda: Mishap(lambda: signal.raise_signal(signal.SIGHUP), 5))
    pgagents("train Bumpy-v0 --timesteps 9 --out r")
    assert saved("r").num_timesteps == 9


def test_saved_is_said_only_if_it_is_true(pgagents, register, monkeypatch):
    def fail(_):
        raise OSError("No space left")

    register("Early-v0", lambda: Mishap(lambda: signal.raise_signal(signal.SIGINT), 1))
    assert "Saved" not in pgagents("train Early-v0 --out r", code=130)
    assert not Path("r").exists()
    register("Late-v0", lambda: Mishap(lambda: monkeypatch.setattr(os, "fsync", fail), 5))
    assert "Saved" not in pgagents("train Late-v0 --timesteps 9 --out r", code=1)


@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
def test_a_second_process_in_the_folder_is_refused(pgagents, register, flag):
    def start_another():
        command = f"train CartPole-v1 --episodes 1 --out r {flag}".split()
        others.append(subprocess.run([sys.executable, "-m", "pgagents", *command], stderr=-1))

    others = []
    register("Bumpy-v0", lambda: Mishap(start_another, 5))
    pgagents("train Bumpy-v0 --timesteps 9 --out r")
    assert b"Another process is training in r" in others[0].stderr
    pgagents("train CartPole-v1 --episodes 1 --out r --overwrite")


@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
def test_a_full_disk_leaves_the_earlier_run_whole(pgagents, flag):
    pgagents("train CartPole-v1 --episodes 3")
    before = contents()
    with files_limited_to(2000):  # enough for the settings and the log, but not for the model
        said = pgagents(f"train CartPole-v1 --episodes 2 --set gamma=0.5 {flag}", code=1)
    assert "too large" in said and "Saved" not in said
    assert contents() == before


def test_settings_beside_the_model_of_another_run_are_refused(pgagents):
    pgagents("train CartPole-v1 --episodes 1")
    Reinforce("MlpPolicy", "CartPole-v1").save(RUN / "model")
    assert "another run" in pgagents("train CartPole-v1 --resume --episodes 1", code=1)


SHOP = """
import gymnasium as gym
from tests.toy_envs import Countdown

made = []

class Shop(Countdown):
    metadata = {"render_modes": ["human"]}

    def __init__(self, demand=1, stock=None, render_mode=None):
        super().__init__(length=5)
        self.demand, self.render_mode = demand, render_mode
        made.append(stock)

    def reward(self, action):
        return float(self.demand)

gym.register("Shop-v0", Shop, disable_env_checker=True)
gym.register("Wrapped-v0", lambda **kwargs: gym.Wrapper(Shop(**kwargs)), disable_env_checker=True)
"""


@pytest.fixture
def my_envs(register, monkeypatch):
    Path("my_envs.py").write_text(SHOP)
    monkeypatch.syspath_prepend(Path.cwd())
    yield __import__("my_envs")
    del sys.modules["my_envs"]


@pytest.mark.parametrize("name", ["my_envs:Shop-v0", "my_envs:Wrapped-v0"])
def test_naming_the_env_again_keeps_its_arguments(pgagents, my_envs, name):
    sets = "--env-set demand=200 --env-set max_episode_steps=2 --env-set 'stock={1:(2,3)}'"
    pgagents(f"train {name} {sets} --episodes 1 --out r")
    pgagents(f"train {name} --resume --episodes 1 --out r")
    assert [episode.reward for episode in saved("r").history] == [400, 400]
    for run in ("r", "r/model.zip"):
        assert ": 400 +/- 0" in pgagents(f"evaluate {run} --env {name}")
    assert "return 400" in pgagents(f"play r --env {name.split(':')[1]}")
    assert ": 6 +/- 0" in pgagents(f"evaluate r --env {name} --env-set demand=3")
    assert my_envs.made == [{1: (2, 3)}] * len(my_envs.made)
    assert ": 5 +/- 0" in pgagents(f"evaluate r --env {name} --fresh-env")


def test_a_lone_file_gives_the_trained_env_or_an_error(pgagents, my_envs):
    env = gym.make("Shop-v0", demand=200, max_episode_steps=2)
    agent = Reinforce("MlpPolicy", env)
    agent.save("plain")
    assert ": 400 +/- 0" in pgagents("evaluate plain --env my_envs:Shop-v0")
    env.unwrapped.demand = 7
    agent.save("changed")
    for named in ("", "--env my_envs:Shop-v0"):
        assert "another demand" in pgagents(f"evaluate changed {named}", code=1)
    assert ": 35 +/- 0" in pgagents("evaluate changed --env Shop-v0 --fresh-env --env-set demand=7")
