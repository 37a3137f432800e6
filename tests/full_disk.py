"""Writes that fail halfway, as on a full disk."""

from contextlib import contextmanager

import pytest


@contextmanager
def files_limited_to(size):
    """The system writes what fits within `size` bytes of a file, and refuses the rest."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
