"""Writing HDF5 files on a disk that may fill up, and telling later whether they are intact.

The HDF5 library can crash after a write has failed, and hang on a damaged file, so it is shown
neither.
"""

import hashlib
import io
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py

DAMAGED = "is damaged: it does not match the checksum that jaxsum gave it"
_MARK = b"jaxsum sha256 "
_SEAL_BYTES = len(_MARK) + 32
_CHUNK = 2**20


class _Unfailing(io.FileIO):
    """From the first failure on, keeps writes in memory, and the error for later."""

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self.error: OSError | None = None
        self._kept: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start, view, done = self.tell(), memoryview(data).cast("B"), 0
        try:
            while self.error is None and done < len(view):
                done += super().write(view[done:])
        except OSError as error:
            self.error = error
        if self.error is not None:
            self._kept.append((start, bytes(view)))
        self.seek(start + len(view))
        return len(view)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for at, data in self._kept:
            low, high = max(start, at), min(start + len(view), at + len(data))
            if low < high:
                view[low - start : high - start] = data[low - at : high - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


def write(path: Path, steps: Iterable[Callable[[h5py.File], Any]]) -> None:
    """Apply `steps` to a new or existing file, and seal it. Use it on a path from `replacing`.

    Raises:
      OSError: if a write failed. The file is then useless.
    """

    def apply(raw: _Unfailing) -> None:
        with h5py.File(raw, "r+" if raw.seek(0, io.SEEK_END) else "w") as file:
            for step in steps:
                if raw.error is None:
                    step(file)

    # Ctrl-C arrives in the main thread, where it would fail whichever write was under way.
    with _Unfailing(path, "r+" if path.exists() else "w+") as raw, ThreadPoolExecutor(1) as pool:
        pool.submit(apply, raw).result()
    if raw.error is not None:
        raise raw.error
    # HDF5 ignores bytes after a file's end, and drops them when another program edits it.
    with path.open("r+b") as file:
        file.write(_seal(file, path.stat().st_size))


def add_arrays(path: Path, additions: dict[str, dict[str, Any]]) -> None:
    """Like `write`, with new arrays for each named group."""

    def add(key: str, file: h5py.File) -> None:
        file[key].update(additions[key])

    write(path, [partial(add, key) for key in additions])


def _seal(file: BinaryIO, size: int) -> bytes:
    hasher = hashlib.sha256()
    for start in range(0, size, _CHUNK):
        hasher.update(file.read(min(_CHUNK, size - start)))
    return _MARK + hasher.digest()


def is_intact(path: Path) -> bool:
    """Return False if the file ends in a seal that does not match the rest."""
    size = max(path.stat().st_size - _SEAL_BYTES, 0)
    with path.open("rb") as file:
        file.seek(size)
        stored = file.read()
        file.seek(0)
        return not stored.startswith(_MARK) or stored == _seal(file, size)
