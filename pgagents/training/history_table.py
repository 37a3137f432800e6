"""A history as an array, for saving."""

from itertools import chain

import numpy as np

from pgagents.arrays import Array
from pgagents.episode import Episode

WIDTH = len(Episode._fields)


class HistoryTable:
    """Converts each episode once, so that a checkpoint does not redo the work of all before it."""

    def __init__(self) -> None:
        self._episodes: list[Episode] = []
        self._rows = np.empty((0, WIDTH))

    def of(self, history: list[Episode]) -> Array:
        """A row for each episode."""
        episodes, self._episodes = self._episodes, []  # if interrupted, start over next time
        known = len(episodes)
        episodes += history[known:]
        if episodes != history:  # the user has edited it
            episodes, known = list(history), 0
        new = np.fromiter(chain.from_iterable(episodes[known:]), np.float64).reshape(-1, WIDTH)
        self._rows = np.concatenate([self._rows[:known], new])
        self._episodes = episodes
        return self._rows
