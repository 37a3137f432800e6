"""Action distributions, as functions of a network's outputs.

Each method takes `outputs` (N, n_outputs); `sample` and `mode` also take a single row.
Gradients are by the outputs, in closed form; the network back-propagates them to its weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from math import log, pi
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgagents.arrays import Array, all_finite
from pgagents.errors import DivergenceError
from pgagents.spaces.tree import consecutive_slices

ILLEGAL_LOGIT = np.float32(-1e30)  # finite, so that 0 · log 0 comes out as 0


class Distribution(ABC):
    """π(·|s) for a batch of states."""

    noise_size: int
    action_size: int

    @abstractmethod
    def noise(self, rng: np.random.Generator, count: int) -> Array:
        """The random numbers for `count` samples; they do not depend on the outputs."""

    @abstractmethod
    def sample(self, outputs: Array, noise: Array) -> Any:
        """a ~ π."""

    @abstractmethod
    def mode(self, outputs: Array) -> Any:
        """The most likely action."""

    @abstractmethod
    def log_prob(self, outputs: Array, actions: Array) -> Any:
        """log π(a), (N,)."""

    @abstractmethod
    def score(self, outputs: Array, actions: Array) -> Any:
        """∇ log π(a), (N, n_outputs)."""

    def entropy(self, outputs: Array) -> Any:
        """H(π), (N,)."""
        return self.torch_entropy(torch.tensor(outputs)).numpy()

    @abstractmethod
    def entropy_gradient(self, outputs: Array) -> Any:
        """∇ H(π), (N, n_outputs)."""

    @abstractmethod
    def kl(self, old: Array, new: Array) -> Any:
        """KL(π_old ‖ π_new), (N,)."""

    def barrier_gradient(self, outputs: Array) -> Any:
        """∇ of the mean log π over all legal actions, (N, n_outputs). 0 unless they are few."""
        return np.zeros_like(outputs)

    def in_torch(self, outputs: Tensor) -> Any:
        """The same distribution, as torch's own."""
        raise NotImplementedError

    def torch_log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        pi = self.in_torch(outputs)
        return sum_rows(pi.log_prob(actions.reshape(pi.batch_shape + pi.event_shape)))

    def torch_entropy(self, outputs: Tensor) -> Tensor:
        return sum_rows(self.in_torch(outputs).entropy())


def sum_rows(terms: Tensor) -> Tensor:
    return terms.reshape(len(terms), -1).sum(dim=1)


def log_softmax(logits: Array) -> Array:
    # Reducing a column-major array along its short rows is several times quicker.
    logits = np.asfortranarray(logits)
    shifted = logits - logits.max(axis=-1, keepdims=True)
    log_probs: Array = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return log_probs


def _finite_log_softmax(logits: Array) -> Array:
    """For sums over all actions: a logit of −∞, which rules one out, must add 0 and not NaN."""
    log_probs: Array = np.maximum(log_softmax(logits), -1e30)
    return log_probs


