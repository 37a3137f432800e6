"""Files that are saved to be shared."""

import io

import numpy as np
import pytest
from gymnasium import spaces

from pgagents import BaseAgent
from tests.agents import actor_weights
from tests.maths.toy_envs import Drift, Recorded


def saved(agent, **options):
    agent.save(file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize("actions", [spaces.Discrete(2), spaces.Box(-1, 1, (1,))], ids=str)
def test_it_holds_no_observation_and_acts_the_same(make_variant, actions):
    env = Recorded(Drift(actions))
    agent = make_variant(env).learn(total_timesteps=203)
    whole, small = saved(agent), saved(agent, resumable=False)
    observations = np.array([step.state for step in env.steps])
    assert any(x.tobytes() in whole for x in observations)
    assert not any(x.tobytes() in small for x in observations)
    assert len(small) < len(whole) == len(saved(agent))

    loaded = BaseAgent.load(io.BytesIO(small), Drift(actions))
    for read in (lambda x: x.predict(observations)[0], lambda x: x.value(observations)):
        np.testing.assert_array_equal(read(loaded), read(agent))
    assert (actor_weights(loaded.learn(total_timesteps=40)) != actor_weights(agent)).any()
