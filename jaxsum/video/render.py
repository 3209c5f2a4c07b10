"""Cutting chosen segments out of a video, into an H.264 mp4 with its sound."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from jaxsum.data.files import PathLike
from jaxsum.data.outputs import check_new, creating
from jaxsum.errors import InputError
from jaxsum.video.sound import Sound
from jaxsum.video.source import TOLERANCE, Source, Timed

Segment = tuple[float, float]

# Without B-frames, packets keep the frames' order, so that each keeps its own duration.
# Closed captions travel with decoded frames, and x264 would copy them in pieces.
_X264 = {"preset": "veryfast", "crf": "20", "bf": "0", "a53cc": "0"}
_SEEK_GAIN = 1.0  # seconds of decoding that a seek must save
_OVERHANG = 0.25  # seconds that a segment's last frame may stay on show past its end
_FADE = 0.004  # seconds on each side of a cut, so that it does not click


def render(
    source: PathLike,
    segments: Iterable[Segment],
    out: PathLike,
    *,
    progress: Callable[[int, int], object] | None = None,
) -> list[str]:
    """Write the frames of `source` with start ≤ time < end, for each segment, to a new mp4.

    Segments are sorted and disjoint, in seconds from the first frame. `progress(done, total)`
    counts milliseconds of the result. Returns notes on damage to the sound, which only this reads.
    """
    segments = _checked(segments)
    out = Path(out)
    check_new(out)
    total = max(round(1000 * sum(end - start for start, end in segments)), 1)
    with ExitStack() as stack:
        video = stack.enter_context(Source(source))
        sound = stack.enter_context(Sound(source))
        partial = stack.enter_context(creating(out))
        try:
            with av.open(
                f"file:{partial.absolute()}", "w", "mp4", {"movflags": "+faststart"}
            ) as container:
                pictures = _Pictures(container, video)
                track = _Track(container, sound) if sound.stream else None
                container.start_encoding()
                for timed in _chosen(video, segments, stack):
                    pictures.add(timed)
                    if track:
                        track.extend(timed, until=pictures.seconds)
                    if progress:
                        progress(min(round(1000 * pictures.seconds), total), total)
                if not pictures.seconds:
                    raise InputError(f"{source}: has no frames in the segments")
                pictures.finish()
                if track:
                    track.finish()
        except av.FFmpegError as error:
            raise InputError(f"{out}: cannot write: {error.strerror}") from None
        check_new(out)  # it may have appeared meanwhile
    if progress:
        progress(total, total)
    note = f"{sound.path.name} has damaged sound; the summary may have silent gaps."
    return [note] if sound.damaged else []


def _checked(segments: Iterable[Segment]) -> list[Segment]:
    checked: list[Segment] = []
    for start, end in segments:
        earliest = checked[-1][1] if checked else 0
        if not earliest - TOLERANCE <= start < end < math.inf:
            raise InputError(f"segment {start} to {end} s must run forward from {earliest} s on")
        checked.append((float(start), float(end)))
    if not checked:
        raise InputError("there are no segments to render")
    return checked


def _chosen(video: Source, segments: list[Segment], stack: ExitStack) -> Iterator[Timed]:
    """Yield the segments' frames, seeking between them wherever that saves decoding."""
    # A second reader finds out where a seek would land, without losing this one's place.
    scout: Source | None = stack.enter_context(Source(video.path))
    timed = next(video.frames, None)
    for start, end in segments:
        if scout and timed and not timed.lap and start - timed.time > _SEEK_GAIN:
            # Aim early: an index holds times of decoding, which come before those of display.
            target = start - 0.25
            key = scout.key_time(target)
            if key is not None and timed.time + _SEEK_GAIN < key <= start:
                video.seek(target)
                timed = next(video.frames, None)
                if timed is None or timed.time > start + TOLERANCE:
                    # The key frame was not one that decoding can start from. Read it all instead.
                    video, scout = stack.enter_context(Source(video.path)), None
                    timed = next(video.frames, None)
        while timed and timed.time < end - TOLERANCE:
            if timed.time >= start - TOLERANCE:
                yield timed._replace(end=end) if timed.end > end + _OVERHANG else timed
            timed = next(video.frames, None)


