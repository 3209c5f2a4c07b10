"""Which videos each fold trains, validates and tests on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from jaxsum.arrays import unit_rows
from jaxsum.data.dataset import Dataset, Video
from jaxsum.data.eccv16 import DatasetLike, loaded
from jaxsum.data.files import PathLike, read_document
from jaxsum.errors import InputError, located

_SIDES = ("train", "val", "test")
_MOST_COPIES = 8  # labels that more videos share tell none of them
_ROUNDING = 0.01  # of the largest label


@dataclass(frozen=True)
class Split:
    """The video keys of one fold. `repeat` and `fold` count from 0, and seed its run."""

    train: Sequence[str]
    test: Sequence[str]
    val: Sequence[str] = ()
    repeat: int = 0
    fold: int = 0

    def checked(self, dataset: Dataset) -> Split:
        """Return this split in the dataset's keys and order, unless it leaks or is empty."""
        matches = dataset.match([*self.train, *self.val, *self.test])
        sides = {side: [matches[key] for key in getattr(self, side)] for side in _SIDES}
        for side, keys in sides.items():
            if not keys and side != "val":
                raise InputError(f"has no {side} videos")
            if len(set(keys)) < len(keys):
                raise InputError(f"{Counter(keys).most_common(1)[0][0]} is twice in {side}_keys")
        for one, other in combinations(_SIDES, 2):
            if both := set(sides[one]) & set(sides[other]):
                raise InputError(f"leaks: {min(both)} is in both {one}_keys and {other}_keys")
        train, val, test = (tuple(sorted(k, key=dataset.index.__getitem__)) for k in sides.values())
        _refuse_copies(*([dataset[key] for key in keys] for keys in (test, train + val)))
        return replace(self, train=train, val=val, test=test)

    def with_validation(self, seed: int) -> Split:
        """Move a fifth of the training videos, and at least 2, to `val`, if it is empty."""
        if self.val:
            return self
        count = max(2, round(len(self.train) / 5))
        if count >= len(self.train):
            raise InputError(
                f"{len(self.train)} training videos are too few to spare 2 for validation; "
                "use more videos or folds, or --select last"
            )
        rng = np.random.default_rng([seed, self.repeat, self.fold, 1])
        held = set(rng.choice(len(self.train), count, replace=False))
        return replace(
            self,
            train=tuple(key for n, key in enumerate(self.train) if n not in held),
            val=tuple(key for n, key in enumerate(self.train) if n in held),
        )


def _refuse_copies(tested: list[Video], trained: list[Video]) -> None:
    """Equal features show a copy. So do equal labels, beside features that differ only slightly."""
    by_features = {video.features_hash: video for video in trained}
    with_its_labels = _by_labels(trained)
    for video in (video for video in tested if video.has("features")):
        if twin := by_features.get(video.features_hash):
            raise InputError(f"leaks: test video {video.key} has the same features as {twin.key}")
        others = [] if video.gtscore is None else with_its_labels(video.gtscore)
        for twin in others if len(others) <= _MOST_COPIES else ():
            if _nearly_equal(video, twin):
                raise InputError(
                    f"leaks: test video {video.key} is a rounded or rescaled copy of {twin.key}"
                )


def _by_labels(videos: list[Video]) -> Callable[[np.ndarray], list[Video]]:
    """Return a search for the videos that have given labels, to within rounding."""
    by_steps = defaultdict(list)
    for video in videos:
        if video.gtscore is not None and video.has("features"):
            by_steps[video.steps].append(video)

    @cache
    def table(steps: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.reshape([np.asarray(video.gtscore) for video in by_steps[steps]], (-1, steps))
        return rows, rows.mean(axis=1)

    def search(labels: np.ndarray) -> list[Video]:
        (rows, means), slack = table(len(labels)), _ROUNDING * abs(labels).max()
        near = np.flatnonzero(abs(means - labels.mean()) <= slack)
        same = near[abs(rows[near] - labels).max(axis=1) <= slack]
        return [by_steps[len(labels)][number] for number in same]

    return search


def _nearly_equal(*videos: Video) -> bool:
    # From the first step, since the features of unrelated videos share a large mean.
    rows = (unit_rows(np.asarray(video.features)) for video in videos)
    ours, theirs = unit_rows(np.stack([(x - x[0]).ravel() for x in rows]))
    return bool(ours @ theirs > 0.99)


def k_fold(dataset: DatasetLike, folds: int = 5, repeats: int = 3, seed: int = 0) -> list[Split]:
    """Return `repeats` shuffled partitions, each of which tests every video once."""
    dataset = loaded(dataset)
    if not 2 <= folds <= len(dataset):
        raise InputError(f"{dataset.name}: cannot cut {len(dataset)} videos into {folds} folds")
    keys = np.array(list(dataset.index))
    splits = []
    for repeat in range(repeats):
        fold_of = np.random.default_rng([seed, repeat]).permutation(len(keys)) % folds
        for fold in range(folds):
            train, test = keys[fold_of != fold].tolist(), keys[fold_of == fold].tolist()
            splits.append(Split(tuple(train), tuple(test), repeat=repeat, fold=fold))
    return splits


def read_splits(path: PathLike, dataset: DatasetLike, repeat: int = 0) -> list[Split]:
    """Read a JSON or YAML split, or a list of them: `train_keys`, `test_keys`, maybe `val_keys`."""
    entries, dataset = split_entries(path), loaded(dataset)
    with located(path):
        return [split_from(entry, dataset, repeat, fold) for fold, entry in enumerate(entries)]


def split_entries(path: PathLike) -> list[dict]:
    entries = read_document(path)
    entries = [entries] if isinstance(entries, dict) else entries
    if (
        not entries
        or not isinstance(entries, list)
        or not all(isinstance(e, dict) for e in entries)
    ):
        raise InputError(f"{path}: expected a list of splits, each with train_keys and test_keys")
    return entries


def split_from(entry: Mapping, dataset: Dataset, repeat: int = 0, fold: int = 0) -> Split:
    with located(f"split {fold}"):
        return replace(parse_split(entry), repeat=repeat, fold=fold).checked(dataset)


def parse_split(entry: Mapping) -> Split:
    fields = {str(name).strip().lower(): value for name, value in entry.items()}
    sides = {side: fields.pop(f"{side}_keys", None) for side in _SIDES}
    # A misspelt val_keys would otherwise be replaced by drawn videos without a word.
    if unknown := [name for name, value in fields.items() if isinstance(value, list | tuple)]:
        raise InputError(f"has '{unknown[0]}'; expected train_keys, val_keys or test_keys")
    for side, keys in sides.items():
        if keys is None and side != "val":
            raise InputError(f"has no '{side}_keys'")
        if not isinstance(keys or [], list | tuple):
            raise InputError(f"'{side}_keys' should be a list of video keys")
    train, val, test = ([str(key) for key in keys or []] for keys in sides.values())
    return Split(train, test, val)
