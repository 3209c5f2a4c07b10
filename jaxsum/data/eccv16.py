"""HDF5 files in the layout of Zhang et al. (ECCV 2016): one group for each video."""

import re
from pathlib import Path

import h5py
import numpy as np

from jaxsum.data.dataset import Dataset, Video
from jaxsum.data.files import PathLike, existing_file, replacing
from jaxsum.errors import InputError, located

DatasetLike = Dataset | PathLike | list[PathLike] | tuple[PathLike, ...]
MAX_BYTES = 16 * 2**30
_ARRAYS = (
    "features",
    "gtscore",
    "picks",
    "n_frames",
    "change_points",
    "user_scores",
    "user_summary",
)


def load_dataset(*paths: PathLike) -> Dataset:
    """Read and check one or more files.

    With several, keys become `NAME/video_1`. NAME is the file's stem, unless the path is
    written as `NAME=FILE.h5`.
    """
    named = [_name_and_path(path) for path in paths]
    parts = [_read(path, f"{name}/" if len(named) > 1 else "") for name, path in named]
    if len(parts) == 1:
        return parts[0]
    name = " + ".join(part.name for part in parts)
    encoders = sorted({part.encoder for part in parts if part.encoder})
    if len(encoders) > 1:
        raise InputError(f"{name}: features come from different encoders: {', '.join(encoders)}")
    videos = [video for part in parts for video in part]
    return Dataset(videos, name, next(iter(encoders), None), any(part.synthetic for part in parts))


def as_dataset(given: DatasetLike) -> Dataset:
    if isinstance(given, Dataset):
        return given
    return load_dataset(*given) if isinstance(given, list | tuple) else load_dataset(given)


def _name_and_path(given: PathLike) -> tuple[str, Path]:
    path = Path(given)
    if not path.exists() and (named := re.fullmatch(r"([^=/\\]+)=(.+)", str(given))):
        return named[1], existing_file(named[2])
    return path.stem, existing_file(path)


def _read(path: Path, prefix: str) -> Dataset:
    with located(path):
        try:
            with h5py.File(path, "r") as file:
                groups = {key: item for key, item in file.items() if isinstance(item, h5py.Group)}
                arrays = {key: _arrays_in(groups[key]) for key in sorted(groups, key=_natural)}
                size = sum(4 * (a.size or 0) for found in arrays.values() for a in found.values())
                if size > MAX_BYTES:
                    raise InputError(f"holds {size / 2**30:.0f} GiB, over the limit of 16 GiB")
                videos = [
                    Video(
                        prefix + key,
                        name=as_text(groups[key]["video_name"][()])
                        if "video_name" in groups[key]
                        else None,
                        **{name: array[()] for name, array in found.items()},
                    )
                    for key, found in arrays.items()
                    if found or key.lower().startswith("video")
                ]
                encoder = as_text(file.attrs["encoder"]) if "encoder" in file.attrs else None
                synthetic = bool(file.attrs.get("synthetic", False))
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"not a readable HDF5 file ({error})") from None
    return Dataset(videos, str(path), encoder, synthetic)


def _arrays_in(group: h5py.Group) -> dict[str, h5py.Dataset]:
    found = {name.lower(): item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    # Mr.HiSum has one summary, under another name.
    if "gt_summary" in found:
        found.setdefault("user_summary", found["gt_summary"])
    return {name: found[name] for name in _ARRAYS if name in found}


def _natural(key: str) -> list[str | int]:
    """Sort video_2 before video_10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", key))]


def as_text(value: object) -> str:
    parts = np.ravel(np.asarray(value)).tolist()
    return "".join(p.decode(errors="replace") if isinstance(p, bytes) else str(p) for p in parts)


def save_dataset(dataset: Dataset, path: PathLike) -> None:
    """Write a new file that `load_dataset` and other eccv16 readers accept."""
    if Path(path).exists():
        raise InputError(f"{path}: already exists")
    with replacing(path) as partial, h5py.File(partial, "w") as file:
        file.attrs["synthetic"] = dataset.synthetic
        if dataset.encoder:
            file.attrs["encoder"] = dataset.encoder
        for video in dataset:
            write_video(file, video)


def write_video(file: h5py.File, video: Video) -> h5py.Group:
    group = file.create_group(video.key.replace("/", "_"))
    arrays = {name: getattr(video, name) for name in _ARRAYS}
    arrays |= {"n_steps": video.steps, "video_name": video.name}
    if video.change_points is not None:
        arrays["n_frame_per_seg"] = np.diff(video.change_points)[:, 0] + 1
    if video.user_summary is not None:
        arrays["user_summary"] = video.user_summary.astype(np.uint8)
    for name, array in arrays.items():
        if array is not None:
            group[name] = array
    return group
