"""Runs and differentiates an `nn.Module` on NumPy arrays: in NumPy if it can, else in torch."""

from pgagents.networks.network import Network
from pgagents.networks.tape import Backprop, LinearTap, Tape
from pgagents.networks.weights import Weights

__all__ = ["Backprop", "LinearTap", "Network", "Tape", "Weights"]
