"""The record that an agent keeps of each finished episode."""

from typing import NamedTuple

WINDOW = 100  # episodes in the recent mean return


class Episode(NamedTuple):
    """One finished episode."""

    reward: float
    """The undiscounted sum of its rewards."""
    length: int
    """Its number of steps."""
    timesteps: int
    """The agent's `num_timesteps` when it ended."""
    seconds: float
    """The time spent in `learn`, over all calls, when it ended."""
