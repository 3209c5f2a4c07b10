"""Run folders. Each file appears whole or not at all; docs/formats.md describes them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxsum.data import Split, folders
from jaxsum.data.dataset import digest_by_name
from jaxsum.data.files import PathLike, write_json
from jaxsum.errors import InputError
from jaxsum.train.job import Job
from jaxsum.train.results import DataInfo, Fold, Result
from jaxsum.train.settings import Settings

FORMAT = 1
_PLAN, _RESULTS = "run.json", "results.json"
_SLASH = "%2F"


def _plan(folder: Path, job: Job, data: DataInfo) -> folders.RunPlan:
    settings = asdict(job.settings)
    if settings["precision"] == "auto":
        # It is settled, and checked, once JAX is loaded.
        del settings["precision"]
    splits = [vars(split) for split in job.splits]
    content = {"format": FORMAT, "settings": settings, "data": vars(data), "splits": splits}
    return folders.RunPlan(folder / _PLAN, content, ("features", "labels"))


def _fold_file(folder: Path, split: Split, suffix: str = "json") -> Path:
    return folder / f"repeat{split.repeat}-fold{split.fold}.{suffix}"


def _parts(folder: Path, job: Job) -> list[Path]:
    return [folder / _RESULTS, *(_fold_file(folder, split) for split in job.splits)]


def held(job: Job, data: DataInfo) -> AbstractContextManager:
    """Keep other processes out of the job's folder, unless it holds something else."""
    if job.out is None:
        return nullcontext()
    return _plan(job.out, job, data).held(_parts(job.out, job))


def stored_folds(job: Job, data: DataInfo) -> dict[Split, Fold]:
    if job.out is None or not _plan(job.out, job, data).is_stored():
        return {}
    folds = {split: fold for split in job.splits if (fold := read_fold(job.out, split))}
    # Python objects cannot be compared with those of the stored run.
    if folds and job.settings.has_custom_parts:
        raise InputError(f"{job.out}: holds a run already, and one with custom parts cannot resume")
    return folds


def start(job: Job, data: DataInfo) -> None:
    if job.out is not None:
        _plan(job.out, job, data).start()


def is_finished(job: Job) -> bool:
    return job.out is not None and all(path.exists() for path in _parts(job.out, job))


def checkpoint_file(job: Job, split: Split) -> Path | None:
    if job.out is None or job.settings.has_custom_parts:
        return None
    return _fold_file(job.out, split, "checkpoint")


def save_fold(folder: Path, fold: Fold, caveats: dict[str, bool]) -> Fold:
    """Store a fold in place of its checkpoint, and return it with its weights left on disk.

    `evaluate` takes the fold's file for scores, and repeats its `caveats`.
    """
    from flax import linen as nn
    from flax.serialization import to_state_dict
    from flax.traverse_util import flatten_dict

    path = _fold_file(folder, fold.split, "safetensors")
    parts = flatten_dict(to_state_dict(nn.meta.unbox(fold.weights())))
    # Flax's own WeightNorm and SpectralNorm put slashes in names.
    flat = {"/".join(name.replace("/", _SLASH) for name in path): x for path, x in parts.items()}
    folders.write_arrays(path, flat)
    # Written last, this marks the fold as finished.
    names = "epoch", "choices", "videos", "curves", "scores"
    record = {name: getattr(fold, name) for name in names} | {"hash": digest_by_name(flat)}
    folders.write_record(_fold_file(folder, fold.split), record | caveats)
    _fold_file(folder, fold.split, "checkpoint").unlink(missing_ok=True)
    return replace(fold, weights=partial(_read_weights, path, record["hash"]))


def _read_weights(path: Path, expected: str | None) -> dict[str, Any]:
    from flax.traverse_util import unflatten_dict

    remedy = folders.redo(path.with_suffix(".json"))
    with folders.readable(path, remedy):
        flat = folders.read_arrays(path, remedy)
        if expected not in (None, digest_by_name(flat)):
            raise ValueError("it does not match its hash")
    return unflatten_dict(
        {tuple(name.replace(_SLASH, "/") for name in key.split("/")): x for key, x in flat.items()}
    )


def read_fold(folder: Path, split: Split) -> Fold | None:
    """Return a stored fold, or None if it is not finished."""
    path = _fold_file(folder, split)
    if not path.exists():
        return None
    with folders.readable(path, folders.redo(path)):
        record = folders.read_record(path)
        return Fold(
            split,
            record["epoch"],
            record["videos"],
            {key: np.array(values, np.float32) for key, values in record["scores"].items()},
            {name: np.array(values, float) for name, values in record["curves"].items()},
            partial(_read_weights, path.with_suffix(".safetensors"), record.get("hash")),
            record.get("choices", {}),
        )


def save_result(folder: Path, result: Result) -> None:
    # A kill can come between storing a fold and removing its checkpoint.
    for path in folder.glob("repeat*.checkpoint"):
        path.unlink()
    write_json(folder / _RESULTS, result.summary())


def load_run(path: PathLike) -> Result:
    """Open a finished run folder. Weights are read when they are asked for."""
    folder = Path(path)
    with folders.readable(folder / _PLAN):
        plan = folders.read_plan(folder / _PLAN, FORMAT)
        settings, data = Settings(**plan["settings"]), DataInfo(**plan["data"])
        splits = [
            Split(tuple(s["train"]), tuple(s["test"]), tuple(s["val"]), s["repeat"], s["fold"])
            for s in plan["splits"]
        ]
    folds = [fold for split in splits if (fold := read_fold(folder, split))]
    if len(folds) < len(splits) or not (folder / _RESULTS).exists():
        raise InputError(
            f"{folder}: is unfinished, with {len(folds)} of {len(splits)} folds; "
            f"run the same train command again, with --out {folder}, to finish it"
        )
    with folders.readable(folder / _RESULTS, folders.redo(folder / _RESULTS)):
        summary = folders.read_record(folder / _RESULTS)
        stored = {name: summary[name] for name in ("recipes", "baselines", "seconds", "device")}
    return Result(settings, data, folds, folder=folder, **stored)
