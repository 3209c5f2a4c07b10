"""Run folders. Each file appears whole or not at all; docs/formats.md describes them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jaxsum import __version__
from jaxsum.data import Split
from jaxsum.data.files import PathLike, existing_file, read_document, replacing, to_json, write_json
from jaxsum.errors import InputError
from jaxsum.train.results import DataInfo, Fold, Result
from jaxsum.train.settings import Settings

FORMAT = 1
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "numpy")


def _plan(settings: Settings, data: DataInfo, splits: Sequence[Split]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "settings": asdict(settings),
        "data": asdict(data),
        "splits": [asdict(split) for split in splits],
        "versions": {"jaxsum": __version__} | {name: metadata.version(name) for name in _PACKAGES},
    }


def holds_run(folder: Path, settings: Settings, data: DataInfo, splits: Sequence[Split]) -> bool:
    """Return True if `folder` holds this very run and False if it is free; refuse all else."""
    if not (folder / "run.json").exists():
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise InputError(f"{folder}: is in use and not a run folder; choose another --out")
        return False
    with _readable(folder):
        _check_same(folder, _read_plan(folder), json.loads(to_json(_plan(settings, data, splits))))
    # Python objects cannot be compared with those of the stored run.
    if settings.has_custom_parts and any(_fold_file(folder, s, "json").exists() for s in splits):
        raise InputError(f"{folder}: holds a run already, and one with custom parts cannot resume")
    return True


def start(folder: Path, settings: Settings, data: DataInfo, splits: Sequence[Split]) -> None:
    # Asked again, since another process may have taken the folder while this one compiled.
    if holds_run(folder, settings, data, splits):
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make the run folder: {error.strerror}") from None
    write_json(folder / "run.json", _plan(settings, data, splits))


def _check_same(folder: Path, stored: dict, asked: dict) -> None:
    changes = [
        f"{name} {stored['settings'].get(name)}, not {value}"
        for name, value in asked["settings"].items()
        if stored["settings"].get(name) != value
    ]
    # The data may have moved, so its name is not compared. Its order seeds the runs, so that is.
    if any(
        list(stored["data"][k].items()) != list(asked["data"][k].items())
        for k in ("features", "labels")
    ):
        changes.append("other data")
    elif not changes and stored["splits"] != asked["splits"]:
        changes.append("other splits")
    if changes:
        raise InputError(
            f"{folder}: holds another run ({'; '.join(changes)}); choose another --out"
        )


def _read_plan(folder: Path) -> dict[str, Any]:
    if not (folder / "run.json").exists():
        cause = "not a run folder: it has no run.json" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {cause}")
    plan = read_document(folder / "run.json")
    if plan["format"] != FORMAT:
        raise InputError(f"{folder}: has format {plan['format']}; this jaxsum reads up to {FORMAT}")
    return plan


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: is damaged ({type(error).__name__}: {error})") from None


def _fold_file(folder: Path, split: Split, suffix: str) -> Path:
    return folder / f"repeat{split.repeat}-fold{split.fold}.{suffix}"


def save_fold(folder: Path, fold: Fold) -> Fold:
    """Store a fold, and return it with its weights left on disk."""
    from flax import linen as nn
    from flax.serialization import to_state_dict
    from flax.traverse_util import flatten_dict

    path = _fold_file(folder, fold.split, "safetensors")
    flat = flatten_dict(to_state_dict(nn.meta.unbox(fold.weights())), sep="/")
    with replacing(path) as temporary:
        arrays = {name: np.array(value, order="C") for name, value in flat.items()}
        temporary.write_bytes(safetensors.numpy.save(arrays))
    # Written last, this marks the fold as finished.
    record = {name: getattr(fold, name) for name in ("epoch", "videos", "curves", "scores")}
    write_json(_fold_file(folder, fold.split, "json"), record, indent=None)
    return replace(fold, weights=partial(_read_weights, path))


def _read_weights(path: Path) -> dict[str, Any]:
    from flax.traverse_util import unflatten_dict

    with _readable(path):
        return unflatten_dict(safetensors.numpy.load_file(existing_file(path)), sep="/")


def read_fold(folder: Path, split: Split) -> Fold | None:
    """Return a stored fold, or None if it is not finished."""
    path = _fold_file(folder, split, "json")
    if not path.exists():
        return None
    record = read_document(path)
    with _readable(path):
        return Fold(
            split,
            record["epoch"],
            record["videos"],
            {key: np.array(values, np.float32) for key, values in record["scores"].items()},
            {name: np.array(values, float) for name, values in record["curves"].items()},
            partial(_read_weights, _fold_file(folder, split, "safetensors")),
        )


def is_finished(folder: Path) -> bool:
    return (folder / "results.json").exists()


def save_result(folder: Path, result: Result) -> None:
    write_json(folder / "results.json", result.summary())


def load_run(path: PathLike) -> Result:
    """Open a finished run folder. Weights are read when they are asked for."""
    folder = Path(path)
    with _readable(folder):
        plan = _read_plan(folder)
        splits = [
            Split(tuple(s["train"]), tuple(s["test"]), tuple(s["val"]), s["repeat"], s["fold"])
            for s in plan["splits"]
        ]
        folds = [fold for split in splits if (fold := read_fold(folder, split))]
        if len(folds) < len(splits) or not is_finished(folder):
            raise InputError(
                f"{folder}: is unfinished, with {len(folds)} of {len(splits)} folds; "
                "run the same train command again to finish it"
            )
        summary = read_document(folder / "results.json")
        stored = {name: summary[name] for name in ("recipes", "baselines", "seconds", "device")}
        settings, data = Settings(**plan["settings"]), DataInfo(**plan["data"])
        return Result(settings, data, folds, folder=folder, **stored)
