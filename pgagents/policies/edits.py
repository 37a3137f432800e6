"""What a user has changed in a built policy, so that a saved agent has it too."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from torch import Tensor, nn

from pgagents.networks.hooks import gradient_hooks, layer_hooks
from pgagents.policies.base import BasePolicy

HOOKS = ".hooks"  # after a weight's name


class LayerEdits:
    """Compares a policy with how it was built. The user's `own` module is saved whole instead."""

    def __init__(self, policy: BasePolicy, own: object) -> None:
        self._policy = policy
        self._own = set(own.modules()) if isinstance(own, nn.Module) else set()
        layers = [layer for layer in policy.modules() if layer not in self._own]
        self._children = {layer: dict(layer._modules) for layer in layers}
        self._makeups = {layer: _makeup(layer) for layer in layers}
        self._attributes = {layer: deepcopy(_plain_attributes(layer)) for layer in layers}
        self._tensors = set(_tensors(policy))
        self._hooks = [
            hook for x in layers for w in _tensors(x).values() for hook in gradient_hooks(w)
        ]

    def find(self) -> dict[str, Any]:
        """By path: each outermost layer that is new or works otherwise (None for a removed one),
        each new tensor of the policy itself, and each weight's gradient hooks.
        """
        edits: dict[str, Any] = {path: x for path, x, is_edit in self._walk() if is_edit}
        edits |= {
            name: x for name, x in _tensors(self._policy).items() if name not in self._tensors
        }
        for name, weight in self._policy.named_parameters():
            if hooks := [hook for hook in gradient_hooks(weight) if hook not in self._hooks]:
                edits[name + HOOKS] = hooks
        return edits

    def find_attributes(self) -> dict[str, Any]:
        """By path, the plain attributes that have changed on the other layers."""
        kept = [(f"{path}.", layer) for path, layer, is_edit in self._walk() if not is_edit]
        return {
            prefix + name: value
            for prefix, layer in [("", self._policy), *kept]
            for name, value in _plain_attributes(layer).items()
            if (name, value) not in self._attributes[layer].items()
        }

    def _walk(self, parent: Any = None, prefix: str = "") -> Iterator[tuple[str, Any, bool]]:
        """Each path, its layer, and whether that is edited, down to the first that is."""
        parent = self._policy if parent is None else parent
        built, now = self._children[parent], parent._modules
        for name in now | built:
            child = now.get(name)
            if child is not built.get(name):
                yield prefix + name, child, True
            elif child is not None and child not in self._own:
                is_edit = _makeup(child) != self._makeups[child]
                yield prefix + name, child, is_edit
                if not is_edit:
                    yield from self._walk(child, f"{prefix}{name}.")

    def scaler_paths(self) -> list[str]:
        """Where the one layer that scales observations stands."""
        layers = self._policy.named_modules(remove_duplicate=False)
        return [path for path, layer in layers if layer is self._policy.scaler.rescale]

    def apply_attributes(self, attributes: Mapping[str, Any]) -> None:
        for path, value in attributes.items():
            layer, name = self._parent_of(path)
            if not (_is_plain(value) and _is_plain(getattr(layer, name, None))):
                raise ValueError(f"{path} is not a plain attribute")
            setattr(layer, name, value)

    def apply(self, edits: Mapping[str, Any], scaler_paths: list[str]) -> None:
        if not edits:
            return
        policy = self._policy
        device = policy.value_scale.device
        for path, edit in edits.items():
            if isinstance(edit, Tensor):
                policy.register_parameter(path, nn.Parameter(edit.to(device), edit.requires_grad))
            elif edit is None:
                delattr(*self._parent_of(path))
            elif isinstance(edit, nn.Module):
                parent, name = self._parent_of(path)
                parent.add_module(name, edit.to(device).eval())
            else:
                weight = policy.get_parameter(path.removesuffix(HOOKS))
                if all(hook in self._hooks for hook in gradient_hooks(weight)):  # or it has them
                    for hook in edit:
                        weight.register_hook(hook)  # type: ignore[no-untyped-call]
        # A copy of the scaling layer inside a new one would no longer follow the statistics.
        for parent, name in map(self._parent_of, scaler_paths):
            parent.add_module(name, policy.scaler.rescale)

    def _parent_of(self, path: str) -> tuple[nn.Module, str]:
        parent_path, _, name = path.rpartition(".")
        return self._policy.get_submodule(parent_path), name


def _tensors(layer: nn.Module) -> dict[str, Tensor]:
    return dict(layer.named_parameters(recurse=False)) | dict(layer.named_buffers(recurse=False))


def _makeup(layer: nn.Module) -> list[Any]:
    """What decides how a layer works, beside its weights' values and its plain attributes."""
    shapes = {name: tensor.shape for name, tensor in _tensors(layer).items()}
    functions = {name: value for name, value in vars(layer).items() if callable(value)}
    functions.pop("_compiled_call_impl", None)  # which computes the same
    return [type(layer), shapes, functions, layer_hooks(layer)]


def _plain_attributes(layer: nn.Module) -> dict[str, Any]:
    attributes = vars(layer).items()
    return {name: value for name, value in attributes if name != "training" and _is_plain(value)}


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | np.number | np.bool_ | None)
