"""HDF5 files in the layout of Zhang et al. (ECCV 2016): one group for each video."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from jaxsum.data import safe_hdf5
from jaxsum.data.dataset import MAX_HELD_BYTES, Dataset, Video
from jaxsum.data.files import PathLike, existing_file, replacing
from jaxsum.errors import InputError, located

DatasetLike = Dataset | PathLike | list[PathLike] | tuple[PathLike, ...]
FORMAT = 1
MAX_VIDEOS = 1_000_000
MAX_TOTAL_STEPS = 200_000_000
MAX_ARRAY_ENTRIES = 2**30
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
    named = [name_and_path(path) for path in paths]
    parts: list[Dataset] = []
    for name, path in named:
        before = sum(part.feature_bytes for part in parts)
        parts.append(_read(path, f"{name}/" if len(named) > 1 else "", MAX_HELD_BYTES - before))
    if len(parts) == 1:
        return parts[0]
    name = " + ".join(part.name for part in parts)
    encoders = sorted({part.encoder for part in parts if part.encoder})
    if len(encoders) > 1:
        raise InputError(f"{name}: features come from different encoders: {', '.join(encoders)}")
    videos = [video for part in parts for video in part]
    return Dataset(videos, name, next(iter(encoders), None), any(part.synthetic for part in parts))


def loaded(given: DatasetLike) -> Dataset:
    if isinstance(given, Dataset):
        return given
    return load_dataset(*given) if isinstance(given, list | tuple) else load_dataset(given)


def as_dataset(given: DatasetLike) -> Dataset:
    """Like `loaded`, but check a dataset in memory again, since it may have been edited."""
    if isinstance(given, Dataset):
        given.check()
    return loaded(given)


def name_and_path(given: PathLike) -> tuple[str, Path]:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"expected a dataset file's path, not a {type(given).__name__}")
    path = Path(given)
    if not path.exists() and (named := re.fullmatch(r"([^=/\\]+)=(.+)", str(given))):
        return named[1], existing_file(named[2])
    return path.stem, existing_file(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in what goes wrong inside."""
    with located(path):
        try:
            yield
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"not a readable HDF5 file ({error})") from None


def check_format(file: h5py.File) -> None:
    # Other programs' files have no version, or mean something else by the word.
    found = file.attrs.get("format")
    if isinstance(found, np.integer) and found > FORMAT:
        raise InputError(f"has format {found}; this jaxsum reads up to {FORMAT}")


def _refuse(cause: str) -> None:
    raise InputError(cause)


def video_groups(
    file: h5py.File, on_damage: Callable[[str], None] = _refuse
) -> Iterator[tuple[str, h5py.Group]]:
    """Yield the file's groups in natural order. Opening all at once would take gigabytes."""
    check_format(file)
    if len(file) > MAX_VIDEOS:
        raise InputError(f"holds {len(file):,} videos, over the limit of {MAX_VIDEOS:,}")
    # h5py gives a name as bytes if it is not UTF-8.
    for name in (name for name in file if isinstance(name, bytes)):
        on_damage(f"{as_text(name)}: its name is not UTF-8 text")
    for key in sorted((name for name in file if isinstance(name, str)), key=natural):
        if isinstance(group := file.get(key), h5py.Group):
            yield key, group
        elif group is None:
            on_damage(f"{key}: is damaged, or a link to something missing")


def read_video(key: str, group: h5py.Group) -> tuple[Video, str | None] | None:
    """Return the video and the path of its features, or None if the group holds something else."""
    found = arrays_in(group)
    if not found and not key.rpartition("/")[2].lower().startswith("video"):
        return None
    # Taken for absent, 'user_scores' would change the recipe without a word.
    for name in map(as_text, group):
        if name.lower().replace("gt_summary", "user_summary") in _ARRAYS - found.keys():
            raise InputError(f"{key}: '{name}' is not an array, or is a link to something missing")
    for name, array in found.items():
        # HDF5 would read the missing part as zeros.
        if lost := _lost_source(array):
            raise InputError(f"{key}: '{name}' is partly in {lost}, which is missing")
        if (array.size or 0) > MAX_ARRAY_ENTRIES:
            limit = f"over the limit of {MAX_ARRAY_ENTRIES:,} entries"
            raise InputError(f"{key}: '{name}' has shape {array.shape}, {limit}")
    stored = group.get("video_name")
    title = _title(stored) if isinstance(stored, h5py.Dataset) and stored.size else None
    video = Video(key, name=title, **{name: array[()] for name, array in found.items()})
    return video, found["features"].name if "features" in found else None


