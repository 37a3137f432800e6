import csv
import math
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from pgagents import (
    PPO,
    ActorCritic,
    BaseAgent,
    BasePolicy,
    Episode,
    Reinforce,
    compare,
    register_policy,
)
from pgagents.tools.comparison import Comparison, Run, running
from pgagents.tools.comparison.fingerprint import fingerprint
from tests.tools.envs import OneLegalAction

QUICK = {"seeds": 2, "total_episodes": 4, "n_eval_episodes": 2, "workers": 1}


def history(*rewards):
    return [Episode(reward, 10, 10 * n, 0.0) for n, reward in enumerate(rewards, 1)]


def test_the_table_on_known_runs():
    quick, slow, never = history(*[1] * 100), history(*[0] * 80, *[1] * 99), history(*[1] * 99)
    scores, histories = [1000, 2, 4, -50, 3], [quick, slow, slow, never, never]
    runs = [Run("a", seed, *run) for seed, run in enumerate(zip(scores, histories, strict=True))]
    runs += [Run("b", 0, 7.0, never), Run("c", 0, None, [], error="Boom\nTraceback")]
    comparison = Comparison(runs, reward_threshold=0.5)
    a, b, c = comparison.table
    assert (a.runs, a.iqm, a.solved, a.steps_to_solve) == (5, 3, 3, 1300)
    assert -50 <= a.low < 3 < a.high <= 1000
    assert b == ("b", 1, 0, 7, None, None, 0, math.inf)
    assert c == ("c", 0, 1, None, None, None, None, None)
    assert "1,300" in str(comparison) and str(comparison).endswith("Failed: c, seed 0: Boom")
    assert len(comparison.plot("curves.png").lines) == 3


def test_the_interval_covers_the_true_value_about_as_often_as_it_says():
    covered = 0
    for scores in np.random.default_rng(0).normal(size=(100, 20)):
        (row,) = Comparison([Run("a", 0, score, []) for score in scores], None).table
        covered += row.low < 0 < row.high
    assert 88 <= covered < 100


