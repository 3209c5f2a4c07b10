"""The files in a folder or a zip archive, behind one interface."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from jaxsum.data.files import MAX_DOCUMENT_BYTES
from jaxsum.data.table import decode
from jaxsum.errors import InputError

MAX_FILES = 200_000


class File(NamedTuple):
    path: PurePosixPath  # within the folder or archive
    size: int
    load: Callable[[], bytes]

    def bytes(self) -> bytes:
        if self.size > MAX_DOCUMENT_BYTES:
            raise InputError("larger than the limit of 1 GiB")
        try:
            return self.load()
        except (
            OSError,
            EOFError,
            RuntimeError,
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"cannot read: {error}") from None

    def text(self) -> str:
        return decode(self.bytes())


@contextmanager
def files_in(path: Path) -> Iterator[list[File]]:
    """Yield the files in order of name, without hidden ones and those that macOS adds."""
    if path.is_dir():
        yield _visible(_walk(path, PurePosixPath()))
        return
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        raise InputError("not a folder, a whole zip archive or an HDF5 file") from None
    with archive:
        yield _visible(
            File(
                PurePosixPath(item.filename.replace("\\", "/")),
                item.file_size,
                partial(archive.read, item),
            )
            for item in archive.infolist()
            if not item.is_dir()
        )


def _walk(folder: Path, within: PurePosixPath) -> Iterator[File]:
    # Links to folders are followed, so the depth is bounded in case they form a loop.
    for item in folder.iterdir():
        if item.is_dir() and len(within.parts) < 8 and not item.name.startswith("."):
            yield from _walk(item, within / item.name)
        elif item.is_file():
            yield File(within / item.name, item.stat().st_size, item.read_bytes)


def _visible(files: Iterator[File]) -> list[File]:
    kept = []
    for count, file in enumerate(files):
        if count == MAX_FILES:
            raise InputError(f"holds more than the limit of {MAX_FILES:,} files")
        if not any(part.startswith((".", "__MACOSX")) for part in file.path.parts):
            kept.append(file)
    return sorted(kept, key=lambda file: file.path)
