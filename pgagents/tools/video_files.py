"""Frames to a GIF or MP4 file."""

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from pgagents.extras import require
from pgagents.files.atomic import replacing

GIF_FPS = 25  # at most; GIF times frames in hundredths of a second, and viewers slow quick ones


@contextmanager
def open_video(path: Path, fps: float, width: int | None) -> Iterator[Callable[[Any], None]]:
    """A function that takes each frame. The file appears only if the block ends well."""
    kinds: dict[str, type[_Gif | _Mp4]] = {".gif": _Gif, ".mp4": _Mp4}
    if path.suffix.lower() not in kinds:
        raise ValueError(f"Cannot save a video as {path.name!r}. End it in .gif or .mp4.")
    images = require("PIL.Image", "video")
    size: tuple[int, int] | None = None

    def add_frame(frame: Any) -> None:
        nonlocal size
        pixels = np.asarray(frame)
        if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
            raise ValueError(
                f"env.render() must return a uint8 array (height, width, 3), not {frame!r:.80}."
            )
        image = images.fromarray(pixels).convert("RGB")
        scale = (width or image.width) / image.width
        size = size or (round(image.width * scale), max(1, round(image.height * scale)))
        writer.add(image.resize(size, images.Resampling.BOX))

    with closing(kinds[path.suffix.lower()](fps)) as writer, replacing(path) as file:
        yield add_frame
        writer.finish(file)


class _Gif:
    def __init__(self, fps: float) -> None:
        self._stride = math.ceil(fps / GIF_FPS)
        self._milliseconds = round(100 * self._stride / fps) * 10
        self._frames: list[Any] = []
        self._count = 0

    def add(self, image: Any) -> None:
        # Pillow holds all frames until the end; with a palette they take a third of the memory.
        is_kept = self._count % self._stride == 0
        self._frames += [image.quantize()] if is_kept else []
        self._left_over = [] if is_kept else [image]
        self._count += 1

    def finish(self, file: IO[bytes]) -> None:
        first, *rest = self._frames + [image.quantize() for image in self._left_over]
        first.save(
            file, "GIF", save_all=True, append_images=rest, duration=self._milliseconds, loop=0
        )

    def close(self) -> None:
        self._frames.clear()


class _Mp4:
    """FFmpeg needs a named file that it can seek in, so it writes a draft."""

    def __init__(self, fps: float) -> None:
        self._ffmpeg, self._fps = require("imageio_ffmpeg", "video"), fps
        self._folder = TemporaryDirectory()
        self._draft = Path(self._folder.name, "draft.mp4")
        self._encoder: Any = None

    def add(self, image: Any) -> None:
        if self._encoder is None:
            self._encoder = self._ffmpeg.write_frames(
                str(self._draft),
                image.size,
                fps=self._fps,
                macro_block_size=1,
                output_params=["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"],  # H.264 needs even sides
            )
            self._encoder.send(None)
        self._encoder.send(image.tobytes())

    def finish(self, file: IO[bytes]) -> None:
        self._encoder.close()
        with self._draft.open("rb") as draft:
            shutil.copyfileobj(draft, file)

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()
        self._folder.cleanup()