class Categorical(Distribution):
    """π(a) ∝ exp(logit_a)."""

    action_size = 1

    def __init__(self, count: int) -> None:
        self.noise_size = count

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.gumbel(size=(count, self.noise_size)).astype(np.float32)

    def sample(self, outputs: Array, noise: Array) -> Any:
        return (outputs + noise).argmax(-1)

    def mode(self, outputs: Array) -> Any:
        return outputs.argmax(-1)

    def probabilities(self, outputs: Array) -> Array:
        """π(·), in the shape of `outputs`."""
        probabilities: Array = np.exp(log_softmax(outputs))
        return probabilities

    def log_prob(self, outputs: Array, actions: Array) -> Any:
        return log_softmax(outputs)[self._index(actions)]

    def score(self, outputs: Array, actions: Array) -> Any:
        score = -self.probabilities(outputs)
        score[self._index(actions)] += 1
        return score

    def entropy_gradient(self, outputs: Array) -> Any:
        log_probs = _finite_log_softmax(outputs)
        probabilities = np.exp(log_probs)
        terms = probabilities * log_probs
        return probabilities * terms.sum(axis=1, keepdims=True) - terms

    def kl(self, old: Array, new: Array) -> Any:
        log_probs = _finite_log_softmax(old)
        return (np.exp(log_probs) * (log_probs - _finite_log_softmax(new))).sum(axis=1)

    def barrier_gradient(self, outputs: Array) -> Any:
        is_legal = (outputs > ILLEGAL_LOGIT).astype(np.float32)
        return is_legal / is_legal.sum(axis=1, keepdims=True) - self.probabilities(outputs)

    def in_torch(self, outputs: Tensor) -> Any:
        return torch.distributions.Categorical(logits=outputs, validate_args=False)

    @staticmethod
    def _index(actions: Array) -> tuple[Array, Array]:
        return np.arange(len(actions)), actions.ravel().astype(np.intp, copy=False)


def _log_sigmoid(logits: Array) -> Any:
    return -np.logaddexp(0, -logits)


class Bernoulli(Distribution):
    """Independent bits, each 1 with probability sigmoid(logit)."""

    def __init__(self, size: int) -> None:
        self.noise_size = self.action_size = size

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.logistic(size=(count, self.noise_size)).astype(np.float32)

    def sample(self, outputs: Array, noise: Array) -> Any:
        return self.mode(outputs + noise)

    def mode(self, outputs: Array) -> Any:
        return (outputs > 0).astype(np.float32)

    def log_prob(self, outputs: Array, actions: Array) -> Any:
        return _log_sigmoid((2 * actions - 1) * outputs).sum(axis=1)

    def score(self, outputs: Array, actions: Array) -> Any:
        return actions - np.exp(_log_sigmoid(outputs))

    def entropy_gradient(self, outputs: Array) -> Any:
        return -outputs * np.exp(_log_sigmoid(outputs) + _log_sigmoid(-outputs))

    def kl(self, old: Array, new: Array) -> Any:
        return self._cross_entropy(old, new) - self._cross_entropy(old, old)

    def barrier_gradient(self, outputs: Array) -> Any:
        return 0.5 - np.exp(_log_sigmoid(outputs))

    def in_torch(self, outputs: Tensor) -> Any:
        return torch.distributions.Bernoulli(logits=outputs, validate_args=False)

    @staticmethod
    def _cross_entropy(old: Array, new: Array) -> Any:
        ones = np.exp(_log_sigmoid(old))
        return -(ones * _log_sigmoid(new) + (1 - ones) * _log_sigmoid(-new)).sum(axis=1)


class Gaussian(Distribution):
    """Independent normal numbers. The outputs are the means, then the log σ's."""

    def __init__(self, size: int) -> None:
        self.noise_size = self.action_size = size

    def _split(self, outputs: Array) -> tuple[Array, Array]:
        return outputs[..., : self.action_size], outputs[..., self.action_size :]

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.noise_size), np.float32)

    def sample(self, outputs: Array, noise: Array) -> Any:
        mean, log_std = self._split(outputs)
        actions = mean + np.exp(log_std) * noise
        if not all_finite(actions):
            raise DivergenceError("The policy drew an action that is NaN or infinite")
        return actions

    def mode(self, outputs: Array) -> Any:
        return outputs[..., : self.action_size]

    def log_prob(self, outputs: Array, actions: Array) -> Any:
        mean, log_std = self._split(outputs)
        deviation = (actions - mean) * np.exp(-log_std)
        return -(deviation**2 / 2 + log_std + log(2 * pi) / 2).sum(axis=1)

    def score(self, outputs: Array, actions: Array) -> Any:
        mean, log_std = self._split(outputs)
        precision = np.exp(-log_std)
        deviation = (actions - mean) * precision
        return np.concatenate([deviation * precision, deviation**2 - 1], axis=1)

    def entropy_gradient(self, outputs: Array) -> Any:
        gradient = np.zeros_like(outputs)
        gradient[:, self.action_size :] = 1
        return gradient

    def kl(self, old: Array, new: Array) -> Any:
        (old_mean, old_log_std), (new_mean, new_log_std) = self._split(old), self._split(new)
        shrink = old_log_std - new_log_std
        shift = (new_mean - old_mean) * np.exp(-new_log_std)
        return ((np.expm1(2 * shrink) + shift**2) / 2 - shrink).sum(axis=1)

    def in_torch(self, outputs: Tensor) -> Any:
        mean, log_std = outputs.chunk(2, dim=1)
        return torch.distributions.Normal(mean, log_std.exp(), validate_args=False)


