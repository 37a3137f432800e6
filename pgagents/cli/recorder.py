"""Keeps a run folder current while its agent trains."""

import io
import sys
from time import monotonic

from pgagents.callbacks import CSVLogger
from pgagents.cli.run_folder import RunFolder, Settings
from pgagents.episode import Episode

AUTOSAVE_SECONDS = 60


class Recorder(CSVLogger):
    """Leaves the folder as it is until a step has succeeded."""

    def __init__(self, folder: RunFolder, settings: Settings, overwrite: bool) -> None:
        super().__init__(folder.episodes)
        self._folder, self._settings, self._overwrite = folder, settings, overwrite
        self._start: tuple[int, int] | None = None
        self._has_begun = False

    def _on_training_start(self) -> None:
        self._start = self._counts()

    def _counts(self) -> tuple[int, int]:
        return self.model.num_timesteps, self.model.num_episodes

    def steps_until_needed(self) -> int:
        return sys.maxsize if self._has_begun else 1

    def _on_step(self) -> None:
        if not self._has_begun:
            self._write_all()
            super()._on_training_start()
            self._has_begun = True

    def _on_episode_end(self, episode: Episode) -> None:
        if self._has_begun:
            super()._on_episode_end(episode)

    def _on_rollout_start(self) -> None:
        if self._has_begun and monotonic() - self._saved_at > AUTOSAVE_SECONDS:
            self._save_model()

    def _on_training_end(self) -> None:
        if self._has_begun:
            super()._on_training_end()

    def finish(self) -> bool:
        """Save the agent, if it has trained, and say whether it has."""
        if self._has_begun:
            self._save_model()
        elif self._start is None or self._start == self._counts():
            return False
        else:
            self._write_all()
        return True

    def _write_all(self) -> None:
        agent, folder = self.model, self._folder
        agent.save(model := io.BytesIO())
        self._settings.run_id = agent.run_id
        backup = folder.write(model.getvalue(), agent.history, self._settings, not self._overwrite)
        if backup:
            print(f"{folder.episodes} differed from the saved agent; kept as {backup.name}.")
        self._saved_at = monotonic()

    def _save_model(self) -> None:
        self.model.save(self._folder.model)
        self._saved_at = monotonic()
