"""Finding the pictures in an observation, and the convolutions that encode them."""

from math import prod
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents.networks.layers import orthogonal
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import Leaf

SMALLEST_SIDE, LARGE_SIDE = 3, 48
TILE = 4  # the stride of the first convolution on a large picture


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
    """Convolutions over one flattened picture, down to at most 8 by 8 cells.

    With `in_tiles`, the first patches of a large picture do not overlap: a third of the work.
    """

    def __init__(self, shape: tuple[int, ...], in_tiles: bool) -> None:
        super().__init__()
        self.shape, self.sides, self.channels_last = shape, _sides(shape), _has_channels_last(shape)
        self.channels = channels = prod(shape) // prod(self.sides)
        sides = self.sides
        stack: list[nn.Module] = []
        while not stack or max(sides) > 8:
            stride = TILE if min(sides) >= LARGE_SIDE and not stack else 1 + (max(sides) > 8)
            kernel, width = max(3, 2 * stride - 1), 32 if stack else 16
            padding: Any = kernel // 2
            if in_tiles and stride == TILE:
                kernel, padding = TILE, tuple((-side % TILE + 1) // 2 for side in sides)
            convolution = nn.Conv2d(channels, width, kernel, stride, padding)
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

    def __init__(self, codec: ObservationCodec, in_tiles: bool) -> None:
        super().__init__()
        pictures = {leaf.path for leaf in find_pictures(codec)}
        self.columns = codec.columns
        self.parts = nn.ModuleList()
        self.n_outputs = 0
        for leaf in codec.leaves:
            is_picture = leaf.path in pictures
            part = PictureEncoder(leaf.space.shape, in_tiles) if is_picture else nn.Identity()
            self.parts.append(part)
            self.n_outputs += part.n_outputs if isinstance(part, PictureEncoder) else leaf.width

    def forward(self, features: Tensor) -> Tensor:
        pairs = zip(self.parts, self.columns, strict=True)
        parts: list[Tensor] = [part(features[:, columns]) for part, columns in pairs]
        return torch.cat(parts, dim=1) if parts[1:] else parts[0]
