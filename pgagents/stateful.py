"""How each part of an agent gives and takes its own state."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, ClassVar

from numpy.random import Generator

KEEPS_EXPERIENCE = ContextVar("keeps_experience", default=True)
"""While it is False, each part leaves out of its state whatever holds or reveals observations."""


class Stateful:
    """Saves the attributes in `saved`: plain data, arrays, generators, or parts with a state."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): _state_of(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.saved:
            part, value = getattr(self, name), state[name.lstrip("_")]
            if has_state(part):
                part.load_state_dict(value)
            elif isinstance(part, Generator):
                part.bit_generator.state = value
            else:
                setattr(self, name, value)


def has_state(value: Any) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def _state_of(part: Any) -> Any:
    if isinstance(part, Generator):
        return part.bit_generator.state
    return part.state_dict() if has_state(part) else part
