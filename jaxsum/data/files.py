"""Reading and writing whole files, with errors that name the file."""

import json
import math
import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import yaml

from jaxsum.errors import InputError

PathLike = str | os.PathLike[str]
MAX_DOCUMENT_BYTES = 2**30
PARTIAL = ".partial-"


def existing_file(path: PathLike) -> Path:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'no such file'}")
    return path


def read_document(path: PathLike) -> Any:
    """Parse a YAML file, if its name ends that way, or else a JSON file."""
    path = existing_file(path)
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 GiB")
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    try:
        content = path.read_bytes()
        return (
            yaml.load(content, _Loader) if is_yaml else json.loads(content, object_pairs_hook=_once)
        )
    # PyYAML lets the last three through for a value that does not fit its tag.
    except (
        ValueError,
        RecursionError,
        yaml.YAMLError,
        KeyError,
        TypeError,
        AttributeError,
    ) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: not valid {'YAML' if is_yaml else 'JSON'}: {cause}") from None


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} appears twice")
        found[key] = value
    return found


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, which would turn splits written without dashes into one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        _once([(str(key.value), None) for key, _ in node.value])
        return super().construct_mapping(node, deep)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        # The key 010 names a video. As an octal number it would name video 8.
        if kind is yaml.ScalarNode and re.fullmatch(r"0\d+", value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


def to_json(value: Any, indent: int | None = None) -> str:
    """Return strict JSON, with null for NaN."""

    def clean(value: Any) -> Any:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [clean(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(clean(value), indent=indent)


def _tag(path: Path) -> str:
    """Stands for a name in those of its hidden files, which it could make too long."""
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


def _cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot write: {error.strerror or error}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only once it is written whole."""
    path = Path(path)
    partial = path.with_name(f"{PARTIAL}{_tag(path)}-{uuid.uuid4().hex[:8]}.{path.name[-48:]}")
    try:
        yield partial
        # Otherwise a power cut could leave the new name on a file that was never written.
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        # On a read-only disk, even removing a file that is not there fails.
        with suppress(OSError):
            partial.unlink()


def remove_partials(path: Path) -> None:
    """Remove what killed processes left of their attempts at `replacing(path)`."""
    for partial in path.parent.glob(f"{PARTIAL}{_tag(path)}-*"):
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, marker: Path | None = None) -> Iterator[None]:
    """Keep other jaxsum processes from `path`. The system frees the lock if this one dies.

    The lock is held on the file `marker`, which by default is hidden beside `path`.
    """
    marker = marker or path.with_name(f".lock-{_tag(path)}")
    lock = filelock.FileLock(marker, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{path}: another jaxsum process is working in it") from None
    except OSError as error:
        raise _cannot_write(path, error) from None
    try:
        yield
    finally:
        # After the release, it could be the next process's lock that was removed.
        with suppress(OSError):
            marker.unlink()
        lock.release()


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK | os.X_OK)


def write_json(path: PathLike, value: Any, indent: int | None = 1) -> None:
    with replacing(path) as partial:
        partial.write_text(to_json(value, indent) + "\n", encoding="utf-8")
