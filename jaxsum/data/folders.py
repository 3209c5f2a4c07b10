"""What all kinds of run folder share."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors
import safetensors.numpy

from jaxsum import __version__
from jaxsum.data.files import PARTIAL, existing_file, read_document, replacing, write_json
from jaxsum.errors import InputError

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "numpy")
_LOCK = ".lock"


def versions() -> dict[str, str]:
    return {"jaxsum": __version__} | {name: metadata.version(name) for name in _PACKAGES}


def is_free(plan: Path) -> bool:
    """Return False if this plan file exists, and True if its folder is absent or empty."""
    folder = plan.parent
    if not plan.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder}: is in use and not a run folder; choose another --out")
    return not plan.exists()


@contextmanager
def claimed(folder: Path | None) -> Iterator[None]:
    """Make `folder` and keep other processes out of it. The system frees it if this one dies."""
    if folder is None:
        yield
        return
    is_new = not folder.exists()
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another jaxsum process is working in it") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write the run folder: {error.strerror}") from None
    try:
        for left_by_a_kill in folder.glob(f"{PARTIAL}*"):
            left_by_a_kill.unlink()
        yield
    finally:
        is_unused = is_new and {path.name for path in folder.iterdir()} <= {_LOCK}
        lock.release()
        if is_unused:
            shutil.rmtree(folder, ignore_errors=True)


def write_plan(plan: Path, content: dict[str, Any]) -> None:
    try:
        plan.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{plan.parent}: cannot make the run folder: {error.strerror}") from None
    write_json(plan, content)


def read_plan(plan: Path, newest: int) -> dict[str, Any]:
    folder = plan.parent
    if not plan.exists():
        cause = (
            f"not a run folder of this kind: no {plan.name}"
            if folder.exists()
            else "no such folder"
        )
        raise InputError(f"{folder}: {cause}")
    content = read_document(plan)
    if content["format"] != newest:
        raise InputError(
            f"{folder}: has format {content['format']}; this jaxsum reads up to {newest}"
        )
    return content


def changed_settings(stored: dict[str, Any], asked: dict[str, Any]) -> list[str]:
    return [
        f"{name} {stored.get(name)}, not {value}"
        for name, value in asked.items()
        if stored.get(name) != value
    ]


def refuse_changes(folder: Path, changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"{folder}: holds another run ({'; '.join(changes)}); choose another --out"
        )


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"{path}: is damaged ({type(error).__name__}: {error})") from None


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as temporary:
        ordered = {name: np.array(value, order="C") for name, value in arrays.items()}
        temporary.write_bytes(safetensors.numpy.save(ordered))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with readable(path):
        return safetensors.numpy.load_file(existing_file(path))
