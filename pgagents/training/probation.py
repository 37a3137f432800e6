"""Whether the first episodes in an env that may have changed show that it has.

The first 30 are compared with the 50 before them. After `set_env`, or `load` with an env that
differs, a change is a fall of three standard deviations in a rank test, or a rise above the best
earlier return by more than the returns' range. After `load` with one that looks the same, it is a
fall below the worst, by more than their range and their mean's size.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from pgagents.episode import Episode

EARLIER, LONGEST, FEWEST = 50, 30, 3  # episodes
SIGNIFICANT = 3.0  # standard deviations of the rank sum
SMOOTHING = 10  # episodes


def shows_a_change(history: Sequence[Episode], start: int, looks_different: bool) -> bool:
    """Compares the returns from episode `start` on with those before it.

    An env that looks like the earlier one may still read other data or constants. There only a
    fall that training itself does not cause counts, since a resumed run must go on exactly.
    """
    earlier, later = (
        np.array([episode.reward for episode in part])
        for part in (history[max(0, start - EARLIER) : start], history[start:])
    )
    if min(len(earlier), len(later)) < FEWEST:
        return False
    if not looks_different:
        margin = max(np.ptp(earlier), abs(earlier.mean()))
        return len(earlier) == EARLIER and bool(later.max() < earlier.min() - margin)
    if later.min() > earlier.max() + np.ptp(earlier):  # a lesser rise may just be learning
        return True
    # The test of Mann and Whitney, which the units of the rewards and their outliers leave alone.
    wins = np.sign(later[:, None] - earlier).sum()
    spread = sqrt(len(later) * len(earlier) * (len(later) + len(earlier) + 1) / 3)
    return bool(-wins > SIGNIFICANT * spread)


def when_as_good(history: Sequence[Episode], start: int, since: int) -> int:
    """The step count, from `since` on, at which the agent first scored as it has from `start`."""
    level = np.mean([episode.reward for episode in history[start:]])
    earlier = [episode for episode in history[:start] if episode.timesteps > since]
    for first in range(0, len(earlier), SMOOTHING):
        group = earlier[first : first + SMOOTHING]
        if np.median([episode.reward for episode in group]) >= level:
            return group[0].timesteps if first else since
    return history[-1].timesteps
