"""New output files: refused before the work if they cannot be written, and never overwritten."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxsum.data.files import is_writable, locked, remove_partials, replacing
from jaxsum.errors import InputError


def check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not is_writable(path.parent):
        raise InputError(f"{path}: the folder {path.parent} cannot be written to")


def check_new(*paths: Path) -> None:
    for number, path in enumerate(paths):
        if os.path.lexists(path):
            raise InputError(f"{path}: already exists")
        if path.resolve() in (other.resolve() for other in paths[:number]):
            raise InputError(f"{path}: is named for two outputs")
        check_folder(path)


@contextmanager
def creating(path: Path) -> Iterator[Path]:
    """Like `replacing`, but never replace a file, and clear what killed attempts left."""
    with locked(path):
        check_new(path)
        remove_partials(path)
        with replacing(path) as unfinished:
            yield unfinished
