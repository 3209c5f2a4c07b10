"""`jaxsum data info`: what files hold and all that is wrong with them, read a video at a time."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np

from jaxsum.data import eccv16, safe_hdf5
from jaxsum.data.dataset import EMPTY_SUMMARY, Dataset, Video, numbers
from jaxsum.data.files import PathLike, existing_file
from jaxsum.data.recipes import is_rated, recipe_for
from jaxsum.data.splits import Split, split_entries, split_from
from jaxsum.errors import InputError, located
from jaxsum.text import abridged

USES = ("predict", "train", "tau", "f_score", "shot_perturbations")
Progress = Callable[[int, int, str], None]


def describe(
    *paths: PathLike, splits: PathLike | Sequence[PathLike] = (), progress: Progress | None = None
) -> dict[str, Any]:
    """Check eccv16 files, and split files against them. Faults in them are listed, not raised.

    Args:
      paths: as for `load_dataset`.
      progress: called with the videos read, their total and the file.

    Returns:
      Whether all is `usable`, a summary of each of the `files` and `splits` with its `problems`,
      and `notes` on using the files together. docs/data.md lists the keys.
    """
    splits = [splits] if isinstance(splits, str | os.PathLike) else splits
    splits = [existing_file(path) for path in splits]
    surveys = [_survey(path, len(paths) > 1, progress) for path in paths]
    files = [survey.summary() for survey in surveys]
    clashes = []
    for what in ("width", "encoder"):
        if len(found := {file[what]: file["path"] for file in files if file[what]}) > 1:
            listed = ", ".join(f"{value} in {path}" for value, path in found.items())
            clashes.append(f"the files cannot train together, as their {what}s differ: {listed}")
    checked = [_check_splits(path, surveys, clashes) for path in splits]
    return {
        "usable": not any(each["problems"] for each in (*files, *checked)),
        "files": files,
        "splits": checked,
        "notes": [] if checked else clashes,
    }


@dataclass
class _Survey:
    """What is remembered of a file: a few numbers for each video."""

    path: str
    prefix: str = ""
    encoder: str | None = None
    synthetic: bool = False
    problems: list[str] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    hashes: dict[str, str | None] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)
    arrays: Counter[str] = field(default_factory=Counter)
    recipes: Counter[str] = field(default_factory=Counter)
    uses: Counter[str] = field(default_factory=Counter)
    remarks: dict[str, list[str]] = field(default_factory=dict)

    def add(self, key: str, group: h5py.Group) -> None:
        arrays = eccv16.arrays_in(group)
        try:
            if not (read := eccv16.read_video(key, group)):
                return
            self._count(read[0], arrays)
        except InputError as error:
            self.hashes[key] = None
            self.problems += dict.fromkeys([str(error), *_unusable_values(key, arrays)])
        except OSError as error:
            self.hashes[key] = None
            self.problems.append(f"{key}: cannot be read ({error})")
        self.arrays.update(map(eccv16.as_text, group))
        if "features" in arrays and arrays["features"].ndim == 2:
            self.widths[key] = arrays["features"].shape[1]

    def _count(self, video: Video, given: dict[str, h5py.Dataset]) -> None:
        recipe = recipe_for(video)
        features, shots = video.features, video.change_points
        uses = {
            "predict": features is not None,
            "train": features is not None and video.gtscore is not None,
            "tau": is_rated(video, recipe),
            "f_score": shots is not None and video.user_summary is not None,
            "shot_perturbations": shots is not None and features is not None,
        }
        self.steps.append(video.steps)
        self.hashes[video.key] = None if features is None else video.features_hash
        self.recipes.update([recipe] if recipe else [])
        self.uses.update(use for use, possible in uses.items() if possible)
        row_sizes = {"features": video.width, "gtscore": 1, "picks": 1}
        remarks = {
            "'gtscore' is constant, and ranks no step above another": (
                video.gtscore is not None and not np.ptp(video.gtscore)
            ),
            EMPTY_SUMMARY: video.summary_is_empty,
            "every step has the same features": (
                features is not None and video.steps > 1 and (features == features[0]).all()
            ),
            "a last step that only some arrays have is dropped": any(
                given[name].size > video.steps * row_sizes[name]
                for name in row_sizes.keys() & given.keys()
            ),
            "shots that overlap or leave a gap, by one frame, are mended": (
                shots is not None
                and not np.array_equal(given["change_points"][()].ravel(), shots.ravel())
            ),
        }
        for remark in filter(remarks.get, remarks):
            self.remarks.setdefault(remark, []).append(video.key)

    def summary(self) -> dict[str, Any]:
        width = Counter(self.widths.values()).most_common(1)[0][0] if self.widths else None
        problems = self.problems + [
            f"{key}: features are {own} wide, but others are {width}"
            for key, own in self.widths.items()
            if own != width
        ]
        if not self.hashes and not problems:
            problems.append("holds no videos: expected a group for each, with 'features'")
        if sum(self.steps) > eccv16.MAX_TOTAL_STEPS:
            problems.append(f"holds more than the limit of {eccv16.MAX_TOTAL_STEPS:,} steps")
        notes = [f"{abridged(keys, 3)}: {remark}" for remark, keys in self.remarks.items()]
        twins: dict[str, list[str]] = {}
        for key, digest in self.hashes.items():
            if digest:
                twins.setdefault(digest, []).append(key)
        notes += [
            f"{abridged(keys, 3)}: the same features, so they must not be on both sides of a split"
            for keys in twins.values()
            if len(keys) > 1
        ]
        steps = self.steps or [0]
        return {
            "path": self.path,
            "kind": "importance",
            "videos": len(self.hashes),
            "steps": {"total": sum(steps), "min": min(steps), "max": max(steps)},
            "width": width,
            "encoder": self.encoder,
            "synthetic": self.synthetic,
            "arrays": dict(sorted(self.arrays.items())),
            "recipes": dict(self.recipes),
            "uses": {use: self.uses[use] for use in USES},
            "problems": problems,
            "notes": notes,
        }


def _survey(given: PathLike, several: bool, progress: Progress | None) -> _Survey:
    name, path = eccv16.name_and_path(given)
    survey = _Survey(str(path), f"{name}/" if several else "")
    try:
        if not safe_hdf5.is_intact(path):
            raise InputError(safe_hdf5.DAMAGED)
        with eccv16.reading(path), h5py.File(path, "r") as file:
            if "encoder" in file.attrs:
                survey.encoder = eccv16.as_text(file.attrs["encoder"])
            survey.synthetic = eccv16.is_synthetic(file)
            groups = eccv16.video_groups(file, on_damage=survey.problems.append)
            for done, (key, group) in enumerate(groups, 1):
                survey.add(key, group)
                if progress:
                    progress(done, len(file), path.name)
    except InputError as error:
        survey.problems.append(str(error).removeprefix(f"{path}: "))
    return survey


def _unusable_values(key: str, arrays: dict[str, h5py.Dataset]) -> list[str]:
    """A `Video` stops at its first fault, so look at each array alone for more."""
    faults = []
    for name, array in arrays.items():
        try:
            with located(key), suppress(OSError):
                if (array.size or 0) <= eccv16.MAX_ARRAY_ENTRIES:
                    numbers(name, array[()], array.ndim, np.float32)
        except InputError as error:
            faults.append(str(error))
    return faults


def _check_splits(path: PathLike, surveys: list[_Survey], clashes: list[str]) -> dict[str, Any]:
    problems = list(clashes)
    splits: list[Split] = []
    # Splits need only keys, and a hash in place of the features, by which they notice copies.
    videos = [
        Video(survey.prefix + key, np.frombuffer(digest.encode(), np.uint8)[None])
        if digest
        else Video(survey.prefix + key, gtscore=np.zeros(1))
        for survey in surveys
        for key, digest in survey.hashes.items()
    ]
    try:
        dataset = Dataset(videos, " + ".join(survey.path for survey in surveys))
        for fold, entry in enumerate(split_entries(path)):
            try:
                splits.append(split_from(entry, dataset, fold=fold))
            except InputError as error:
                problems.append(str(error))
    except InputError as error:
        problems.append(str(error).removeprefix(f"{path}: "))
    tested = Counter(key for split in splits for key in split.test)
    return {
        "path": str(path),
        "splits": [
            {"train": len(split.train), "val": len(split.val), "test": len(split.test)}
            for split in splits
        ],
        "untested": None if problems else len(videos) - len(tested),
        "retested": None if problems else sum(count > 1 for count in tested.values()),
        "problems": problems,
    }
