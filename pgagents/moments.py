"""Running means and variances."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.stateful import Stateful

MOST_NUMBERS = 2**22  # a larger batch, of pictures, is measured on an even sample of its rows


@dataclass
class Moments(Stateful):
    """Of a stream of numbers, or of each column of a stream of rows."""

    saved = ("count", "mean", "variance")

    count: float = 0
    mean: Any = 0.0
    variance: Any = 0.0

    def update(self, batch: Array, memory: float = inf) -> None:
        """Take in a batch. With a finite `memory`, about that many recent samples count."""
        size = len(batch)
        self.count += size
        share = min(1.0, size / min(self.count, memory))
        if size == 1:
            batch_mean, batch_variance = batch[0].astype(np.float64), 0.0
        else:
            batch = batch[:: 1 + batch.size // MOST_NUMBERS]
            size = len(batch)
            # Products with ones are several times quicker than sums down narrow columns.
            values, ones = batch.astype(np.float64), np.ones(size)
            batch_mean = ones.dot(values) / size
            values -= batch_mean
            batch_variance = ones.dot(np.square(values, out=values)) / size
        gap = batch_mean - self.mean
        self.mean = self.mean + share * gap
        self.variance = (1 - share) * (self.variance + share * gap * gap) + share * batch_variance
