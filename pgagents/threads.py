"""Small networks run fastest, and give the same bits on any core count, on one thread."""

from functools import cache
from threading import RLock, current_thread
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_lock = RLock()
_active: list[one_thread] = []


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class one_thread:
    """A context that limits NumPy, and torch if asked. Uses may nest, and overlap in threads."""

    def __init__(self, torch_too: bool = True) -> None:
        self._torch_too = torch_too
        self.thread = current_thread()

    def __enter__(self) -> None:
        with _lock:
            libraries = _blas().lib_controllers
            self.before: list[int] = [torch.get_num_threads(), *(x.num_threads for x in libraries)]
            is_nested = any(other.thread is self.thread for other in _active)
            if _active and not is_nested:  # what was just read is another thread's limit
                self.before = _active[0].before
            _active.append(self)
            if self._torch_too:
                torch.set_num_threads(1)
            for library in libraries:
                library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        self.restore()

    def restore(self) -> None:
        """Put both back. This can be repeated, should Ctrl-C cut it short."""
        with _lock:
            if self not in _active:
                return
            torch.set_num_threads(self.before[0])
            for library, count in zip(_blas().lib_controllers, self.before[1:], strict=True):
                library.set_num_threads(count)
            # threadpoolctl lets no other thread set OpenBLAS until a limit of this one has ended.
            with _blas().limit(limits=None):
                pass
            _active.remove(self)
