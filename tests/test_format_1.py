"""Files written in format 1 stay usable. `data/make_format_1.py` wrote them."""

import json
from pathlib import Path

import numpy as np
import pytest

from pgagents import BaseAgent
from tests.agents import actor_weights

FOLDER = Path(__file__).parent / "data" / "format_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_loads_predicts_the_same_and_trains_on(name):
    agent, expected = BaseAgent.load(FOLDER / name), EXPECTED[name]
    assert type(agent).__name__ == expected["class"]
    assert agent.num_timesteps == expected["timesteps"]
    assert [episode.reward for episode in agent.history] == expected["rewards"]

    observations, close = expected["observations"], {"rtol": 1e-4, "atol": 1e-5}
    np.testing.assert_allclose(agent.predict(observations, True)[0], expected["actions"], **close)
    np.testing.assert_allclose(agent.value(observations), expected["values"], **close)
    if "probabilities" in expected:
        chances = agent.action_probabilities(observations)
        np.testing.assert_allclose(chances, expected["probabilities"], **close)

    before = actor_weights(agent)
    after = actor_weights(agent.learn(4))
    assert agent.num_episodes == len(expected["rewards"]) + 4
    assert np.isfinite(after).all() and (after != before).any()
