"""Frames to a GIF or MP4 file, through FFmpeg."""

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pgagents.optional import require
from pgagents.saving.atomic import replacing

GIF_FPS = 25  # at most; GIF times frames in hundredths of a second, and viewers slow quick ones
PALETTES = (  # one for each frame, so that none has to be held in memory
    "split[a][b];[a]palettegen=stats_mode=single:reserve_transparent=0[p];"
    "[b][p]paletteuse=new=1:dither=none"
)


@contextmanager
def open_video(path: Path, fps: float, width: int | None) -> Iterator[Callable[[Any], None]]:
    """A function that takes each frame. The file appears only if the block ends well."""
    stride = math.ceil(fps / GIF_FPS)  # the padding keeps the last frame
    gif = "gif", "pal8", f"tpad=stop_mode=clone:stop={stride - 1},framestep={stride},{PALETTES}"
    mp4 = "libx264", "yuv420p", "pad=ceil(iw/2)*2:ceil(ih/2)*2"  # H.264 needs even sides
    if not (kind := {".gif": gif, ".mp4": mp4}.get(path.suffix.lower())):
        raise ValueError(f"Cannot save a video as {path.name!r}. End it in .gif or .mp4.")
    require("imageio_ffmpeg", "video")
    imageio, (codec, pixels, filters) = require("imageio.v2", "video"), kind
    filters = f"scale={width or 'iw'}:-1:flags=area,{filters}"
    # With its flags, FFmpeg would take pixels of one index in two palettes for the same colour.
    output = ["-vf", filters, "-f", path.suffix[1:].lower(), *["-gifflags", "0"] * (kind is gif)]
    settings = {"codec": codec, "pixelformat": pixels, "output_params": output}
    settings["ffmpeg_log_level"] = "error"  # it warns of each repeated colour in a palette

    def add_frame(frame: Any) -> None:
        if np.asarray(frame).dtype != np.uint8 or np.ndim(frame) not in (2, 3):
            raise ValueError(
                f"env.render() must return a uint8 array (height, width, 3), not {frame!r:.80}."
            )
        writer.append_data(np.asarray(frame))

    with TemporaryDirectory() as folder:  # FFmpeg needs a named file that it can seek in
        draft = Path(folder, "draft.mp4")
        with imageio.get_writer(draft, fps=fps, macro_block_size=1, **settings) as writer:
            yield add_frame
        with draft.open("rb") as film, replacing(path) as file:
            shutil.copyfileobj(film, file)
