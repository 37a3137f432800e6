"""The three files of a run: the agent, its episodes and its settings."""

import ast
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pgagents.episode import CSV_COLUMNS, Episode, csv_line
from pgagents.saving.atomic import replace_together

LITERAL = "$python"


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
    run_id: str | None = None
    wrappers: list[str] = field(default_factory=list)

    def wrappers_for(self, given: list[str], trusted: bool) -> list[str]:
        """Those on the command line, or else the run's own, which only trust lets us import."""
        if self.wrappers and not (given or trusted):
            raise ValueError(
                f"The run's env is wrapped in {', '.join(self.wrappers)}. Importing that can run "
                "any code. To allow it, add --trusted."
            )
        return given or self.wrappers

    def belong_to(self, run_id: str) -> bool:
        return self.run_id in (None, run_id)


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

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from training here. The lock ends with its process at the latest."""
        missing = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise FileExistsError(
                f"Another process is training in {self.path}. Wait for it, or add --out FOLDER."
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it on release instead
                os.unlink(lock.lock_file)
            lock.release()
            with suppress(OSError):  # they hold a run
                for folder in missing:
                    folder.rmdir()

    def read_settings(self) -> Settings:
        try:
            return Settings(**json.loads(self.settings.read_bytes(), object_hook=_from_json))
        except (ValueError, TypeError, SyntaxError) as error:
            raise ValueError(f"Cannot read {self.settings}: {error}.") from None

    def write(
        self, model: bytes, history: Sequence[Episode], settings: Settings, keeps_log: bool
    ) -> Path | None:
        """Replace all three files, or none.

        After a crash the CSV has outrun the agent. With `keeps_log`, one that is not the start of
        this history is kept under another name, which is returned.
        """
        data = asdict(settings)
        for key in ("env_kwargs", "options"):
            data[key] = {name: _to_json(value) for name, value in data[key].items()}
        rows = [(number, *episode) for number, episode in enumerate(history, 1)]
        log = b"".join(map(csv_line, [CSV_COLUMNS, *rows]))
        text = json.dumps(data, indent=2) + "\n"
        contents, backup = (
            {self.model: model, self.episodes: log, self.settings: text.encode()},
            None,
        )
        if (
            keeps_log
            and self.episodes.exists()
            and not log.startswith(old := self.episodes.read_bytes())
        ):
            names = (self.path / f"episodes.{number}.csv" for number in count(1))
            backup = next(name for name in names if not name.exists())
            contents[backup] = old
        replace_together(contents)
        return backup


def _to_json(value: Any) -> Any:
    """JSON would turn a tuple into a list and a key into text, which can make another env."""
    with suppress(TypeError):
        if json.loads(json.dumps(value)) == value:
            return value
    return {LITERAL: repr(value)}


def _from_json(value: dict[str, Any]) -> Any:
    return ast.literal_eval(value[LITERAL]) if LITERAL in value else value
