"""A tree of plain data and arrays, as a zip of one JSON file and `.npy` files.

The JSON is `{"format": N, "contents": {...}}`. In it, `{"$array": name}` and `{"$tensor": name}`
point to a `.npy` file, `{"$tuple": [...]}` is a tuple, and `{"$dict": [[key, value], ...]}` a dict
whose keys JSON cannot hold. bfloat16 tensors are stored as float32.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from pgagents.arrays import Array
from pgagents.errors import CheckpointError
from pgagents.saving.atomic import replacing
from pgagents.saving.migrations import MIGRATIONS

FORMAT = 3
READ_BYTES = 2**20
INDEX = "pgagents.json"
MAX_BYTES = 2**33
MAX_INDEX_BYTES = 2**26

FileSource = str | os.PathLike[str] | IO[bytes]


def file_name(path: str | os.PathLike[str]) -> Path:
    """Where `save(path)` writes. The suffix is added, so `run_0.1` and `run_0.2` stay apart."""
    named = Path(path).expanduser()
    if named.name in ("", "..") or os.fspath(path).endswith(("/", os.sep)):
        raise ValueError(f"{os.fspath(path)!r} is a folder; give a file name too.")
    return named if named.suffix.lower() == ".zip" else named.with_name(named.name + ".zip")


def write(target: FileSource, contents: Mapping[str, Any]) -> Path | None:
    arrays: list[Array] = []
    index = json.dumps({"format": FORMAT, "contents": _encode(contents, arrays)}, indent=1)
    _require_within_limits(
        sum(a.nbytes + 256 for a in arrays) + len(index), len(index), "The agent"
    )
    if not isinstance(target, str | os.PathLike):
        _write_zip(_require_binary(target, "write"), index, arrays)
        return None
    path = file_name(target)
    with replacing(path) as file:
        _write_zip(file, index, arrays)
    return path


def _write_zip(file: IO[bytes], index: str, arrays: list[Array]) -> None:
    with zipfile.ZipFile(file, "w") as bundle:
        bundle.writestr(INDEX, index)
        for number, array in enumerate(arrays):
            with bundle.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(source: FileSource) -> dict[str, Any]:
    file = (
        _find(source) if isinstance(source, str | os.PathLike) else _require_binary(source, "read")
    )
    if not zipfile.is_zipfile(file):
        raise CheckpointError(
            f"{_label(source)} is empty, cut short, or not a saved agent (a whole zip file)."
        )
    with blaming(source), zipfile.ZipFile(file) as bundle:
        _require_ours(bundle, _label(source))
        index = json.loads(bundle.read(INDEX))
        if index["format"] not in (*MIGRATIONS, FORMAT):
            raise CheckpointError(
                f"{_label(source)} has format {index['format']}, and this pgagents reads up to "
                f"format {FORMAT}. If it comes from a newer release, upgrade pgagents."
            )
        contents = dict(_decode(index["contents"], cache(lambda name: _read_array(bundle, name))))
        for older in range(index["format"], FORMAT):
            MIGRATIONS[older](contents)
        return contents


@contextmanager
def blaming(source: FileSource) -> Iterator[None]:
    """Report whatever goes wrong with a file's contents as a fault of that file."""
    try:
        yield
    except CheckpointError:
        raise
    except Exception as error:
        raise CheckpointError(f"{_label(source)} is damaged or incomplete: {error!r}") from error


def _label(source: FileSource) -> str:
    return repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "The file"


def _find(path: str | os.PathLike[str]) -> Path:
    for candidate in (file_name(path), Path(path).expanduser()):
        if candidate.is_file():
            candidate.open("rb").close()  # raises if it may not be read
            return candidate
    raise FileNotFoundError(f"There is no saved agent at {str(file_name(path))!r}.")


def _require_binary(file: Any, method: str) -> IO[bytes]:
    if not hasattr(file, method) or hasattr(file, "encoding"):
        raise TypeError(f"Expected a path or a file opened in binary mode, not {file!r}.")
    return file  # type: ignore[no-any-return]


def _require_ours(bundle: zipfile.ZipFile, label: str) -> None:
    names = bundle.namelist()
    if "policy.pth" in names or "_stable_baselines3_version" in names:
        raise CheckpointError(f"{label} is a Stable-Baselines3 model; load it with that library.")
    if INDEX not in names:
        raise CheckpointError(f"{label} is not a saved pgagents agent: it has no {INDEX}.")
    members = bundle.infolist()
    total = sum(member.file_size for member in members)
    _require_within_limits(total, bundle.getinfo(INDEX).file_size, label)
    # Only unpacking would show the true size of a compressed member.
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise CheckpointError(
            f"{label} is compressed, and a saved agent never is. If you packed it yourself, pack "
            "it again without compression (zip -0)."
        )
    assert bundle.fp is not None
    if total > (size := bundle.fp.seek(0, os.SEEK_END)):
        raise CheckpointError(f"{label} is damaged: it declares {total:,} bytes and has {size:,}.")


def _require_within_limits(total: int, index: int, label: str) -> None:
    for size, limit, what in ((total, MAX_BYTES, "data"), (index, MAX_INDEX_BYTES, "JSON")):
        if size > limit:
            raise CheckpointError(f"{label} has {size:,} bytes of {what}; the limit is {limit:,}.")


def _read_array(bundle: zipfile.ZipFile, name: str) -> Array:
    with bundle.open(name) as member:
        start = member.read(10)
        shape, is_fortran, dtype = _parse(start + member.read(int.from_bytes(start[8:], "little")))
        declared = prod(max(side, 1) for side in shape) * dtype.itemsize
        _require_within_limits(declared, 0, f"The array {name}")
        size = prod(shape) * dtype.itemsize
        if dtype.hasobject or member.tell() + size != bundle.getinfo(name).file_size:
            raise ValueError(f"{name} is not an array of numbers of the size that it declares")
        data = np.empty(size, np.uint8)
        for at in range(0, size, READ_BYTES):
            data[at : at + READ_BYTES] = np.frombuffer(member.read(READ_BYTES), np.uint8)
        return np.ndarray(shape, dtype, data, order="F" if is_fortran else "C")


@lru_cache(maxsize=1024)
def _parse(header: bytes) -> Any:
    """Parsing takes longer than reading a small array, and headers repeat."""
    file = io.BytesIO(header)
    np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file)


def _encode(value: Any, arrays: list[Array]) -> Any:
    """JSON's own types stay; any other becomes `{"$kind": ...}`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encode(item, arrays) for key, item in value.items()}
        return {"$dict": [_encode(list(pair), arrays) for pair in value.items()]}
    kind = "$array"
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        kind, value = (
            "$tensor",
            (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(),
        )
    if not isinstance(value, np.ndarray):
        raise TypeError(f"Cannot save {value!r:.100}: it is not plain data or an array.")
    arrays.append(value)
    return {kind: f"arrays/{len(arrays) - 1}.npy"}


def _decode(value: Any, read_array: Any) -> Any:
    match value:
        case list():
            return [_decode(item, read_array) for item in value]
        case {"$tuple": items}:
            return tuple(_decode(items, read_array))
        case {"$dict": pairs}:
            return dict(_decode(pairs, read_array))
        case {"$array": name}:
            return read_array(name)
        case {"$tensor": name}:
            return torch.from_numpy(read_array(name))
        case dict():
            return {key: _decode(item, read_array) for key, item in value.items()}
    return value
