"""Arrays kept in the user's cache folder, and the content hashes that name them.

The cache only saves time: what cannot be read or written is computed again.
"""

import hashlib
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from jaxsum.data.files import remove_partials, replacing
from jaxsum.errors import InputError

# Smaller files hash in no time. A newer one may change again within one tick of its clock.
_REMEMBER_BYTES = 2**26
_SETTLED_SECONDS = 2


def _folder() -> Path:
    return platformdirs.user_cache_path("jaxsum") / "features"


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def has_any(prefix: str) -> bool:
    with suppress(OSError):
        return any(_folder().glob(f"{prefix}*"))
    return False


def read(name: str) -> dict[str, np.ndarray] | None:
    """Return an entry, or None if it is absent or damaged. Zip's checksums show damage."""
    faults = OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile
    with suppress(*faults), zipfile.ZipFile(_folder() / f"{name}.npz") as file:
        if file.testzip() is None:
            return {n.removesuffix(".npy"): np.load(file.open(n)) for n in file.namelist()}
    return None


def write(name: str, arrays: dict) -> None:
    with suppress(OSError, InputError):
        # Features tell what a private video shows.
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        # If that was a live process's, it loses only the entry that this one is about to write.
        remove_partials(path := _folder() / f"{name}.npz")
        with replacing(path) as partial:
            np.savez(partial, **arrays)


def file_digest(path: Path) -> str:
    """Return a file's SHA-256, which for a large file is remembered until it is touched."""
    info = path.stat()
    remember = info.st_size > _REMEMBER_BYTES and time.time() - info.st_ctime > _SETTLED_SECONDS
    stamp = path.resolve(), info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
    name = f"digest-{key(*stamp)}"
    if remember and "digest" in (entry := read(name) or {}):
        return str(entry["digest"])
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if remember:
        write(name, {"digest": digest})
    return digest
