"""Whether a run has stopped improving, judged from the scores of its checks.

It has if all checks in the later half of the call, four at least, lie within 5% of each other and
near the best. That is 5% of the best score, or of its gain over the first check if that is less.
From 400,000 steps on, it is enough that none is 5% above the checks at a quarter of the call.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgagents.arrays import Array

TOLERANCE, FEWEST_CHECKS = 0.05, 4
PATIENCE = 400_000  # steps, where scores are too noisy to settle, or a threshold is still unmet
PATIENCE_IF_TRAINED = 100_000  # such an agent takes small steps, and moves slowly at first
CLEAR_GAIN = 3.0  # standard errors


class Check(NamedTuple):
    steps: int
    """Of training, in this call."""
    returns: Array
    """One for each seed. All checks play the same seeds."""

    @property
    def score(self) -> float:
        return float(self.returns.mean())


def tolerance(checks: Sequence[Check], came_trained: bool) -> float:
    """A difference that does not matter: small beside both the return and what was gained."""
    best = max(check.score for check in checks)
    gain = best - checks[0].score
    return TOLERANCE * (abs(best) if came_trained else min(abs(best), gain))


def has_stopped_improving(checks: Sequence[Check], came_trained: bool, is_patient: bool) -> bool:
    """Scores that have settled in the later half of the run, or gained nothing since a quarter.

    Neither counts until an untrained agent has learned something, as it may be a slow start.
    """
    steps, scores = np.array([(check.steps, check.score) for check in checks]).T
    now, best, slack = steps[-1], checks[scores.argmax()], tolerance(checks, came_trained)
    if now < (PATIENCE if is_patient else PATIENCE_IF_TRAINED * came_trained):
        return False
    if not (came_trained or is_clearly_better(best.returns, checks[0].returns, CLEAR_GAIN)):
        return False
    late, early = scores[steps >= now / 2], scores[steps <= now / 4][-FEWEST_CHECKS:]
    if len(late) >= FEWEST_CHECKS and np.ptp(late) <= slack and late.max() >= best.score - slack:
        return True
    return bool(now >= PATIENCE and len(early) and late.max() <= early.mean() + slack)


def is_clearly_better(returns: Array, others: Array, margin: float) -> bool:
    """Whether the mean gain on the same seeds is over `margin` standard errors."""
    gains = returns - others
    return bool(gains.mean() > margin * gains.std(ddof=1) / np.sqrt(len(gains)))
