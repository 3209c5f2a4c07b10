"""What `summarize` returns."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxsum.data.files import PathLike

_THUMBNAIL_SIDE = 320


class Segment(NamedTuple):
    """The frames that start from `start` up to `end`, in seconds from the source's first frame."""

    start: float
    end: float
    reason: Literal["query", "context"]


@dataclass(frozen=True)
class Summary:
    """The chosen parts of a video.

    Attributes:
      source_duration: the source's length in seconds; `duration` is the summary's.
      budget: the most that `duration` could have been.
      unmatched: the concepts of `query` that nothing in the video matches.
      notes: what the viewer should know, such as those concepts or damage to the file.
      shots: when each shot starts.
      curves: scores from 0 to 1 at each of `times`, for each concept and for a model's importance.
    """

    source: Path
    source_duration: float
    budget: float
    segments: tuple[Segment, ...]
    query: tuple[str, ...]
    unmatched: tuple[str, ...]
    notes: tuple[str, ...]
    encoder: str
    model: str | None
    shots: np.ndarray = field(repr=False)
    times: np.ndarray = field(repr=False)
    curves: dict[str, np.ndarray] = field(repr=False)

    @property
    def duration(self) -> float:
        return sum(segment.end - segment.start for segment in self.segments)

    def summary(self) -> dict[str, Any]:
        """Return what `jaxsum summarize --json` prints."""
        names = "duration", "source_duration", "budget", "query", "unmatched", "notes"
        return (
            {"source": str(self.source)}
            | {name: getattr(self, name) for name in (*names, "encoder", "model")}
            | {"segments": [segment._asdict() for segment in self.segments]}
        )

    def render(
        self, out: PathLike, *, progress: Callable[[int, int], None] | None = None
    ) -> list[str]:
        """Write the segments to a new mp4, and return notes on any damage to their sound."""
        from jaxsum.video.render import render

        spans = [segment[:2] for segment in self.segments]
        return render(self.source, spans, out, progress=progress)

    def thumbnails(self, rendered: PathLike) -> list[bytes]:
        """Return a JPEG from the middle of each segment, given the file that `render` wrote."""
        from jaxsum.video.source import TOLERANCE, Source

        lengths = np.array([segment.end - segment.start for segment in self.segments])
        found = []
        with Source(rendered) as video:
            timed = next(video.frames)
            for middle in lengths.cumsum() - lengths / 2:
                while timed.end <= middle + TOLERANCE and (later := next(video.frames, None)):
                    timed = later
                found.append(_jpeg(video.painter, timed.frame))
        return found


def _jpeg(painter: Any, frame: Any) -> bytes:
    from PIL import Image

    scale = min(_THUMBNAIL_SIDE / max(painter.size(frame)), 1)
    buffer = io.BytesIO()
    size = tuple(max(round(scale * side), 1) for side in painter.size(frame))
    Image.fromarray(painter.rgb(frame, size)).save(buffer, "JPEG", quality=80)
    return buffer.getvalue()
