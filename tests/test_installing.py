"""What a user is told about a package that `pip install` leaves out."""

import sys

import pytest

from tests.agents import ALGORITHMS


def test_a_box2d_env_without_box2d_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(ValueError, match=r"pip install swig.*--no-build-isolation box2d-py"):
        ALGORITHMS["PPO"]("LunarLander-v3")
