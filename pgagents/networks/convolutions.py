"""The fast path of `PictureEncoder`: it takes bytes, and scales them on their way in.

A single convolution, as small grids have, is a linear layer on gathered patches, in NumPy. Several
run in torch, on a few pictures at a time so that they stay in the cache.
"""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from math import ceil, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pgagents.arrays import Array
from pgagents.networks import numpy_ops as ops
from pgagents.networks.layers import Rescale
from pgagents.networks.pictures import TILE, Encoder, PictureEncoder
from pgagents.networks.tape import LinearTap
from pgagents.networks.weights import Weights, view

MAX_PATCHES = 4096  # of a convolution's inputs, for its curvature
CHUNK_NUMBERS = 2**19
FEW_PICTURES = 16  # for so few, torch takes longer to start a convolution than to compute it
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_MAY_ROUND = ContextVar("may_round", default=False)


class Rounding:
    """A context in which deep convolutions may use bfloat16, if the CPU computes in it."""

    def __init__(self, is_allowed: bool) -> None:
        self._is_allowed = is_allowed

    def __enter__(self) -> None:
        self._token = _MAY_ROUND.set(self._is_allowed and HAS_BFLOAT16)

    def __exit__(self, *_: object) -> None:
        _MAY_ROUND.reset(self._token)


def products(module: nn.Module, n_inputs: int) -> int:
    """The multiplications in the module's convolutions, for one input."""
    kinds, counts = nn.Conv1d | nn.Conv2d | nn.Conv3d, list[int]()
    if not (layers := [layer for layer in module.modules() if isinstance(layer, kinds)]):
        return 0

    def count(layer: Any, _: Any, outputs: Tensor) -> None:
        counts.append(outputs.numel() * layer.weight[0].numel())

    with ExitStack() as hooks, torch.no_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(count))
        module(torch.zeros(2, n_inputs).to(layers[0].weight))
    return sum(counts) // 2


