"""Which measurements a command asks for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Entry(NamedTuple):
    """One measurement in a section."""

    contender: str
    task: str
    seed: int = 0

    @classmethod
    def of(cls, row: dict) -> Entry:
        return cls(row["contender"], row["task"], row["seed"])


@dataclass(frozen=True, kw_only=True)
class Selection:
    """An empty filter lets everything through."""

    contenders: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    short: bool = False

    def wants(self, entry: Entry) -> bool:
        return (not self.contenders or entry.contender in self.contenders) and (
            not self.tasks or entry.task in self.tasks
        )

    def seeds_or(self, count: int) -> Iterable[int]:
        """The chosen seeds, or else the first ``count`` (one in a short run)."""
        return self.seeds or range(1 if self.short else count)
