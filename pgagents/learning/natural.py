"""Natural steps: the gradient times the inverse Fisher matrix, sized by KL divergence.

Each linear layer's Fisher matrix is taken as A ⊗ G, with A = E[a aᵀ] over its inputs and
G = E[g gᵀ] over back-propagated noise (Martens and Grosse, 2015). Other weights get a diagonal.
"""

from itertools import groupby
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np
import torch

from pgagents.arrays import Vector
from pgagents.learning.rules import Probe, StepRule
from pgagents.networks import LinearTap, Weights
from pgagents.networks.weights import has_kernels, library_of

WIDEST_FULL_FACTOR = 300  # a wider factor keeps only its diagonal, as inverting costs width³
# But neighbouring cells of a picture move together, so that a diagonal is a poor guide to them.
WIDEST_WITH_CONVOLUTIONS = 2100
OVERSHOOT = 2.0  # a step whose measured KL is this many times its target is shortened
UNDERSHOOT = 4.0  # and one this many times under it, as damping can make it, is lengthened


class NaturalSettings(NamedTuple):
    damping: float
    longest_step: float
    """The cap on η. It lets steps shrink as the gradient vanishes."""
    decay: float = 0.9
    refresh_every: int = 4
    momentum: float = 0.0
    """How much of the earlier gradients is added to each. It averages their noise."""


class NaturalRule(StepRule):
    """θ ← θ + η F⁻¹g, with η = √(2·kl / gᵀF⁻¹g)."""

    def __init__(self, settings: NaturalSettings) -> None:
        super().__init__()
        self.settings = settings

    def step(self, weights: Weights, gradient: Vector, size: float, probe: Probe | None) -> None:
        assert probe is not None
        settings, state = self.settings, self.state
        count = state.get("steps", 0)
        is_early = count < settings.refresh_every and count.bit_count() == 1  # steps 1, 2, 4, ...
        if count % settings.refresh_every == 0 or is_early:
            convolves = has_kernels(weights.parameters)
            widest = WIDEST_WITH_CONVOLUTIONS if convolves else WIDEST_FULL_FACTOR
            state = self._with_new_curvature(probe, widest)
        if kept := settings.momentum:
            if "gradient" in state:  # these shares leave the size of independent noise as it is
                gradient = kept * state["gradient"] + sqrt(1 - kept**2) * gradient
            state = {**state, "gradient": gradient}
        direction = self._precondition(state, gradient)
        curvature = max(float(direction.dot(gradient)), 1e-30)
        length = min(settings.longest_step, sqrt(2 * size / curvature))
        step = direction * length
        weights.add(step)
        if probe.divergence is not None:
            room = settings.longest_step / length if length else 1.0
            self._resize(weights, step, size, probe.divergence, room)
        self.state = {**state, "steps": count + 1}

    @staticmethod
    def _resize(
        weights: Weights, step: Vector, target: float, divergence: Any, room: float
    ) -> None:
        """Bring a step's measured KL near its target. It may grow once, by up to `room` times."""
        for _ in range(10):
            measured = divergence()
            if room > 1 and 0 < measured < target / UNDERSHOOT:
                factor = min(room, sqrt(target / measured))
            elif measured <= OVERSHOOT * target + 1e-6:
                break
            else:
                factor = max(0.1, sqrt(target / measured)) if measured < inf else 0.1
            weights.add(step * (factor - 1))
            step, room = step * factor, 1.0

    def _with_new_curvature(self, probe: Probe, widest: int) -> dict[str, Any]:
        """The state, with this batch's curvature blended in and the factors inverted."""
        noise = probe.fisher()
        refreshes = self.state.get("refreshes", 0) + 1
        rate = max(1 - self.settings.decay, 1 / refreshes)

        def blend(old: Any, new: Vector) -> Any:
            is_first = old is None or old.shape != new.shape  # an old file may have a diagonal
            return new if is_first else old + rate * (new - old)

        layers = {layer["weight"][0]: layer for layer in self.state.get("layers", [])}
        by_layer = sorted(noise.taps, key=lambda tap: tap.weight.start)
        for start, group in groupby(by_layer, key=lambda tap: tap.weight.start):
            taps = list(group)
            old = layers.get(start, {})
            inputs, outputs = _factors(taps, probe.samples, widest)
            inputs, outputs = blend(old.get("inputs"), inputs), blend(old.get("outputs"), outputs)
            # The damping is shared between the factors in proportion to their sizes.
            balance = sqrt((_mean_diagonal(inputs) + 1e-12) / (_mean_diagonal(outputs) + 1e-12))
            root = sqrt(self.settings.damping)
            weight, bias = taps[0].weight, taps[0].bias
            layers[start] = {
                "weight": [weight.start, weight.stop],
                "bias": bias and [bias.start, bias.stop],
                "inputs": inputs,
                "outputs": outputs,
                "inputs_inverse": _damped_inverse(inputs, root * balance),
                "outputs_inverse": _damped_inverse(outputs, root / balance),
            }
        state = {**self.state, "refreshes": refreshes, "layers": list(layers.values())}
        covered = sum(len(layer["inputs"]) * len(layer["outputs"]) for layer in layers.values())
        if covered < len(noise.gradient):
            state["diagonal"] = blend(state.get("diagonal"), noise.gradient**2 / probe.samples)
        return state

    def _precondition(self, state: dict[str, Any], gradient: Vector) -> Vector:
        """F⁻¹g. For a layer that is G⁻¹ [∇W, ∇b] A⁻¹."""
        direction: Vector = gradient / (state.get("diagonal", 0.0) + self.settings.damping)
        for layer in state["layers"]:
            left, right = layer["outputs_inverse"], layer["inputs_inverse"]
            weight, bias = slice(*layer["weight"]), layer["bias"] and slice(*layer["bias"])
            block = gradient[weight].reshape(len(left), -1)
            if bias:
                block = library_of(block).concatenate((block, gradient[bias, None]), axis=1)
            block = left @ block if left.ndim == 2 else left[:, None] * block
            block = block @ right if right.ndim == 2 else block * right
            if bias:
                block, direction[bias] = block[:, :-1], block[:, -1]
            direction[weight] = block.ravel()
        return direction


