"""A CSV row for each episode."""

import csv
import os
from pathlib import Path

from pgagents import checks
from pgagents.callbacks.base import BaseCallback
from pgagents.episode import CSV_COLUMNS, Episode


class CSVLogger(BaseCallback):
    """Writes `episode, reward, length, timesteps, seconds`. Rows already in the file are kept."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(checks.path("path", path)).expanduser()

    def _on_training_start(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lead = self._text_to_go_on_from()
        self._file = self.path.open("a", newline="", encoding="utf-8", buffering=1)
        self._file.write(lead)
        self._writer = csv.writer(self._file, lineterminator="\n")

    def _text_to_go_on_from(self) -> str:
        if not self.path.exists() or not self.path.stat().st_size:
            return ",".join(CSV_COLUMNS) + "\n"
        with self.path.open("rb") as file:
            header = file.readline(1000).decode("utf-8-sig", "replace").splitlines()[:1]
            file.seek(-1, os.SEEK_END)
            ends_in_newline = file.read() in b"\r\n"
        if tuple(next(csv.reader(header), ())) != CSV_COLUMNS:
            raise ValueError(
                f"{self.path} starts with {''.join(header)!r}, not {','.join(CSV_COLUMNS)!r}, so "
                "new rows would not match it. Log to another file."
            )
        return "" if ends_in_newline else "\n"

    def _on_episode_end(self, episode: Episode) -> None:
        self._writer.writerow((self.model.num_episodes, *episode))

    def _on_training_end(self) -> None:
        self._file.close()
