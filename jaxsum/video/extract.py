"""From video files, and perhaps labels, to an eccv16 dataset."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxsum.data import Video
from jaxsum.data.dataset import EMPTY_SUMMARY
from jaxsum.data.files import PathLike, existing_file
from jaxsum.data.label_files import SUFFIXES
from jaxsum.data.label_tables import VIDEO_SUFFIX, video_key
from jaxsum.data.labels import Labels, read_labels
from jaxsum.data.outputs import check_folder
from jaxsum.data.table import read_text
from jaxsum.errors import InputError, located
from jaxsum.options import choose
from jaxsum.query import Lexicon
from jaxsum.shots import kts
from jaxsum.text import abridged
from jaxsum.video.cache import file_digest
from jaxsum.video.concepts import concept_scores, embed_concepts
from jaxsum.video.encoders import Encoder, open_encoder
from jaxsum.video.options import DEFAULT_ENCODER, PRECISIONS, parse_concepts, require_video_extra
from jaxsum.video.store import Entry, Record, Store, opened

Progress = Callable[[Path, float, float | None], None]

_COMPANIONS = (*SUFFIXES, ".txt", ".h5")  # what is expected beside videos
_CONCEPT_SHOT = 5.0  # seconds, as in the SH-DPP paper


def extract(
    videos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    labels: PathLike | None = None,
    concepts: PathLike | Sequence[str] | None = None,
    max_shot: float | None = None,
    encoder: PathLike | Encoder = DEFAULT_ENCODER,
    precision: str = "auto",
    reuse: bool = True,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Add videos to the dataset `out`, and return what `jaxsum extract --json` prints.

    Videos that it holds already are kept. One that fails is listed under `failed`, and the
    others go on; if none can be opened, `InputError` is raised.

    Args:
      videos: files, or folders of them.
      labels: a label file, or a folder of them.
      concepts: names to score each shot for, as `jaxsum train-query` needs: a list, text with
        commas, or the `Path` of a file of them.
      max_shot: the longest shot in seconds. Unlimited by default, or 5 with `concepts`.
      progress: called with a video, the seconds of it read, and those expected.
    """
    if isinstance(concepts, os.PathLike):
        concepts = read_text(Path(concepts))
    elif isinstance(concepts, str) and concepts.lower().endswith(".txt"):
        raise InputError(f"concepts: text is taken as names; for a file, pass Path({concepts!r})")
    (paths, notes), names = _files(videos), parse_concepts(concepts)
    if concepts is not None:
        with located("the list of concepts"):
            Lexicon(names)  # refuses now what train-query would refuse later
    if max_shot is not None and not 0.5 <= max_shot < math.inf:
        raise InputError(f"the longest shot is {max_shot} s, but must be at least 0.5")
    max_shot = max_shot or (_CONCEPT_SHOT if names else None)
    known = None if labels is None else read_labels(labels)
    if known:
        name, count = Counter(video_key(path.stem) for path in paths).most_common(1)[0]
        if count > 1:
            raise InputError(f"two videos are named {name}, so labels cannot tell them apart")
        # A misspelt name in some rows would otherwise lose those labels unseen.
        if unused := known.unused(path.stem for path in paths):
            notes.append(
                f"{known.path} has labels for videos that were not given: {abridged(unused, 5)}."
            )
    require_video_extra()
    with opened(Path(out)) as store:
        if not all(_name(path) in store.by_name for path in paths):
            check_folder(store.path)
        if not store.held:
            _require_usable(paths, known)
        if choose("precision", precision, PRECISIONS) == "auto":
            # What is fastest changes with the machine and its JAX, but a file keeps to one.
            precision = store.settings.get("precision", precision)
        encoder = open_encoder(encoder, precision, text=bool(names))
        settings = {"encoder": encoder.name, "concepts": list(names), "max_shot": max_shot}
        store.require(settings | {"labels": known is not None, "reuse": bool(reuse)})
        job = _Job(store, encoder, reuse, known, names, max_shot)
        done, failed = job.run(paths, notes, progress)
    return {"out": str(out), **settings, "videos": done, "failed": failed, "notes": notes}


def _files(given: PathLike | Sequence[PathLike]) -> tuple[list[Path], list[str]]:
    """Return the videos, and notes on what their folders hold besides."""
    found: dict[Path, Path] = {}
    notes = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        if path.is_dir():
            entries = set(path.glob("[!.]*"))
            files = sorted(p for p in entries if VIDEO_SUFFIX.match(p.suffix) and not p.is_dir())
            if not files:
                raise InputError(f"{path}: holds no video files")
            rest = [p.name for p in entries - set(files) if p.suffix.lower() not in _COMPANIONS]
            if rest:
                notes.append(
                    f"Passed over in {path}, as not video files: {abridged(sorted(rest), 5)}."
                )
        else:
            files = [existing_file(path)]
        for file in files:
            found.setdefault(file.absolute(), file)
    if not found:
        raise InputError("no videos were given")
    return list(found.values()), notes


