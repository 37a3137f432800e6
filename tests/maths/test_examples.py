"""The examples run on a small budget, and the results that they show hold."""

import csv
import re
from statistics import fmean

import numpy as np
import pytest

from examples import (
    average_reward,
    compare_variants,
    course_exercise,
    from_a_rule_to_onnx,
    quickstart,
    short_corridor,
)
from pgagents import Reinforce

PNG = b"\x89PNG"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_quickstart(capsys):
    quickstart.main(["--episodes", "3", "--out", "agent.zip"])
    assert Reinforce.load("agent.zip").num_episodes == 3
    assert re.search(r"scores \d+\.\d ±", capsys.readouterr().out)


def test_the_course_exercise(tmp_path, capsys):
    course_exercise.main(["--episodes", "2", "--out", "out"])
    printed = capsys.readouterr().out
    for env_id in ("CartPole-v1", "LunarLander-v3"):
        rows = csv.DictReader((tmp_path / "out" / f"{env_id}.csv").read_text().splitlines())
        history = Reinforce.load(tmp_path / "out" / env_id).history
        assert len(history) == 2
        assert [(int(r["episode"]), int(r["length"]), float(r["reward"])) for r in rows] == [
            (number, episode.length, episode.reward) for number, episode in enumerate(history, 1)
        ]
        assert f"{env_id}: the loaded agent scored" in printed


def test_the_comparison_of_variants(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    compare_variants.main(["--steps", "100", "--seeds", "2", "--workers", "1", "--plot", "v.png"])
    printed = capsys.readouterr().out
    assert all(label in printed for label in compare_variants.VARIANTS)
    assert (tmp_path / "v.png").read_bytes().startswith(PNG)


def test_the_machine_is_repaired_once_it_is_worn(capsys):
    average_reward.main(["--steps", "5000"])
    chances, learned, best = (
        [float(number) for number in re.findall(r"\d\.\d+", line)]
        for line in capsys.readouterr().out.splitlines()
    )
    assert max(chances[:2]) < 0.1
    assert chances[2] > 0.8
    assert learned[0] == pytest.approx(best[0], abs=0.1)


def test_from_a_rule_to_onnx(capsys):
    runtime = pytest.importorskip("onnxruntime")
    from_a_rule_to_onnx.main(["--steps", "20000"])
    costs = map(float, re.findall(r"([\d.]+) a day", capsys.readouterr().out))
    rule, imitated, trained, doubled, fine_tuned = costs
    assert imitated == pytest.approx(rule, rel=0.05)
    assert trained < 0.95 * rule
    assert fine_tuned < 0.5 * doubled
    session, env = runtime.InferenceSession("warehouse.onnx"), from_a_rule_to_onnx.Warehouse(100)
    observation, orders = env.reset(seed=0)[0], []
    for _ in range(100):
        orders.append(session.run(["action"], {"observation": observation[None]})[0][0])
        observation = env.step(orders[-1])[0]
    assert np.mean(orders) == pytest.approx(100, rel=0.1)


def test_the_short_corridor_runs(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    short_corridor.main(["--episodes", "3", "--seeds", "2", "--plot", "c.png"])
    assert capsys.readouterr().out.count("median P(right)") == 2
    assert (tmp_path / "c.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize("right", [0.05, 0.59, 0.9])
def test_the_corridors_formula_solves_its_bellman_equations(right):
    left = 1 - right
    moves = np.array([[left, right, 0], [right, 0, left], [0, left, 0]])
    expected = np.linalg.solve(np.eye(3) - moves, -np.ones(3))[0]
    assert short_corridor.start_value(right) == pytest.approx(expected)


def test_reinforce_finds_the_corridors_random_optimum():
    shrinking = {"learning_rate": lambda remaining: 0.015 * remaining**2}
    options = shrinking | {"episodes_per_update": 20, "baseline": "mean"}
    agent = short_corridor.train(options, episodes=4000, seed=0)
    chance = short_corridor.chance_of_right(agent)
    assert chance == pytest.approx(0.59, abs=0.03)
    assert short_corridor.start_value(chance) == pytest.approx(-11.66, abs=0.05)
    assert fmean(episode.reward for episode in agent.history[-1000:]) == pytest.approx(
        -11.66, abs=1
    )


def test_a_baseline_learns_the_corridor_faster():
    plain, with_baseline = (
        [short_corridor.chance_of_right(short_corridor.train(options, 60, seed)) for seed in (0, 1)]
        for options in map(short_corridor.VARIANTS.get, ("no baseline", "baseline"))
    )
    assert min(with_baseline) > max(plain) > short_corridor.FIRST_CHANCE_OF_RIGHT
