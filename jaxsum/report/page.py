"""A video's summary as one self-contained HTML page."""

import base64
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from jaxsum.data.files import PathLike, replacing

_COLUMNS = 1000  # a chart's width in its own units; its height is 100
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200)


def write_html(path: PathLike, template: str, **values: Any) -> None:
    """Fill in one of the templates that extend `base.html`. Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = clock
    text = environment.get_template(template).render(values)
    with replacing(path) as partial:
        # A file's name, used as a title, need not be valid Unicode.
        partial.write_text(text, encoding="utf-8", errors="replace")


def write_page(
    path: PathLike,
    *,
    title: str,
    duration: float,
    query: Sequence[str],
    segments: Sequence[Mapping[str, Any]],
    shots: np.ndarray,
    times: np.ndarray,
    curves: Mapping[str, np.ndarray],
    thumbnails: Sequence[bytes],
    notes: Sequence[str],
) -> None:
    """Write a timeline, score curves and thumbnails. All times are seconds in the source.

    Each segment has a `start`, an `end`, a `reason` ("query" or "context") and a JPEG in
    `thumbnails`. `shots` holds the boundaries between shots. Each curve has a value from 0 to 1
    for each of `times`.
    """

    def percent(seconds: float) -> float:
        return round(100 * float(seconds) / duration, 3)

    cards, length = [], 0.0
    for segment, jpeg in zip(segments, thumbnails, strict=True):
        seconds = segment["end"] - segment["start"]
        place = {"left": percent(segment["start"]), "width": percent(seconds), "at": length}
        cards.append({**segment, **place, "jpeg": base64.b64encode(jpeg).decode()})
        length += seconds
    cuts = np.asarray(shots, float)
    cuts = cuts[(cuts > 0) & (cuts < duration)]
    spacing = next((step for step in _TICK_SECONDS if duration <= 6 * step), duration / 6)
    write_html(
        path,
        "summary.html",
        title=title,
        duration=duration,
        length=length,
        query=query,
        notes=notes,
        cards=cards,
        shots=len(cuts) + 1,
        cuts="".join(f"M{x:g} 0v100" for x in np.unique((cuts / duration * _COLUMNS).round())),
        ticks=[(percent(time), time) for time in np.arange(0, 0.92 * duration, spacing)],
        curves={name: _outline(times, values, duration) for name, values in curves.items()},
    )


def clock(seconds: float, digits: int = 0) -> str:
    """Return m:ss or h:mm:ss.

    >>> clock(59.96, 1), clock(3725)
    ('1:00.0', '1:02:05')
    """
    minutes, rest = divmod(round(float(seconds), digits), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{rest:0{digits + 3 if digits else 2}.{digits}f}"
    return f"{hours}:{minutes:02}:{tail}" if hours else f"{minutes}:{tail}"


def _outline(times: np.ndarray, values: np.ndarray, duration: float) -> str:
    """Return an SVG path that holds each value until the next.

    Where several steps share a column, it shows the highest, so that a brief match stays visible.
    """
    columns = np.floor(np.asarray(times, float) / duration * _COLUMNS)
    columns, firsts = np.unique(columns, return_index=True)
    peaks = np.maximum.reduceat(np.nan_to_num(np.asarray(values, float)).clip(0, 1), firsts)
    edges = [*columns[1:], _COLUMNS]
    steps = (f"V{math.floor(100.5 - 100 * y)}H{x:g}" for y, x in zip(peaks, edges, strict=True))
    return f"M0 100{''.join(steps)}V100"
