"""Joining a Ray cluster, or starting a private one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from unittest.mock import patch

from pgagents.optional import require

PRIVATE_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is on every system the switch that keeps a node on loopback.
    # With it on, Ray replaces even an explicit 127.0.0.1 by the machine's outside address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def connect(address: str | None) -> ModuleType:
    """The `ray` module, connected.

    An existing connection comes first, then `address`, then `RAY_ADDRESS`. With none of them,
    Ray starts on loopback, and ends with this process.
    """
    ray = require("ray", "ray")
    if ray.is_initialized():
        return ray
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        with private_nodes():
            ray.init("local", include_dashboard=False, logging_level="warning")
    else:
        ray.init(address, logging_level="warning")
    return ray


@contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes started inside this listen on loopback alone and contact nothing outside."""
    with (
        patch.dict(os.environ, PRIVATE_SETTINGS),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # read on import
        # Ray has no option for this. Even with the dashboard and the reporting off, it starts
        # the dashboard's process, which asks cloud-metadata addresses where it is running.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield
