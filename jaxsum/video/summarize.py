"""From a video file, and perhaps a query, to the segments worth watching."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxsum.data.files import PathLike, existing_file
from jaxsum.shots import kts
from jaxsum.video.concepts import MATCH, concept_scores, embed_concepts
from jaxsum.video.encoders import Encoder, open_encoder
from jaxsum.video.options import DEFAULT_ENCODER, parse_concepts, parse_length, require_video_extra
from jaxsum.video.summary import Segment, Summary
from jaxsum.video.trained import ImportanceScorer, QuerySummarizer, open_run

if TYPE_CHECKING:
    from jaxsum.video.features import Progress
    from jaxsum.video.pieces import Pieces


def summarize(
    path: PathLike,
    query: str | Sequence[str] | None = None,
    length: float | str = 0.15,
    *,
    model: PathLike | None = None,
    encoder: PathLike | Encoder = DEFAULT_ENCODER,
    precision: str = "auto",
    reuse: bool = True,
    progress: Progress | None = None,
) -> Summary:
    """Choose shots that show `query`, then shots that cover the rest of the video.

    Args:
      query: concepts, as a list or with commas between them.
      length: the most that the summary may last: a share (0.15, "15%") or a time ("30s").
      model: a run folder of `jaxsum train` or `jaxsum train-query`.
      encoder: a SigLIP hub name or folder, or a safetensors file of GoogLeNet weights.
      reuse: whether a frame that looks like the last one encoded takes its features.
      progress: called with the seconds of video read, and those expected.
    """
    path, concepts, wanted = existing_file(path), parse_concepts(query), parse_length(length)
    require_video_extra()
    from jaxsum.video.decode import Reader
    from jaxsum.video.features import encode_video
    from jaxsum.video.pieces import cut_pieces
    from jaxsum.video.sound import Sound

    Reader(path).close()  # A bad file should not cost a download.
    run = None if model is None else open_run(model, concepts)
    names, columns = concepts, list(range(len(concepts)))
    if isinstance(run, QuerySummarizer):
        names, columns = run.concepts, run.columns
    encoder = open_encoder(encoder, precision, text=bool(names))
    notes = run.check(encoder) if run else []

    video = encode_video(path, encoder, reuse=reuse, progress=progress)
    features, budget = video.features, wanted.seconds(video.duration)
    shots = kts(features)
    pieces = cut_pieces(video, shots, budget)
    curves, scores = {}, np.zeros((len(pieces), 0))
    importance = learned = None
    if isinstance(run, ImportanceScorer):
        curves["importance"] = run.scores(features)
        importance = pieces.means(curves["importance"])

    from jaxsum.machine import compile_cache
    from jaxsum.video.select import select

    with compile_cache():
        if names:
            texts = embed_concepts(encoder, names)
            steps, scores = concept_scores(encoder, features, texts, pieces.first)
            curves |= {f"“{name}”": steps[:, n] for name, n in zip(concepts, columns, strict=True)}
        matched = [n for n in columns if (scores[:, n] >= MATCH).any()]
        if isinstance(run, QuerySummarizer):
            ids = np.repeat(np.arange(len(pieces)), pieces.steps(len(features)))
            learned = run.kernels(features, ids, scores, matched)
        scores = scores[:, matched]
        chosen = select(
            pieces.means(features), pieces, budget, scores, importance=importance, learned=learned
        )

    shown = np.array(matched, int)[(scores[chosen] >= MATCH).any(axis=0)]
    unmatched = [name for name, n in zip(concepts, columns, strict=True) if n not in matched]
    with Sound(path) as sound:
        notes += [f"{path.name} {fault}." for fault in (video.damage, sound.unsupported) if fault]
    if unmatched:
        rest = "" if matched else ", so this is the general summary"
        notes.append(f"Nothing in the video matches {_listed(unmatched)}{rest}.")
    if left_out := [names[n] for n in matched if n not in shown]:
        notes.append(f"The summary is too short to show {_listed(left_out)} as well.")
    return Summary(
        source=path,
        source_duration=video.duration,
        budget=budget,
        segments=_segments(pieces, chosen, scores.max(axis=1, initial=0) >= MATCH),
        query=concepts,
        unmatched=tuple(unmatched),
        notes=tuple(notes),
        encoder=encoder.name,
        model=None if model is None else str(model),
        shots=video.edges[shots],
        times=video.edges[:-1],
        curves=curves,
    )


def _listed(names: Sequence[str]) -> str:
    return " or ".join(f'"{name}"' for name in names)


def _segments(pieces: Pieces, chosen: np.ndarray, matches: np.ndarray) -> tuple[Segment, ...]:
    """Join chosen pieces that touch and have the same reason."""
    segments: list[Segment] = []
    for n in np.flatnonzero(chosen):
        new = Segment(
            float(pieces.start[n]), float(pieces.end[n]), "query" if matches[n] else "context"
        )
        if segments and (segments[-1].end, segments[-1].reason) == (new.start, new.reason):
            new = new._replace(start=segments.pop().start)
        segments.append(new)
    return tuple(segments)
