"""A Gymnasium `VectorEnv` whose envs live elsewhere, whatever carries the messages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate


class RemoteEnv(gym.Env[Any, Any], ABC):
    """Stands in for one env. `step` and `reset` return the answer to what was sent before."""

    has_masks = False

    @abstractmethod
    def post(self, method: str, request: bytes) -> None:
        """Ask the env's `EnvHost`, without waiting."""

    @abstractmethod
    def fetch(self) -> bytes:
        """Wait for the answer to the latest request."""

    def send(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        self.post(method, cloudpickle.dumps((args, kwargs)))

    def receive(self) -> Any:
        return cloudpickle.loads(self.fetch())

    def made(self) -> RemoteEnv:
        vars(self).update(self.receive())
        return self

    def reset(self, **_: Any) -> Any:
        return self.receive()

    def step(self, action: Any) -> Any:
        return self.receive()

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        self.send("call", "set_wrapper_attr", name, value, force=force)
        return bool(self.receive())


class RemoteVectorEnv(SyncVectorEnv):
    """It gives the same results as `SyncVectorEnv`, whose bookkeeping it inherits.

    Each call is first sent to all envs, and the base class then collects the answers one by one.
    """

    envs: list[RemoteEnv]  # type: ignore[assignment]

    def __init__(self, members: Sequence[RemoteEnv], makers: Sequence[Any], **kwargs: Any) -> None:
        for member, maker in zip(members, makers, strict=True):
            member.send("make", maker)
        super().__init__([partial(RemoteEnv.made, member) for member in members], **kwargs)
        self._is_over = np.zeros(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """Reset all envs, or those in `options["reset_mask"]`."""
        options = None if options is None else dict(options)  # the base class changes it
        own_options = options and {k: v for k, v in options.items() if k != "reset_mask"}
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        if seed is None or isinstance(seed, int):
            seed = [None if seed is None else seed + index for index in range(self.num_envs)]
        if not len(seed) == len(chosen) == self.num_envs:
            raise ValueError(f"A list of seeds or a reset_mask needs {self.num_envs} entries.")
        for index in np.flatnonzero(chosen).tolist():
            self.envs[index].send("call", "reset", seed=seed[index], options=own_options)
        result = super().reset(seed=seed, options=options)
        self._is_over[chosen] = False
        return result

    def step(self, actions: Any) -> Any:
        """Step all envs. One whose episode ended in the last step resets instead."""
        assert self.autoreset_mode is AutoresetMode.NEXT_STEP
        singly = iterate(self.action_space, actions)
        for member, action, is_over in zip(self.envs, singly, self._is_over, strict=True):
            member.send("call", *(("reset",) if is_over else ("step", action)))
        result = super().step(actions)
        self._is_over = result[2] | result[3]
        return result

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute, or the result of its method."""
        for member in self.envs:
            member.send("call", name, *args, **kwargs)
        return tuple(member.receive() for member in self.envs)

    def render(self) -> Any:
        """Each env's frame."""
        return self.call("render")
