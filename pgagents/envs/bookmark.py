"""Where an env stood when training paused, to tell whether anyone has touched it since.

If someone has, its `np_random` is put back before training goes on, provided that the env lives in
this process.
"""

from typing import Any

import gymnasium as gym
import numpy as np

MOVING = ("step", "reset", "close", "step_async", "reset_async")
FORWARDING = ("call", "env_method")  # a vector env's ways to call its envs' methods by name
COPYING = "__reduce_ex__"
WATCHED = (*MOVING, *FORWARDING, COPYING)


def random_state(env: Any) -> dict[str, Any] | None:
    """The state of the env's own generator, if it is Gymnasium's usual kind."""
    generator = getattr(env.unwrapped, "_np_random", None)
    source = getattr(generator, "bit_generator", None)
    return dict(source.state) if isinstance(source, np.random.PCG64) else None


def set_random_state(env: Any, state: dict[str, Any] | None) -> None:
    if state is not None and random_state(env) is not None:
        env.unwrapped.np_random.bit_generator.state = state


def own_attributes(env: Any) -> dict[str, Any]:
    """`vars(env)`, as it would be without any bookmark."""
    attributes = dict(vars(env))
    for name in WATCHED:
        while isinstance(wire := attributes.get(name), _Wire):
            del attributes[name]
            attributes |= wire.covered
    return attributes


class Bookmark:
    """Knows whether an env is stepped, reset or closed, by standing in for those methods.

    The stand-ins are attributes of the env objects, and the first call takes them all away.
    """

    def __init__(self, env: Any, members: list[gym.Env[Any, Any]]) -> None:
        self._members = members
        self.random_states = list(map(random_state, members))
        owners = {id(owner): owner for owner in (env, *(x.unwrapped for x in (env, *members)))}
        self.wires = [
            _Wire(self, owner, name)
            for owner in owners.values()
            for name in WATCHED
            if hasattr(type(owner), name)
        ]
        for wire in self.wires:
            wire.lay()

    def is_untouched(self) -> bool:
        # The generators also show a call through a method that was looked up earlier.
        is_as_random = self.random_states == list(map(random_state, self._members))
        return is_as_random and all(wire.is_in_place for wire in self.wires)

    def remove(self) -> None:
        for wire in self.wires:
            wire.lift()


class _Wire:
    """Stands in for one method of one object."""

    def __init__(self, bookmark: Bookmark, owner: Any, name: str) -> None:
        self.bookmark, self.owner, self.name = bookmark, owner, name
        self.covered = {name: vars(owner)[name]} if name in vars(owner) else {}
        self.__wrapped__ = getattr(owner, name)

    @property
    def is_in_place(self) -> bool:
        return vars(self.owner).get(self.name) is self

    def lay(self) -> None:
        vars(self.owner)[self.name] = self

    def lift(self) -> None:
        if self.is_in_place:
            del vars(self.owner)[self.name]
            vars(self.owner).update(self.covered)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.name == COPYING:
            return self._reduce_without_wires(*args)
        if self.name not in FORWARDING or any(name in MOVING for name in args[:1]):
            self.bookmark.remove()
        return self.__wrapped__(*args, **kwargs)

    def _reduce_without_wires(self, protocol: int) -> Any:
        """A copy that took the wires along would step the original."""
        wires = [x for x in self.bookmark.wires if x.owner is self.owner and x.is_in_place]
        for wire in wires:
            wire.lift()
        reduced = self.__wrapped__(protocol)
        self.owner.__dict__ = dict(vars(self.owner))  # `reduced` may hold the old one
        for wire in wires:
            wire.lay()
        return reduced
