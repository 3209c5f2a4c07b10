"""Query datasets on disk: the QFVS layout, our own, and the h5 files of `jaxsum extract`."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path, PurePath
from typing import Any

import h5py
import numpy as np

from jaxsum.data import eccv16
from jaxsum.data.dataset import numbers
from jaxsum.data.files import PathLike
from jaxsum.errors import InputError, located
from jaxsum.query import parse
from jaxsum.query.context import context_features
from jaxsum.query.dataset import Lexicon, QueryDataset, Shots, mentions, spelling
from jaxsum.query.tree import File, files_in

_PARTS = ("scores.csv", "features.npy", "tags.txt", "sentences.txt")
_NEAR_PART = re.compile(r"(scores|tags|sentences)(\.(txt|csv|tsv))+")
_NEAR_FOLDERS = {"summary": "summaries", "query": "queries"}


@dataclass
class _Files:
    """One video's files, by their role."""

    parts: dict[str, File] = field(default_factory=dict)
    summaries: list[File] = field(default_factory=list)
    queries: list[tuple[str, File]] = field(default_factory=list)


def load_dataset(path: PathLike) -> QueryDataset:
    """Read and check a folder, a zip archive of one, or an h5 file with concept scores."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and h5py.is_hdf5(path):
        return _from_h5(path)
    with located(path), files_in(path) as files:
        listed, videos = _sort_out(files)
        if not videos:
            raise InputError(f"has no Dense_per_shot_tags, and no folder with {', '.join(_PARTS)}")
        having = {"features.npy" in own.parts: key for key, own in videos.items()}
        if len(having) > 1:
            raise InputError(f"{having[True]} has features.npy, but {having[False]} has none")
        tables = {key: _scores(own) for key, own in videos.items()}
        lines = {key: _lines(own, tables[key]) for key, own in videos.items()}
        concepts = _lexicon(listed, tables, lines)
        shots = [_shots(key, own, tables[key], lines[key], concepts) for key, own in videos.items()]
    return QueryDataset(shots, concepts, str(path))


def describe(path: PathLike) -> dict[str, Any]:
    """Summarize a dataset for `jaxsum data info`. Its first fault is listed, not raised."""
    summary: dict[str, Any] = {"path": str(path), "kind": "query", "problems": [], "notes": []}
    try:
        dataset = load_dataset(path)
    except InputError as error:
        return summary | {"problems": [str(error).removeprefix(f"{Path(path)}: ")]}
    videos, shots = dataset.videos, [len(video) for video in dataset.videos]
    if videos[0].scores is None:
        summary["notes"].append("without concept scores, train-query simulates them from the tags")
    parts = ("scores", "tags", "sentences")
    return summary | {
        "videos": len(videos),
        "shots": {"total": sum(shots), "min": min(shots), "max": max(shots)},
        "concepts": list(dataset.concepts),
        "parts": [part for part in parts if getattr(videos[0], part) is not None],
        "summaries": sum(len(video.summaries) for video in videos),
        "queries": sum(len(video.references) for video in videos),
    }


def _sort_out(files: list[File]) -> tuple[File | None, dict[str, _Files]]:
    """Return the list of concepts, if there is one, and each video's files."""
    listed, videos = None, defaultdict[str, _Files](_Files)
    homes: dict[str, PurePath] = {}

    def housed(key: str, home: PurePath) -> _Files:
        if homes.setdefault(key, home) != home:
            raise InputError(f"{homes[key]} and {home} both hold files of the video {key}")
        return videos[key]

    for file in files:
        *_, above, folder, name = "", "", *file.path.parts
        name, role, stem = name.lower(), spelling(above), file.path.stem
        if name in ("concepts.txt", "dictionary.txt"):
            if listed and listed.bytes() != file.bytes():
                raise InputError(f"{listed.path} and {file.path} both list the concepts; keep one")
            listed = file
        elif name in _PARTS or (role == "densepershottags" and stem.lower() == folder.lower()):
            part = name if name in _PARTS else "tags.txt"
            if other := videos[folder].parts.get(part):
                raise InputError(f"{other.path} and {file.path} both belong to the video {folder}")
            videos[folder].parts[part] = file
        elif not name.endswith((".txt", ".csv")) or name.startswith("readme"):
            continue
        elif folder.lower() == "summaries":
            housed(above, file.path.parent.parent).summaries.append(file)
        elif folder.lower() == "queries":
            housed(above, file.path.parent.parent).queries.append((stem, file))
        elif role == "globalsummaries" and name.startswith("user"):
            videos[folder].summaries.append(file)
        elif role == "oraclesummaries":
            names = stem.lower().removesuffix("_oracle").replace("_", "+")
            videos[folder].queries.append((names, file))
    if "" in videos:
        raise InputError("holds one video's files; give the folder with a folder for each video")
    _refuse_misnamed(files, videos)
    return listed, dict(videos)


def _refuse_misnamed(files: list[File], videos: dict[str, _Files]) -> None:
    """Passing over `scores.tsv`, say, would train on simulated scores in place of the user's."""
    read = {file.path.with_suffix("") for file in files if file.path.suffix in (".txt", ".csv")}
    for file in files:
        if file.path.suffix.lower() not in (".txt", ".csv", ".tsv"):
            continue
        own, near = videos.get(file.path.parent.name), _NEAR_PART.fullmatch(file.path.name.lower())
        if own and near:
            part = next(name for name in _PARTS if name.startswith(near[1]))
            if part not in own.parts:
                raise InputError(f"{file.path}: name it {part}, or move it out of the folder")
        folder, own = file.path.parent, videos.get(file.path.parent.parent.name)
        if own and (proper := _NEAR_FOLDERS.get(folder.name.lower())) and not getattr(own, proper):
            raise InputError(f"{folder}: name it {proper}, or move it out of the folder")
        is_lone_tsv = file.path.suffix == ".tsv" and file.path.with_suffix("") not in read
        if own and folder.name.lower() in _NEAR_FOLDERS.values() and is_lone_tsv:
            raise InputError(f"{file.path}: end its name with .txt, or move it out of the folder")


