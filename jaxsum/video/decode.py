"""Streaming a video file at two frames a second."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import av
import numpy as np

from jaxsum.data.dataset import MAX_FRAMES, MAX_STEPS
from jaxsum.data.files import PathLike
from jaxsum.errors import InputError
from jaxsum.video.picture import Painter, Size
from jaxsum.video.source import TOLERANCE, Source

RATE = 2
MAX_SECONDS = MAX_STEPS / RATE


@dataclass(frozen=True, eq=False)
class Sample:
    """The frame on show at one step. It stays usable after its reader has moved on or closed.

    Attributes:
      frame: its index among the decoded frames.
      time: when it starts, in seconds from the first frame.
    """

    frame: int
    time: float
    _decoded: av.VideoFrame = field(repr=False)
    _painter: Painter = field(repr=False)

    def image(self, size: Size | None = None) -> np.ndarray:
        """Return upright uint8 RGB `[height, width, 3]`, stretched to `size` = (width, height)."""
        return self._painter.rgb(self._decoded, size and (int(size[0]), int(size[1])))


class Reader:
    """One pass over a local video file. Use it in a `with` block.

    Attributes:
      expected_duration: seconds according to the header, if it says. Good for progress only.
      times: once `samples` is spent, when each decoded frame starts.
      duration: by then, when the last frame ends.
      warning: by then, how much was read if the file is damaged or cut short, or else None.
    """

    def __init__(self, path: PathLike) -> None:
        self._source = Source(path)
        self.path = self._source.path
        self.times = np.empty(0)
        self.duration = 0.0
        self.warning: str | None = None
        try:
            self.expected_duration = self._expected_duration()
            self._check_size(self.expected_duration or 0, self._source.stream.frames)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.container.close()

    def samples(self) -> Iterator[Sample]:
        """Yield the frame on show at 0, 0.5, 1, … seconds; one held for longer comes again."""
        times, step = array("d"), 0
        for frame, time, end, *_ in self._source.frames:
            self._check_size(end, len(times) + 1)
            while step / RATE < end - TOLERANCE or not step:
                yield Sample(len(times), time, frame, self._source.painter)
                step += 1
            times.append(time)
            self.duration = end
        if not times:
            raise RuntimeError("a Reader makes one pass; open another")
        self.times = np.array(times)
        self.warning = self._warning()

    def _check_size(self, seconds: float, frames: int) -> None:
        if seconds > MAX_SECONDS + TOLERANCE:
            limit = f"{MAX_SECONDS:,.0f} seconds ({MAX_SECONDS / 3600:.1f} hours)"
            raise InputError(f"{self.path}: longer than the limit of {limit}; split it first")
        if frames > MAX_FRAMES:
            raise InputError(f"{self.path}: over the limit of {MAX_FRAMES:,} frames")

    def _expected_duration(self) -> float | None:
        source, stream = self._source, self._source.stream
        if source.format == "avi" and stream.frames:
            # FFmpeg shortens an AVI's duration to fit the file's size, which hides truncation.
            return float(stream.frames * source.tick)
        if stream.duration:
            seconds = float(stream.duration * source.tick)
        else:
            seconds = (source.container.duration or 0) / av.time_base
            if source.format == "matroska":  # counts from zero, wherever the first frame is
                seconds -= float(source.origin * source.tick)
        if source.resets and seconds > MAX_SECONDS:
            # The estimate is last timestamp minus first, which a reset makes meaningless.
            with Source(self.path) as again:
                seconds = float(sum(1 for _ in again.packets(again.stream)) / source.rate)
        return seconds if seconds > 0 else None

    def _warning(self) -> str | None:
        source, expected = self._source, self.expected_duration
        read = self.duration
        if not source.stream.duration:  # the header's figure is for the longest stream
            read = max(read, source.reached - float(source.origin * source.tick))
        causes = []
        amount = f"{self.duration:.1f}"
        if expected and not source.resets and read < expected - 1 / RATE:
            causes.append("ends early")
            amount += f" of {expected:.1f}"
        if source.damaged:
            causes.append(f"has {source.damaged:,} damaged packet{'s' * (source.damaged > 1)}")
        if not causes:
            return None
        return f"{' and '.join(causes)}; read {amount} s ({len(self.times):,} frames)"
