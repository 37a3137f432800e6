"""Running statistics of the observations."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents.arrays import Array
from pgagents.moments import Moments
from pgagents.networks.layers import Rescale
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import Leaf


class ObservationScaler(nn.Module):
    """Keeps `rescale` at the mean and spread of all `Box` features seen so far.

    The numbers of a picture share one mean and spread. With `adapts` off, a picture is divided
    by its upper bound and all else is left alone.
    """

    moments: Tensor

    def __init__(self, codec: ObservationCodec, pictures: list[Leaf], adapts: bool) -> None:
        super().__init__()
        picture_paths = {leaf.path for leaf in pictures}
        scale = np.ones(codec.n_features)
        self._is_box = np.zeros(codec.n_features, bool)
        self._pictures = []
        for leaf, columns in zip(codec.leaves, codec.columns, strict=True):
            self._is_box[columns] = isinstance(leaf.space, spaces.Box)
            if leaf.path in picture_paths:
                self._pictures.append(columns)
                if leaf.space.dtype == np.uint8:
                    scale[columns] = 1 / max(int(leaf.space.high.max()), 1)
        self.adapts = adapts and bool(self._is_box.any())
        self.rescale = Rescale(np.zeros(codec.n_features), scale)
        self.register_buffer("moments", torch.zeros(3, codec.n_features, dtype=torch.float64))

    def update(self, features: Array) -> None:
        """Take in a batch of features."""
        counts, mean, variance = self.moments.cpu().numpy()
        moments = Moments(counts[0], mean, variance)
        moments.update(features)
        mean, variance = np.asarray(moments.mean), np.asarray(moments.variance)
        self.moments.copy_(torch.from_numpy(np.array([counts + len(features), mean, variance])))

        for columns in self._pictures:
            variance[columns] = variance[columns].mean() + mean[columns].var()
            mean[columns] = mean[columns].mean()
        spread, size = np.sqrt(variance), np.abs(mean)
        # A feature that has never varied gives no unit to measure it by.
        units: Array = np.where(spread > 1e-6 * size + 1e-30, spread, np.maximum(size, 1))
        rescale = self.rescale
        rescale.shift.copy_(torch.from_numpy(mean * self._is_box))
        rescale.scale.copy_(torch.from_numpy(np.where(self._is_box, 1 / units, 1)))
