"""Step rules: how a gradient becomes a change of the weights."""

from pgagents.optim.natural import NaturalRule
from pgagents.optim.rules import BoundedRule, Probe, SgdRule, StepRule, TorchRule

__all__ = ["BoundedRule", "NaturalRule", "Probe", "SgdRule", "StepRule", "TorchRule"]
