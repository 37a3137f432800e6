"""Running statistics of the observations, and the layer that scales by them."""

from collections.abc import Iterator

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents.arrays import Array
from pgagents.moments import MOST_NUMBERS, Moments
from pgagents.networks.layers import HoldsStatistics, KeepState, LstmStep, Rescale
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import Leaf

MEMORY = 20_000  # observations
OUTLIER = 50.0  # spreads from the mean; a value counts as no farther than this
ROUND_OFF = 4e-7  # a few of float32's last digits


class ObservationScaler(HoldsStatistics):
    """Keeps `rescale` at the mean and spread of the recent `Box` features.

    The numbers of a picture share one spread. Each has its own mean, which takes out a still
    background. With `adapts` off, a picture is divided by its upper bound and all else is left
    alone.
    """

    statistics = "moments"
    moments: Tensor

    def __init__(self, codec: ObservationCodec, pictures: list[Leaf], adapts: bool) -> None:
        super().__init__()
        picture_paths = {leaf.path for leaf in pictures}
        scale = np.ones(codec.n_features)
        self._is_box = np.zeros(codec.n_features, bool)
        self._bounds = np.ones(codec.n_features)
        self._pictures = []
        for leaf, columns in zip(codec.leaves, codec.columns, strict=True):
            if isinstance(leaf.space, spaces.Box):
                self._is_box[columns] = True
                sides = np.abs([leaf.space.low, leaf.space.high], dtype=np.float64)
                self._bounds[columns] = sides.max(axis=0).ravel()
            if leaf.path in picture_paths:
                self._pictures.append(columns)
                if leaf.space.dtype == np.uint8:
                    scale[columns] = 1 / max(int(leaf.space.high.max()), 1)
        self.adapts = adapts and bool(self._is_box.any())
        self.rescale = Rescale(np.zeros(codec.n_features), scale)
        self.register_buffer("moments", torch.zeros(3, codec.n_features, dtype=torch.float64))

    @property
    def count(self) -> int:
        """How many observations have been measured."""
        return int(self.moments.numpy()[0, 0])  # quicker than indexing the tensor

    def measure(self, features: Array) -> None:
        """Take in a batch of features. Nothing is scaled differently until `apply`."""
        counts, mean, variance = self.moments.numpy()
        moments = Moments(counts[0], mean, variance)
        moments.update(features if self._pictures else self._tamed(features, moments), MEMORY)
        rows = np.array([counts + len(features), moments.mean, moments.variance])
        self.moments.copy_(torch.from_numpy(rows))

    def _tamed(self, features: Array, moments: Moments) -> Array:
        """With outliers pulled in. A feature with no spread yet is judged by this batch's."""
        center, reach = moments.mean.copy(), OUTLIER * np.sqrt(moments.variance)
        if (is_new := self._is_box & (self._is_idle(center, reach / OUTLIER))).any():
            sample = features[:: 1 + features.size // MOST_NUMBERS, is_new]
            low, center[is_new], high = np.sort(sample, axis=0)[
                [len(sample) // 20, len(sample) // 2, -1 - len(sample) // 20]
            ]
            reach[is_new] = OUTLIER * (high - low)
        reach[(reach == 0) | ~self._is_box | (0 < moments.count < 100)] = np.inf
        tamed: Array = features.clip(center - reach, center + reach)
        return tamed

    def _is_idle(self, mean: Array, spread: Array) -> Array:
        """Whether each feature varies by no more than the round-off of the numbers around it."""
        usual = np.minimum(self._bounds, min(1.0, spread.max()))
        is_idle: Array = spread <= ROUND_OFF * np.maximum(np.abs(mean), usual)
        return is_idle

    def _standard(self) -> tuple[Array, Array, Array]:
        """Each feature's mean and spread, and whether it is idle."""
        _, mean, variance = self.moments.numpy().copy()
        for columns in self._pictures:
            variance[columns] = variance[columns].mean() + mean[columns].var()
        spread = np.sqrt(variance)
        return mean, spread, self._is_box & self._is_idle(mean, spread)

    def apply_to(self, readers: list[nn.Linear]) -> None:
        """Scale by the latest statistics, and change the `readers` so that their outputs stay."""
        mean, spread, is_idle = self._standard()
        rescale = self.rescale
        old_shift, old_scale = rescale.shift.cpu().double(), rescale.scale.cpu().double()
        # An idle feature gives no unit to measure it by.
        idle_unit = np.maximum(np.abs(mean), 1 / old_scale.numpy())
        rescale.shift.copy_(torch.from_numpy(mean * self._is_box))
        units = np.where(is_idle, idle_unit, spread)
        rescale.scale.copy_(torch.from_numpy(1 / np.where(self._is_box, units, 1)))
        moved = (rescale.shift.cpu() - old_shift) * old_scale
        stretch = old_scale / rescale.scale.cpu()
        for layer in readers:
            weight = layer.weight.data[:, : len(mean)]
            layer.bias.data.copy_(layer.bias.data.cpu() + weight.cpu().double() @ moved)
            weight.copy_(weight.cpu() * stretch)

    def disconnect_idle(self, readers: list[nn.Linear]) -> None:
        """No gradient would ever correct the random weights of a feature that does not move."""
        is_idle = torch.from_numpy(np.flatnonzero(self._standard()[2]))
        if len(is_idle) < self.moments.shape[1]:  # or nothing would be left to tell units apart
            for layer in readers:
                layer.weight.data[:, is_idle] = 0

    def readers(self, network: nn.Module) -> list[nn.Linear] | None:
        """The layers that read the scaled features, or None if they cannot absorb a change."""
        layers = _in_order(network)
        if not any(layer is self.rescale for layer in layers):
            return None if self.rescale in network.modules() else []
        found = []
        for layer in layers:
            linear = layer.gates if type(layer) is LstmStep else layer
            own = dict(linear.named_parameters())
            if type(linear) is not nn.Linear or own.keys() != {"weight", "bias"}:
                return None
            if not all(parameter.requires_grad for parameter in own.values()):
                return None
            found.append(linear)
            if linear is layer:  # an LSTM step also hands the features on
                return found
        return None


def _in_order(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) in (nn.Sequential, KeepState):
        for child in module.children():
            yield from _in_order(child)
    else:
        yield module