def _factors(taps: list[LinearTap], samples: int, widest: int) -> tuple[Vector, Vector]:
    """A and G of one layer. G sums over the times that a sample went through the layer."""
    library = library_of(taps[0].inputs)
    inputs = library.concatenate([tap.inputs for tap in taps])
    gradients = library.concatenate([tap.output_gradients for tap in taps])
    if taps[0].bias:
        inputs = library.concatenate((inputs, library.ones_like(inputs[:, :1])), axis=1)
    n_samples = samples * taps[0].share
    return _gram(inputs, widest) / len(inputs), _gram(gradients, widest) / n_samples


def _gram(rows: Vector, widest: int) -> Vector:
    is_full = rows.shape[1] <= widest
    return rows.T @ rows if is_full else library_of(rows).einsum("ij,ij->j", rows, rows)


def _mean_diagonal(factor: Vector) -> float:
    return float(factor.trace() if factor.ndim == 2 else factor.sum()) / len(factor)


def _damped_inverse(factor: Vector, damping: float) -> Vector:
    damping = max(damping, 1e-4 * _mean_diagonal(factor))  # above float32's rounding error
    if factor.ndim == 1:
        return 1 / (factor + damping)
    library = library_of(factor)
    damped = factor + library.diag(library.full_like(factor[0], damping))
    if len(damped) > WIDEST_FULL_FACTOR and isinstance(damped, np.ndarray):
        root, failure = torch.linalg.cholesky_ex(torch.from_numpy(damped))  # a third of the work
        if not failure:
            return torch.cholesky_inverse(root).numpy().T
    return library.linalg.inv(damped)
