"""Fixtures that repeat a test for each kind of agent."""

import multiprocessing

import pytest

from tests.agents import ALGORITHMS, ON_POLICY, VARIANTS

# Or each process of an AsyncVectorEnv would spend seconds importing these.
multiprocessing.set_forkserver_preload(["pgagents.algorithms", "stable_baselines3", "pytest"])


@pytest.fixture(params=ALGORITHMS)
def make_agent(request):
    """Builds each algorithm."""
    return ALGORITHMS[request.param]


@pytest.fixture(params=ON_POLICY)
def make_on_policy(request):
    """All but `SAC`, which has other networks and fewer action spaces."""
    return ON_POLICY[request.param]


@pytest.fixture(params=VARIANTS)
def make_variant(request):
    """Also builds the online rule and the recurrent policy."""
    return VARIANTS[request.param]
