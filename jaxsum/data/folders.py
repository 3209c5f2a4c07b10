"""What all kinds of run folder share."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jaxsum import __version__, hosts
from jaxsum.data import files
from jaxsum.errors import InputError

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "numpy")
_START_AGAIN = "restore it from a copy, or delete the folder to start again"


def versions() -> dict[str, str]:
    return {"jaxsum": __version__} | {name: metadata.version(name) for name in _PACKAGES}


def is_free(plan: Path) -> bool:
    """Return False if this plan file exists, and True if its folder is absent or empty."""
    folder = plan.parent
    # The plan is written first, so it is looked for last: another process may be starting here.
    is_used = folder.is_file() or any(folder.glob("[!.]*"))
    if plan.exists():
        return False
    if is_used:
        raise InputError(
            f"{folder}: is in use and not a run folder, as it has no {plan.name}; "
            "choose another --out"
        )
    return True


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make the run folder: {error.strerror}") from None


@contextmanager
def claimed(folder: Path | None) -> Iterator[None]:
    """Make `folder` and keep other processes out of it. If it is new and stays empty, it goes."""
    if folder is None:
        yield
        return
    is_new = not folder.exists()
    _make(folder)
    try:
        with files.locked(folder, folder / ".lock"):
            for left_by_a_kill in folder.glob(f"{files.PARTIAL}*"):
                left_by_a_kill.unlink()
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@dataclass(frozen=True)
class RunPlan:
    """The file that says which run a folder holds.

    Attributes:
      content: its `format`, `settings` and `data`, and whatever else must not change.
      identity: the parts of `data` that are compared. Its name is not one, as data can move.
    """

    path: Path
    content: dict[str, Any]
    identity: tuple[str, ...]

    def is_stored(self) -> bool:
        """Return True if the folder holds this run and False if it is free; refuse all else."""
        if is_free(self.path):
            return False
        asked = json.loads(files.to_json(self.content))
        with readable(self.path, _START_AGAIN):
            stored = read_plan(self.path, asked.pop("format"))
            changes = changed_settings(stored["settings"], asked.pop("settings"))
            data = asked.pop("data")
            # As text, since the order of videos decides the folds.
            if any(json.dumps(stored["data"][k]) != json.dumps(data[k]) for k in self.identity):
                changes.append("other data")
            changes = changes or [f"other {k}" for k in asked if stored[k] != asked[k]]
        refuse_changes(self.path.parent, changes)
        return True

    @contextmanager
    def held(self, parts: list[Path]) -> Iterator[bool]:
        """Claim the folder, and yield True. If it is read-only and has all `parts`, yield False."""
        data = [self.content["data"][part] for part in self.identity]
        hosts.require_same(
            self.content | {"data": data}, "the hosts were given different data or options"
        )
        with ExitStack() as stack:
            may_write = hosts.on_first(lambda: stack.enter_context(self._claimed(parts)))
            hosts.require_same([p.exists() for p in parts], hosts.UNSHARED)
            yield bool(hosts.gather(bool(may_write))[0])

    @contextmanager
    def _claimed(self, parts: list[Path]) -> Iterator[bool]:
        folder = self.path.parent
        # Asked before the claim, which must not touch a folder that holds something else.
        if self.is_stored() and not files.is_writable(folder) and all(map(Path.exists, parts)):
            yield False
            return
        with claimed(folder):
            # Asked again, as another process may have come and gone since.
            if self.is_stored() and not all(map(Path.exists, parts)):
                self._warn_of_versions()
            yield True

    def _warn_of_versions(self) -> None:
        with readable(self.path, _START_AGAIN):
            changes = changed_settings(read_record(self.path)["versions"], versions())
        if changes:
            message = "%s: was begun with %s, so its results may differ from an unbroken run's"
            logging.getLogger("jaxsum").warning(message, self.path.parent, "; ".join(changes))

    def start(self) -> None:
        def write() -> None:
            if not self.path.exists():
                write_record(self.path, self.content | {"versions": versions()}, indent=1)

        hosts.on_first(write)


def read_plan(plan: Path, newest: int) -> dict[str, Any]:
    folder = plan.parent
    if not plan.exists():
        cause = (
            f"not a run folder of this kind: no {plan.name}"
            if folder.exists()
            else "no such folder"
        )
        raise InputError(f"{folder}: {cause}")
    with readable(plan, _START_AGAIN):
        content = json.loads(plan.read_bytes())
        if content["format"] != newest:
            raise InputError(
                f"{folder}: has format {content['format']}; this jaxsum reads up to {newest}"
            )
        return _verified(content)


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(files.to_json(record).encode()).hexdigest()[:16]


def _verified(record: dict[str, Any]) -> dict[str, Any]:
    # Earlier releases wrote no checksum.
    if "checksum" in record and record.pop("checksum") != _checksum(record):
        raise ValueError("it does not match its checksum")
    return record


def write_record(path: Path, record: dict[str, Any], indent: int | None = None) -> None:
    """Write JSON with a checksum, without which a changed digit would pass for a result."""
    files.write_json(path, record | {"checksum": _checksum(record)}, indent)


def read_record(path: Path) -> dict[str, Any]:
    """Read what `write_record` wrote. Call it inside `readable`, which words the damage."""
    return _verified(json.loads(path.read_bytes()))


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
def readable(path: Path, remedy: str = "") -> Iterator[None]:
    """Report what goes wrong inside as damage to `path`, with what the user can do about it."""
    try:
        yield
    except InputError:
        raise
    except (
        FileNotFoundError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
        safetensors.SafetensorError,
    ) as error:
        cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        fault = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({cause})"
        raise InputError(f"{path}: {fault}{remedy and '; '}{remedy}") from None


def redo(marker: Path) -> str:
    """Return the remedy for damage to a part of a run that this file marks as finished."""
    return f"delete {marker} and run the command that made it again, to redo that part"


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with files.replacing(path) as temporary:
        ordered = {name: np.array(value, order="C") for name, value in arrays.items()}
        temporary.write_bytes(safetensors.numpy.save(ordered))


def read_arrays(path: Path, remedy: str = "") -> dict[str, np.ndarray]:
    with readable(path, remedy):
        return safetensors.numpy.load_file(path)
