"""Gymnasium spaces as flat arrays, and the action distribution for each."""

from pgagents.spaces.actions import ActionCodec
from pgagents.spaces.observations import ObservationCodec

__all__ = ["ActionCodec", "ObservationCodec"]
