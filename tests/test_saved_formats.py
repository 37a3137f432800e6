"""Files of every format stay usable. `data/make_saved_agents.py` wrote them."""

import json
from pathlib import Path

import numpy as np
import pytest

from pgagents import BaseAgent
from tests.agents import actor_weights, assert_same_run

EXPECTED = {
    index.parent / name: facts
    for index in sorted(Path(__file__).parent.glob("data/format_*/expected.json"))
    for name, facts in json.loads(index.read_text()).items()
}
each_file = pytest.mark.parametrize("path", EXPECTED, ids=lambda x: f"{x.parent.name}-{x.name}")


@each_file
def test_it_loads_predicts_the_same_and_trains_on(path):
    agent, expected = BaseAgent.load(path), EXPECTED[path]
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


@each_file
def test_it_is_not_held_back_like_a_taught_actor(path):
    assert not BaseAgent.load(path).learner.is_taught


@each_file
def test_it_is_the_same_agent_when_saved_again(path, tmp_path):
    agent = BaseAgent.load(path)
    again = BaseAgent.load(agent.save(tmp_path / "again"))
    assert_same_run(again.learn(3), agent.learn(3))
