"""What a user's subclass of an agent holds is saved with it."""

import io
import pickle
from collections import Counter, defaultdict, deque
from copy import deepcopy
from pathlib import PurePath

import numpy as np
import pytest
import torch
from torch import nn

from pgagents import BaseAgent, Reinforce
from pgagents.errors import CheckpointError
from tests.agents import assert_same_run, weights
from tests.toy_envs import Countdown


class Predicts(nn.Linear):
    pass


class Curious(Reinforce):
    n_batches = 0

    def __init__(self, policy, env, width, **options):
        self.width = width
        super().__init__(policy, env, **options)
        self.recent, self.visits, self.totals = deque(maxlen=2), Counter(), defaultdict(float)
        self.noise, self.folder = np.random.default_rng(), PurePath("runs")
        self.predictor = Predicts(4, width)
        self.trainer = torch.optim.Adam(self.predictor.parameters())

    def train(self, batch):
        self.n_batches += 1
        self.recent.append(batch.n_steps)
        self.visits.update((int(action), "taken") for action in batch.actions)
        self.totals["reward"] += batch.rewards.sum()
        self.trainer.zero_grad()
        errors = self.predictor(torch.tensor(batch.seen.rows)).square().mean(1)
        errors.mean().backward()
        self.trainer.step()
        bonus = errors.detach().numpy() + self.noise.random() / self.n_batches
        super().train(batch._replace(rewards=batch.rewards + bonus))


def reloaded(agent, cls=BaseAgent, **options):
    agent.save(file := io.BytesIO())
    return cls.load(file, **options)


def curious():
    return Curious("MlpPolicy", "CartPole-v1", 3, episodes_per_update=1, seed=0).learn(3)


@pytest.mark.parametrize("duplicate", [reloaded, deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_it_goes_on_as_it_would_have_and_needs_no_trust(duplicate):
    agent = curious()
    twin = duplicate(agent)
    assert_same_run(twin.learn(3), agent.learn(3))
    for name in ("width", "n_batches", "recent", "visits", "totals"):
        assert getattr(twin, name) == getattr(agent, name)


def test_a_plain_attribute_is_kept():
    class Counts(Reinforce):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.count = 0

    agent = Counts("MlpPolicy", Countdown())
    agent.count = 5
    assert reloaded(agent, Counts).count == 5


def test_an_object_that_changed_is_trusted_or_passed_in():
    agent = curious()
    agent.folder /= "mine"
    with pytest.raises(CheckpointError, match="own: folder"):
        reloaded(agent)
    assert reloaded(agent, trusted=True).folder == agent.folder
    assert reloaded(agent, custom_objects={"folder": "here"}).folder == "here"


def test_what_cannot_be_pickled_is_left_to_the_constructor():
    class Logs(Reinforce):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.lines = (line for line in "ab")

    with pytest.warns(UserWarning, match="lines cannot be pickled"):
        assert list(reloaded(Logs("MlpPolicy", Countdown()), Logs).lines) == ["a", "b"]


def test_a_pickle_is_the_whole_agent(make_variant):
    agent = make_variant("CartPole-v1", n_envs=1).learn(4)
    twin, before = pickle.loads(pickle.dumps(agent)), weights(agent)
    assert twin.options == agent.options
    twin.learn(4)
    np.testing.assert_array_equal(weights(agent), before)
    assert_same_run(twin, agent.learn(4))