def as_built(encoder: Encoder) -> tuple[PictureEncoder, list[nn.Conv2d]] | None:
    """The picture and its convolutions, if it is the whole observation and they are unedited."""
    picture, *others = encoder.parts
    if others or type(picture) is not PictureEncoder:
        return None
    stack: Any = list(picture.convolutions) if type(picture.convolutions) is nn.Sequential else []
    if list(map(type, stack)) != [nn.Conv2d, nn.ReLU] * max(1, len(stack) // 2) + [nn.Flatten]:
        return None
    return (picture, stack[:-1:2]) if all(map(_is_usual, stack[:-1:2])) else None


def _is_usual(layer: nn.Conv2d) -> bool:
    is_plain = (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
    return is_plain and not isinstance(layer.padding, str) and layer.bias is not None


def _unfold(layer: Any, planes: Tensor) -> Tensor:
    """A row for each patch that the layer is applied to."""
    patches = functional.unfold(
        planes, layer.kernel_size, layer.dilation, layer.padding, layer.stride
    )
    return patches.transpose(1, 2).reshape(-1, patches.shape[1])


def patch_tap(
    layer: nn.Conv2d, inputs: Callable[[slice], Tensor], by_outputs: Tensor, weights: Weights
) -> LinearTap:
    """A convolution as a linear map of each patch, on an even sample of the pictures."""
    rows = slice(None, None, ceil(by_outputs[:, 0].numel() / MAX_PATCHES))
    return LinearTap(
        weights.places[id(layer.weight)],
        weights.places.get(id(layer.bias)),
        weights.nearby(_unfold(layer, inputs(rows))),
        weights.nearby(by_outputs[rows].movedim(1, -1).reshape(-1, by_outputs.shape[1])),
        len(by_outputs[rows]) / len(by_outputs),
    )


def single(rescale: Rescale, picture: PictureEncoder, linear: ops.Linear) -> list[ops.Op]:
    shift, scale = view(rescale.shift), view(rescale.scale)
    numbered = picture.planes(torch.arange(1.0, len(shift) + 1))  # 0 is the padding
    places = _unfold(linear.module, numbered).long().numpy()
    (n_patches, patch_size), width = places.shape, len(linear.weight)

    def gather(rows: Array) -> Array:
        padded = np.zeros((*rows.shape[:-1], len(shift) + 1), np.float32)
        np.multiply(rows - shift, scale, out=padded[..., 1:])
        patches: Array = padded.take(places, axis=-1)
        return patches.reshape(-1, patch_size)

    return [ops.Op(gather), linear, ops.relu(width), _ByChannel(n_patches, width)]


class _ByChannel(ops.Op):
    """From a row for each patch to one for each picture, in the order that torch flattens in."""

    needs_batch = True

    def __init__(self, n_patches: int, width: int) -> None:
        self._shape = -1, width, n_patches
        size = n_patches * width
        super().__init__(lambda x: x.reshape(-1, n_patches, width).swapaxes(1, 2).reshape(-1, size))

    def record(self, inputs: Array) -> tuple[Array, ops.Backward]:
        def backward(gradient: Array, visits: ops.Visits) -> Array:
            return gradient.reshape(self._shape).swapaxes(1, 2).reshape(inputs.shape)

        return self.run(inputs), backward


class Convolutions(ops.Op):
    needs_batch = True

    def __init__(
        self, rescale: Rescale, picture: PictureEncoder, stack: list[nn.Conv2d], weights: Weights
    ) -> None:
        self._rescale, self._picture, self._stack, self._weights = rescale, picture, stack, weights
        self._shift, self._scale = view(rescale.shift), view(rescale.scale)
        self._chunk = max(1, int(CHUNK_NUMBERS // len(self._shift)))
        self._tiles = _Tiles(picture) if _Tiles.fit(picture, stack[0]) else None
        self._in_numpy, sides = [], picture.sides
        for layer in stack:
            self._in_numpy.append(_OnCells(layer, sides))
            sides = self._in_numpy[-1].sides
        super().__init__(self._run)

    def _run(self, rows: Array) -> Array:
        if 0 < len(rows) <= min(FEW_PICTURES, self._chunk):
            return self._run_in_numpy(rows)
        with torch.no_grad():
            chunks = self._forward(rows)
            return self._joined([outputs[-1] for outputs in chunks])

    def _run_in_numpy(self, rows: Array) -> Array:
        first, *others = self._in_numpy
        if self._tiles and rows.dtype == np.uint8:
            cells = first.of_patches(self._tiles.reader(self._shift, self._scale)(rows))
        else:
            cells = first(self._planes(rows).movedim(1, 3).numpy())
        for layer in others:
            cells = layer(cells)
        return cells.swapaxes(1, 2).reshape(len(rows), -1)

    def _forward(self, rows: Array) -> list[list[Tensor]]:
        """For each chunk, what each ReLU gives."""
        dtype = torch.bfloat16 if _MAY_ROUND.get() else torch.float32
        kernels, biases = (
            [getattr(layer, name).to(dtype) for layer in self._stack] for name in ("weight", "bias")
        )
        geometries: list[Any] = [(layer.stride, layer.padding) for layer in self._stack]
        tiles = None
        if self._tiles and rows.dtype == np.uint8:
            tiles = self._tiles.reader(self._shift, self._scale)
            kernels[0], geometries[0] = kernels[0].flatten(1)[..., None, None], ()
        chunks = []
        for start in range(0, max(1, len(rows)), self._chunk):
            part, outputs = rows[start : start + self._chunk], list[Tensor]()
            values = torch.from_numpy(tiles(part)).movedim(3, 1) if tiles else self._planes(part)
            values = values.to(dtype)
            for kernel, bias, geometry in zip(kernels, biases, geometries, strict=True):
                outputs.append(values := functional.conv2d(values, kernel, bias, *geometry).relu_())
            chunks.append(outputs if torch.is_grad_enabled() else [values])
        return chunks

    def _planes(self, rows: Array) -> Tensor:
        return self._picture.planes(torch.from_numpy(_scaled(rows, self._shift, self._scale)))

    @staticmethod
    def _joined(parts: list[Tensor]) -> Array:
        return torch.cat([part.detach() for part in parts]).flatten(1).float().numpy()

    def record(self, rows: Array) -> tuple[Array, ops.Backward]:
        with torch.enable_grad():
            outputs = list(zip(*self._forward(rows), strict=True))
        lasts = outputs[-1]
        parameters = [weight for layer in self._stack for weight in (layer.weight, layer.bias)]

        def add_gradients(by_outputs: Array, flat: Array, tapped: bool) -> list[LinearTap]:
            whole = torch.from_numpy(by_outputs).view(-1, *lasts[0].shape[1:]).to(lasts[0].dtype)
            wanted: Any = parameters + [x for layer in outputs for x in layer] * tapped
            found = torch.autograd.grad(
                lasts, wanted, torch.split(whole, self._chunk), retain_graph=True
            )
            for parameter, gradient in zip(parameters, found, strict=False):
                flat[self._weights.places[id(parameter)]] = gradient.numpy().ravel()
            return self._taps(rows, outputs, found[len(parameters) :]) if tapped else []

        def backward(gradient: Array, visits: ops.Visits) -> None:
            visits.append(lambda flat, tapped: add_gradients(gradient, flat, tapped))

        return self._joined(list(lasts)), backward

    def _taps(self, rows: Array, outputs: list[Any], gradients: Any) -> list[LinearTap]:
        def inputs_of(index: int) -> Callable[[slice], Tensor]:
            if not index:
                return lambda some: self._planes(rows[some])
            return lambda some: torch.cat(outputs[index - 1]).detach()[some].float()

        n_chunks = len(outputs[0])
        taps = []
        for index, layer in enumerate(self._stack):
            by_outputs = torch.cat(gradients[index * n_chunks :][:n_chunks])
            by_outputs *= torch.cat(outputs[index]) > 0
            taps.append(patch_tap(layer, inputs_of(index), by_outputs, self._weights))
        return taps


def _scaled(rows: Array, shift: Array, scale: Array) -> Array:
    scaled = rows.astype(np.float32)
    scaled -= shift
    scaled *= scale
    return scaled


class _OnCells:
    """A convolution and its ReLU in NumPy, on pictures shaped (N, cells, channels)."""

    def __init__(self, layer: Any, sides: tuple[int, ...]) -> None:
        self._kernel, self._bias = view(layer.weight), view(layer.bias)
        numbered = torch.arange(1.0, prod(sides) + 1).view(1, 1, *sides)  # 0 is the padding
        self._places = _unfold(layer, numbered).long().contiguous().numpy()
        geometry = zip(sides, layer.kernel_size, layer.stride, layer.padding, strict=True)
        self.sides = tuple((side + 2 * p - k) // s + 1 for side, k, s, p in geometry)

    def __call__(self, cells: Array) -> Array:
        width, channels = self._kernel.shape[:2]
        cells = cells.reshape(len(cells), -1, channels)
        padded = np.concatenate((np.zeros_like(cells[:, :1]), cells), axis=1)
        patches = padded.take(self._places, axis=1, mode="wrap")
        return self._apply(patches, self._kernel.transpose(2, 3, 1, 0).reshape(-1, width))

    def of_patches(self, patches: Array) -> Array:
        """Given each patch's numbers in the order of the kernel's."""
        return self._apply(patches, self._kernel.reshape(len(self._kernel), -1).T)

    def _apply(self, patches: Array, matrix: Array) -> Array:
        outputs = patches.reshape(-1, len(matrix)).dot(matrix).reshape(len(patches), -1)
        # Along whole pictures, as NumPy is slow on short rows.
        outputs += np.tile(self._bias, len(self._places))
        np.maximum(outputs, np.zeros_like(outputs[0]), out=outputs)
        cells: Array = outputs.reshape(len(patches), len(self._places), -1)
        return cells


class _Tiles:
    """Planes of bytes, with each tile as one cell and its pixels as channels, which lie together.

    The first convolution is then 1 by 1, and the others get the layout that CPUs are quickest on.
    """

    def __init__(self, picture: PictureEncoder) -> None:
        height, width = (side // TILE for side in picture.sides)
        self._shape = -1, height, width, picture.channels * TILE**2
        runs = np.arange(prod(picture.shape) // TILE).reshape(-1, height, TILE, width)
        self._order = runs.transpose(1, 3, 0, 2).ravel()

    @staticmethod
    def fit(picture: PictureEncoder, first: nn.Conv2d) -> bool:
        is_tiled = (first.kernel_size, first.stride, first.padding) == (*[(TILE,) * 2] * 2, (0, 0))
        return is_tiled and not picture.channels_last and not any(x % TILE for x in picture.sides)

    def _reordered(self, values: Array) -> Array:
        """A tile's rows are moved whole."""
        runs = np.ascontiguousarray(values).view(f"V{TILE * values.itemsize}")
        return runs.take(self._order, axis=-1, mode="wrap").view(values.dtype)

    def reader(self, shift: Array, scale: Array) -> Callable[[Array], Array]:
        """From rows to scaled tiles, shaped (N, height, width, channels)."""
        units = self._reordered(shift), self._reordered(scale)
        return lambda rows: _scaled(self._reordered(rows), *units).reshape(self._shape)
