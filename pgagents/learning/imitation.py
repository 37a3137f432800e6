"""Fitting the actor to demonstrations, by maximum likelihood."""

from copy import deepcopy
from math import inf
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pgagents.arrays import Array
from pgagents.envs import Observed
from pgagents.exploration.chances import log_std_floor
from pgagents.learning import defaults
from pgagents.learning.natural import NaturalRule, NaturalSettings
from pgagents.learning.rules import Probe
from pgagents.networks import Network, Tape
from pgagents.networks.unroll import unroll
from pgagents.policies import BasePolicy
from pgagents.spaces import ObservationCodec

NATURAL = NaturalSettings(damping=0.01, longest_step=0.5, decay=0.8, refresh_every=4)
FIRST_KL, LAST_KL, SHRINK = 0.05, 0.001, 0.3  # the step shrinks whenever the fit stalls
MINIBATCH, STEPS_PER_TEST, MOST_TESTS, LEAST_GAIN = 256, 25, 200, 0.003
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 2000
BOUND_SLACK = 0.001  # of the range, for round-off
SMOOTHING = 0.05  # the share of each label that is spread over all legal actions


class Demonstrations(NamedTuple):
    seen: Observed
    samples: Array
    starts: Array
    """Where each run of steps that the policy must see together begins."""

    @staticmethod
    def read(
        policy: BasePolicy, observations: Any, actions: Any, episode_starts: Any, masks: Any
    ) -> Demonstrations:
        codec = policy.action_codec
        rows = policy.observation_codec.pack_any(observations)
        if rows.ndim != 2 or not len(rows):
            raise ValueError("imitate needs a batch of observations, with a row for each step.")
        samples = codec.encode(actions)
        if len(samples) != len(rows):
            raise ValueError(f"{len(rows)} observations need as many actions, not {len(samples)}.")
        _require_within_bounds(codec.space, actions)
        legal = np.zeros((len(rows), 0), bool)
        if masks is not None and masks is not True:
            legal = codec.read_mask(masks, (len(rows),))
            n_outputs = codec.n_outputs + int(codec.is_mean.sum())
            evens = codec.apply_masks(np.zeros((len(rows), n_outputs), np.float32), legal)
            if len(wrong := np.flatnonzero(codec.distribution.log_prob(evens, samples) < -1e29)):
                raise ValueError(f"The action of step {wrong[0]} is illegal by its mask.")
        starts = np.ones(len(rows), bool)
        if episode_starts is not None and np.shape(episode_starts) != starts.shape:
            raise ValueError(f"episode_starts needs one flag for each of {len(rows)} steps.")
        if policy.state_size:
            if episode_starts is None:
                raise ValueError(
                    "A recurrent policy needs episode_starts=, with True at each episode's first "
                    "step, and the steps in their order."
                )
            starts[1:] = np.asarray(episode_starts, bool)[1:]
        states = np.zeros((len(rows), policy.state_size), np.float32)
        return Demonstrations(Observed(rows, legal, states), samples, starts)


def _require_within_bounds(space: spaces.Space[Any], actions: Any) -> None:
    """Actions in other units would be clipped, and silently teach something else."""
    codec = ObservationCodec(space, "action")
    numbers = np.atleast_2d(codec.features(codec.pack_any(actions)))
    for leaf, columns in zip(codec.leaves, codec.columns, strict=True):
        if isinstance(leaf.space, spaces.Box):
            low, high = np.array([leaf.space.low.ravel(), leaf.space.high.ravel()], np.float64)
            slack = BOUND_SLACK * np.nan_to_num(high - low, posinf=1.0)
            is_outside = (numbers[:, columns] < low - slack) | (numbers[:, columns] > high + slack)
            if len(wrong := np.flatnonzero(is_outside.any(axis=1))):
                raise ValueError(
                    f"The action of step {wrong[0]} lies outside {leaf.space}: "
                    f"{numbers[wrong[0], columns]}. Give actions in the env's units, and clip them."
                )


