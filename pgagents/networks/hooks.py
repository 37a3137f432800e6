"""Code that a user has hung into a module, and that only torch would call."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

FORWARD_TABLES = ("_forward_hooks", "_forward_pre_hooks")
BACKWARD_TABLES = ("_backward_hooks", "_backward_pre_hooks")


def layer_hooks(layer: nn.Module) -> list[Any]:
    tables = (getattr(layer, name) for name in FORWARD_TABLES + BACKWARD_TABLES)
    return [hook for table in tables for hook in table.values()]


def gradient_hooks(weight: Tensor) -> list[Any]:
    return list((weight._backward_hooks or {}).values())


class Watch:
    """Tells whether some layers have hooks, their own or global ones, or a patched `forward`."""

    def __init__(self, layers: list[nn.Module]) -> None:
        self._forward = _tables(layers, FORWARD_TABLES)
        self._backward = _tables(layers, BACKWARD_TABLES)
        self._weights = [weight for layer in layers for weight in layer.parameters(recurse=False)]
        self._attributes = [vars(layer) for layer in layers]
        self._forwards: list[tuple[Any, Any]] = [
            (kind, _own_forward(kind)) for kind in set(map(type, layers))
        ]

    def changes_outputs(self) -> bool:
        """Every `predict` asks, so this keeps to plain loops."""
        for attributes in self._attributes:
            if "forward" in attributes:
                return True
        for kind, forward in self._forwards:
            if kind.forward is not forward:
                return True
        return any(self._forward)

    def changes_gradients(self) -> bool:
        return any(self._backward) or any(map(gradient_hooks, self._weights))


def _tables(layers: list[nn.Module], names: tuple[str, ...]) -> list[dict[int, Any]]:
    own = [getattr(layer, name) for layer in layers for name in names]
    return own + [getattr(torch_module, f"_global{name}") for name in names]


def _own_forward(kind: Any) -> Any:
    """The class's `forward`, or None if another module has put its own in that place."""
    owner = next(base for base in kind.__mro__ if "forward" in vars(base))
    home = getattr(kind.forward, "__globals__", {}).get("__name__")
    return kind.forward if home == owner.__module__ else None
