"""Gymnasium spaces as plain data."""

from typing import Any

from gymnasium import spaces


def describe_space(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"Dict": [[key, describe_space(child)] for key, child in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [describe_space(child) for child in space.spaces]}
    if isinstance(space, spaces.Box):
        return {"Box": [space.low, space.high], "dtype": space.low.dtype.name}
    if isinstance(space, spaces.MultiDiscrete):
        return {"MultiDiscrete": space.nvec, "start": space.start}
    if isinstance(space, spaces.MultiBinary):
        return {"MultiBinary": space.n}
    return {"Discrete": int(space.n), "start": int(space.start), "dtype": space.dtype.name}


def build_space(description: dict[str, Any]) -> spaces.Space[Any]:
    match description:
        case {"Dict": pairs}:
            return spaces.Dict([(key, build_space(child)) for key, child in pairs])
        case {"Tuple": children}:
            return spaces.Tuple(map(build_space, children))
        case {"Box": [low, high], "dtype": dtype}:
            return spaces.Box(low, high, low.shape, dtype)
        case {"MultiDiscrete": counts, "start": start}:
            return spaces.MultiDiscrete(counts, counts.dtype, start=start)
        case {"MultiBinary": n}:
            return spaces.MultiBinary(n)
        case {"Discrete": n, "start": start, "dtype": "int64"}:
            return spaces.Discrete(n, start=start)
        case {"Discrete": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
    raise ValueError(f"unknown space {description!r:.100}")
