"""Runs the cases in on_ray.py where they can reach nothing but loopback."""

from tests.tools.loopback import ROOT, run_isolated


def run_cases(group, tmp_path):
    cases = f"{ROOT / 'tests/tools/on_ray.py'}::{group}"
    run_isolated(
        "-m", "pytest", cases, "--tb=short", "-p", "no:cacheprovider", "--basetemp", tmp_path / "t"
    )


def test_on_two_nodes(tmp_path):
    run_cases("TestTwoNodes", tmp_path)


def test_on_a_ray_that_pgagents_starts(tmp_path):
    run_cases("TestOwnRay", tmp_path)
