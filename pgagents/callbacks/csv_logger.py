"""A CSV row for each episode."""

import csv
import os
import re
from pathlib import Path

from pgagents import checks
from pgagents.callbacks.base import BaseCallback
from pgagents.episode import CSV_COLUMNS, Episode, csv_line

LONGEST_LINE = 1000
TORN_ROW = re.compile(rb"\d+(,[-+.e\d]*){0,3},?")  # as a crash leaves one: cells are missing


class CSVLogger(BaseCallback):
    """Writes `episode, reward, length, timesteps, seconds`. Rows already in the file are kept."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(checks.path("path", path)).expanduser()

    def _on_training_start(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lead = self._prepare_to_go_on()
        self._file = self.path.open("ab", buffering=0)
        self._append(lead)

    def _prepare_to_go_on(self) -> bytes:
        """Returns what has to come before the next row."""
        if not self.path.exists() or not self.path.stat().st_size:
            return csv_line(CSV_COLUMNS)
        with self.path.open("rb") as file:
            header = file.readline(LONGEST_LINE).decode("utf-8-sig", "replace").splitlines()[:1]
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - LONGEST_LINE))
            last = file.read().splitlines(keepends=True)[-1]
        if tuple(next(csv.reader(header), ())) != CSV_COLUMNS:
            raise ValueError(
                f"{self.path} starts with {''.join(header)!r}, not {','.join(CSV_COLUMNS)!r}, so "
                "new rows would not match it. Log to another file."
            )
        if TORN_ROW.fullmatch(last):
            os.truncate(self.path, size - len(last))
            return b""
        return b"" if last.endswith((b"\r", b"\n")) else b"\n"

    def _append(self, data: bytes) -> None:
        """All of it or none, as half a row would make the file unreadable."""
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            self._file.truncate(self._file.seek(0, os.SEEK_END) - written)
            raise

    def _on_episode_end(self, episode: Episode) -> None:
        self._append(csv_line((self.model.num_episodes, *episode)))

    def _on_training_end(self) -> None:
        self._file.close()