class Joint(Distribution):
    """Independent parts. Each reads its own columns of the outputs; actions lie end to end."""

    def __init__(self, parts: list[Distribution], columns: list[Array]) -> None:
        self._parts = list(zip(parts, columns, strict=True))
        self._noise_slices = consecutive_slices([part.noise_size for part in parts])
        self._action_slices = consecutive_slices([part.action_size for part in parts])
        self.noise_size = self._noise_slices[-1].stop
        self.action_size = self._action_slices[-1].stop

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return np.concatenate([part.noise(rng, count) for part, _ in self._parts], axis=1)

    def sample(self, outputs: Array, noise: Array) -> Any:
        pieces = self._pieces(outputs, noise, self._noise_slices)
        return self._stack(outputs, [part.sample(own, draw) for part, own, draw in pieces])

    def mode(self, outputs: Array) -> Any:
        return self._stack(outputs, [part.mode(outputs[..., own]) for part, own in self._parts])

    def log_prob(self, outputs: Array, actions: Array) -> Any:
        pieces = self._pieces(outputs, actions, self._action_slices)
        return sum(part.log_prob(own, taken) for part, own, taken in pieces)

    def score(self, outputs: Array, actions: Array) -> Any:
        pieces = self._pieces(outputs, actions, self._action_slices)
        return self._scatter(outputs, [part.score(own, taken) for part, own, taken in pieces])

    def entropy_gradient(self, outputs: Array) -> Any:
        gradients = [part.entropy_gradient(outputs[:, own]) for part, own in self._parts]
        return self._scatter(outputs, gradients)

    def kl(self, old: Array, new: Array) -> Any:
        return sum(part.kl(old[:, own], new[:, own]) for part, own in self._parts)

    def barrier_gradient(self, outputs: Array) -> Any:
        gradients = [part.barrier_gradient(outputs[:, own]) for part, own in self._parts]
        return self._scatter(outputs, gradients)

    def torch_log_prob(self, outputs: Tensor, actions: Tensor) -> Any:
        pieces = self._pieces(outputs, actions, self._action_slices)
        return sum(part.torch_log_prob(own, taken) for part, own, taken in pieces)

    def torch_entropy(self, outputs: Tensor) -> Any:
        return sum(part.torch_entropy(outputs[:, own]) for part, own in self._parts)

    def _pieces(self, outputs: Any, other: Any, slices: list[slice]) -> Iterator[Any]:
        for (part, columns), place in zip(self._parts, slices, strict=True):
            yield part, outputs[..., columns], other[..., place]

    def _stack(self, outputs: Array, actions: list[Any]) -> Array:
        shape = outputs.shape[:-1]
        columns = [
            action.reshape(*shape, part.action_size)
            for action, (part, _) in zip(actions, self._parts, strict=True)
        ]
        stacked: Array = np.concatenate(columns, axis=-1, dtype=np.float32)
        return stacked

    def _scatter(self, outputs: Array, gradients: list[Array]) -> Array:
        whole = np.empty_like(outputs)
        for (_, columns), gradient in zip(self._parts, gradients, strict=True):
            whole[:, columns] = gradient
        return whole
