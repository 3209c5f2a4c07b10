"""Opening a video file and timing its frames: what sampling and rendering have to agree on."""

import math
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, Self

import av
from av.stream import Disposition

from jaxsum.data.files import PathLike, existing_file
from jaxsum.errors import InputError
from jaxsum.video.picture import Painter

MAX_PIXELS = 8192 * 8192
TOLERANCE = 1e-6  # seconds; times this close are the same

# Only formats that hold their own pictures: a playlist would open other files, or the network.
# Sound formats are listed so that the error can say what the file is.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,nut,rm,wtv,dhav,gif,apng,ivf,yuv4mpegpipe,"
    "h264,hevc,vvc,obu,av1,m4v,mpegvideo,vc1,mjpeg,mpjpeg,mp3,wav,w64,flac,aac,ac3,aiff,caf,amr"
)
# Before 19, PyAV refuses a file whose title is not UTF-8. From then on it has no such option.
_LENIENT: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_STILLS = Disposition.attached_pic | Disposition.timed_thumbnails
_INDEXED = ("mov", "matroska")  # only these index their key frames and stamp every frame
RESTART = 0.5  # seconds that a clock must go back by to have started again
_LEAP = 10.0  # seconds that a broadcast clock must skip to have been reset


class Timed(NamedTuple):
    """A frame, on show from `time` to `end`, in seconds from the first frame.

    `lap` and `stamp` give the file's own clock, which its sound follows: how often that has
    started again, as it does in joined recordings, and its reading in seconds.
    """

    frame: av.VideoFrame
    time: float
    end: float
    lap: int
    stamp: float


def restarted(before: float, now: float) -> bool:
    return now < before - RESTART


