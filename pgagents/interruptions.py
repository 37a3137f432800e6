"""Signals that end training, but never the save that follows, nor a message to a worker."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread
from typing import Any

SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class Interruptions(ExitStack):
    """In this context each of them acts as Ctrl-C while `are_allowed`, and else is dropped."""

    are_allowed = True

    def __enter__(self) -> Interruptions:
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self.callback(signal.signal, number, signal.signal(number, self._interrupt))
        return self

    def _interrupt(self, *_: Any) -> None:
        is_winding_down = isinstance(sys.exc_info()[1], KeyboardInterrupt)
        if self.are_allowed and not is_winding_down:
            raise KeyboardInterrupt


@contextmanager
def held_back() -> Iterator[None]:
    """Their handlers run only when this context ends."""
    arrived: list[int] = []
    try:
        with ExitStack() as handlers:
            for number in SIGNALS if current_thread() is main_thread() else ():
                if callable(handler := signal.getsignal(number)):
                    handlers.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _: arrived.append(number))
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)