Table = tuple[dict[str, np.ndarray], np.ndarray] | None
Lines = dict[str, list[tuple[int, str]]]


def _scores(own: _Files) -> Table:
    if not (file := own.parts.get("scores.csv")):
        return None
    with located(file.path):
        return parse.scores(file.text(), bool(own.parts.keys() & {"tags.txt", "sentences.txt"}))


def _lines(own: _Files, table: Table) -> Lines:
    found = {}
    for name in ("tags.txt", "sentences.txt"):
        if file := own.parts.get(name):
            with located(file.path):
                found[name] = parse.shot_lines(file.text(), table[1][-1] + 1 if table else None)
    return found


def _lexicon(listed: File | None, tables: dict[str, Table], lines: dict[str, Lines]) -> Lexicon:
    def every(name: str) -> list[str]:
        return [text for own in lines.values() for _, text in own.get(name, ())]

    if listed:
        with located(listed.path):
            return Lexicon(parse.names_in(listed.text()))
    sentences, tags = every("sentences.txt"), every("tags.txt")
    names = [name for table in tables.values() if table for name in table[0]]
    names = names or parse.names_in("\n".join(set(tags)))
    if not names:
        raise InputError("names no concepts; list those to look for in concepts.txt")
    unique = {spelling(name): name for name in sorted(names, reverse=True)}
    names = [unique[key] for key in sorted(unique)]
    if sentences and not tags:
        # As in the paper: the detectable concepts that the text mentions.
        names = list(compress(names, mentions(["\n".join(sentences)], names)[0]))
        if not names:
            raise InputError("no concept in scores.csv appears in any sentence")
    return Lexicon(names)


def _shots(key: str, own: _Files, table: Table, lines: Lines, concepts: Lexicon) -> Shots:
    scores = context = tags = sentences = None
    if table:
        with located(own.parts["scores.csv"].path):
            columns = {spelling(name): values for name, values in table[0].items()}
            if missing := [name for name in concepts if spelling(name) not in columns]:
                raise InputError(f"has no column for the concept {missing[0]}")
            scores = np.stack([columns[spelling(name)] for name in concepts], axis=1)
    if file := own.parts.get("features.npy"):
        with located(file.path):
            context = _context(file, table)
    if "sentences.txt" in lines:
        sentences = [text.strip() for _, text in lines["sentences.txt"]]
        tags = mentions(sentences, concepts)
    if "tags.txt" in lines:
        with located(own.parts["tags.txt"].path):
            tags = parse.tags(lines["tags.txt"], concepts)
    video, references = Shots(key, scores, context, tags, sentences), {}

    def summary(file: File) -> np.ndarray:
        with located(file.path):
            return parse.summary(file.text(), len(video), sentences)

    for names, file in own.queries:
        with located(file.path):
            if (query := concepts.query(names)) in references:
                raise InputError("another file has the same query")
        references[query] = summary(file)
    return replace(video, summaries=[*map(summary, own.summaries)], references=references)


def _context(file: File, table: Table) -> np.ndarray:
    content = file.bytes()
    try:
        features = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError(f"not a NumPy array of numbers ({error})") from None
    features = np.asarray(numbers("features", features, 2, np.float32))
    if not table:
        raise InputError("needs a scores.csv beside it")
    if len(features) != len(table[1]):
        raise InputError(f"has {len(features)} rows, but scores.csv has {len(table[1])}")
    return context_features(features, table[1])


def _chosen_shots(frames: np.ndarray, shots: np.ndarray, picks: np.ndarray | None) -> np.ndarray:
    """Mark the shots that are mostly chosen, and one for each highlight that those would miss."""
    chosen = np.add.reduceat(frames, shots[:, 0], dtype=int) * 2 > np.diff(shots)[:, 0]
    edges = np.flatnonzero(np.diff(frames > 0, prepend=False, append=False)).reshape(-1, 2)
    if picks is not None:
        # A few frames between two steps are the blur of a cut, not a highlight.
        edges = edges[np.diff(np.searchsorted(picks, edges))[:, 0] > 0]
    for start, end in edges:
        ids = shots[:, 0].searchsorted(np.arange(start, end), "right") - 1
        if not chosen[ids].any():
            chosen[ids[0] + np.bincount(ids - ids[0]).argmax()] = True
    return chosen


def _from_h5(path: Path) -> QueryDataset:
    dataset, videos = eccv16.load_dataset(path), []
    with located(path), h5py.File(path) as file:
        if "concepts" not in file.attrs:
            raise InputError("has no concept scores; make it with jaxsum extract --concepts")
        concepts = Lexicon([eccv16.as_text(name) for name in file.attrs["concepts"]])
        for video in dataset:
            group, shots = file[video.key], video.change_points
            if "concept_scores" not in group or shots is None or video.features is None:
                raise InputError(f"{video.key}: needs concept_scores, change_points and features")
            users: Any = [] if video.user_summary is None else video.user_summary
            chosen = [_chosen_shots(frames, shots, video.picks) for frames in users]
            context = context_features(video.features, video.shot_ids)
            context = np.pad(context, [(0, len(shots) - len(context)), (0, 0)])
            summaries = [np.flatnonzero(mask) for mask in chosen if mask.any()]
            videos.append(
                Shots(video.key, group["concept_scores"][()], context, summaries=summaries)
            )
    return QueryDataset(videos, concepts, str(path), dataset.encoder, dataset.synthetic)
