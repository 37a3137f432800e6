"""`n_workers=`: the same run as in one process, and a clean end whatever happens to a worker."""

import gc
import os
import signal
import subprocess
import sys
import time
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics

from pgagents import ActorCritic, RemoteEnvError, evaluate_policy
from pgagents.cli import main
from tests.agents import assert_same_run
from tests.toy_envs import Bandit, Fragile, Masked

INTERRUPTED_WHILE_STUCK = (
    "import signal; signal.signal(signal.SIGALRM, signal.default_int_handler); "
    "agent.env.set_attr('fault', 'hang'); signal.alarm(1); agent.learn(1)"
)
EXIT_HANDLERS_REORDERED = "import multiprocessing; multiprocessing.get_logger()"
WORKERS = {"n_envs": 3, "n_workers": 2}


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_the_run_is_that_of_one_process(make_agent):
    apart = make_agent("CartPole-v1", **WORKERS).learn(6).learn(total_timesteps=100)
    together = make_agent("CartPole-v1", n_envs=3).learn(6).learn(total_timesteps=100)
    assert_same_run(apart, together)
    assert apart.reward_threshold == 475
    assert len({evaluate_policy(x, x.env, 3, seed=0) for x in (apart, together)}) == 1
    apart.close()


def test_masks_recorders_and_normalisers_work_in_workers(tmp_path):
    def make():
        return NormalizeObservation(RecordEpisodeStatistics(Masked(by_method=True)))

    options = {"use_action_masks": True, "n_steps": 4, "seed": 0}
    apart = ActorCritic("MlpPolicy", make, **options, **WORKERS).learn(9)
    assert_same_run(apart, ActorCritic("MlpPolicy", make, **options, n_envs=3).learn(9))
    path, env = apart.save(tmp_path / "agent"), make()
    apart.close()
    ActorCritic.load(path, env)
    assert env.obs_rms.count > 9


def test_a_saved_agent_knows_its_env_unless_that_was_changed(tmp_path):
    gym.register("OnlyHere-v0", partial(Bandit, 5))
    agent = ActorCritic("MlpPolicy", "OnlyHere-v0", **WORKERS)
    loaded = ActorCritic.load(agent.save(tmp_path / "agent"), n_workers=2).learn(3)
    assert (loaded.env.num_envs, loaded.history[0].length) == (3, 5)
    agent.env.set_attr("length", 7)
    assert ActorCritic.load(agent.save(tmp_path / "agent")).env is None
    agent.close()
    loaded.close()


@pytest.mark.parametrize(
    ("fault", "words"), [("crash", r"env 1 has died.*SIGKILL"), ("hang", "not answered in 2 s")]
)
def test_a_lost_worker_gives_an_error_and_an_agent_to_save(fault, words, tmp_path):
    agent = ActorCritic("MlpPolicy", Fragile, **WORKERS, worker_timeout=2).learn(3)
    pids = set(agent.env.call("pid"))
    agent.env.set_attr("fault", [None, fault, None])
    for _ in range(2):
        with pytest.raises(RemoteEnvError, match=words):
            agent.learn(3)
    assert ActorCritic.load(agent.save(tmp_path / "agent")).num_episodes == 3
    agent.set_env(Fragile)
    assert agent.learn(3).num_episodes == 6
    pids |= set(agent.env.call("pid"))
    agent.close()
    assert len(pids) == 4
    assert not any(map(is_running, pids))


def test_an_envs_exception_comes_through_and_training_can_go_on():
    agent = ActorCritic("MlpPolicy", Fragile, n_workers=2)
    agent.env.set_attr("fault", ["raise", None])
    with pytest.raises(KeyError, match="no such part") as caught:
        agent.learn(2)
    assert "toy_envs.py" in "".join(caught.value.__notes__)
    agent.env.set_attr("fault", [None, "jam"])
    with pytest.raises(RemoteEnvError, match="JamError: belt 3"):
        agent.learn(2)
    assert [episode.length for episode in agent.learn(4).history] == [3] * 4
    pids = agent.env.call("pid")
    agent.set_env(agent.env)
    agent.close()
    assert not any(map(is_running, pids))


