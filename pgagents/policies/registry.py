"""From the `policy` argument to a built policy."""

import inspect
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from torch import nn

from pgagents import checks, sb3_names
from pgagents.policies.base import BasePolicy
from pgagents.policies.cnn import CnnPolicy
from pgagents.policies.extractor import ExtractorPolicy
from pgagents.policies.linear import LinearPolicy
from pgagents.policies.mlp import MlpLstmPolicy, MlpPolicy
from pgagents.policies.module import ModulePolicy

PolicySource = str | type[BasePolicy] | nn.Module

BUILT_IN: dict[str, type[BasePolicy]] = {
    "MlpPolicy": MlpPolicy,
    "MultiInputPolicy": MlpPolicy,
    "LinearPolicy": LinearPolicy,
    "CnnPolicy": CnnPolicy,
    "MlpLstmPolicy": MlpLstmPolicy,
}
_registered = dict(BUILT_IN)


def register_policy(name: str, cls: type[BasePolicy]) -> None:
    """Make a `BasePolicy` subclass available by name, to constructors and to `load`."""
    if not isinstance(name, str) or not _is_policy_class(cls):
        raise TypeError(f"Expected a name and a subclass of BasePolicy, not {name!r} and {cls!r}.")
    if name in BUILT_IN:
        raise ValueError(f"{name!r} is a built-in policy; choose another name.")
    _registered[name] = cls


def create_policy(
    source: PolicySource,
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
    kwargs: Mapping[str, Any],
) -> BasePolicy:
    """A policy that is ready to `assemble`."""
    arguments: list[Any] = [observation_space, action_space]
    cls: Any = source
    if isinstance(source, BasePolicy):
        raise TypeError(
            "policy is a built policy, which belongs to one agent. Pass its class, and copy the "
            "weights with agent.policy.load_state_dict(policy.state_dict())."
        )
    if isinstance(source, nn.Module):
        cls = ModulePolicy
        arguments.append(source)
    elif isinstance(source, str):
        if source not in _registered:
            raise ValueError(
                f"policy={source!r} is not known. {checks.suggestion(source, _registered)} "
                "(Add your own with register_policy.)"
            )
        cls = _registered[source]
    elif not _is_policy_class(source):
        raise TypeError(
            'policy must be a name such as "MlpPolicy", a subclass of BasePolicy, or an '
            f"instance of nn.Module, not {source!r}."
        )
    if "features_extractor_class" in kwargs and cls in (MlpPolicy, CnnPolicy):
        cls = ExtractorPolicy
    kwargs = sb3_names.accept("policy_kwargs key", kwargs, _keywords(cls, len(arguments)))
    policy: BasePolicy = cls(*arguments, **kwargs)
    return policy


def _is_policy_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BasePolicy)


def _keywords(cls: type, n_positional: int) -> list[str]:
    """The constructor's options, with those that it hands on to its bases."""
    names = []
    for base in cls.__mro__:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(base).parameters.values())
            named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
            names += [
                parameter.name
                for index, parameter in enumerate(named)
                if index >= n_positional or parameter.kind is parameter.KEYWORD_ONLY
            ]
            if not parameters or parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
                break
    return names
