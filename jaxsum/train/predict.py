"""Scoring videos with a trained run."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxsum.data import Dataset, Scores
from jaxsum.data.eccv16 import DatasetLike, as_dataset
from jaxsum.data.files import PathLike
from jaxsum.data.folders import readable
from jaxsum.errors import InputError
from jaxsum.train.folder import load_run
from jaxsum.train.results import Fold, Result
from jaxsum.train.settings import CUSTOM

if TYPE_CHECKING:
    from flax import linen as nn


def predict(run: Result | PathLike, dataset: DatasetLike, model: nn.Module | None = None) -> Scores:
    """Score every video with the mean of the run's folds. Pass `model` if it was your own module.

    A video from the run's own data, known by its features or its labels, is scored only by the
    folds that did not learn from it. If all did, all score it, and it is listed in `trained_on`.
    """
    run = run if isinstance(run, Result) else load_run(run)
    dataset = as_dataset(dataset)
    _check_match(run, dataset)
    if model is None and run.settings.model == CUSTOM:
        raise InputError(
            f"{run.folder or 'the run'}: has a custom module; pass it to jaxsum.predict"
        )
    if model is not None and run.settings.closed_form:
        raise InputError(f"{run.folder or 'the run'}: is {run.settings.model}, and takes no module")
    folds = [fold for fold in run.runs if fold.epoch > 0]
    if not folds:
        raise InputError(f"{run.folder or 'the run'}: every fold diverged, so it has no weights")

    hashes = np.array(_stored_hashes(run, dataset))

    def among(*sides: str) -> np.ndarray:
        keys = [[key for side in sides for key in getattr(fold.split, side)] for fold in folds]
        return np.array([np.isin(hashes, [run.data.features[key] for key in own]) for own in keys])

    seen = among("train", "val")
    always_seen = seen.all(axis=0)

    use = ~seen | always_seen
    if run.settings.closed_form:
        totals = _closed_form_totals(run, dataset, folds, use)
    else:
        from jaxsum.machine import compile_cache

        with compile_cache():
            totals = _network_totals(run, dataset, model, folds, use)
    means = (total / count for total, count in zip(totals, use.sum(axis=0), strict=True))
    return Scores(
        dict(zip(dataset.index, means, strict=True)),
        tuple(dataset.videos[number].key for number in np.flatnonzero(always_seen).tolist()),
        optimistic=run.optimistic and bool(among("test").any()),
        synthetic=run.data.synthetic or dataset.synthetic,
    )


def _stored_hashes(run: Result, dataset: Dataset) -> list[str]:
    """Return the hash that each video's features have in the run, if it is one of the run's.

    Labels tell a video whose features were rounded or rescaled, unless others may share them.
    """
    stored, owners = run.data.features, Counter(run.data.labels.values())
    by_labels = {own: stored[key] for key, own in run.data.labels.items() if owners[own] == 1}
    known = set(stored.values())
    return [
        video.features_hash
        if video.features_hash in known or video.gtscore is None or not np.ptp(video.gtscore)
        else by_labels.get(video.labels_hash, video.features_hash)
        for video in dataset
    ]


def _check_match(run: Result, dataset: Dataset) -> None:
    dataset.require("features", "for scoring")
    source = f"{run.folder or 'the run'} was trained on"
    if dataset.width != run.data.width:
        raise InputError(
            f"{dataset.name}: features are {dataset.width} wide, but {source} {run.data.width}"
        )
    if dataset.encoder and run.data.encoder and dataset.encoder != run.data.encoder:
        raise InputError(
            f"{dataset.name}: features are from {dataset.encoder}, but {source} {run.data.encoder}"
        )


def _fitted(weights: dict, shapes: dict) -> dict:
    """Give stored weights the module's own containers, if they are that module's."""
    from flax import linen as nn
    from flax.serialization import from_state_dict, to_state_dict
    from flax.traverse_util import flatten_dict, unflatten_dict

    stored = flatten_dict(to_state_dict(nn.meta.unbox(weights)), sep="/")
    wanted = {name: nn.meta.unbox(tree) for name, tree in shapes.items() if name in weights}
    places = flatten_dict(to_state_dict(wanted))
    # Paths are compared as text, since a stored name with a slash may have been split.
    if {k: x.shape for k, x in stored.items()} != {"/".join(k): x.shape for k, x in places.items()}:
        raise InputError("the run's weights do not fit this module")
    return from_state_dict(wanted, unflatten_dict({k: stored["/".join(k)] for k in places}))


def _closed_form_totals(
    run: Result, dataset: Dataset, folds: list[Fold], use: np.ndarray
) -> list[np.ndarray]:
    from jaxsum.train import candidates

    model = candidates.MODELS[run.settings.model]
    weights, totals = [fold.weights() for fold in folds], []
    for video, own in zip(dataset, use.T, strict=True):
        described = model.viewer.describe(np.asarray(video.features))
        with readable(run.folder or Path("the run")):
            each = [
                candidates.score(model, described, weights[n], folds[n].choices)
                for n in np.flatnonzero(own)
            ]
        totals.append(np.sum(each, axis=0, dtype=float))
    return totals


def _network_totals(
    run: Result, dataset: Dataset, model: nn.Module | None, folds: list[Fold], use: np.ndarray
) -> list[np.ndarray]:
    import jax

    from jaxsum import machine
    from jaxsum.mapping import Devices
    from jaxsum.train import builtin
    from jaxsum.train.schedule import Schedule
    from jaxsum.train.scoring import score_videos, scoring_program
    from jaxsum.train.source import source_for

    if model is None:
        settings = run.settings
        if machine.fastest_precision() == "float32":
            settings = replace(settings, precision="float32")
        model = builtin.model_for(settings)
    schedule = Schedule(np.array([video.steps for video in dataset]), passes=len(folds))
    device = Devices.one()
    program, source = scoring_program(model, schedule, device, 1), source_for(dataset, None, device)
    x, where = np.zeros((16, dataset.width), np.float32), np.ones(16, bool)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), x, where=where, train=False))
    totals = [np.zeros(video.steps) for video in dataset]
    for fold, own in zip(folds, use, strict=True):
        if own.any():
            weights = jax.device_put(
                jax.tree.map(lambda x: x[None], _fitted(fold.weights(), shapes))
            )
            (results,) = score_videos(program, schedule, source, weights, [np.flatnonzero(own)])
            for number, (scores, _) in results.items():
                totals[number] += scores
    return totals