def test_ctrl_c_in_the_middle_of_a_message_loses_no_worker(monkeypatch):
    agent = ActorCritic("MlpPolicy", Fragile, n_workers=2)
    pids, read = agent.env.call("pid"), Connection._recv

    def read_and_interrupt(*args):
        part = read(*args)
        signal.raise_signal(signal.SIGINT)
        return part

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "_recv", read_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            agent.learn(2)
    assert agent.learn(2).env.call("pid") == pids
    agent.close()


def test_an_env_may_exit_and_its_error_keeps_no_worker_alive():
    agent = ActorCritic("MlpPolicy", Fragile, n_workers=2)
    pids = agent.env.call("pid")
    agent.env.set_attr("leave", sys.exit)
    with pytest.raises(SystemExit, match="no licence"):
        agent.env.call("leave", "no licence")
    assert agent.env.call("pid") == pids
    del agent
    gc.collect()
    assert not any(map(is_running, pids))


def test_a_process_that_an_env_starts_does_not_hide_its_workers_death():
    agent = ActorCritic("MlpPolicy", Fragile, n_workers=2)
    pids = agent.env.call("pid")
    agent.env.set_attr("spawn", os.spawnlp)
    helpers = agent.env.call("spawn", os.P_NOWAIT, "sleep", "sleep", "60")
    os.kill(pids[0], signal.SIGKILL)
    with pytest.raises(RemoteEnvError, match="has died"):
        agent.env.set_attr("ballast", bytes(2**22))
    assert is_running(helpers[0])
    os.kill(helpers[0], signal.SIGKILL)
    agent.close()
    assert not is_running(helpers[1])


def test_an_env_that_takes_much_memory_keeps_its_worker():
    agent = ActorCritic("MlpPolicy", Fragile, n_workers=2)
    pids = agent.env.call("pid")
    agent.env.set_attr("fault", ["grow", None])
    assert agent.learn(4).env.call("pid") == pids
    agent.close()


def test_a_function_may_count_its_calls_and_use_an_id_that_was_registered_here():
    gym.register("AlsoOnlyHere-v0", Bandit)
    lengths = iter(range(2, 10))
    agent = ActorCritic(
        "MlpPolicy", lambda: gym.make("AlsoOnlyHere-v0", length=next(lengths)), **WORKERS
    )
    assert agent.env.get_attr("length") == (2, 3, 4)
    agent.close()


@pytest.mark.parametrize(
    "ending", ["pass", "os.kill(os.getpid(), 9)", INTERRUPTED_WHILE_STUCK, EXIT_HANDLERS_REORDERED]
)
def test_workers_end_with_their_parent(ending):
    script = (
        "import os; from pgagents import PPO; from tests.toy_envs import Fragile\n"
        "agent = PPO('MlpPolicy', Fragile, n_workers=2)\n"
        f"print(*agent.env.call('pid'), flush=True); {ending}"
    )
    root = Path(__file__).parents[1]
    # The output ends only once the workers, which share it, have gone.
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, timeout=120
    )
    pids = result.stdout.decode().split()
    assert len(pids) == 2
    time.sleep(0.2)
    assert not any(map(is_running, pids))


def test_the_command_line_trains_in_workers_and_evaluates_without(tmp_path, capsys):
    workers = ["--set", "n_envs=4", "--set", "n_workers=2", "--out", str(tmp_path)]
    assert not main(["train", "CartPole-v1", "--episodes", "4", *workers])
    assert not main(["evaluate", str(tmp_path), "--episodes", "1"])
    assert "4 episodes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [
        (Bandit(), {"n_workers": 2}, "goes with an env id"),
        (Bandit, {"n_workers": 3, "n_envs": 2}, "needs as many envs"),
        (Bandit, {"n_workers": 0}, "n_workers"),
        (Bandit, {"worker_timeout": 5}, "goes with n_workers"),
    ],
)
def test_senseless_options_are_refused(env, options, words):
    with pytest.raises(ValueError, match=words):
        ActorCritic("MlpPolicy", env, **options)
