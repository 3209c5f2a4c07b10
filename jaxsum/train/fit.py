"""Carries out a checked cross-validation: builds the trainer, and measures and stores its folds."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import optax
from flax import linen as nn

from jaxsum import machine
from jaxsum.data import Dataset, Split
from jaxsum.errors import InputError
from jaxsum.perturb import Perturbation, compose
from jaxsum.train import builtin, folder, recipes
from jaxsum.train.evaluate import baselines, measure
from jaxsum.train.optimize import paper_optimizer
from jaxsum.train.results import DataInfo, Fold, Result
from jaxsum.train.schedule import Schedule
from jaxsum.train.settings import Settings
from jaxsum.train.source import InMemory
from jaxsum.train.step import Learner
from jaxsum.train.trainer import Outcome, Run, Trainer

if TYPE_CHECKING:
    from jaxsum.train.closed_form import ClosedForm


class Parts(NamedTuple):
    """The parts as the user gave them: names, objects, or None for the default."""

    model: str | nn.Module
    loss: str | Callable | None = None
    optimizer: optax.GradientTransformation | None = None
    perturbations: Sequence[str | Perturbation] = ()


def runs_for(splits: Sequence[Split], dataset: Dataset, seed: int) -> list[Run]:
    def numbers(keys: Sequence[str]) -> np.ndarray:
        return np.array([dataset.index[key] for key in keys], int)

    return [Run((seed, s.repeat, s.fold), *map(numbers, (s.train, s.val, s.test))) for s in splits]


def make_trainer(
    settings: Settings, parts: Parts, dataset: Dataset, runs: Sequence[Run], mapping: str = "auto"
) -> Trainer:
    model = builtin.model_for(settings) if isinstance(parts.model, str) else parts.model
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a name or a Flax Linen module instance, not {model!r}")
    lengths = np.array([video.steps for video in dataset])
    schedule = Schedule(lengths, settings.batching, settings.batch_size, settings.seed)
    moves = [builtin.perturbation_for(p) if isinstance(p, str) else p for p in parts.perturbations]
    learner = Learner(
        model,
        parts.loss if callable(parts.loss) else builtin.loss_for(settings),
        parts.optimizer or paper_optimizer(settings.learning_rate or 0.0),
        # Randomly drawn steps have no order to perturb.
        compose(*moves) if moves and schedule.by_video else None,
        schedule.training_buckets,
    )
    rated = np.array([recipes.is_rated(v, recipes.recipe_for(v, settings.recipe)) for v in dataset])
    source = InMemory(dataset, settings.recipe)
    together = (machine.fastest_mapping() if mapping == "auto" else mapping) == "vmap"
    group = runs if together else runs[:1]
    return Trainer(learner, schedule, source, group, rated, settings.epochs, settings.select)


def _fold(split: Split, outcome: Outcome, dataset: Dataset, recipe: str) -> Fold:
    scores = {dataset.videos[number].key: values for number, values in outcome.scores.items()}
    if outcome.epoch == 0:
        # These would be the untrained weights' scores.
        scores = {key: np.full_like(values, np.nan) for key, values in scores.items()}
    videos = {
        key: measure(dataset[key], values, recipes.recipe_for(dataset[key], recipe))
        for key, values in scores.items()
    }
    choices = outcome.choices or {}
    return Fold(
        split, outcome.epoch, videos, scores, outcome.curves, lambda: outcome.variables, choices
    )


def _closed_form(settings: Settings, dataset: Dataset) -> "ClosedForm":
    # Imported here, since a network's run need not wait for scipy.stats.
    from jaxsum.train.closed_form import ClosedForm

    return ClosedForm(settings, dataset)


@machine.compile_cache()
def fit(
    settings: Settings,
    parts: Parts,
    dataset: Dataset,
    splits: Sequence[Split],
    mapping: str,
    out: Path | None,
    progress: Callable[[int, int], None] | None,
) -> Result:
    if settings.precision == "auto":
        settings = replace(settings, precision=machine.fastest_precision())
    data = DataInfo.of(dataset)
    folds: dict[Split, Fold] = {}
    if out is not None and folder.holds_run(out, settings, data, splits):
        folds = {split: fold for split in splits if (fold := folder.read_fold(out, split))}
        if len(folds) == len(splits) and folder.is_finished(out):
            return folder.load_run(out)

    seconds = {"compile": 0.0, "train": 0.0}
    if todo := [split for split in splits if split not in folds]:
        began = time.perf_counter()
        runs = runs_for(todo, dataset, settings.seed)
        trainer = (
            _closed_form(settings, dataset)
            if settings.closed_form
            else make_trainer(settings, parts, dataset, runs, mapping)
        )
        seconds["compile"] = time.perf_counter() - began
        # Only now, so that a module or loss that fails to trace leaves no folder behind.
        if out is not None:
            folder.start(out, settings, data, splits)
        count = counter(progress, len(runs) * settings.epochs)
        with closing(trainer.fit(runs, machine.threads(), count)) as outcomes:
            for number, outcome in outcomes:
                fold = _fold(todo[number], outcome, dataset, settings.recipe)
                folds[todo[number]] = fold if out is None else folder.save_fold(out, fold)
        seconds["train"] = time.perf_counter() - began - seconds["compile"]

    tested = {key for split in splits for key in split.test}
    videos = [video for video in dataset if video.key in tested]
    used, beside = recipes.recipes_used(videos, settings.recipe), baselines(videos, settings.recipe)
    ordered = [folds[split] for split in splits]
    result = Result(settings, data, ordered, used, beside, seconds, machine.device_name(), out)
    if diverged := sum(fold.diverged for fold in ordered):
        logging.getLogger("jaxsum").warning("%d of %d folds diverged", diverged, len(ordered))
    if out is not None:
        folder.save_result(out, result)
    return result


def counter(progress: Callable[[int, int], None] | None, total: int) -> Callable[[int], None]:
    """Sum the epochs that threads finish, and report to `progress` one call at a time."""
    lock, done = threading.Lock(), 0

    def count(epochs: int) -> None:
        nonlocal done
        with lock:
            done += epochs
            if progress is not None:
                progress(done, total)

    count(0)
    return count
