"""An action space's distribution, its masks, and the way from a sample to a legal action."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from pgagents.arrays import Array
from pgagents.errors import EnvDataError
from pgagents.spaces.distributions import (
    ILLEGAL_LOGIT,
    Bernoulli,
    Categorical,
    Distribution,
    Gaussian,
    Joint,
)
from pgagents.spaces.observations import ObservationCodec
from pgagents.spaces.own_distribution import ActionDistribution
from pgagents.spaces.tree import Leaf, assemble, consecutive_slices, leaves, to_numpy

WIDEST_RANGE = 1e9  # a wider side, such as float32's largest number, stands for "unbounded"
SQUASH_REACH = 1.03  # in half ranges: a little past the bounds, which are often the best actions


class ActionCodec:
    """Turns a policy's outputs into actions of one space.

    The first `n_outputs` outputs follow the leaves in order: a logit for each choice or bit, and
    a mean, in the env's units, for each `Box` number. The log σ of each mean comes after them.
    """

    def __init__(self, space: spaces.Space[Any], own: ActionDistribution | None = None) -> None:
        self.space, self.own = space, own
        self.leaves = leaves(space, "action")
        widths = [own.n_outputs()] if own else [leaf.width for leaf in self.leaves]
        self.columns = consecutive_slices(widths)
        self.n_outputs: int = self.columns[-1].stop
        self.centers = np.zeros(self.n_outputs, np.float32)
        self.half_ranges = np.ones(self.n_outputs, np.float32)
        self.is_mean = np.zeros(self.n_outputs, bool)
        self.is_bounded = np.zeros(self.n_outputs, bool)
        self.squashes = False
        """Whether tanh bends a sample into its bounds before it is clipped."""
        self.reaches = SQUASH_REACH * self.half_ranges
        """How far from the center it bends them, at most. Change it only in place."""
        self.distribution = own or self._build_distribution()

        self.decode = self._build_decoder()
        """One sample, or a batch, as a new member of the space (or of the batched space)."""
        is_choice = [leaf.is_categorical and not own for leaf in self.leaves]
        self.mask_columns = np.flatnonzero(np.repeat(is_choice, widths))
        counts = [n for leaf in self.leaves if leaf.is_categorical for n in leaf.counts.tolist()]
        self._choice_starts = np.cumsum([0, *counts])[:-1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.space, self.own)  # its closures cannot be pickled

    def _build_distribution(self) -> Distribution:
        parts: list[Distribution] = []
        part_columns = []
        for leaf, place in zip(self.leaves, self.columns, strict=True):
            columns = np.arange(place.start, place.stop)
            if leaf.is_categorical:
                parts += [Categorical(count) for count in leaf.counts.tolist()]
                part_columns += np.split(columns, np.cumsum(leaf.counts)[:-1])
            elif isinstance(leaf.space, spaces.MultiBinary):
                parts.append(Bernoulli(leaf.size))
                part_columns.append(columns)
            else:
                log_stds = self.n_outputs + self.is_mean.sum() + np.arange(leaf.size)
                parts.append(Gaussian(leaf.size))
                part_columns.append(np.concatenate([columns, log_stds]))
                self.is_mean[place] = True
                ranges = _ranges(leaf.space)
                self.centers[place], self.half_ranges[place], self.is_bounded[place] = ranges
                self.reaches[place] = SQUASH_REACH * self.half_ranges[place]
        simple = spaces.Discrete | spaces.MultiBinary | spaces.Box
        return parts[0] if isinstance(self.space, simple) else Joint(parts, part_columns)

    def _build_decoder(self) -> Callable[[Any], Any]:
        decoders = list(map(self._leaf_decoder, self.leaves, self.columns, strict=True))
        if not self.leaves[0].path:
            return decoders[0]
        slices = consecutive_slices([leaf.size for leaf in self.leaves])
        places = [
            (..., place.start if isinstance(leaf.space, spaces.Discrete) else place)
            for leaf, place in zip(self.leaves, slices, strict=True)
        ]
        parts, space = list(zip(decoders, places, strict=True)), self.space
        return lambda x: assemble(space, iter([decode(x[place]) for decode, place in parts]))

    def _leaf_decoder(self, leaf: Leaf, place: slice) -> Callable[[Any], Any]:
        decode, is_bounded = _legalizer(leaf), self.is_bounded[place]
        if own := self.own:
            return lambda x: decode(own.to_action(torch.tensor(x)).numpy())
        if not is_bounded.any():
            return decode
        center, half_range = self.centers[place], self.half_ranges[place]
        reach = self.reaches[place]

        def squash(x: Array) -> Any:
            return np.where(is_bounded, center + reach * np.tanh((x - center) / half_range), x)

        def squash_around_zero(x: Array) -> Any:
            return reach * np.tanh(x / half_range)

        bend = squash if center.any() or not is_bounded.all() else squash_around_zero
        return lambda x: decode(bend(x) if self.squashes else x)

    def to_unit(self, samples: Array) -> Array:
        """Samples of a `Box`, squashed to lie between −1 and 1."""
        return np.asarray(np.tanh((samples - self.centers) / self.half_ranges))

    def encode(self, actions: Any) -> Array:
        """The samples that `decode` turns into this batch of actions."""
        if self.own:
            raise ValueError("With distribution=, only the agent's own draws can be learned from.")
        codec = ObservationCodec(self.space, "action")
        numbers = np.atleast_2d(codec.features(codec.pack_any(actions)))
        if self.squashes:
            bent = ((numbers - self.centers) / self.reaches).clip(-0.999, 0.999)
            unbent = np.arctanh(bent) * self.half_ranges + self.centers
            numbers = np.where(self.is_bounded, unbent, numbers)
        return np.asarray(self.distribution.mode(np.hstack([numbers, numbers[:, self.is_mean]])))

    def read_mask(self, mask: Any, batch_shape: tuple[int, ...] = ()) -> Array:
        """A new boolean array, (*batch_shape, number of choices), with True for legal."""
        if isinstance(mask, tuple) and self._has_part_for_each_choice(mask):
            mask = np.concatenate(mask, axis=-1)
        values = mask if type(mask) is np.ndarray else to_numpy(mask)
        legal = values.astype(bool)
        # Indices, or the 0 and -inf that are added to logits, would be silently misread.
        if values.dtype.itemsize > 1 and (legal != values).any():
            raise EnvDataError(
                f"An action mask must hold 1 for each legal action and 0 for the rest: {values}."
            )
        expected = (*batch_shape, len(self.mask_columns))
        if legal.shape not in (expected, expected[-1:], (1, *expected)):
            raise EnvDataError(
                f"The action mask has shape {legal.shape}, but {self.space} needs {expected}."
            )
        return legal if legal.shape == expected else np.resize(legal, expected)

    def _has_part_for_each_choice(self, mask: tuple[Any, ...]) -> bool:
        """Gymnasium's form for `MultiDiscrete`; a tuple can also hold a whole mask for each env."""
        return len(mask) > 0 and np.shape(mask[0])[-1:] not in ((), self.mask_columns.shape)

    def is_playable(self, masks: Array) -> Any:
        """Whether each mask leaves something legal in every choice."""
        if len(self._choice_starts) == 1:
            return masks[masks.argmax()] if masks.ndim == 1 else masks.any(axis=-1)
        return np.logical_or.reduceat(masks, self._choice_starts, axis=-1).all(axis=-1)

    def require_playable(self, masks: Array) -> Array:
        if not self.is_playable(masks).all():
            raise EnvDataError("The action mask is empty: it leaves no legal action.")
        return masks

    def apply_masks(self, outputs: Array, masks: Array) -> Array:
        """Outputs under which the illegal actions have probability 0."""
        if masks.shape[-1] == outputs.shape[-1]:
            return np.where(masks, outputs, ILLEGAL_LOGIT)
        masked = outputs.copy()
        masked[..., self.mask_columns] = self.apply_masks(outputs[..., self.mask_columns], masks)
        return masked


