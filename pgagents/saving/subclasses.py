"""The attributes that a user's subclass of an agent adds to it.

One that is named like a parameter of the constructor is also passed to it. An env, or an object
that cannot be pickled, stays as the constructor made it.
"""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from pgagents.envs.layers import is_sb3_vec_env
from pgagents.envs.training_env import TrainingEnv
from pgagents.saving import objects
from pgagents.stateful import has_state

ENVS = (gym.Env, gym.vector.VectorEnv, TrainingEnv)


def describe(agent: Any, base_attributes: Collection[str]) -> dict[str, Any]:
    values = {
        name: value
        for name, value in vars(agent).items()
        if _is_added(type(agent), name) and name not in base_attributes
        if not (isinstance(value, ENVS) or is_sb3_vec_env(value))
        if getattr(value, "__self__", None) is not agent
    }
    states = {name: value.state_dict() for name, value in values.items() if has_state(value)}
    return {"attributes": objects.describe_all(values), "states": objects.describe_all(states)}


class Saved:
    """What `describe` wrote. A module or optimiser that the constructor builds is filled in, so
    that it stays tied to the others.
    """

    def __init__(self, cls: type, contents: Mapping[str, Any]) -> None:
        saved = contents.get("attributes", {})
        self.descriptions = {name: saved[name] for name in saved if _is_added(cls, name)}
        self.given: dict[str, Any] = {}
        """Replacements, from `custom_objects`."""
        self._states = dict(contents.get("states", {}))
        self._parameters = inspect.signature(cls).parameters.keys() - {"policy", "env"}

    def needed_to_construct(self) -> dict[str, Any]:
        """The descriptions of attributes that are named like the constructor's parameters."""
        names = self._parameters - self.given.keys()
        return {name: x for name, x in self.descriptions.items() if name in names}

    def constructor_arguments(self) -> dict[str, Any]:
        given = {name: x for name, x in self.given.items() if name in self._parameters}
        return objects.build_all(self.needed_to_construct()) | given

    def needed_by(self, agent: Any) -> dict[str, Any]:
        """The descriptions of what the newly constructed agent still lacks."""
        needed, built = {}, vars(agent)
        for name, description in self.descriptions.items():
            if name in self.given:
                continue
            if name in self._states and has_state(built.get(name)):
                needed[name] = self._states[name]
            elif name not in built or not _can_keep(name, built[name], description):
                needed[name] = description
        return needed

    def restore(self, agent: Any, base_attributes: Collection[str]) -> None:
        if not self.descriptions.keys().isdisjoint(base_attributes):
            raise ValueError("it sets an attribute of BaseAgent")
        for name, value in objects.build_all(self.needed_by(agent)).items():
            if name in self._states and has_state(vars(agent).get(name)):
                vars(agent)[name].load_state_dict(value)
            else:
                vars(agent)[name] = value
        vars(agent).update(self.given)


def _is_added(cls: Any, name: str) -> bool:
    ours = next(base for base in cls.__mro__ if base.__module__.startswith("pgagents."))
    return cls is not ours and not hasattr(ours, name) and name not in cls.saved


def _can_keep(name: str, built: Any, description: Any) -> bool:
    """Whether a pickle need not be opened: there is none (a log file), or it holds the same."""
    if not objects.find_pickled({name: description}):
        return False
    if objects.find_left_out({name: description}):
        return True
    again = objects.describe_all({name: built})
    return bool(objects.find_pickled(again)) and np.array_equal(
        again[name]["pickle"], description["pickle"]
    )