def _require_usable(paths: Sequence[Path], labels: Labels | None) -> None:
    """Refuse videos that would all fail, before they cost a download of the encoder."""
    from jaxsum.video.decode import Reader

    faults = []
    for path in paths:
        try:
            _require_labels(path, labels)
            Reader(path).close()
            return
        except InputError as error:
            faults.append(error)
    raise InputError(f"{faults[0]}" + "; no other video can be used either" * (len(paths) > 1))


def _require_labels(path: Path, labels: Labels | None) -> None:
    if labels and not labels.has(path.stem):
        raise InputError(f"{path}: has no labels in {labels.path}")


def _name(path: Path) -> str:
    # A file's name need not be valid Unicode, but HDF5's text must be.
    return path.stem.encode(errors="replace").decode()


@dataclass
class _Job:
    store: Store
    encoder: Encoder
    reuse: bool
    labels: Labels | None
    concepts: Sequence[str]
    max_shot: float | None

    @cached_property
    def _texts(self) -> np.ndarray:
        from jaxsum.machine import compile_cache

        with compile_cache():
            return embed_concepts(self.encoder, self.concepts)

    def run(
        self, paths: Sequence[Path], notes: list[str], progress: Progress | None
    ) -> tuple[list[dict[str, Any]], list[dict[str, str]]]:
        """Return the videos that the store now holds and those that failed, and add to `notes`."""
        store, counts = self.store, Counter(map(_name, paths))
        if store.held:
            self._require_precision()
        done, failed = [], []
        for number, path in enumerate(paths, 1):
            try:
                digest = file_digest(path)
                found = self.find(path, digest, is_only=counts[_name(path)] == 1)
                made = found or self.make(path, digest, progress and partial(progress, path))
            except (InputError, OSError) as error:
                failed.append({"video": str(path), "error": str(error)})
                continue
            if isinstance(made, Record):
                self._require_precision()
                if made.video.summary_is_empty:
                    notes.append(f"{path}: {EMPTY_SUMMARY}. --max-shot makes shots that fit one.")
                made = store.add(made, number)
            done.append({"video": str(path), "key": made.key, "new": found is None})
            # Said of stored videos too, since a run that was killed never said it.
            notes += [f"{path} {made.damage}."] if made.damage else []
            # Copies could land on both sides of a split.
            if (twin := store.first_of[digest]) != made.key:
                notes.append(f"{path} has the same content as {twin} in {store.path}.")
        return done, failed

    def _require_precision(self) -> None:
        """Apart from the other settings, as `auto` needs JAX, which decoding need not wait for."""
        self.store.require({"precision": self.encoder.precision})

    def find(self, path: Path, digest: str, *, is_only: bool) -> Entry | None:
        """Return where the store holds this video with these labels, if it does."""
        same = {entry.digest: entry for entry in self.store.by_name.get(_name(path), ())}
        changed = f"in {self.store.path}; choose another --out"
        if digest not in same:
            if same and is_only:
                raise InputError(f"{path}: is not the video of that name {changed}")
            return None
        if self.labels:
            stored = self.store.read(same[digest].key)
            if self._labelled(path, stored).video.labels_hash != stored.video.labels_hash:
                raise InputError(f"{path}: its labels differ from those {changed}")
        return same[digest]

    def make(self, path: Path, digest: str, progress: Any) -> Record:
        from jaxsum.video.decode import RATE
        from jaxsum.video.features import encode_video

        _require_labels(path, self.labels)
        found = encode_video(path, self.encoder, reuse=self.reuse, progress=progress)
        shots = kts(found.features, max_steps=int(self.max_shot * RATE) if self.max_shot else None)
        frames = np.r_[found.picks[shots], len(found.times)]
        video = Video(
            _name(path),
            found.features,
            picks=found.picks,
            n_frames=len(found.times),
            change_points=np.c_[frames[:-1], frames[1:] - 1],
            name=_name(path),
        )
        scores = None
        if self.concepts:
            scores = concept_scores(self.encoder, found.features, self._texts, shots)[1]
        record = Record(video, digest, found.times, found.duration, scores, found.damage)
        return self._labelled(path, record)

    def _labelled(self, path: Path, record: Record) -> Record:
        if self.labels is None:
            return record
        video: Any = record.video
        arrays = self.labels.for_video(
            path.stem, record.times, record.duration, video.picks, video.change_points
        )
        return replace(record, video=replace(video, **{"user_scores": None} | arrays))
