"""Fixtures that repeat a test for each kind of agent."""

import pytest

from tests.agents import ALGORITHMS, VARIANTS


@pytest.fixture(params=ALGORITHMS)
def make_agent(request):
    """Builds each of the three algorithms."""
    return ALGORITHMS[request.param]


@pytest.fixture(params=VARIANTS)
def make_variant(request):
    """Also builds the online rule and the recurrent policy."""
    return VARIANTS[request.param]
