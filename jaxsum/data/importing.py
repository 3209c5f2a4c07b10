"""`jaxsum data import`: a copy of a dataset, with the labels that it lacks."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxsum.data import safe_hdf5
from jaxsum.data.dataset import Dataset, Video, check_coverage
from jaxsum.data.eccv16 import load_dataset, natural, virtual_files
from jaxsum.data.files import PathLike, existing_file
from jaxsum.data.label_tables import Annotation, video_key
from jaxsum.data.labels import (
    STRIDE,
    Labels,
    frame_slack,
    frame_values,
    label_arrays,
    read_labels,
    readings,
)
from jaxsum.data.outputs import check_new, creating
from jaxsum.errors import InputError, located

# A video's own labels give 1, up to rounding and smoothing.
MIN_CORRELATION = 0.9


@dataclass
class _Fit:
    """One video's labels, laid over its frames."""

    annotation: Annotation
    frames: np.ndarray
    picks: np.ndarray
    correlation: float | None


def import_labels(
    data: PathLike, *labels: PathLike, out: PathLike, partial: bool = False
) -> dict[str, Any]:
    """Copy the file `data` to the new file `out`, adding the arrays that `labels` give.

    No array of `data` is changed. A video is matched by its name, or else by its length and
    `gtscore`; docs/data.md has the rules.

    Args:
      labels: label files or folders, such as TVSum's `ydata-tvsum50.mat` or SumMe's `GT`.
      partial: whether videos that have no labels are copied as they are, rather than refused.

    Returns:
      `out`, the `unlabelled` videos, and for each of the other `videos` the `labels` it got, what
      it was `matched_by`, the `correlation` with its `gtscore`, and the arrays `added`.
      Those in `constant` keep a `gtscore` that ranks nothing, such as a placeholder of zeros,
      and those in `empty` a `user_summary` that chooses no frame.
    """
    data, out = existing_file(data), Path(out)
    check_new(out)
    known = read_labels(*labels)
    dataset = load_dataset(data)
    order = _order(known, dataset)
    matches: dict[str, dict[str, Any]] = {}
    additions: dict[str, dict[str, Any]] = {}
    owners: dict[str, str] = {}
    with located(data), h5py.File(data, "r") as file:
        for video in dataset:
            with located(video.key):
                match = _match(video, file[video.key], known, order)
            if match is None and partial:
                continue
            if match is None:
                alike = ", or its length and 'gtscore'" if _is_ranked(video.gtscore) else ""
                raise InputError(
                    f"{video.key}: no labels in {known.path} have the name "
                    f"{video.name or video.key}{alike}; give it their name as 'video_name', "
                    "or leave it as it is with --partial"
                )
            name, how, fit = match
            if owners.setdefault(name, video.key) != video.key:
                raise InputError(f"both {owners[name]} and {video.key} match the labels of {name}")
            if isinstance(file.get(video.key, getlink=True), h5py.ExternalLink):
                raise InputError(f"{video.key}: is a link to another file; import into that one")
            additions[video.key] = _lacking(video, file[video.key], fit)
            matches[video.key] = {
                "labels": fit.annotation.name or name,
                "matched_by": how,
                "correlation": fit.correlation,
                "added": list(additions[video.key]),
            }
        if out.parent.resolve() != data.parent.resolve():
            _refuse_relative_links(file, [video.key for video in dataset])
        if not matches:
            raise InputError(f"no video has labels in {known.path}")
        if all(arrays.keys() <= {"video_name"} for arrays in additions.values()):
            raise InputError(f"already has every array that {known.path} can give")
    with creating(out) as unfinished:
        shutil.copyfile(data, unfinished)
        safe_hdf5.add_arrays(unfinished, additions)
    unlabelled = [video.key for video in dataset if video.key not in matches]
    constant = [
        key
        for key in matches
        if dataset[key].has("gtscore") and not _is_ranked(dataset[key].gtscore)
    ]
    empty = [
        key
        for key in matches
        if dataset[key].summary_is_empty and "user_summary" not in additions[key]
    ]
    kept = {"unlabelled": unlabelled, "constant": constant, "empty": empty}
    return {"out": str(out), "videos": matches} | kept


def _refuse_relative_links(file: h5py.File, keys: list[str]) -> None:
    for key in keys:
        group = file[key]
        for name in (key, *(f"{key}/{array}" for array in group)):
            link, item = file.get(name, getlink=True), file.get(name)
            targets = [link.filename] if isinstance(link, h5py.ExternalLink) else []
            targets += virtual_files(item) if isinstance(item, h5py.Dataset) else []
            if relative := [target for target in targets if not Path(target).is_absolute()]:
                raise InputError(f"{name} links to {relative[0]}; put the copy in the same folder")


def _order(labels: Labels, dataset: Dataset) -> list[str]:
    """Return the labels' names, with "" where going by their order could be wrong and not show.

    One file left out shifts all that follow. Only lengths show that, and only if they differ.
    """
    tables = [annotation.values for _, annotation in labels.videos.values()]
    lengths = np.array([table.shape[1] for table in tables if table is not None])
    # Labels that are named after some groups would be named after the others too.
    is_named = any(labels.has(video.key) for video in dataset)
    if is_named or len(lengths) < max(len(tables), len(dataset)):
        return []
    slack, ranked = 2 * np.array([*map(frame_slack, lengths)]), np.sort(lengths)
    alike = ranked.searchsorted(lengths + slack, "right") - ranked.searchsorted(lengths - slack)
    # Whether clip9 precedes clip10, or dog precedes Egg, depends on the program that listed them.
    files = [str(path) for path, _ in labels.videos.values()]
    keys: list = [str.casefold, natural, lambda name: natural(name.casefold())]
    stays = np.all([np.equal(sorted(files, key=key), files) for key in keys], axis=0)
    trusted = (alike == 1) | (stays & (np.mean(alike == 1) > 0.5))
    return [name if own else "" for name, own in zip(labels.videos, trusted, strict=True)]


