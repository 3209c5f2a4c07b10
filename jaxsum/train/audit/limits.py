"""An audit holds its whole dataset in memory. These checks read only shapes."""

from collections.abc import Iterable

import h5py

from jaxsum.data import Dataset, eccv16
from jaxsum.data.files import PathLike
from jaxsum.errors import InputError, located

MAX_VIDEOS = 50_000
MAX_STEPS = 5_000_000
MAX_BYTES = 2 * 2**30
# Finding look-alikes takes time in the square of a video's length.
MAX_VIDEO_STEPS = 20_000


def _at_most(limit: int, found: int, what: str) -> None:
    if found > limit:
        raise InputError(f"has over {limit:,} {what}, an audit's limit; audit a part of the data")


def check_files(paths: Iterable[PathLike]) -> None:
    """Refuse files with too many features before they are loaded, which reads every one."""
    size = 0
    for _, path in map(eccv16.name_and_path, paths):
        with eccv16.reading(path), h5py.File(path, "r") as file:
            for _, group in eccv16.video_groups(file):
                size += 4 * (getattr(group.get("features"), "size", 0) or 0)
                _at_most(MAX_BYTES, size, "bytes of features")


def check_size(dataset: Dataset) -> None:
    longest, steps = max(dataset, key=lambda v: v.steps), sum(v.steps for v in dataset)
    # Every video's ratings are padded to the most annotators that any has.
    raters = max(1 if v.user_scores is None else len(v.user_scores) for v in dataset)
    with located(dataset.name):
        _at_most(MAX_VIDEOS, len(dataset), "videos")
        _at_most(MAX_VIDEO_STEPS, longest.steps, f"steps in {longest.key}")
        _at_most(MAX_STEPS, steps, "steps in all")
        _at_most(MAX_BYTES, 4 * steps * (dataset.width + raters), "bytes of features and ratings")
