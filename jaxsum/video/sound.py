"""A file's sound, read by its timestamps so that it can follow any cut of the pictures."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.stream import Discard, Disposition

from jaxsum.data.files import PathLike
from jaxsum.errors import InputError
from jaxsum.video.source import RESTART, Media, preferred, restarted

_JITTER = 0.025  # seconds; timestamps are often rounded, and a gap this small is not real
_MOST_STRAYS = 32  # a broadcast stamps several packets at once
_WARM_UP = 0.5  # seconds that a decoder runs before its output is used


class Sound(Media):
    """The default sound track as mono or stereo. `stream` is None if there is no track."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        tracks = self.container.streams.audio
        self._lost = [stream for stream in tracks if not _is_supported(stream)]
        # A broadcast may announce a track that it never sends, which then has no rate.
        self.stream = preferred(s for s in tracks if s not in self._lost and s.codec_context.rate)
        if self.stream is None:
            return
        for other in self.container.streams:
            if other.index != self.stream.index:
                other.discard = Discard.all  # type: ignore[attr-defined]
        self.rate = 44100 if self.stream.codec_context.rate == 44100 else 48000
        self.channels = 1 if self.stream.codec_context.layout.nb_channels == 1 else 2
        self.layout = "mono" if self.channels == 1 else "stereo"
        self._wanted = (0, 0.0)
        self._chunks = self._decoded()
        self._chunk: tuple[int, int, np.ndarray] | None = (-1, 0, np.empty((0, 0)))

    @property
    def unsupported(self) -> str:
        """What a summary loses because a track cannot be used, or ""."""
        if self._lost and self.stream is None:
            return "has sound that cannot be decoded, so the summary is silent"
        if any(stream.disposition & Disposition.default for stream in self._lost):
            return "has a default sound track that cannot be decoded, so another is used"
        return ""

    def read(self, lap: int, first: int, count: int) -> np.ndarray:
        """Return `[count, channels]` from sample `first` of the clock's `lap`; gaps are silent.

        Calls must move forward.
        """
        self._wanted = (lap, first / self.rate - _WARM_UP)
        result = np.zeros((count, self.channels), np.float32)
        while self._chunk and self._chunk[0] <= lap:
            chunk_lap, start, samples = self._chunk
            if chunk_lap == lap:
                start -= first
                low, high = max(start, 0), min(start + len(samples), count)
                if low < high:
                    result[low:high] = samples[low - start : high - start] / 32768
                if start + len(samples) > count:
                    break
            self._chunk = next(self._chunks, None)
        return result

    def _decoded(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield the lap, first sample and samples of each piece that may be wanted."""
        setup, resampler, due = None, None, None
        for lap, frame in self._frames():
            # A track may change its layout or rate, and a resampler cannot.
            if resampler is None or setup != (lap, frame.format.name, frame.layout, frame.rate):
                setup = lap, frame.format.name, frame.layout, frame.rate
                # Mixing down into integers is scaled so that it cannot clip; into floats it is not.
                resampler = av.AudioResampler("s16", self.layout, self.rate)
            try:
                pieces = resampler.resample(frame)
            except av.FFmpegError:
                raise InputError(f"{self.path}: cannot convert {frame.layout.name} sound") from None
            for piece in pieces:
                stamped = (due or 0) if piece.time is None else round(piece.time * self.rate)
                if due is None or abs(stamped - due) > _JITTER * self.rate:
                    due = stamped
                yield lap, due, piece.to_ndarray().reshape(-1, self.channels)
                due += piece.samples

    def _frames(self) -> Iterator[tuple[int, av.AudioFrame]]:
        lap, end = 0, -np.inf
        for packet in self._without_strays():
            if packet.pts is not None:
                tick = float(packet.time_base)
                lap += restarted(end, packet.pts * tick)
                end = (packet.pts + (packet.duration or 0)) * tick
                if (lap, end) < self._wanted:
                    continue
            yield from ((lap, frame) for frame in self.decode(self.stream, packet))
        yield from ((lap, frame) for frame in self.decode(self.stream, None))

    def _without_strays(self) -> Iterator[av.Packet]:
        """Drop a few packets whose clock leaps and comes back: it would pass for a restart."""
        held: list[av.Packet] = []
        due = None  # when the next packet starts, if the clock has not leapt
        for packet in self.packets(self.stream):
            tick = float(packet.time_base)
            start, length = due if packet.pts is None else packet.pts * tick, packet.duration or 0
            if due is not None and start is not None and abs(start - due) > RESTART:
                held.append(packet)
                if len(held) <= _MOST_STRAYS:
                    due += length * tick
                    continue
                yield from held
            else:
                self.damaged += len(held)
                yield packet
            held, due = [], None if start is None else start + length * tick
        yield from held


def _is_supported(stream: Any) -> bool:
    """FFmpeg needs a decoder, and to know or guess where the speakers stand."""
    if (codec := stream.codec_context) is None:
        return False
    if codec.layout.nb_channels <= 2:
        return True
    frame = av.AudioFrame("s16", codec.layout, 1)
    frame.rate = 48000
    try:
        av.AudioResampler("s16", "stereo").resample(frame)
    except av.FFmpegError:
        return False
    return True
