"""Small networks run fastest, and give the same bits on any core count, on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread(torch_too: bool = True) -> Iterator[None]:
    """Limit NumPy, and torch if asked, and put both back afterwards."""
    before = torch.get_num_threads()
    try:
        if torch_too:
            torch.set_num_threads(1)
        with _blas().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(before)
