"""The record that an agent keeps of each finished episode."""

from collections.abc import Iterable, Sequence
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


CSV_COLUMNS = ("episode", *Episode._fields)


def csv_line(cells: Iterable[object]) -> bytes:
    """Of names and numbers, which need no quoting."""
    return (",".join(map(str, cells)) + "\n").encode()


def recent_mean(episodes: Sequence[Episode]) -> float:
    """The mean return of the last `WINDOW` episodes, or of all if there are fewer."""
    recent = episodes[-WINDOW:]
    return sum([episode.reward for episode in recent]) / len(recent)


def has_reached(episodes: Sequence[Episode], threshold: float) -> bool:
    """Whether the recent mean is at the threshold, over a full window."""
    return len(episodes) >= WINDOW and recent_mean(episodes) >= threshold
