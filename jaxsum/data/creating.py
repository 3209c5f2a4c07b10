"""Making a new file that takes long enough for another process, or a kill, to get in between."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxsum.data.files import locked, remove_partials, replacing
from jaxsum.errors import InputError


@contextmanager
def creating(path: Path) -> Iterator[Path]:
    """Like `replacing`, but never replace a file, and clear what killed attempts left."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path):
        if path.exists():
            raise InputError(f"{path}: already exists")
        remove_partials(path)
        with replacing(path) as unfinished:
            yield unfinished
