"""Joining a Ray cluster, or starting a private one."""

import os
from types import ModuleType

from pgagents.extras import require

PRIVATE_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is on every system the switch that keeps a node on loopback.
    # With it on, Ray replaces even an explicit 127.0.0.1 by the machine's outside address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def connect(address: str | None) -> ModuleType:
    """The `ray` module, connected. An existing connection comes first, then `address`, then
    `RAY_ADDRESS`. With none of them, Ray starts on loopback and ends with this process.
    """
    ray = require("ray", "ray")
    if ray.is_initialized():
        return ray
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address != "local":
        ray.init(address, logging_level="warning")
        return ray
    os.environ.update(PRIVATE_SETTINGS)
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable on import
    ray.init(
        "local", include_dashboard=False, _node_ip_address="127.0.0.1", logging_level="warning"
    )
    return ray
