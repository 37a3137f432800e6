"""Signals that end training, but never the save that follows."""

import signal
import sys
from contextlib import ExitStack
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
