"""Returns, TD errors and advantages, as pure functions.

The N steps of a batch lie end to end in S segments. A segment is a run of steps from one episode;
`last` (S,) holds the index of each segment's last step. `final_values` (S,) is the value of the
state after that step: 0 if the episode terminated there, the critic's estimate otherwise.
"""

import numpy as np

from pgagents.arrays import Array


def discounted_sums(terms: Array, discount: Array | float, last: Array) -> Array:
    """y_t = x_t + discount · y_{t+1} within each segment. (N,) -> (N,)."""
    sums = np.array(terms, np.float64)
    carry = np.full(len(sums), discount, np.float64)
    carry[last] = 0.0
    # Each pass doubles the number of terms in every sum, so no Python loop runs over the steps.
    reach = 1
    while carry.any():
        sums[:-reach] += carry[:-reach] * sums[reach:]
        carry[:-reach] *= carry[reach:]
        reach *= 2
    return sums


def returns_to_go(rewards: Array, gamma: float, last: Array, final_values: Array) -> Array:
    """G_t = r_{t+1} + γ G_{t+1}, with G_T the final value. (N,) -> (N,)."""
    terms = np.array(rewards, np.float64)
    terms[last] += gamma * final_values
    return discounted_sums(terms, gamma, last)


def trajectory_returns(returns: Array, last: Array) -> Array:
    """R(τ) = G_0 in place of every G_t of its segment. (N,) -> (N,)."""
    lengths = np.diff(last, prepend=-1)
    return np.repeat(returns[last - lengths + 1], lengths)


def td_errors(
    rewards: Array, values: Array, gamma: float, last: Array, final_values: Array
) -> Array:
    """δ_t = r_{t+1} + γ V(s_{t+1}) − V(s_t). (N,) -> (N,)."""
    next_values = np.empty(len(values))
    next_values[:-1] = values[1:]
    next_values[last] = final_values
    errors: Array = rewards + gamma * next_values - values
    return errors


def generalized_advantages(
    errors: Array, gamma: float, gae_lambda: float, last: Array, ratios: Array | None = None
) -> Array:
    """A_t = δ_t + γλ A_{t+1}. (N,) -> (N,).

    For steps that another policy μ played, `ratios` is π/μ, and A_{t+1} counts only by
    min(1, ratio_{t+1}), as in V-trace (Espeholt et al., 2018).
    """
    if len(last) == len(errors):  # no step has another after it
        return errors.copy()
    traces = 1.0 if ratios is None else np.minimum(1.0, np.concatenate((ratios[1:], np.ones(1))))
    return discounted_sums(errors, gamma * gae_lambda * traces, last)


def action_advantages(action_values: Array, probabilities: Array, actions: Array) -> Array:
    """Q(s,a) − Σ_b π(b|s) Q(s,b). (N, A), (N, A), (N,) -> (N,)."""
    taken = action_values[np.arange(len(actions)), actions]
    advantages: Array = taken - (probabilities * action_values).sum(axis=1)
    return advantages


def clipped_surrogate(ratios: Array, advantages: Array, clip_range: float) -> tuple[Array, Array]:
    """L = min(ρ A, clip(ρ, 1 ± ε) A), and its derivative by log π. (N,) -> (N,), (N,)."""
    plain = ratios * advantages
    clipped = ratios.clip(1 - clip_range, 1 + clip_range) * advantages
    return np.minimum(plain, clipped), np.where(plain <= clipped, plain, 0.0)


def explained_variance(values: Array, targets: Array) -> float:
    """1 − Var(target − value) / Var(target); NaN when the targets do not vary."""
    spread = targets.var()
    return float(1 - (targets - values).var() / spread) if spread > 0 else float("nan")
