"""Finding the pictures in an observation, and the convolutions that encode them."""

from math import prod

import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents.networks.layers import orthogonal
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import Leaf

SMALLEST_SIDE = 3


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    """Two equal neighbours are the sides. Otherwise the shorter outer axis holds the channels."""
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if first != last and middle in (first, last) and middle >= SMALLEST_SIDE:
        return middle == first
    return last <= first and (last < middle or last <= 4)


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[-3:-1] if _has_channels_last(shape) else shape[-2:]


def find_pictures(codec: ObservationCodec) -> list[Leaf]:
    """The leaves shaped (H, W), (C, H, W) or (H, W, C), or stacks of the last two."""
    return [
        leaf
        for leaf in codec.leaves
        if isinstance(leaf.space, spaces.Box)
        and 2 <= len(leaf.space.shape) <= 4
        and min(_sides(leaf.space.shape)) >= SMALLEST_SIDE
    ]


class PictureEncoder(nn.Module):
    """Convolutions over one flattened picture, down to at most 8 by 8 cells."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape, self.sides, self.channels_last = shape, _sides(shape), _has_channels_last(shape)
        self.channels = channels = prod(shape) // prod(self.sides)
        sides = self.sides
        stack: list[nn.Module] = []
        while not stack or max(sides) > 8:
            stride = 4 if min(sides) >= 48 and not stack else 2 if max(sides) > 8 else 1
            kernel, width = max(3, 2 * stride - 1), 32 if stack else 16
            convolution = nn.Conv2d(channels, width, kernel, stride, padding=kernel // 2)
            stack += [orthogonal(convolution, 2**0.5), nn.ReLU()]
            channels, sides = width, tuple((side - 1) // stride + 1 for side in sides)
        self.convolutions = nn.Sequential(*stack, nn.Flatten())
        self.n_outputs = channels * prod(sides)

    def forward(self, flat: Tensor) -> Tensor:
        encoded: Tensor = self.convolutions(self.planes(flat))
        return encoded

    def planes(self, flat: Tensor) -> Tensor:
        """Shape (N, channels, height, width)."""
        pictures = flat.reshape(-1, *self.shape)
        if self.channels_last:
            pictures = pictures.movedim(-1, -3)
        return pictures.reshape(-1, self.channels, *self.sides)


class Encoder(nn.Module):
    """Encodes each picture among the features, and passes the rest through."""

    def __init__(self, codec: ObservationCodec) -> None:
        super().__init__()
        pictures = {leaf.path for leaf in find_pictures(codec)}
        self.columns = codec.columns
        self.parts = nn.ModuleList()
        self.n_outputs = 0
        for leaf in codec.leaves:
            part = PictureEncoder(leaf.space.shape) if leaf.path in pictures else nn.Identity()
            self.parts.append(part)
            self.n_outputs += part.n_outputs if isinstance(part, PictureEncoder) else leaf.width

    def forward(self, features: Tensor) -> Tensor:
        pairs = zip(self.parts, self.columns, strict=True)
        parts: list[Tensor] = [part(features[:, columns]) for part, columns in pairs]
        return torch.cat(parts, dim=1) if parts[1:] else parts[0]
