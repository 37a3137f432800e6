"""The speed of each interface that users call, small and large, beside SB3 with its defaults."""

from collections.abc import Iterator

from ...isolation import in_own_process
from ...selection import Entry, Selection
from .cases import CASES

SECONDS = 2.0
SHORT_SECONDS = 0.2


def entries(selection: Selection) -> Iterator[Entry]:
    for name, case in CASES.items():
        if case.target or selection.tasks or not selection.short:
            yield from (Entry(contender, name) for contender in case.contenders)


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return {"rate": in_own_process(rate, entry, SHORT_SECONDS if short else SECONDS)}


def rate(entry: Entry, seconds: float) -> float:
    from .libraries import library_of  # Imports torch, which the main process does without.

    return CASES[entry.task].rate(library_of(entry.contender), seconds)
