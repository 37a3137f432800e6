"""Writing a file so that it is either whole or as it was.

A kill can leave the hidden `.tmp` file behind, which is safe to delete.
"""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once it is safely on disk."""
    path = path.resolve()  # write through a link instead of replacing it
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            _to_disk(file)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def replace_together(contents: Mapping[Path, bytes]) -> None:
    """Replace several files, but none before all are on disk."""
    with ExitStack() as stack:
        for path, data in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(data)
            _to_disk(file)


def _to_disk(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