def test_labels_stay_text_in_the_csv():
    labels = ["=1+1", "+x", "-x", "@x", " =x", "\tx", 'γ, "b"\nc']
    Comparison([Run(label, 0, -2.5, []) for label in labels], None).to_csv("table.csv")
    with open("table.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["setting"] for row in rows] == [f"'{x}" for x in labels[:-1]] + labels[-1:]
    assert {row["iqm"] for row in rows} == {"-2.5"}


def test_runs_equal_those_made_here_with_local_names_masks_and_memory():
    class Tiny(BasePolicy):
        def build_actor(self):
            print("a worker may print")
            return torch.nn.Linear(self.n_features, self.n_outputs)

    register_policy("TinyForCompare", Tiny)
    gym.register("OneLegalAction-v0", OneLegalAction)
    masked = {"use_action_masks": True}
    settings = {
        "../a": {"agent": Reinforce.textbook, "learning_rate": lambda left: left / 10, **masked},
        "b": {"policy": "MlpLstmPolicy", "n_steps": 8, **masked},
        "c": {"agent": "ppo", "policy": "TinyForCompare", **masked},
    }
    comparison = compare("OneLegalAction-v0", settings, folder="out", **QUICK)
    assert [(run.setting, run.seed) for run in comparison.runs] == [
        (label, seed) for label in settings for seed in (0, 1)
    ]
    assert not comparison.failures and os.listdir() == ["out"]
    here = ActorCritic("MlpLstmPolicy", OneLegalAction, n_steps=8, seed=1, **masked).learn(4)
    there = comparison.runs[3]
    assert [episode[:3] for episode in there.history] == [episode[:3] for episode in here.history]
    saved = BaseAgent.load(there.model_path)
    assert all(map(torch.equal, saved.policy.parameters(), here.policy.parameters(), strict=True))


def test_failures_lose_no_other_run_and_only_they_are_repeated(monkeypatch):
    def fragile(policy, env, seed):
        if seed == 1 and Path("broken").exists():
            os._exit(3)
        if seed == 2 and Path("broken").exists():
            raise RuntimeError("out of\nfuel")
        return PPO(policy, env, seed=seed)

    def run(**changes):
        return compare(
            "CartPole-v1", {"a": fragile}, folder="out", **QUICK | {"seeds": 4} | changes
        )

    counts, run_locally = [], running.run_locally

    def counting(trials, workers):
        counts.append(len(trials))
        return run_locally(trials, workers)

    monkeypatch.setattr(running, "run_locally", counting)
    Path("broken").touch()
    with pytest.warns(UserWarning, match="'a' failed on seed [12]"):
        first = run()
    assert [run.error.splitlines()[0] for run in first.failures] == [
        "The run's process died.",
        "RuntimeError: out of fuel",
    ]
    assert "EXIT(3)" in first.failures[0].error
    Path("broken").unlink()
    Path(first.runs[3].model_path).with_suffix(".json").write_text('{"sco')
    second = run()
    assert not second.failures and second.runs[0] == first.runs[0]
    assert run().runs == second.runs
    assert len(run(seeds=1, total_episodes=5).runs[0].history) == 5
    assert counts == [4, 3, 1]


SCRIPT = """
import functools, gymnasium as gym, torch
from pgagents import Reinforce
from pgagents.tools.comparison.fingerprint import fingerprint
class Net(torch.nn.Linear):
    def forward(self, x): return super().forward(x) * GAIN
for GAIN in (1, 2):
    torch.manual_seed(0)
    spec = functools.partial(gym.make, gym.spec("CartPole-v1"))
    print(fingerprint([Net(4, 2), Reinforce.textbook, spec, lambda x: x in {"a", "b", "c"}]))
"""


def test_a_scripts_settings_are_known_again_in_another_process():
    first, second = (subprocess.check_output([sys.executable, "-c", SCRIPT]) for _ in range(2))
    assert first == second and len(set(first.split())) == 2


@pytest.mark.parametrize(
    "source",
    [
        "SCALE = {}\ndef setting(): return lambda reward: reward * SCALE",
        "class Base:\n def size(self): return {}\nclass setting(Base): pass",
        "class setting: _SIZE = {}",
        "class setting:\n @property\n def size(self): return {}",
        "class setting:\n @staticmethod\n def size(): return {}",
        "class setting:\n @classmethod\n def size(cls): return {}",
    ],
)
def test_an_edit_anywhere_in_a_scripts_code_changes_the_fingerprint(source):
    def digest(number):
        script = {"__name__": "__main__"}
        exec(source.format(number), script)
        return fingerprint(script["setting"])

    assert digest(1) == digest(1) != digest(2)


@pytest.mark.parametrize("form", ["id", "class", "lambda"])
@pytest.mark.parametrize("edited", ["shop", "prices"])
def test_an_edit_in_an_imported_module_changes_the_fingerprint(form, edited, monkeypatch, request):
    Path("shop.py").write_text("from prices import PRICE\nclass Shop: pass\n")
    Path("prices.py").write_text("PRICE = 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(
        gym.registry, "Shop-v0", gym.envs.registration.EnvSpec("Shop-v0", "shop:Shop")
    )
    shop = __import__("shop")
    request.addfinalizer(lambda: [sys.modules.pop(name) for name in ("shop", "prices")])
    env = {"id": "Shop-v0", "class": shop.Shop, "lambda": lambda: gym.make("Shop-v0")}[form]
    before = fingerprint(env)
    assert fingerprint(env) == before
    with Path(f"{edited}.py").open("a") as file:
        file.write("PRICE = 2\n")
    assert fingerprint(env) != before


def test_changed_code_or_data_changes_the_fingerprint():
    def schedule(rate):
        return lambda left: rate * left

    different = [
        *(schedule(1), schedule(2), lambda left: 1, lambda left: 2),
        *(Reinforce, PPO, Reinforce.textbook, ActorCritic.textbook),
        *(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), {"a": 1}, {"a": 2}),
    ]
    assert len(set(map(fingerprint, different))) == len(different)
    assert fingerprint({"a": schedule(1), "b": 2}) == fingerprint({"b": 2, "a": schedule(1)})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"settings": {"x": {"gama": 1}}}, "setting 'x'.*Did you mean 'gamma'"),
        ({"settings": {"x": "pppo"}}, "Did you mean 'PPO'"),
        ({"settings": {"x": {"seed": 1}}}, "seeds="),
        ({"settings": [PPO]}, "must be a dict"),
        ({"settings": {1: PPO, "1": PPO}}, "read the same"),
        ({"seeds": [1, 1]}, "none twice"),
        ({"seeds": 0}, "seeds"),
        ({"total_episodes": -1}, "total_episodes"),
        ({"env": gym.make("CartPole-v1")}, "an id or a function"),
        ({"env": "Nowhere-v0"}, "`Nowhere` doesn't exist"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(arguments, cause):
    with pytest.raises((TypeError, ValueError, gym.error.NameNotFound), match=cause):
        compare(**{"env": "CartPole-v1", "settings": {"a": PPO}, "folder": "out"} | arguments)
    assert not os.listdir()