def _ranges(space: spaces.Box) -> tuple[Array, Array, Array]:
    """Each number's center and half range (±1 stands in for no bounds), and if it has both."""
    low, high = space.low.astype(np.float64).ravel(), space.high.astype(np.float64).ravel()
    reach = WIDEST_RANGE * np.clip(np.maximum(low, -high), 1, 1e100)  # more if it lies far from 0
    has_low, has_high = low > -reach, high < reach
    low = np.where(has_low, low, np.where(has_high, np.minimum(high - 2, -1), -1))
    high = np.where(has_high, high, np.maximum(low + 2, 1))
    return (low + high) / 2, np.where(high > low, (high - low) / 2, 1), has_low & has_high


def _legalizer(leaf: Leaf) -> Callable[[Any], Any]:
    """The function from a leaf's samples to its legal values."""
    space = leaf.space
    shape, dtype = space.shape, space.dtype

    def reshape(values: Any) -> Any:
        return values if len(shape) == 1 else values.reshape(values.shape[:-1] + shape)

    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return lambda x: (x.astype(np.int64) + start).astype(dtype) if x.ndim else int(x) + start
    if isinstance(space, spaces.MultiDiscrete):
        return lambda x: (reshape(x).astype(np.int64) + space.start).astype(dtype)
    if isinstance(space, spaces.MultiBinary):
        return lambda x: reshape(x).astype(dtype)
    low, high = box_limits(space)
    if dtype.kind == "f":
        return lambda x: reshape(np.minimum(np.maximum(x, low), high).astype(dtype, copy=False))
    return lambda x: reshape(np.rint(x).clip(low, high).astype(dtype))


def box_limits(space: spaces.Box) -> tuple[Array, Array]:
    """Flat bounds, as floats that convert to the space's dtype without leaving it."""
    low, high = space.low.ravel(), space.high.ravel()
    if low.dtype.kind == "f":
        largest = np.finfo(low.dtype.name).max
        return np.maximum(low, -largest), np.minimum(high, largest)
    return np.maximum(low.astype(np.float64), -(2**53)), np.minimum(high.astype(np.float64), 2**53)
