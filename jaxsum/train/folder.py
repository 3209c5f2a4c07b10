"""Run folders. Each file appears whole or not at all; docs/formats.md describes them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxsum.data import Split, folders
from jaxsum.data.files import PathLike, read_document, to_json, write_json
from jaxsum.errors import InputError
from jaxsum.train.results import DataInfo, Fold, Result
from jaxsum.train.settings import Settings

FORMAT = 1


def _plan(settings: Settings, data: DataInfo, splits: Sequence[Split]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "settings": asdict(settings),
        "data": asdict(data),
        "splits": [asdict(split) for split in splits],
        "versions": folders.versions(),
    }


def holds_run(folder: Path, settings: Settings, data: DataInfo, splits: Sequence[Split]) -> bool:
    """Return True if `folder` holds this very run and False if it is free; refuse all else."""
    if folders.is_free(folder / "run.json"):
        return False
    with folders.readable(folder):
        _check_same(folder, _read_plan(folder), json.loads(to_json(_plan(settings, data, splits))))
    # Python objects cannot be compared with those of the stored run.
    if settings.has_custom_parts and any(_fold_file(folder, s, "json").exists() for s in splits):
        raise InputError(f"{folder}: holds a run already, and one with custom parts cannot resume")
    return True


def start(folder: Path, settings: Settings, data: DataInfo, splits: Sequence[Split]) -> None:
    # Asked again, since another process may have taken the folder while this one compiled.
    if not holds_run(folder, settings, data, splits):
        folders.write_plan(folder / "run.json", _plan(settings, data, splits))


def _check_same(folder: Path, stored: dict, asked: dict) -> None:
    changes = folders.changed_settings(stored["settings"], asked["settings"])
    if not DataInfo(**asked["data"]).same_as(stored["data"]):
        changes.append("other data")
    elif not changes and stored["splits"] != asked["splits"]:
        changes.append("other splits")
    folders.refuse_changes(folder, changes)


def _read_plan(folder: Path) -> dict[str, Any]:
    return folders.read_plan(folder / "run.json", FORMAT)


def _fold_file(folder: Path, split: Split, suffix: str) -> Path:
    return folder / f"repeat{split.repeat}-fold{split.fold}.{suffix}"


def save_fold(folder: Path, fold: Fold) -> Fold:
    """Store a fold, and return it with its weights left on disk."""
    from flax import linen as nn
    from flax.serialization import to_state_dict
    from flax.traverse_util import flatten_dict

    path = _fold_file(folder, fold.split, "safetensors")
    flat = flatten_dict(to_state_dict(nn.meta.unbox(fold.weights())), sep="/")
    folders.write_arrays(path, flat)
    # Written last, this marks the fold as finished.
    names = "epoch", "choices", "videos", "curves", "scores"
    record = {name: getattr(fold, name) for name in names}
    write_json(_fold_file(folder, fold.split, "json"), record, indent=None)
    return replace(fold, weights=partial(_read_weights, path))


def _read_weights(path: Path) -> dict[str, Any]:
    from flax.traverse_util import unflatten_dict

    with folders.readable(path):
        return unflatten_dict(folders.read_arrays(path), sep="/")


def read_fold(folder: Path, split: Split) -> Fold | None:
    """Return a stored fold, or None if it is not finished."""
    path = _fold_file(folder, split, "json")
    if not path.exists():
        return None
    record = read_document(path)
    with folders.readable(path):
        return Fold(
            split,
            record["epoch"],
            record["videos"],
            {key: np.array(values, np.float32) for key, values in record["scores"].items()},
            {name: np.array(values, float) for name, values in record["curves"].items()},
            partial(_read_weights, _fold_file(folder, split, "safetensors")),
            record.get("choices", {}),
        )


def is_finished(folder: Path) -> bool:
    return (folder / "results.json").exists()


def save_result(folder: Path, result: Result) -> None:
    write_json(folder / "results.json", result.summary())


def load_run(path: PathLike) -> Result:
    """Open a finished run folder. Weights are read when they are asked for."""
    folder = Path(path)
    with folders.readable(folder):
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