class Media:
    """A local file's packets, read on past any damage."""

    def __init__(self, path: PathLike) -> None:
        self.path = existing_file(path)
        self.damaged = 0
        if not self.path.stat().st_size:
            raise InputError(f"{self.path}: is empty")
        try:
            self.container = av.open(
                f"file:{self.path.absolute()}",
                container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "file"},
                **_LENIENT,
            )
        except OSError as error:
            raise InputError(f"{self.path}: cannot read: {error.strerror}") from None
        except av.FFmpegError:
            raise InputError(f"{self.path}: not a video file, or too damaged to open") from None
        self.format = self.container.format.name.split(",")[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def packets(self, *streams: Any) -> Iterator[av.Packet]:
        failures = 0
        while failures < 20:
            try:
                for packet in self.container.demux(*streams):
                    # A decoder takes an empty packet for the end of the stream.
                    if packet.size:
                        failures = 0
                        yield packet
                return
            except IndexError:  # PyAV, at the end of a file in which a new stream has appeared
                return
            except av.FFmpegError:
                self.damaged += not failures
                failures += 1

    def decode(self, stream: Any, packet: av.Packet | None) -> list:
        """Return the frames that `packet` completes; with None, all that remain."""
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            self.damaged += 1
            return []
        cut = packet is not None and packet.is_corrupt
        self.damaged += cut or any(frame.is_corrupt for frame in frames)
        return frames


def preferred(streams: Any) -> Any:
    """Return the default stream among those that can be decoded, or else the first, or None."""
    usable = [stream for stream in streams if stream.codec_context is not None]
    return max(usable, key=lambda s: bool(s.disposition & Disposition.default), default=None)


class Source(Media):
    """A video file. `frames` yields each picture in order, at strictly increasing times."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        try:
            self.stream = self._video_stream()
            self.stream.codec_context.thread_type = "AUTO"
            self.tick = self.stream.time_base
            self.rate = self.stream.guessed_rate or self.stream.average_rate or 25
            # MPEG streams may reset their clock. Elsewhere a leap is a frame held for long.
            self.resets = self.format in ("mpegts", "mpeg")
            self.reached = 0.0  # the latest time in any stream so far, by the file's clock
            decoded = self._decoded()
            first = next(decoded, None)
            if first is None:
                raise InputError(f"{self.path}: none of its frames can be decoded")
        except BaseException:
            self.container.close()
            raise
        self.painter = Painter(first, self.stream.sample_aspect_ratio)
        self.origin = self._first = self._ticks(first) or 0
        if self.damaged and self.format in _INDEXED and self.stream.start_time is not None:
            # The first readable frame stands in for those lost, so that times stay a player's.
            self.origin = min(self.origin, self.stream.start_time)
        self.frames = self._timed(chain([first], decoded))

    def _video_stream(self) -> Any:
        streams = self.container.streams
        moving = [stream for stream in streams.video if not stream.disposition & _STILLS]
        if not moving:
            raise InputError(f"{self.path}: has {'sound but ' if streams.audio else ''}no video")
        if (stream := preferred(moving)) is None:
            raise InputError(f"{self.path}: its video codec is not supported")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            size = f"{stream.codec_context.width}×{stream.codec_context.height}"
            raise InputError(f"{self.path}: is {size}, over the limit of 8192×8192 pixels")
        return stream

    def seek(self, time: float) -> None:
        """Let `frames` go on from a key frame, normally the last one before `time`."""
        self.container.seek(self.origin + math.floor(time / self.tick), stream=self.stream)
        self.frames = self._timed(self._decoded())

    def key_time(self, time: float) -> float | None:
        """Return where `seek(time)` lands, if that is safe, without decoding. Spends `frames`."""
        if self.format not in _INDEXED:
            return None
        try:
            self.seek(time)
        except av.FFmpegError:
            return None
        for packet in islice(self.packets(self.stream), 1):
            if packet.is_keyframe and packet.pts is not None:
                return self._seconds(packet.pts - self.origin)
        return None

    def _seconds(self, ticks: float) -> float:
        return ticks * self.tick.numerator / self.tick.denominator

    def _ticks(self, frame: av.VideoFrame | None) -> int | None:
        if frame is None:
            return None
        # AVI stores only the order of decoding, so its `pts` are guesses, wrong for B-frames.
        return frame.dts if self.format == "avi" else frame.pts

    def _decoded(self) -> Iterator[av.VideoFrame]:
        for packet in self.packets():
            if packet.pts is not None:
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self.reached = max(self.reached, end)
            if packet.stream_index == self.stream.index:
                yield from self.decode(self.stream, packet)
        yield from self.decode(self.stream, None)

    def _timed(self, frames: Iterator[av.VideoFrame]) -> Iterator[Timed]:
        start = self._seconds(self.origin)
        last: Timed | None = None
        shift, lap = 0.0, 0
        for frame, following in pairwise(chain(frames, [None])):
            assert frame is not None
            ticks, later = self._ticks(frame), self._ticks(following)
            due = last.end if last else 0.0
            time = due if ticks is None else self._seconds(ticks - self.origin) + shift
            if last:
                after = None if later is None else self._seconds(later - self.origin) + shift
                if after is not None and last.time < after and not last.time < time <= after:
                    time = min(due, (last.time + after) / 2)  # one stray timestamp
                elif (again := restarted(last.time, time)) or (self.resets and time > due + _LEAP):
                    shift, lap, time = shift + due - time, lap + again, due
                elif time <= last.time:
                    time = last.time + 1e-3
                yield last._replace(end=time)
            elif ticks == self._first:
                time = 0.0
            length = self._seconds(frame.duration or 0)
            if length <= 0:
                length = float(1 / self.rate)
            last = Timed(frame, time, time + length, lap, start + time - shift)
        if last:
            yield last._replace(end=self._final_end(last))

    def _final_end(self, last: Timed) -> float:
        """With B-frames, mp4 gives the last frame another's duration; the header knows better."""
        if self.format != "mov" or not self.stream.codec_context.has_b_frames:
            return last.end
        stated = self._seconds(self.stream.duration or 0)
        return min(last.end, stated if stated > last.time else last.time + float(1 / self.rate))