class _Pictures:
    """The video track: frames end to end, each for as long as the source shows it."""

    def __init__(self, container: Any, video: Source) -> None:
        self.container, self.painter = container, video.painter
        self.seconds = 0.0
        # A multiple of the source's clock rate keeps its frame times exact.
        ticks = video.tick.denominator
        self.ticks = ticks * math.ceil(10_000 / ticks) if ticks <= 200_000 else 90_000
        self.stream = container.add_stream("libx264", rate=min(video.rate, 240), options=_X264)
        codec = self.stream.codec_context
        codec.width, codec.height = self.painter.canvas
        codec.pix_fmt, codec.thread_type = "yuv420p", "AUTO"
        codec.time_base = self.stream.time_base = Fraction(1, self.ticks)
        codec.colorspace, codec.color_range = self.painter.matrix, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = self.painter.primaries, self.painter.transfer
        self._next = 0
        self._durations: dict[int, int] = {}

    def add(self, timed: Timed) -> None:
        frame = self.painter.yuv(timed.frame)
        frame.pts, frame.time_base = self._next, Fraction(1, self.ticks)
        frame.pict_type = PictureType.NONE  # or x264 would copy the source's choice
        self.seconds += timed.end - timed.time
        self._next = max(round(self.seconds * self.ticks), frame.pts + 1)
        self._durations[frame.pts] = self._next - frame.pts
        self._write(frame)

    def finish(self) -> None:
        self._write(None)

    def _write(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts)
            self.container.mux(packet)


class _Track:
    """The sound track. Its length follows the pictures' running total, so no rounding adds up."""

    def __init__(self, container: Any, sound: Sound) -> None:
        self.container, self.sound = container, sound
        self.stream = container.add_stream("aac", rate=sound.rate, layout=sound.layout)
        self.stream.codec_context.bit_rate = 80_000 * sound.channels
        # The default search for quantizers is several times slower, and no better at this rate.
        self.stream.codec_context.options = {"aac_coder": "fast"}
        self._ramp = np.linspace(0, 1, round(_FADE * sound.rate), dtype=np.float32)[:, None]
        self._written = 0
        self._held = np.zeros((0, sound.channels), np.float32)  # kept back in case a cut follows
        self._place = (-1, 0)

    def extend(self, timed: Timed, until: float) -> None:
        """Add the sound that goes with one frame, to make the track `until` seconds long."""
        count = round(until * self.sound.rate) - self._written - len(self._held)
        first = round(timed.stamp * self.sound.rate)
        cut = timed.lap != self._place[0] or abs(first - self._place[1]) > 2
        if not cut:
            first = self._place[1]
        self._place = timed.lap, first + count
        # A second at a time, since one frame may stay on show for hours.
        for done in range(0, count, self.sound.rate):
            samples = self.sound.read(timed.lap, first + done, min(count - done, self.sound.rate))
            if cut:
                samples[: len(self._ramp)] *= self._ramp[:count]
            self._release(fade=cut)
            self._held, cut = samples, False

    def finish(self) -> None:
        self._release(fade=True)
        self.container.mux(self.stream.encode())

    def _release(self, fade: bool) -> None:
        held = self._held
        if not len(held):
            return
        if fade:
            held[::-1][: len(self._ramp)] *= self._ramp[: len(held)]
        frame = av.AudioFrame.from_ndarray(held.T.copy(), "fltp", self.sound.layout)
        frame.rate, frame.time_base = self.sound.rate, Fraction(1, self.sound.rate)
        frame.pts = self._written
        self._written += len(held)
        self.container.mux(self.stream.encode(frame))
