"""What `pip install` asks for, on each platform."""

import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.agents import ALGORITHMS

tomllib = pytest.importorskip("tomllib" if sys.version_info >= (3, 11) else "tomli")
PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("python", "system", "machine", "has_wheel"),
    [
        ("3.10", "linux", "x86_64", True),
        ("3.13", "darwin", "arm64", True),
        ("3.13", "win32", "AMD64", True),
        ("3.14", "linux", "x86_64", False),
        ("3.12", "linux", "aarch64", False),
        ("3.12", "win32", "ARM64", False),
    ],
)
def test_box2d_is_required_where_it_has_a_wheel(python, system, machine, has_wheel):
    platform = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    required = map(Requirement, PROJECT["dependencies"])
    wanted = [x for x in required if x.marker is None or x.marker.evaluate(platform)]
    assert any("box2d" in {x.name, *x.extras} for x in wanted) == has_wheel


def test_a_box2d_env_without_box2d_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(ValueError, match=r"only where it has a wheel.*pip install swig"):
        ALGORITHMS["PPO"]("LunarLander-v3")
