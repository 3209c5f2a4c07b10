"""One pass over a video: a thread decodes and resizes while the encoder works."""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxsum.video import cache
from jaxsum.video.decode import RATE, Reader
from jaxsum.video.encoders import Encoder

Progress = Callable[[float, float | None], None]

_FORMAT = 2  # Raise it when a change here, in decoding or in an encoder alters the features.
_AHEAD = 256  # frames decoded ahead, which covers the encoder's start-up
_POLL_SECONDS = 0.1
# Frames are compared as this many cells. Changes are in levels out of 255.
_CELLS = (56, 56)
_CELL_CHANGE, _MEAN_CHANGE = 24, 2.5


@dataclass(frozen=True)
class Features:
    """An encoded video. A frame that is held for several samples is one step.

    Attributes:
      features: `[steps, width]`, of unit length.
      picks: `[steps]`, each step's frame.
      times: `[frames]`, when each frame starts.
      encoded: how many steps went through the encoder; the others repeat the step before.
      damage: what kept part of the file from being read, or "".
    """

    features: np.ndarray
    picks: np.ndarray
    times: np.ndarray
    duration: float
    encoded: int
    damage: str

    @property
    def edges(self) -> np.ndarray:
        """When each step starts, and when the last one ends."""
        return np.r_[self.times[self.picks], self.duration]


def encode_video(
    path: Path, encoder: Encoder, *, reuse: bool = True, progress: Progress | None = None
) -> Features:
    """Return a video's features, from the cache if this content has been encoded before.

    With `reuse`, a frame that looks like the last one encoded takes its features. `progress` is
    called with the seconds done and those expected.
    """
    limits = reuse and (_CELLS, _CELL_CHANGE, _MEAN_CHANGE)
    stem = cache.key(_FORMAT, cache.file_digest(path), encoder.key, limits)
    # The precision is known only once JAX has loaded, and a first pass should not wait for that.
    if cache.has_any(stem) and (entry := cache.read(f"{stem}-{encoder.precision}")):
        with suppress(TypeError):
            fields: dict = {name: x if x.ndim else x.item() for name, x in entry.items()}
            return Features(**fields)
    with Reader(path) as reader:
        found = _Pass(reader, encoder, reuse, progress).run()
    cache.write(f"{stem}-{encoder.precision}", vars(found))
    return found


def _differs(cells: np.ndarray, reference: np.ndarray) -> bool:
    """The largest change shows a small object; the mean shows a faint change of the whole."""
    change = abs(cells - reference)
    return change.max() > _CELL_CHANGE or change.mean() > _MEAN_CHANGE


class _Pass:
    def __init__(
        self, reader: Reader, encoder: Encoder, reuse: bool, progress: Progress | None
    ) -> None:
        self.reader, self.encoder, self.reuse, self.progress = reader, encoder, reuse, progress
        self.waiting: queue.Queue[tuple[float, np.ndarray] | None] = queue.Queue(_AHEAD)
        self.stop = threading.Event()
        self.picks: list[int] = []
        self.fresh: list[bool] = []
        self.decoded = 0.0

    def run(self) -> Features:
        with ThreadPoolExecutor(1) as pool:
            try:
                rows = self._encode(pool.submit(self._decode))
            finally:
                self.stop.set()
        reader = self.reader
        if self.progress:
            self.progress(reader.duration, reader.duration)
        return Features(
            rows[np.cumsum(self.fresh) - 1],
            np.array(self.picks),
            reader.times,
            reader.duration,
            sum(self.fresh),
            reader.warning or "",
        )

    def _decode(self) -> None:
        reference = None
        try:
            for step, sample in enumerate(self.reader.samples()):
                self.decoded = step / RATE
                if self.stop.is_set():
                    return
                if self.picks and self.picks[-1] == sample.frame:
                    continue
                cells = sample.image(_CELLS).astype(np.int16) if self.reuse else None
                # Against the last frame encoded, not the last one seen, so that slow drift adds up.
                fresh = cells is None or reference is None or _differs(cells, reference)
                self.picks.append(sample.frame)
                self.fresh.append(fresh)
                if fresh:
                    reference = cells
                    self._put((sample.time, self.encoder.prepare(sample.image())))
        finally:
            self._put(None)

    def _put(self, item: tuple[float, np.ndarray] | None) -> None:
        while not self.stop.is_set():
            with suppress(queue.Full):
                return self.waiting.put(item, timeout=_POLL_SECONDS)
        return None

    def _images(self, decoding: Future) -> Iterator[np.ndarray]:
        while True:
            try:
                if (item := self.waiting.get(timeout=_POLL_SECONDS)) is None:
                    decoding.result()  # raises its fault, before the encoder trips over no frames
                    return
                done, image = item
                yield image
            except queue.Empty:
                done = self.decoded
            if self.progress:
                self.progress(done, self.reader.expected_duration)

    def _encode(self, decoding: Future) -> np.ndarray:
        from jaxsum.machine import compile_cache

        with compile_cache():
            return self.encoder.embed_prepared(self._images(decoding))