def virtual_files(array: h5py.Dataset) -> list[str]:
    """Return the other files that a virtual array is made from."""
    sources = array.virtual_sources() if array.is_virtual else []
    return [source.file_name for source in sources if source.file_name != "."]


def _lost_source(array: h5py.Dataset) -> str | None:
    """Name a part of a virtual array that is in none of the places where HDF5 looks for it."""
    parts = array.virtual_sources() if array.is_virtual else []
    for name, inside in {(part.file_name, part.dset_name) for part in parts}:
        own, given = Path(array.file.filename), Path(name)
        tail = given.name if given.is_absolute() else given
        nearby = [at / tail for at in (own.parent, Path(), own.resolve().parent)]
        places = [own] if name == "." else [given] * given.is_absolute() + nearby
        if (found := next((path for path in places if path.is_file()), None)) is None:
            return name
        with h5py.File(found, "r") as source:
            if not isinstance(source.get(inside), h5py.Dataset):
                return f"{inside} of {found.name}"
    return None


def _title(stored: h5py.Dataset) -> str:
    if stored.dtype == np.uint16 and stored.size > 1:  # MATLAB's text
        return stored[()].tobytes().decode("utf-16-le", errors="replace")
    return as_text(stored[()])


def _read(path: Path, prefix: str, room: int) -> Dataset:
    """Leave the features on disk if they take more than `room` bytes."""
    videos: list[Video] = []
    held: list[tuple[Video, str]] = []
    steps = size = 0
    with reading(path), ExitStack() as closing:
        if not safe_hdf5.is_intact(path):
            raise InputError(safe_hdf5.DAMAGED)
        file = closing.enter_context(h5py.File(path, "r"))
        stamp = _stamp(file)
        for video, place in filter(
            None, (read_video(prefix + k, g) for k, g in video_groups(file))
        ):
            videos.append(video)
            held += [(video, place)] if place else []
            steps, size = steps + video.steps, size + 4 * video.steps * video.width
            if steps > MAX_TOTAL_STEPS:
                raise InputError(f"holds more than the limit of {MAX_TOTAL_STEPS:,} steps")
            while held and size > room:
                video, place = held.pop()
                video.leave_on_disk(partial(_features, file, stamp, path, place))
        encoder = as_text(file.attrs["encoder"]) if "encoder" in file.attrs else None
        synthetic = is_synthetic(file)
        if size > max(room, 0):
            # It stays open while its videos live, so they outlast its being moved or replaced.
            closing.pop_all()
    return Dataset(videos, str(path), encoder, synthetic)


def _stamp(file: h5py.File) -> tuple[int, int]:
    """Ask of the open file itself, since its path may be given to another."""
    status = os.fstat(file.id.get_vfd_handle())
    return status.st_size, status.st_mtime_ns


def _features(file: h5py.File, stamp: tuple[int, int], path: Path, place: str) -> np.ndarray:
    with reading(path):
        try:
            return file[place][()]
        finally:
            # HDF5 would read another file's bytes as features, and a file cut short as zeros.
            if _stamp(file) != stamp:
                raise InputError("was changed while in use; restore it, and run the command again")


def arrays_in(group: h5py.Group) -> dict[str, h5py.Dataset]:
    found = {name.lower(): item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    # Mr.HiSum has one summary, under another name.
    if "gt_summary" in found:
        found.setdefault("user_summary", found["gt_summary"])
    return {name: found[name] for name in _ARRAYS if name in found}


def natural(key: str) -> list[str | int]:
    """Sort video_2 before video_10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", key))]


def is_synthetic(file: h5py.File) -> bool:
    return as_text(file.attrs.get("synthetic", False)).lower() not in (
        "false",
        "no",
        "0",
        "0.0",
        "",
    )


def as_text(value: object) -> str:
    parts = np.ravel(np.asarray(value)).tolist()
    return "".join(p.decode(errors="replace") if isinstance(p, bytes) else str(p) for p in parts)


def save_dataset(dataset: DatasetLike, path: PathLike) -> None:
    """Write a new file that `load_dataset` and other eccv16 readers accept."""
    if Path(path).exists():
        raise InputError(f"{path}: already exists")
    dataset = as_dataset(dataset)
    notes: dict[str, object] = {"format": FORMAT, "synthetic": dataset.synthetic}
    notes |= {"encoder": dataset.encoder} if dataset.encoder else {}
    videos = [partial(write_video, video=video) for video in dataset]
    with replacing(path) as temporary:
        safe_hdf5.write(temporary, [lambda file: file.attrs.update(notes), *videos])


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
