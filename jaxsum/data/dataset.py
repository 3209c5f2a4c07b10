"""Videos and datasets. Both check themselves when they are made."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxsum.errors import InputError, located
from jaxsum.shots import steps_to_shots

MAX_STEPS = 50_000
MAX_FRAMES = 5_000_000
MAX_WIDTH = 16_384
# Larger features stay in their file, and whatever is made from them is not kept either.
MAX_HELD_BYTES = 2**29
EMPTY_SUMMARY = "'user_summary' chooses no frame, so any F-score is 0"


@dataclass(frozen=True)
class _OnDisk:
    read: Callable[[], np.ndarray]
    steps: int
    width: int

    def __call__(self) -> np.ndarray:
        rows = self.read().reshape(-1, self.width)[: self.steps].astype(np.float32, copy=False)
        # A change made in place would be lost without a word.
        rows.flags.writeable = False
        return rows

    def __reduce__(self) -> tuple:
        # An open file cannot be pickled, so the features themselves are.
        return np.asarray, (self(),)


class _HeldOrRead:
    """An attribute that is an array to its users, though it may be read anew for each use."""

    def __get__(self, video: Video | None, owner: type | None = None) -> np.ndarray | None:
        features = None if video is None else video._features
        return features() if callable(features) else features

    def __set__(self, video: Video, features: np.ndarray | None) -> None:
        video._features, video._shape = features, getattr(features, "shape", None)
        video._dropped = None
        vars(video).pop("features_hash", None)


@dataclass(eq=False, repr=False)
class Video:
    """One video's arrays, named as in eccv16 files. Any of them may be absent.

    Attributes:
      features: `[steps, width]`. A large file's are read from it at each use.
      gtscore: `[steps]`, the training target.
      picks: `[steps]`, the frame that each step shows.
      change_points: `[shots, 2]`, each shot's first and last frame.
      user_scores: `[annotators, steps]`; scores per frame are taken at the picks.
      user_summary: `[annotators, frames]`, nonzero where the annotator chose the frame.
    """

    key: str
    features: _HeldOrRead = _HeldOrRead()
    gtscore: np.ndarray | None = None
    picks: np.ndarray | None = None
    n_frames: int | None = None
    change_points: np.ndarray | None = None
    user_scores: np.ndarray | None = None
    user_summary: np.ndarray | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        self._features: np.ndarray | Callable[[], np.ndarray] | None
        self._dropped: np.ndarray | None
        self._shape: tuple[int, ...] | None
        self.key = str(self.key)
        self.check()

    def check(self) -> None:
        """Mend or refuse the arrays as they now are. Those in memory can change at any time."""
        vars(self).pop("labels_hash", None)
        with located(self.key):
            if not callable(self._features):
                dropped = self._dropped
                self.features = numbers("features", self.features, 2, np.float32)
                self._dropped = dropped
            self.gtscore = numbers("gtscore", self.gtscore, 1, np.float32)
            self.picks = numbers("picks", self.picks, 1, np.int64)
            self.change_points = numbers("change_points", self.change_points, 2, np.int64)
            self.user_scores = numbers("user_scores", self.user_scores, 2, np.float32)
            self.user_summary = numbers("user_summary", self.user_summary, 2, np.bool_)
            frames = numbers("n_frames", self.n_frames, 0, np.int64)
            self.n_frames = None if frames is None else int(frames)
            self._align_steps()
            self._align_frames()

    def __repr__(self) -> str:
        return f"Video({self.key!r}, {self.steps} steps)"

    @property
    def steps(self) -> int:
        return min(self._step_counts().values())

    @property
    def width(self) -> int:
        """The width of the features, or 0 without any."""
        return self._shape[1] if self._shape else 0

    def has(self, array: str) -> bool:
        return bool(self.width) if array == "features" else getattr(self, array) is not None

    @property
    def summary_is_empty(self) -> bool:
        return self.user_summary is not None and not self.user_summary.any()

    def leave_on_disk(self, read: Callable[[], np.ndarray]) -> None:
        """Free the features. `read` must return them as they were given."""
        self.features_hash = self.features_hash  # worked out while they are at hand
        self._features = _OnDisk(read, self.steps, self.width)

    @property
    def shot_ids(self) -> np.ndarray:
        """The shot of each step; without change points, the video is one shot."""
        if self.change_points is None or self.picks is None:
            return np.zeros(self.steps, int)
        return steps_to_shots(self.picks, self.change_points)

    @cached_property
    def features_hash(self) -> str:
        rows = self.features
        if rows is not None and self._dropped is not None:
            rows = np.concatenate([rows, self._dropped])
        return digest(rows)

    @cached_property
    def labels_hash(self) -> str:
        return digest(
            self.gtscore, self.picks, self.change_points, self.user_scores, self.user_summary
        )

    def _step_counts(self) -> dict[str, int]:
        counts = {"features": self._shape[0]} if self._shape else {}
        arrays = {"gtscore": self.gtscore, "picks": self.picks}
        return counts | {name: len(array) for name, array in arrays.items() if array is not None}

    def _align_steps(self) -> None:
        """Drop a last step that only some arrays have; refuse any larger difference."""
        counts = self._step_counts()
        if not counts:
            raise InputError("has neither 'features' nor 'gtscore'")
        if self.user_scores is not None and not self._scores_are_per_frame():
            counts["user_scores"] = self.user_scores.shape[1]
        steps = min(counts.values())
        if max(counts.values()) > steps + 1:
            found = ", ".join(f"'{name}' has {count}" for name, count in counts.items())
            raise InputError(f"unequal numbers of steps: {found}")
        if steps > MAX_STEPS:
            raise InputError(f"has {steps:,} steps, over the limit of {MAX_STEPS:,}")
        if self.width > MAX_WIDTH:
            raise InputError(f"features are {self.width:,} wide, over the limit of {MAX_WIDTH:,}")
        for name in (name for name, count in self._step_counts().items() if count > steps):
            given = getattr(self, name)
            setattr(self, name, given[:steps])
            if name == "features":
                # Hashed too, so that the video is known again in a file without its labels.
                self._dropped = given[steps:].copy()
        if self.picks is not None and (self.picks[0] < 0 or (np.diff(self.picks) <= 0).any()):
            raise InputError("'picks' must be increasing frame numbers, from 0 up")
        if self.user_scores is not None:
            per_step = "user_scores" in counts or self.picks is None
            columns = np.arange(steps) if per_step else np.asarray(self.picks)
            if not per_step:
                check_coverage(columns, self.user_scores.shape[1])
            self.user_scores = self.user_scores.take(columns, axis=1, mode="clip")

    def _scores_are_per_frame(self) -> bool:
        if self.user_scores is None or self.picks is None:
            return False
        count = self.user_scores.shape[1]
        if abs(count - len(self.picks)) <= 1:
            return False
        frames = next(iter(self._frame_counts().values()), None)
        return count > self.picks[-1] if frames is None else abs(count - frames) <= 1

    def _frame_counts(self) -> dict[str, int]:
        counts = {}
        if self.n_frames is not None:
            counts["n_frames"] = self.n_frames
        if self.user_summary is not None:
            counts["user_summary"] = self.user_summary.shape[1]
        if (shots := self.change_points) is not None:
            if shots.shape[1] != 2:
                raise InputError(f"'change_points' has shape {shots.shape}, not [shots, 2]")
            counts["change_points"] = int(shots[-1, 1]) + 1
        return counts

    def _align_frames(self) -> None:
        """Make shots and summaries cover the same frames, forgiving a difference of one."""
        shots, summary = self.change_points, self.user_summary
        if shots is None and summary is None:
            return
        counts = self._frame_counts()
        frames = self.n_frames = next(iter(counts.values()))
        if any(abs(count - frames) > 1 for count in counts.values()):
            found = ", ".join(f"'{name}' gives {count}" for name, count in counts.items())
            raise InputError(f"unequal numbers of frames: {found}")
        if not 0 < frames <= MAX_FRAMES:
            raise InputError(f"has {frames:,} frames; the limit is 1 to {MAX_FRAMES:,}")

        if self.picks is None:
            if abs(frames - self.steps) > 1:
                raise InputError(f"has no 'picks' to place {self.steps} steps in {frames} frames")
            self.picks = np.arange(self.steps)
        if self.picks[-1] > frames:
            raise InputError(f"'picks' reaches frame {self.picks[-1]} of {frames} frames")
        check_coverage(self.picks, frames)
        if summary is not None:
            self.user_summary = np.pad(summary, [(0, 0), (0, 1)])[:, :frames]
        if shots is not None:
            self.change_points = _tiled(shots, frames)


def check_coverage(picks: np.ndarray, frames: int) -> None:
    """Refuse picks that stop far short of the end. A varying frame rate leaves some slack."""
    gap = np.diff(picks).max() if len(picks) > 1 else frames
    if frames - picks[-1] > max(4 * gap, frames / 4, 120):
        raise InputError(
            f"'picks' stops at frame {picks[-1]:,} of {frames:,}; "
            "it should give each step's frame, through the whole video"
        )


def _tiled(shots: np.ndarray, frames: int) -> np.ndarray:
    """Let each shot run until the next starts, which mends exclusive ends and one-frame gaps."""
    expected = np.r_[0, shots[:-1, 1] + 1]
    bad = (abs(shots[:, 0] - expected) > 1) | (shots[:, 1] < shots[:, 0])
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f"'change_points' row {row} is frames {shots[row, 0]} to {shots[row, 1]}, "
            f"but should run on from frame {expected[row]}"
        )
    starts = np.unique(np.r_[0, shots[1:, 0].clip(0, frames), frames])
    return np.stack([starts[:-1], starts[1:] - 1], axis=1)


def numbers(name: str, values: object, ndim: int, dtype: type) -> np.ndarray | None:
    """Return `values` as a finite array of this rank and type, or say what is wrong."""
    if values is None:
        return None
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"'{name}' does not hold numbers")
    if array.size == 0:
        raise InputError(f"'{name}' is empty")
    # MATLAB saves vectors as columns, and a lone annotator or shot comes as a vector.
    if array.ndim > ndim and array.squeeze().ndim <= ndim:
        array = np.array(array.squeeze(), ndmin=ndim)
    elif array.ndim == 1 and ndim == 2 and name != "features":
        array = array[None]
    if array.ndim != ndim:
        raise InputError(f"'{name}' has shape {array.shape}, but should have {ndim} axes")
    if array.dtype.kind == "f":
        usable = (
            np.isfinite(array) if array.itemsize <= 4 else abs(array) <= np.finfo(np.float32).max
        )
        if not usable.all():
            place = np.argwhere(~np.atleast_1d(usable))[0]
            raise InputError(f"'{name}' has {array[~usable].flat[0]} in row {place[0]}")
        if dtype is np.int64 and (array % 1).any():
            raise InputError(f"'{name}' should hold whole frame numbers")
    return array.astype(dtype, copy=False)


def digest(*arrays: np.ndarray | None) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(str(None if array is None else array.shape).encode())
        if array is not None:
            hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()[:16]


def digest_by_name(arrays: Mapping[str, np.ndarray]) -> str:
    return digest(*(np.asarray(arrays[name]) for name in sorted(arrays)))


@dataclass(eq=False, repr=False)
class Dataset:
    """Videos with distinct keys and one feature width.

    Attributes:
      name: what messages call the dataset; for files, their paths.
      encoder: what made the features, if known. A model refuses another encoder's features.
      synthetic: whether the data is made up. Results then say so.
    """

    videos: Sequence[Video]
    name: str = "dataset"
    encoder: str | None = None
    synthetic: bool = False

    def __post_init__(self) -> None:
        self.videos = tuple(self.videos)
        self.index = {video.key: number for number, video in enumerate(self.videos)}
        if not self.videos:
            raise InputError(f"{self.name}: holds no videos")
        if len(self.index) < len(self.videos):
            repeated = Counter(video.key for video in self.videos).most_common(1)[0][0]
            hint = "; give each file a name of its own, as NAME=FILE.h5" * ("/" in repeated)
            raise InputError(f"{self.name}: two videos have the key {repeated}{hint}")
        widths = {video.width: video.key for video in self.videos[::-1] if video.width}
        if len(widths) > 1:
            found = ", ".join(f"{width} in {key}" for width, key in widths.items())
            raise InputError(f"{self.name}: features differ in width: {found}")
        self.width = next(iter(widths), 0)

    def check(self) -> None:
        """Check everything again, since the videos may have been edited."""
        with located(self.name):
            for video in self.videos:
                video.check()
        self.__post_init__()

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self)} videos)"

    def __len__(self) -> int:
        return len(self.videos)

    def __iter__(self) -> Iterator[Video]:
        return iter(self.videos)

    def __contains__(self, video: object) -> bool:
        return video in (self.index if isinstance(video, str) else self.videos)

    def __getitem__(self, key: str) -> Video:
        return self.videos[self.index[key]]

    @property
    def feature_bytes(self) -> int:
        return 4 * self.width * sum(video.steps for video in self.videos)

    def require(self, array: str, purpose: str, keys: Iterable[str] | None = None) -> None:
        for video in self.videos if keys is None else map(self.__getitem__, keys):
            if not video.has(array):
                raise InputError(f"{self.name}: {video.key}: has no '{array}', needed {purpose}")

    def match(self, written: Sequence[str]) -> dict[str, str]:
        """Map keys as split and score files write them to this dataset's keys.

        A prefix (`tvsum/video_3`, `../data/tvsum.h5/video_3`) names the file. It is ignored if
        the dataset is one file and all keys share it.
        """
        known = {_file_and_group(key): key for key in self.index}
        files = {file for file, _ in known}
        asked = {key: _file_and_group(key) for key in written}
        prefixes = {file for file, _ in asked.values()}
        matches = {}
        for key, (file, group) in asked.items():
            if files == {""} and len(prefixes) == 1:
                file = ""
            if key not in self.index and file not in files:
                names = " ".join(f"{name}=FILE.h5" for name in sorted(prefixes - files - {""}))
                hint = f"name the data files as {names}" if file else "write it as FILE/" + group
                if files == {""}:
                    hint = f"the keys are from {len(prefixes)} files, but one was given: {hint}"
                raise InputError(f"cannot tell which data file holds {key}; {hint}")
            if key not in self.index and (file, group) not in known:
                raise InputError(f"{key} is not a video in {self.name}")
            matches[key] = key if key in self.index else known[file, group]
        return matches


def _file_and_group(key: str) -> tuple[str, str]:
    *folders, group = str(key).strip().lower().replace("\\", "/").split("/")
    return folders[-1].removesuffix(".h5").removesuffix(".hdf5") if folders else "", group
