"""The results file: one JSON line for each finished measurement."""

import json
from pathlib import Path
from typing import Any

KEY = ("section", "contender", "task", "seed")


class Results:
    """Lines are only ever appended, so several commands can share a file.

    A later line replaces an earlier one with the same section, contender, task and seed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, row: dict) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(row).encode() + b"\n")

    def forget(self, row: dict) -> None:
        self.add({field: row[field] for field in KEY} | {"forgotten": True})

    def select(self, **wanted: Any) -> list[dict]:
        """The current rows whose fields have the wanted values."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        latest = {tuple(map(row.get, KEY)): row for row in map(json.loads, lines)}
        return [
            row
            for row in latest.values()
            if "forgotten" not in row and all(row.get(k) == v for k, v in wanted.items())
        ]
