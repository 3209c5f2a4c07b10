"""`jaxsum summarize` and `extract`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Group
from rich.table import Table
from rich.text import Text
from typer import Argument, Exit, Option

import jaxsum
from jaxsum.cli.terminal import Json, progress_bar, show
from jaxsum.errors import InputError
from jaxsum.video.options import DEFAULT_ENCODER

if TYPE_CHECKING:
    from jaxsum.video.summary import Summary

Encoder = Annotated[
    str, Option(help="A SigLIP hub name or folder, or GoogLeNet weights in a .safetensors file.")
]
Precision = Annotated[
    str, Option(help="Of SigLIP's matrix products: float32, bfloat16, int8, auto.")
]
Reuse = Annotated[bool, Option(help="Give a near-identical frame the features of the one before.")]


def summarize(
    video: Annotated[Path, Argument(help="A video file.")],
    query: Annotated[
        list[str] | None,
        Option("--query", "-q", metavar="TEXT", help='What to show first, as "car, flowers".'),
    ] = None,
    length: Annotated[str, Option(help="At most this share or time, as 15%, 30s or 1:30.")] = "15%",
    model: Annotated[
        Path | None, Option(metavar="RUN", help="A folder written by train or train-query.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="A new mp4 file.", show_default="VIDEO-summary.mp4"),
    ] = None,
    segments: Annotated[
        Path | None, Option(help="A new JSON file.", show_default="the mp4's name with .json")
    ] = None,
    html: Annotated[
        Path | None, Option(help="A new page with a timeline, scores and thumbnails.")
    ] = None,
    encoder: Encoder = DEFAULT_ENCODER,
    precision: Precision = "auto",
    reuse: Reuse = True,
    as_json: Json = False,
) -> None:
    """Cut a video down to shots that show the query, and shots that cover the rest."""
    from jaxsum.data.files import existing_file, write_json
    from jaxsum.data.outputs import check_new

    out = out or Path(f"{existing_file(video).stem}-summary.mp4")
    if out.suffix.lower() not in (".mp4", ".m4v"):
        raise InputError(f"{out}: the summary is an mp4 file, so its name should end in .mp4")
    segments = segments or out.with_suffix(".json")
    files = [out, segments, *filter(None, [html])]
    check_new(*files)
    with progress_bar("seconds read") as progress:
        summary = jaxsum.summarize(
            video,
            ",".join(query or ()),
            length,
            model=model,
            encoder=encoder,
            precision=precision,
            reuse=reuse,
            progress=progress,
        )
    with ExitStack() as undo, progress_bar("seconds written", log=False) as progress:
        more = summary.render(out, progress=lambda done, total: progress(done / 1000, total / 1000))
        undo.callback(out.unlink)
        summary = replace(summary, notes=(*summary.notes, *more))
        check_new(*files[1:])
        write_json(segments, summary.summary())
        undo.callback(segments.unlink)
        if html:
            _write_page(summary, out, html)
        undo.pop_all()
    _warn(*summary.notes)
    show(as_json, summary.summary(), _segment_table(summary, files))


def _write_page(summary: Summary, rendered: Path, path: Path) -> None:
    from jaxsum.report.page import write_page

    names = "query", "shots", "times", "curves", "notes"
    write_page(
        path,
        title=summary.source.name,
        duration=summary.source_duration,
        segments=summary.summary()["segments"],
        thumbnails=summary.thumbnails(rendered),
        **{name: getattr(summary, name) for name in names},
    )


def _segment_table(summary: Summary, files: list[Path]) -> Group:
    from jaxsum.report.page import clock

    table = Table("From", "To", "Reason", box=None, pad_edge=False)
    for start, end, reason in summary.segments:
        table.add_row(clock(start, 1), clock(end, 1), reason)
    kept = f"Kept {summary.duration:.1f} of {summary.source_duration:.1f} s."
    return Group(table, Text(f"{kept} Wrote {', '.join(map(str, files))}."))


def extract(
    videos: Annotated[list[Path], Argument(help="Video files, or folders of them.")],
    out: Annotated[
        Path, Option("--out", "-o", metavar="DATA.h5", help="The dataset to write or resume.")
    ],
    labels: Annotated[
        Path | None, Option(help="A label file or folder: CSV, JSON, or TVSum's or SumMe's own.")
    ] = None,
    concepts: Annotated[
        Path | None, Option(help="A text file of concepts to score shots for, one on each line.")
    ] = None,
    max_shot: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The longest shot.", show_default="5 with --concepts"),
    ] = None,
    encoder: Encoder = DEFAULT_ENCODER,
    precision: Precision = "auto",
    reuse: Reuse = True,
    as_json: Json = False,
) -> None:
    """Build a dataset for train or train-query from videos."""
    with progress_bar("seconds read") as progress:
        result = jaxsum.extract(
            videos,
            out,
            labels=labels,
            concepts=concepts,
            max_shot=max_shot,
            encoder=encoder,
            precision=precision,
            reuse=reuse,
            progress=lambda path, done, total: progress(done, total, path.name),
        )
    done, failed = result["videos"], result["failed"]
    _warn(*result["notes"], *(f"error: {each['error']}" for each in failed))
    new = sum(each["new"] for each in done)
    counts = f"{new} added, {len(done) - new} there already, {len(failed)} failed"
    show(as_json, result, Text(f"{out}: {counts}." if done else f"Nothing written: {counts}."))
    if failed:
        raise Exit(1)


def _warn(*lines: str) -> None:
    for line in lines:
        print("jaxsum:", line, file=sys.stderr)
