"""A module behind the quickest backend that equals it, kept in step with the user's changes."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from operator import attrgetter

from torch import Tensor, nn

from pgagents.networks import hooks
from pgagents.networks.numpy_backend import NumpyBackend, UnknownLayerError
from pgagents.networks.torch_backend import TorchBackend
from pgagents.networks.weights import Weights

_GEOMETRY = attrgetter("stride", "padding", "dilation", "padding_mode")


class Network:
    """The child `name` of `owner`, as functions of arrays of float32 or bytes.

    `run` takes one sample or a batch. `record` takes a batch and returns a `Tape`.
    Changes to tensors in place show at once; all others show after `refresh`.
    """

    def __init__(
        self,
        owner: nn.Module,
        name: str,
        input_gradients: bool = False,
        part: Callable[[], nn.Module] | None = None,
        frozen: bool = False,
    ) -> None:
        """`part` gives the layers to run, if not all. A `frozen` one has no weights to train."""
        self._part, self._frozen = part, frozen
        self._owner, self._name, self._input_gradients = owner, name, input_gradients
        self._derive()

    def _derive(self) -> None:
        module = self._owner.get_submodule(self._name)
        self.weights = Weights(module, self._frozen)

        # Live views of everything that a user could swap, cheap enough to compare on each call.
        layers = list(module.modules())
        tables = [self._owner._modules]
        tables += [t for x in layers for t in (x._modules, x._parameters, x._buffers) if t]  # type: ignore[misc]
        self._members = [table.values() for table in tables]
        self._watch = hooks.Watch(layers)
        self._convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
        self._tensors = [*module.parameters(), *module.buffers()]
        self._kept_alive = [*chain(*self._members), *(t.detach() for t in self._tensors)]
        self._fingerprint = self._take_fingerprint()
        self._training_fingerprint = self._take_training_fingerprint()

        arguments = self._part() if self._part else module, self.weights, self._input_gradients
        has_hooks = self._watch.changes_outputs() or self._watch.changes_gradients()
        self.in_torch = TorchBackend(*arguments, has_hooks)
        backend: NumpyBackend | TorchBackend = self.in_torch
        if not has_hooks:
            with suppress(UnknownLayerError):
                backend = NumpyBackend(*arguments)
        self.is_fast = backend is not self.in_torch
        self.is_in_numpy = isinstance(backend, NumpyBackend) and not backend.convolves_in_torch
        self.run, self.record = backend.run, backend.record

    def _take_fingerprint(self) -> tuple[object, ...]:
        members = list(map(id, chain.from_iterable(self._members)))
        places = list(map(Tensor.data_ptr, self._tensors))
        geometries = list(map(_GEOMETRY, self._convolutions))
        return members, places, geometries, self._watch.changes_outputs()

    def _take_training_fingerprint(self) -> tuple[list[bool], bool]:
        return [tensor.requires_grad for tensor in self._tensors], self._watch.changes_gradients()

    def refresh(self) -> None:
        """Follow replaced layers, tensors and hooks."""
        if self._take_fingerprint() != self._fingerprint:
            self._derive()

    def refresh_for_training(self) -> None:
        """Also follow layers that were frozen or thawed, and hooks on gradients."""
        if self._take_training_fingerprint() != self._training_fingerprint:
            self._derive()
        self.refresh()
