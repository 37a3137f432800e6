"""Users' arguments as data where that is possible, and as pickles where it is not."""

import io
import warnings
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize, prune

# The only classes that a file can name.
_TORCH_CLASSES: dict[str, type] = {
    f"{prefix}.{name}": cls
    for prefix, package, base in (
        ("nn", nn, nn.Module),
        ("nn", nn.modules.linear, nn.Module),  # attention holds one that `nn` does not list
        ("optim", torch.optim, torch.optim.Optimizer),
    )
    for name, cls in vars(package).items()
    if isinstance(cls, type) and issubclass(cls, base)
}
_TORCH_NAMES = {cls: name for name, cls in _TORCH_CLASSES.items()}
_FUNCTIONS = {"relu": nn.functional.relu, "gelu": nn.functional.gelu}  # transformer layers hold one
_MODULE_INTERNALS = frozenset(vars(nn.Module()))
_RNN_CACHES = {"_flat_weights", "_flat_weight_refs"}
_COLLECTIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, OrderedDict, Counter, set, frozenset)
}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict)}  # of a defaultdict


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
        _Pickler(file := io.BytesIO()).dump(value)
        return {"pickle": np.frombuffer(file.getvalue(), np.uint8)}
    except Exception as error:
        # The run is worth more than the object, and a module's weights are saved apart from it.
        warnings.warn(
            f"{name} cannot be pickled ({error!s:.200}), so the agent is saved without it. "
            f"Pass it to load, as custom_objects={{{name!r}: ...}}.",
            stacklevel=1,
        )
        return {"pickle": None}


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, nn.Module) and parametrize.is_parametrized(value):  # torch refuses
            return _parametrized, (parametrize.type_before_parametrizations(value), vars(value))
        # A pickled tensor needs its device back, which the machine that loads it may not have.
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            moved: Any = value.detach().cpu()
            if isinstance(value, nn.Parameter):
                moved = nn.Parameter(moved, value.requires_grad)
            return moved.__reduce_ex__(self.proto)
        return super().reducer_override(value)


def _parametrized(cls: Any, attributes: dict[str, Any]) -> nn.Module:
    module: nn.Module = object.__new__(cls)
    vars(module).update(attributes)
    saved = module._modules.pop("parametrizations")
    assert isinstance(saved, nn.ModuleDict)
    for name in saved:  # stand-ins, for torch to set up the class
        module.register_buffer(name, torch.zeros(1))
        parametrize.register_parametrization(module, name, nn.Identity())
    module.parametrizations = saved
    return module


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
    if type(value) in _COLLECTIONS.values():
        items = list(value.items() if isinstance(value, dict) else value)
        return {"collection": type(value).__name__, "items": _describe(items, seen)}
    if type(value) is defaultdict and (factory := value.default_factory) in _FACTORIES.values():
        return {"defaultdict": factory.__name__, "items": _describe(dict(value), seen)}  # type: ignore[union-attr]
    if type(value) is deque:
        return {"deque": _describe(list(value), seen), "maxlen": value.maxlen}
    if type(value) is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
        return {"generator": value.bit_generator.state}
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
    tables = [attributes[name] for name in _MODULE_INTERNALS if name.endswith("hooks")]
    hooks = [hook for table in tables for hook in table.values()]
    if not all(isinstance(hook, prune.BasePruningMethod) for hook in hooks):
        raise _NeedsPickleError
    skipped = _MODULE_INTERNALS | _RNN_CACHES
    parts = {
        "pruned": [hook._tensor_name for hook in hooks],
        "attributes": {k: v for k, v in attributes.items() if k not in skipped},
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
        case {"collection": name, "items": items}:
            kind, items = _COLLECTIONS[name], _build(items)
            return kind(dict(items) if issubclass(kind, dict) else items)
        case {"defaultdict": name, "items": items}:
            return defaultdict(_FACTORIES[name], _build(items))
        case {"deque": items, "maxlen": length}:
            return deque(_build(items), length)
        case {"generator": state}:
            generator = np.random.default_rng(0)
            generator.bit_generator.state = state
            return generator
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


def _build_module(
    cls: Any, attributes: Any, parameters: Any, buffers: Any, children: Any, pruned: Any = ()
) -> Any:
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
    for name in pruned:  # every kind of pruning only applies its mask from then on
        hook = prune.Identity()
        hook._tensor_name = name
        module.register_forward_pre_hook(hook)
    return module.cpu() if isinstance(module, nn.RNNBase) else module  # which refills its caches
