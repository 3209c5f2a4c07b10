"""`jaxsum data get`: which files each public dataset has, and making those that are missing."""

import re
import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from jaxsum.data import builders, sources
from jaxsum.data.files import PathLike
from jaxsum.data.outputs import creating
from jaxsum.data.sources import Source, cached
from jaxsum.errors import InputError
from jaxsum.options import choose

DATASETS = ("tvsum", "summe", "qfvs")
_SPLITS = ("vasnet", "tibhannover", "temporalperturbsum")


def _sources(name: str) -> dict[str, Source]:
    every = sources.catalog()
    used = {key: source for key, source in every.items() if key.startswith(name)}
    for key in _SPLITS:
        if own := {file: sha for file, sha in every[key].checksums.items() if name in file}:
            used[key] = replace(every[key], checksums=own)
    return used


def _writers(name: str, used: dict[str, Source]) -> dict[str, Callable[[Path], object]]:
    """Return the function that writes each file, by its path in the output folder."""
    files = {key.removeprefix(f"{name}-"): cached(source) for key, source in used.items()}
    if name == "qfvs":
        return {"qfvs/ute.zip": partial(builders.qfvs, files["qfvs"])}
    labels, shots, features = files["labels"], files["shots"], files["features"]
    built: dict[str, Callable[[Path], object]]
    if name == "tvsum":
        built = {"tvsum/tvsum_i3d.h5": partial(builders.tvsum, labels, shots, features)}
        copies = {f"tvsum/{file}": path for file, path in labels.items()}
    else:
        built = {
            "summe/summe_labels.h5": partial(builders.summe_labels, labels, shots),
            "summe/summe_dino_14.h5": partial(builders.summe_dino, labels, shots, features),
        }
        copies = {f"summe/GT/{file}": path for file, path in labels.items()}
    copies |= {f"splits/{key}_{file}": path for key in _SPLITS for file, path in files[key].items()}
    return built | {target: partial(shutil.copyfile, path) for target, path in copies.items()}


def dataset_terms(name: str) -> list[dict[str, str]]:
    """Return each source's `content`, `credit`, `terms`, `repository`, `commit` and `folder`."""
    return [
        {field: value for field, value in asdict(source).items() if field != "checksums"}
        for source in _sources(choose("dataset", name, DATASETS)).values()
    ]


def check_request(name: str, folder: Path, mirror: str | None) -> str:
    """Return the dataset's name. Refuse now what would otherwise fail after the download."""
    name = choose("dataset", name, DATASETS)
    if mirror is not None and not re.match(r"https?://[^/]", mirror):
        raise InputError(f"the mirror must start with http:// or https://, not {mirror!r}")
    nearest = next(path for path in (folder / name, folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is not a folder")
    return name


def get_dataset(
    name: str,
    folder: PathLike = "data",
    *,
    accept_terms: bool = False,
    mirror: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """Download the sources of "tvsum", "summe" or "qfvs", and build its files in `folder`.

    Args:
      accept_terms: must be True; `dataset_terms` says what that accepts.
      mirror: a host to use in GitHub's place, with files at OWNER/REPOSITORY/COMMIT/PATH.
      progress: called with the number of files downloaded, and their total.

    Returns:
      The paths `written`, those `kept` as they already were, and the `sources`.
    """
    name, folder = check_request(name, Path(folder), mirror), Path(folder)
    if not accept_terms:
        raise InputError(f"{name}: read dataset_terms({name!r}), then pass accept_terms=True")
    used = _sources(name)
    writers = {folder / target: write for target, write in _writers(name, used).items()}
    missing = [path for path in writers if not path.exists()]
    if missing:
        sources.download(list(used.values()), mirror or sources.HOST, progress)
    for path in missing:
        path.parent.mkdir(parents=True, exist_ok=True)
        with creating(path) as unfinished:
            writers[path](unfinished)
    return {
        "written": [str(path) for path in missing],
        "kept": [str(path) for path in writers if path not in missing],
        "sources": dataset_terms(name),
    }
