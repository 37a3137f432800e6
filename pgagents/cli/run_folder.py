"""The three files of a run: the agent, its episodes and its settings."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from pgagents.episode import CSV_COLUMNS, Episode
from pgagents.files.atomic import replacing


@dataclass
class Settings:
    """What the command line asked for."""

    env: str
    agent: str
    policy: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    stop_at_episode: int | None = None
    stop_at_timestep: int | None = None
    stop_at_return: float | None = None
    reward_threshold: float | None = None


def default_folder(env_id: str, prefix: str = "") -> Path:
    return Path("runs", prefix + re.sub(r"[^\w.-]+", "-", env_id))


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.zip"
        self.episodes = path / "episodes.csv"
        self.settings = path / "settings.json"
        self._files = self.model, self.episodes, self.settings

    @property
    def holds_a_run(self) -> bool:
        return any(file.exists() for file in self._files)

    def snapshot(self) -> dict[Path, bytes]:
        return {file: file.read_bytes() for file in self._files if file.exists()}

    def restore(self, snapshot: dict[Path, bytes]) -> None:
        for path in self._files:
            if path in snapshot:
                with replacing(path) as file:
                    file.write(snapshot[path])
            else:
                path.unlink(missing_ok=True)

    def read_settings(self) -> Settings:
        try:
            return Settings(**json.loads(self.settings.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"Cannot read {self.settings}: {error}.") from None

    def write_settings(self, settings: Settings) -> None:
        text = json.dumps(asdict(settings), indent=2) + "\n"
        with replacing(self.settings) as file:
            file.write(text.encode())

    def match_episodes(self, history: Sequence[Episode]) -> Path | None:
        """Make the CSV equal the saved agent's history, which it outruns after a crash.

        A CSV that differs is kept under another name, which is returned.
        """
        text = io.StringIO()
        rows = [(number, *episode) for number, episode in enumerate(history, 1)]
        csv.writer(text, lineterminator="\n").writerows([CSV_COLUMNS, *rows])
        wanted, backup = text.getvalue().encode(), None
        if self.episodes.exists() and self.episodes.read_bytes() != wanted:
            names = (self.path / f"episodes.{number}.csv" for number in count(1))
            backup = self.episodes.rename(next(name for name in names if not name.exists()))
        with replacing(self.episodes) as file:
            file.write(wanted)
        return backup
