"""People's labels for their own videos, turned into the arrays of a `Video`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.arrays import min_max
from jaxsum.data.files import PathLike, existing_file
from jaxsum.data.label_files import SUFFIXES, read_file
from jaxsum.data.label_tables import Annotation, Range, video_key
from jaxsum.errors import InputError, located
from jaxsum.shots import knapsack_summary

STRIDE = 15  # frames from one step to the next in the eccv16 files
_STEP = 0.5  # seconds
_OVERRUN = 1.0  # seconds that a range may run past the end of its video


def read_labels(*paths: PathLike) -> Labels:
    """Read and check label files, or all those in folders. See docs/labels.md."""
    videos: dict[str, tuple[Path, Annotation]] = {}
    listed: list[str] = []
    for file in (file for path in paths for file in _files(Path(path))):
        if isinstance(found := read_file(file), list):
            listed = found
            continue
        for name, annotation in found.items():
            other, known = videos.setdefault(name, (file, annotation))
            # TVSum ships the same scores twice.
            ours, theirs = annotation.values, known.values
            same = ours is not None and theirs is not None and np.array_equal(ours, theirs)
            if other != file and not same:
                raise InputError(f"{file}: labels {name}, as {other} does; keep only one")
    where = " + ".join(map(str, paths))
    if not videos:
        raise InputError(f"{where}: holds no labels in {', '.join(SUFFIXES)} files")
    return Labels(where, videos, listed)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [existing_file(path)]
    # Editors and file managers leave hidden and lock files beside the real ones.
    files = [file for file in sorted(path.iterdir(), key=str) if file.name[0] not in ".~"]
    return [file for file in files if file.suffix.lower() in SUFFIXES and file.is_file()]


@dataclass(eq=False)
class Labels:
    """Labels by video name. Letter case, and a space for an underscore, make no difference.

    Attributes:
      videos: each video's file and labels, by `video_key`, in the order read.
      listed: the videos in TVSum's info.tsv, if that was among the files.
    """

    path: str
    videos: dict[str, tuple[Path, Annotation]]
    listed: list[str]

    def unused(self, names: Iterable[str]) -> list[str]:
        """Return the labelled videos that are not among `names`."""
        return sorted(self.videos.keys() - map(video_key, names))

    def has(self, name: str) -> bool:
        return video_key(name) in self.videos

    def for_video(
        self,
        name: str,
        times: ArrayLike,
        duration: float,
        picks: ArrayLike,
        change_points: ArrayLike,
    ) -> dict[str, np.ndarray]:
        """Return `gtscore`, `user_summary` and, if the labels are scores, `user_scores`.

        `times` has each frame's start in seconds, `picks` each step's frame, and `change_points`
        each shot's first and last frame.
        """
        if not self.has(name):
            raise InputError(f"{self.path}: has no labels for {name}")
        file, annotation = self.videos[video_key(name)]
        picks = np.asarray(picks, int)
        with located(f"{file}: {name}"):
            frames = frame_values(annotation, np.asarray(times, float), duration, picks)
        return label_arrays(frames, annotation.chosen, picks, change_points)


def frame_values(
    annotation: Annotation, times: np.ndarray, duration: float, picks: np.ndarray
) -> np.ndarray:
    """Return the labels as `[annotators, frames]`, unless they do not fit the video's length."""
    if annotation.ranges is not None:
        return np.stack([_painted(each, times, duration) for each in annotation.ranges])
    return _per_frame(annotation, times, duration, picks)


def label_arrays(
    frames: np.ndarray, chosen: bool, picks: np.ndarray, change_points: ArrayLike | None
) -> dict[str, np.ndarray]:
    """Turn `frame_values` into a video's arrays. Scores give a `user_summary` only with shots."""
    values = frames.take(picks, axis=1, mode="clip")
    if chosen:
        return {"gtscore": (values > 0).mean(0, dtype=np.float32), "user_summary": frames > 0}
    mean = values.mean(0)
    arrays = {
        "gtscore": min_max(mean, constant=0).astype(np.float32),
        "user_scores": values.astype(np.float32),
    }
    if change_points is not None:
        every = np.arange(frames.shape[1])
        summaries = [knapsack_summary(row, every, change_points) for row in frames]
        arrays["user_summary"] = np.stack(summaries)
    return arrays


def _painted(ranges: list[Range], times: np.ndarray, duration: float) -> np.ndarray:
    """Return each frame's score: the highest of the ranges it starts in, or else 0."""
    scores = np.zeros(len(times))
    for start, end, score, place in sorted(ranges, key=lambda each: each.score or 0):
        if start >= duration or end > duration + _OVERRUN:
            raise InputError(
                f"{place}: {start:g} to {end:g} s runs past the video's end at {duration:.1f} s"
            )
        first, last = np.searchsorted(times, [start - 1e-6, end - 1e-6])
        scores[first:last] = 1 if score is None else score
    return scores


def frame_slack(frames: int) -> int:
    """Return by how many frames two decoders may differ on one video."""
    return max(2, frames // 1000)


def readings(annotation: Annotation, frames: int, steps: int, duration: float) -> dict[str, int]:
    """Return what the values could be counting, and how many of those the video has."""
    assert annotation.values is not None
    count, found = annotation.values.shape[1], {}
    if annotation.unit != "step" and abs(count - frames) <= frame_slack(frames):
        found["frame"] = frames
    if annotation.unit != "frame":
        coarse = {"step": steps, "half second": math.ceil(duration / _STEP - 1e-6)}
        found |= {unit: own for unit, own in coarse.items() if abs(count - own) <= 1}
    return found


def _per_frame(
    annotation: Annotation, times: np.ndarray, duration: float, picks: np.ndarray
) -> np.ndarray:
    """Spread values over the frames, going by their count where the file names no unit."""
    assert annotation.values is not None
    count, frames = annotation.values.shape[1], len(times)
    if not (fitting := readings(annotation, frames, len(picks), duration)):
        unit = f"{annotation.unit}s" if annotation.unit else "values"
        raise InputError(
            f"the labels have {count:,} {unit}, but the video has {frames:,} frames "
            f"and {len(picks):,} steps"
        )
    unit, expected = min(fitting.items(), key=lambda each: abs(count - each[1]))
    if annotation.gaps and count + len(annotation.gaps) == expected:
        raise InputError(f"{annotation.gaps[0]}: a score is missing; fill it, or remove the line")
    index = np.arange(frames)
    if unit != "frame":
        index = np.searchsorted(picks, index, "right") - 1
    if unit == "half second":
        # A frame that stays on show for several half seconds is one pick.
        index = np.ceil(times[picks] / _STEP - 1e-6).astype(int)[index]
    return annotation.values.take(index, axis=1, mode="clip")
