"""The dataset file that `extract` adds to. It is whole at every moment."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from jaxsum.data import Video, eccv16, files, safe_hdf5
from jaxsum.data.folders import changed_settings
from jaxsum.data.outputs import check_folder
from jaxsum.errors import InputError, located

_MAX_PENDING_BYTES = 2**28


@dataclass(frozen=True)
class Record:
    """A video with what tells, on resuming, whether it and its labels are still the same."""

    video: Video
    digest: str
    times: np.ndarray
    duration: float
    concept_scores: np.ndarray | None = None
    damage: str = ""


class Entry(NamedTuple):
    key: str
    name: str
    digest: str
    damage: str


@contextmanager
def opened(path: Path) -> Iterator[Store]:
    """Hold the file against other processes, and save what was added, even if interrupted."""
    target = path.resolve()
    with ExitStack() as stack:
        if not path.exists():
            check_folder(path)
        # In a read-only folder, a file can still be found to be finished.
        if files.is_writable(target.parent):
            stack.enter_context(files.locked(target))
            files.remove_partials(target)
        store = Store(path)
        stack.callback(store.flush)
        yield store


class Store:
    def __init__(self, path: Path) -> None:
        """Refuse any existing file that is not as `extract` wrote it."""
        self.path = path
        self.held: dict[str, Entry] = {}
        self.by_name: dict[str, list[Entry]] = defaultdict(list)
        self.first_of: dict[str, str] = {}  # digest → key
        self.settings: dict[str, Any] = {}
        self._pending: dict[str, Record] = {}
        self._pending_bytes = 0
        self._seen = self._stamp()
        if self._seen is not None:
            with located(path):
                self._load()

    def _load(self) -> None:
        foreign = InputError("already exists, and extract did not write it; choose another --out")
        damaged = InputError(
            "already exists, but is damaged; choose another --out, or, if extract wrote it, "
            "delete it to extract again from the cached features"
        )
        if not self.path.is_file():
            raise foreign
        if not safe_hdf5.is_intact(self.path):
            raise damaged
        # It may be the user's own video or labels, which must not be called safe to delete.
        if self.path.stat().st_size and not h5py.is_hdf5(self.path):
            raise foreign
        try:
            with h5py.File(self.path, "r", locking=False) as file:
                eccv16.check_format(file)
                if "extract" not in file.attrs:
                    raise foreign
                self.settings = dict(json.loads(file.attrs["extract"]))
                for key in sorted(file, key=lambda key: (len(key), key)):
                    own = file[key].attrs
                    self._hold(Entry(key, own["name"], own["sha256"], own.get("damage", "")))
        except InputError:
            raise
        except OSError, KeyError, RuntimeError, TypeError, ValueError:
            raise damaged from None

    def _hold(self, entry: Entry) -> None:
        self.held[entry.key] = entry
        self.by_name[entry.name].append(entry)
        self.first_of.setdefault(entry.digest, entry.key)

    def _stamp(self) -> tuple[int, int, int] | None:
        if not self.path.exists():
            return None
        info = self.path.stat()
        return info.st_ino, info.st_size, info.st_mtime_ns

    def require(self, settings: dict[str, Any]) -> None:
        """Use these settings, which must be those of the videos already there."""
        # Earlier releases stored fewer settings.
        stored = settings | self.settings
        if changes := changed_settings(stored, settings):
            raise InputError(
                f"{self.path}: was extracted with {'; '.join(changes)}; choose another --out"
            )
        self.settings |= settings

    def read(self, key: str) -> Record:
        """Return a video's labels and timing, perhaps without its features."""
        if key in self._pending:
            return self._pending[key]
        with h5py.File(self.path, "r", locking=False) as file:
            group = file[key]
            names = "gtscore", "picks", "change_points", "user_scores", "user_summary"
            video = Video(key, **{name: group[name][()] for name in names if name in group})
            timing = group["frame_times"][()], group["duration"][()]
        return Record(video, self.held[key].digest, *timing)

    def add(self, record: Record, number: int) -> Entry:
        """Add a video as `video_<number>`, or under the next free number."""
        while (key := f"video_{number}") in self.held:
            number += 1
        self._hold(Entry(key, str(record.video.name), record.digest, record.damage))
        self._pending[key] = replace(record, video=replace(record.video, key=key))
        self._pending_bytes += np.asarray(record.video.features).nbytes
        # Each flush copies the file, so wait for as much again. The feature cache covers the gap.
        if self._pending_bytes >= min(self._seen[1] if self._seen else 0, _MAX_PENDING_BYTES):
            self.flush()
        return self.held[key]

    def flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, {}, 0
        if not pending:
            return
        with files.replacing(self.path.resolve()) as copy:
            if self._seen:
                shutil.copy(self.path, copy)
            steps = [partial(_write, record) for record in pending.values()]
            safe_hdf5.write(copy, [self._describe, *steps])
            if self._stamp() != self._seen:
                raise InputError(f"{self.path}: another program changed it; run the command again")
        self._seen = self._stamp()

    def _describe(self, file: h5py.File) -> None:
        file.attrs["format"] = eccv16.FORMAT
        file.attrs["extract"] = json.dumps(self.settings)
        file.attrs["encoder"] = self.settings["encoder"]
        if self.settings["concepts"]:
            file.attrs["concepts"] = self.settings["concepts"]


def _write(record: Record, file: h5py.File) -> None:
    group = eccv16.write_video(file, record.video)
    group.attrs["name"], group.attrs["sha256"] = record.video.name, record.digest
    if record.damage:
        group.attrs["damage"] = record.damage
    group["frame_times"], group["duration"] = record.times, record.duration
    group["fps"] = len(record.times) / record.duration
    if record.concept_scores is not None:
        group["concept_scores"] = record.concept_scores
