"""Users' arguments as data where that is possible, and as pickles where it is not."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import nn

# The only classes that a file can name.
_TORCH_CLASSES: dict[str, type] = {
    f"{prefix}.{name}": cls
    for prefix, package, base in (
        ("nn", nn, nn.Module),
        ("optim", torch.optim, torch.optim.Optimizer),
    )
    for name, cls in vars(package).items()
    if isinstance(cls, type) and issubclass(cls, base)
}
_TORCH_NAMES = {cls: name for name, cls in _TORCH_CLASSES.items()}
_FUNCTIONS = {"relu": nn.functional.relu, "gelu": nn.functional.gelu}  # transformer layers hold one
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


class _NeedsPickleError(Exception):
    pass


def describe_all(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _describe_or_pickle(name, value) for name, value in arguments.items()}


def find_pickled(descriptions: Mapping[str, Any]) -> list[str]:
    return [name for name, value in descriptions.items() if _is_pickle(value)]


def find_left_out(descriptions: Mapping[str, Any]) -> list[str]:
    """Those that could not even be pickled."""
    return [name for name in find_pickled(descriptions) if descriptions[name]["pickle"] is None]


def build_all(descriptions: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments again. Pickles are run, so check `find_pickled` first."""
    return {
        name: cloudpickle.loads(value["pickle"].tobytes()) if _is_pickle(value) else _build(value)
        for name, value in descriptions.items()
    }


def _is_pickle(description: Any) -> bool:
    return isinstance(description, dict) and "pickle" in description


def _describe_or_pickle(name: str, value: Any) -> Any:
    try:
        return _describe(value, set())
    except _NeedsPickleError:
        pass
    try:
        return {"pickle": np.frombuffer(cloudpickle.dumps(_on_cpu(value)), np.uint8)}
    except Exception as error:
        # The run is worth more than the object, and a module's weights are saved apart from it.
        warnings.warn(
            f"{name} cannot be pickled ({error!s:.200}), so the agent is saved without it. "
            f"Pass it to load, as custom_objects={{{name!r}: ...}}.",
            stacklevel=1,
        )
        return {"pickle": None}


def _on_cpu(value: Any) -> Any:
    """A pickled tensor needs its device back, which the machine that loads it may not have."""
    if isinstance(value, nn.Module) and not all(p.is_cpu for p in value.parameters()):
        return deepcopy(value).cpu()
    return value


def _describe(value: Any, seen: set[int]) -> Any:
    if isinstance(value, str | int | float | np.number | np.bool_ | None):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value
    if type(value) in (list, tuple, torch.Size):
        items = [_describe(item, seen) for item in value]
        return items if type(value) is list else tuple(items)
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: _describe(item, seen) for key, item in value.items()}}
    if isinstance(value, type) and value in _TORCH_NAMES:
        return {"class": _TORCH_NAMES[value]}
    if type(value) in (nn.Parameter, torch.Tensor) and id(value) not in seen:  # not tied weights
        seen.add(id(value))
        return {"tensor": value, "trainable": value.requires_grad}
    if isinstance(value, nn.Module) and type(value) in _TORCH_NAMES:
        return _describe_module(value, seen)
    for name, function in _FUNCTIONS.items():
        if value is function:
            return {"function": name}
    raise _NeedsPickleError


def _describe_module(module: nn.Module, seen: set[int]) -> dict[str, Any]:
    attributes = vars(module)
    if any(attributes[name] for name in _MODULE_INTERNALS if name.endswith("hooks")):
        raise _NeedsPickleError
    parts = {
        "attributes": {k: v for k, v in attributes.items() if k not in _MODULE_INTERNALS},
        "parameters": dict(module._parameters),
        "buffers": dict(module._buffers),
        "children": dict(module._modules),
    }
    return {"module": _TORCH_NAMES[type(module)], "parts": _describe(parts, seen)}


def _build(description: Any) -> Any:
    match description:
        case list() | tuple():
            return type(description)(map(_build, description))
        case {"dict": items}:
            return {key: _build(item) for key, item in items.items()}
        case {"class": name}:
            return _TORCH_CLASSES[name]
        case {"function": name}:
            return _FUNCTIONS[name]
        case {"tensor": tensor, "trainable": trainable}:
            return tensor.requires_grad_(trainable)
        case {"module": name, "parts": parts}:
            return _build_module(_TORCH_CLASSES[name], **_build(parts))
        case dict():
            raise ValueError(f"unknown object {description!r:.100}")
    return description


def _build_module(cls: Any, attributes: Any, parameters: Any, buffers: Any, children: Any) -> Any:
    """Fills in the module without calling its constructor, so it holds only what the file does."""
    module = object.__new__(cls)
    nn.Module.__init__(module)
    vars(module).update({k: v for k, v in attributes.items() if k not in _MODULE_INTERNALS})
    for name, tensor in parameters.items():
        parameter = None if tensor is None else nn.Parameter(tensor.data, tensor.requires_grad)
        module.register_parameter(name, parameter)
    for name, tensor in buffers.items():
        module.register_buffer(name, tensor)
    for name, child in children.items():
        module.add_module(name, child)
    return module
