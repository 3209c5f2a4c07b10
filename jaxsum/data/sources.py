"""The public files that datasets are built from, each pinned by commit and SHA-256."""

import errno
import logging
import tomllib
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import platformdirs

from jaxsum.errors import InputError

HOST = "https://raw.githubusercontent.com"
_CONNECTIONS = 4


@dataclass(frozen=True)
class Source:
    """Files in one folder of a GitHub repository. `checksums` has the SHA-256 of each, by path."""

    content: str
    credit: str
    terms: str
    repository: str
    commit: str
    folder: str
    checksums: dict[str, str]

    def address(self, file: str) -> str:
        """Return where a file lies, below the host and below the cache alike."""
        return f"{self.repository}/{self.commit}/{self.folder}/{file}"


def catalog() -> dict[str, Source]:
    here = resources.files("jaxsum.data")
    checksums: dict[str, dict[str, str]] = defaultdict(dict)
    for line in (here / "checksums.txt").read_text("utf-8").splitlines():
        checksum, path = line.split(maxsplit=1)
        name, file = path.split("/", 1)
        checksums[name][file] = checksum
    described = tomllib.loads((here / "sources.toml").read_text("utf-8"))
    return {name: Source(**fields, checksums=checksums[name]) for name, fields in described.items()}


def cached(source: Source) -> dict[str, Path]:
    """Return the paths at which `download` leaves a source's files."""
    return {file: _cache() / source.address(file) for file in source.checksums}


def _cache() -> Path:
    return platformdirs.user_cache_path("jaxsum") / "downloads"


def download(
    sources: Sequence[Source], host: str, progress: Callable[[int, int], None] | None = None
) -> None:
    """Fetch each file that the cache does not hold with the right checksum."""
    import pooch

    registry = {s.address(file): sha for s in sources for file, sha in s.checksums.items()}
    store = pooch.Pooch(_cache(), host.rstrip("/") + "/", registry, retry_if_failed=2)

    def fetch(address: str) -> None:
        url = store.get_url(address)
        # pooch makes folders too, but fails when two threads make the same one.
        (_cache() / address).parent.mkdir(parents=True, exist_ok=True)
        try:
            store.fetch(address)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise InputError(f"{_cache()}: cannot write: {error.strerror}") from None
            raise InputError(
                f"{url}: cannot download: {_cause(error)}. The same command goes on from here; "
                "--mirror names another host"
            ) from None
        except ValueError:
            raise InputError(f"{url}: does not have its pinned SHA-256, so was not used") from None

    with ExitStack() as leaving:
        logger = pooch.get_logger()
        leaving.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.WARNING)
        pool = ThreadPoolExecutor(_CONNECTIONS)
        leaving.callback(pool.shutdown, cancel_futures=True)
        for done, _ in enumerate(pool.map(fetch, registry), 1):
            if progress:
                progress(done, len(registry))


def _cause(error: BaseException) -> str:
    """Return the first error, without the layers that HTTP libraries wrap it in."""
    while error.__context__:
        error = error.__context__
    return getattr(error, "strerror", None) or str(error).partition(" for url")[0]