class Imitation:
    """Natural steps on minibatches, until the fit to held-out steps has stopped improving.

    A rule that never varies would leave the policy no noise to go on learning with. So labels are
    smoothed: choices by `SMOOTHING`, and numbers by the least σ of a taught actor.
    """

    def __init__(
        self, policy: BasePolicy, network: Network, data: Demonstrations, rng: np.random.Generator
    ) -> None:
        self._policy, self._network, self._data, self._rng = policy, network, data, rng
        self._codec, self._rule = policy.action_codec, NaturalRule(NATURAL)
        self._least_variances = np.exp(2 * log_std_floor(policy, defaults.TAUGHT_STEPS))
        self._firsts = np.flatnonzero(data.starts)
        self._lengths = np.diff(self._firsts, append=len(data.starts))

    def fit(self) -> None:
        runs, mean_length = self._rng.permutation(len(self._firsts)), self._lengths.mean()
        n_held = int(min(HELD_OUT_SHARE * len(runs), max(1, MOST_HELD_OUT / mean_length)))
        if mean_length == 1 and n_held < 20:  # too few to tell anything
            n_held = 0
        held, training = self._steps_of(runs[: n_held or None]), runs[n_held:]
        count, actor = min(len(training), int(-(-MINIBATCH // mean_length))), self._policy.actor
        size, best, weights = FIRST_KL, -inf, deepcopy(actor.state_dict())
        try:
            for _ in range(MOST_TESTS):
                for _ in range(STEPS_PER_TEST):
                    self._step(self._steps_of(self._rng.choice(training, count, False)), size)
                gain = (fit := self._likelihood(held)) - best
                if gain > 0:
                    best, weights = fit, deepcopy(actor.state_dict())
                if gain < LEAST_GAIN and (size := size * SHRINK) < LAST_KL:
                    break
        finally:
            actor.load_state_dict(weights)

    def _steps_of(self, runs: Array) -> Array:
        lengths = self._lengths[runs]
        offsets = np.repeat(self._firsts[runs] - np.cumsum(lengths) + lengths, lengths)
        return np.asarray(offsets + np.arange(len(offsets)))

    def _forward(self, steps: Array) -> tuple[Array, Tape]:
        policy, seen = self._policy, self._data.seen.select(steps)
        inputs = seen.inputs(policy.observation_codec)
        if policy.state_size:
            tape = unroll(self._network, inputs, policy.state_size, ~self._data.starts[steps])
        else:
            tape = self._network.record(inputs)
        masks = seen.masks
        return self._codec.apply_masks(tape.outputs, masks) if masks.size else tape.outputs, tape

    def _noise_terms(self, outputs: Array) -> Array:
        """What noise of the least σ adds to each squared, standardised error."""
        log_stds = outputs[:, self._codec.n_outputs :]
        return np.asarray(self._least_variances * np.exp(-2 * log_stds))

    def _likelihood(self, steps: Array) -> float:
        outputs = self._forward(steps)[0]
        log_probs = self._codec.distribution.log_prob(outputs, self._data.samples[steps])
        return float(np.mean(log_probs - self._noise_terms(outputs).sum(axis=1) / 2))

    def _step(self, steps: Array, size: float) -> None:
        distribution, (outputs, tape) = self._codec.distribution, self._forward(steps)
        by_outputs = distribution.score(outputs, self._data.samples[steps])
        by_outputs += SMOOTHING * distribution.barrier_gradient(outputs)
        by_outputs[:, self._codec.n_outputs :] += self._noise_terms(outputs)

        def fisher() -> Any:
            drawn = distribution.sample(outputs, distribution.noise(self._rng, len(steps)))
            return tape.backward(distribution.score(outputs, drawn), True)

        def divergence() -> float:
            return float(distribution.kl(outputs, self._forward(steps)[0]).mean())

        gradient = tape.backward((by_outputs / len(steps)).astype(np.float32), False).gradient
        self._rule.step(
            self._network.weights, gradient, size, Probe(len(steps), fisher, divergence)
        )