def _match(
    video: Video, group: h5py.Group, labels: Labels, order: list[str]
) -> tuple[str, str, _Fit] | None:
    """Return the name of the video's labels, how they were found, and how they fit."""
    # info.tsv gives the order outright. Other files' order is the last resort.
    guess = video.name is None and not _is_ranked(video.gtscore)
    order = labels.listed or (order if guess else [])
    number = re.fullmatch(r"video_?(\d+)", video.key.lower())
    # DSNet's files count from video_0.
    place = int(number[1]) - ("video_0" not in group.file) if number else len(order)
    claims = [(video_key(name), "name") for name in (video.name, video.key) if name]
    claims += [(name, "order") for name in order[place : place + 1] if name]
    for name, how in claims:
        if name in labels.videos:
            path, annotation = labels.videos[name]
            with located(f"does not match {annotation.name or name} in {path}, taken by {how}"):
                return name, how, _fit(video, group, annotation)
    if not _is_ranked(video.gtscore):
        return None
    fitting = {}
    for name in _of_its_length(video, group, labels):
        with suppress(InputError):
            fitting[name] = _fit(video, group, labels.videos[name][1])
    if len(fitting) > 1:
        raise InputError(f"fits the labels of {' and '.join(fitting)}; give it a 'video_name'")
    return next(((name, "gtscore", fit) for name, fit in fitting.items()), None)


def _of_its_length(video: Video, group: h5py.Group, labels: Labels) -> list[str]:
    """Name the labels that may fit. Every video is tried against all, so this must be quick."""
    if video.n_frames is None:
        return list(labels.videos)
    try:
        picks, times, duration = _timing(video, group, Annotation())
    except InputError:
        return []
    return [
        name
        for name, (_, own) in labels.videos.items()
        if own.values is None or readings(own, len(times), len(picks), duration)
    ]


def _fit(video: Video, group: h5py.Group, annotation: Annotation) -> _Fit:
    """Refuse labels of another length than the video, or that disagree with its `gtscore`."""
    picks, times, duration = _timing(video, group, annotation)
    frames = frame_values(annotation, times, duration, picks)
    if not _is_ranked(video.gtscore):
        return _Fit(annotation, frames, picks, None)
    mean = label_arrays(frames, annotation.chosen, picks, None)["gtscore"]
    correlation = np.corrcoef(mean, np.asarray(video.gtscore))[0, 1] if _is_ranked(mean) else 0
    if correlation < MIN_CORRELATION:
        raise InputError(
            f"the labels' mean has a correlation of {correlation:.2f} with 'gtscore', "
            f"below {MIN_CORRELATION}"
        )
    return _Fit(annotation, frames, picks, float(correlation))


def _is_ranked(scores: np.ndarray | None) -> bool:
    return scores is not None and bool(np.ptp(scores))


def _timing(
    video: Video, group: h5py.Group, annotation: Annotation
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the picks, frame times and duration. The labels' length fills in what is absent."""
    count = 0 if annotation.values is None else annotation.values.shape[1]
    frames, picks = video.n_frames, video.picks
    if picks is None:
        per_step = abs((frames or count) - video.steps) <= 1
        picks = np.arange(video.steps) * (1 if per_step else STRIDE)
    stride = float(np.median(np.diff(picks))) if len(picks) > 1 else STRIDE
    # The video ends within a step of its last pick, or within two if that step was dropped.
    last = int(picks[-1])
    frames = frames or (count if last <= count <= last + 2 * stride else last + round(stride))
    if not last <= frames <= last + 2 * stride and video.picks is None:
        raise InputError(f"there are no 'picks' to place {video.steps} steps in {frames} frames")
    check_coverage(picks, frames)
    if "frame_times" in group and "duration" in group:
        return picks, group["frame_times"][()], float(group["duration"][()])
    fps = np.ravel(group["fps"][()])[0] if "fps" in group else None
    if not (isinstance(fps, np.number) and 0 < float(fps) < np.inf):
        fps = None
    if annotation.ranges is not None and (fps is None or video.picks is None):
        raise InputError("ranges in seconds need the video's 'fps' and 'picks'")
    # Without a rate, a step is taken for half a second.
    fps = float(fps or 2 * stride)
    return picks, np.arange(frames) / fps, frames / fps


def _lacking(video: Video, group: h5py.Group, fit: _Fit) -> dict[str, Any]:
    # The shots serve only to make summaries, which is slow.
    shots = video.change_points if video.user_summary is None else None
    arrays: dict[str, Any] = label_arrays(fit.frames, fit.annotation.chosen, fit.picks, shots)
    if "user_summary" in arrays:
        arrays["user_summary"] = arrays["user_summary"].astype(np.uint8)
    arrays |= {"picks": fit.picks}
    lacking = {name: array for name, array in arrays.items() if getattr(video, name) is None}
    # A 'gt_summary' only stands in for the annotators' own.
    if fit.annotation.chosen and "user_summary" not in (name.lower() for name in group):
        lacking["user_summary"] = arrays["user_summary"]
    if video.name is None and fit.annotation.name:
        lacking["video_name"] = fit.annotation.name
    return lacking
