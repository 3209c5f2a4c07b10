"""The dataset file that `extract` adds to. It is whole at every moment."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxsum.data import Video
from jaxsum.data.eccv16 import write_video
from jaxsum.data.files import replacing
from jaxsum.errors import InputError
from jaxsum.video.options import check_folder

_MAX_PENDING_BYTES = 2**28


@dataclass(frozen=True)
class Record:
    """A video with what tells, on resuming, whether it and its labels are still the same."""

    video: Video
    digest: str
    times: np.ndarray
    duration: float
    concept_scores: np.ndarray | None = None


class Store:
    def __init__(self, path: Path) -> None:
        """Refuse any existing file that `extract` did not write."""
        self.path = path
        self.held: dict[str, tuple[str, str]] = {}  # key → name and digest
        self._settings: dict[str, Any] | None = None
        self._pending: list[Record] = []
        check_folder(path)
        self._seen = self._stamp()
        if self._seen is None:
            return
        try:
            with h5py.File(path, "r") as file:
                self._settings = json.loads(file.attrs["extract"])
                for key, group in file.items():
                    self.held[key] = group.attrs["name"], group.attrs["sha256"]
        except (OSError, KeyError, TypeError, ValueError):
            raise InputError(f"{path}: already exists, and is not as extract wrote it") from None

    def _stamp(self) -> tuple[int, int, int] | None:
        if not self.path.exists():
            return None
        info = self.path.stat()
        return info.st_ino, info.st_size, info.st_mtime_ns

    def require(self, settings: dict[str, Any]) -> None:
        """Use these settings, which must be those of the videos already there."""
        stored = self._settings or settings
        if changes := [name for name in settings if stored.get(name) != settings[name]]:
            found = "; ".join(f"{k} {stored.get(k)}, not {settings[k]}" for k in changes)
            raise InputError(f"{self.path}: was extracted with {found}; choose another --out")
        self._settings = settings

    def read(self, key: str) -> Record:
        """Return a stored video's labels and timing, without its features."""
        self.flush()
        with h5py.File(self.path, "r") as file:
            group = file[key]
            names = "gtscore", "picks", "change_points", "user_scores", "user_summary"
            video = Video(key, **{name: group[name][()] for name in names if name in group})
            return Record(video, self.held[key][1], group["frame_times"][()], group["duration"][()])

    def add(self, record: Record, number: int) -> str:
        """Add a video as `video_<number>`, or under the next free number, and return its key."""
        while (key := f"video_{number}") in self.held:
            number += 1
        self.held[key] = str(record.video.name), record.digest
        self._pending.append(replace(record, video=replace(record.video, key=key)))
        # Each flush copies the file, so wait for as much again. The feature cache covers the gap.
        pending = sum(np.asarray(each.video.features).nbytes for each in self._pending)
        if pending >= min(self._seen[1] if self._seen else 0, _MAX_PENDING_BYTES):
            self.flush()
        return key

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        if not pending:
            return
        assert self._settings is not None
        with replacing(self.path.resolve()) as partial:
            if self._seen:
                shutil.copy(self.path, partial)
            with h5py.File(partial, "a") as file:
                file.attrs["extract"] = json.dumps(self._settings)
                file.attrs["encoder"] = self._settings["encoder"]
                if self._settings["concepts"]:
                    file.attrs["concepts"] = self._settings["concepts"]
                for record in pending:
                    _write(file, record)
            if self._stamp() != self._seen:
                raise InputError(f"{self.path}: another program changed it; run the command again")
        self._seen = self._stamp()


def _write(file: h5py.File, record: Record) -> None:
    group = write_video(file, record.video)
    group.attrs["name"], group.attrs["sha256"] = record.video.name, record.digest
    group["frame_times"], group["duration"] = record.times, record.duration
    group["fps"] = len(record.times) / record.duration
    if record.concept_scores is not None:
        group["concept_scores"] = record.concept_scores
