"""Carries out checked cross-validations: builds the trainer, and measures and stores the folds."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxsum import hosts, machine
from jaxsum.data import Dataset, Split, recipes
from jaxsum.mapping import Devices
from jaxsum.perturb import compose
from jaxsum.train import builtin, custom, folder
from jaxsum.train.evaluate import baselines, measure, warn_of_negatives
from jaxsum.train.job import Job
from jaxsum.train.optimize import paper_optimizer
from jaxsum.train.programs import Programs
from jaxsum.train.results import DataInfo, Fold, Result
from jaxsum.train.schedule import Schedule
from jaxsum.train.source import source_for
from jaxsum.train.step import Learner
from jaxsum.train.trainer import Outcome, Run, Trainer

if TYPE_CHECKING:
    from jaxsum.train.closed_form import ClosedForm


def runs_for(splits: Sequence[Split], dataset: Dataset, seed: int) -> list[Run]:
    def numbers(keys: Sequence[str]) -> np.ndarray:
        return np.array([dataset.index[key] for key in keys], int)

    return [
        Run((seed, s.repeat, s.fold), numbers(s.train), numbers(s.val), numbers(s.test))
        for s in splits
    ]


def _orders(jobs: Sequence[Job]) -> list[tuple]:
    """Return the jobs' distinct lists of perturbations."""
    every = [tuple(job.perturbations) for job in jobs]
    return [order for number, order in enumerate(every) if order not in every[:number]]


def runs_of(job: Job, jobs: Sequence[Job], dataset: Dataset) -> list[Run]:
    """Return a job's runs, for the trainer of all `jobs`."""
    settings, order = job.settings, _orders(jobs).index(tuple(job.perturbations))
    return [
        run._replace(
            select=settings.select,
            perturbation=order,
            rate=settings.learning_rate or 1.0,
            checkpoint=folder.checkpoint_file(job, split),
        )
        for split, run in zip(job.splits, runs_for(job.splits, dataset, settings.seed), strict=True)
    ]


def make_trainer(
    jobs: Sequence[Job], dataset: Dataset, mapping: str = "auto", devices: int | None = None
) -> Trainer:
    job, settings = jobs[0], jobs[0].settings
    model = builtin.model_for(settings) if isinstance(job.model, str) else job.model
    lengths = np.array([video.steps for video in dataset])
    schedule = Schedule(lengths, settings.batching, settings.batch_size)
    orders = _orders(jobs)
    learner = Learner(
        model,
        job.loss if callable(job.loss) else builtin.loss_for(settings),
        # Each run brings its own rate, so one compiled program serves any.
        paper_optimizer(1.0) if job.optimizer is None else job.optimizer,
        tuple(compose(*map(builtin.perturbation_for, order)) for order in orders)
        # Randomly drawn steps have no order to perturb.
        if any(orders) and schedule.by_video
        else (),
        schedule.training_buckets,
    )
    if settings.has_custom_parts:
        custom.check(learner, dataset.width, named_model=isinstance(job.model, str))
    rated = np.array([recipes.is_rated(v, recipes.recipe_for(v, settings.recipe)) for v in dataset])
    # Finished runs count too, so that a resumed run is grouped, and rounded, as an unbroken one.
    runs = sum(len(job.splits) for job in jobs)
    chosen = Devices.first(devices, runs)
    source = source_for(dataset, settings.recipe, chosen)
    return Trainer(
        Programs(learner, schedule, source, chosen, runs, mapping), rated, settings.epochs
    )


def _closed_form(job: Job, dataset: Dataset) -> ClosedForm:
    # Imported here, since a network's run need not wait for scipy.stats.
    from jaxsum.train.closed_form import ClosedForm

    return ClosedForm(job.settings, dataset)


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


@machine.compile_cache()
def fit(
    jobs: Sequence[Job],
    dataset: Dataset,
    data: DataInfo,
    mapping: str,
    devices: int | None,
    progress: Callable[[int, int], None] | None,
) -> list[Result]:
    """Finish jobs that differ only in what a `Run` holds."""
    if jobs[0].settings.precision == "auto":
        fastest = machine.fastest_precision()
        hosts.require_same(fastest, "the hosts' hardware differs; set --precision")
        jobs = [job._replace(settings=replace(job.settings, precision=fastest)) for job in jobs]
    # Before the hosts' next exchange, after which the first may finish the folder.
    finished = [folder.is_finished(job) for job in jobs]
    folds = hosts.together(lambda: [folder.stored_folds(job, data) for job in jobs])
    seconds = _train(jobs, folds, dataset, data, mapping, devices, progress)

    @cache
    def beside(tested: frozenset[str]) -> tuple[list[str], dict]:
        videos, recipe = [v for v in dataset if v.key in tested], jobs[0].settings.recipe
        return recipes.recipes_used(videos, recipe), baselines(videos, recipe)

    results = []
    for job, own, is_finished in zip(jobs, folds, finished, strict=True):
        if is_finished and job.out is not None:
            results.append(folder.load_run(job.out))
            continue
        ordered = [own[split] for split in job.splits]
        used, others = beside(frozenset(key for split in job.splits for key in split.test))
        device = machine.device_name()
        results.append(Result(job.settings, data, ordered, used, others, seconds, device, job.out))
        if diverged := sum(fold.diverged for fold in ordered):
            logging.getLogger("jaxsum").warning("%d of %d folds diverged", diverged, len(ordered))
        warn_of_negatives((key, f.scores[key], f.videos[key]) for f in ordered for key in f.videos)
        if job.out is not None:
            hosts.on_first(partial(folder.save_result, job.out, results[-1]))
    return results


def _train(
    jobs: Sequence[Job],
    folds: list[dict[Split, Fold]],
    dataset: Dataset,
    data: DataInfo,
    mapping: str,
    devices: int | None,
    progress: Callable[[int, int], None] | None,
) -> dict[str, float]:
    """Add to each job's `folds` those that it lacks, and return the seconds taken."""
    todo = [
        (job, own, split, run)
        for job, own in zip(jobs, folds, strict=True)
        for split, run in zip(job.splits, runs_of(job, jobs, dataset), strict=True)
        if split not in own
    ]
    if not todo:
        return {"compile": 0.0, "train": 0.0}
    began, settings = time.perf_counter(), jobs[0].settings
    trainer = (
        _closed_form(jobs[0], dataset)
        if settings.closed_form
        else make_trainer(jobs, dataset, mapping, devices)
    )
    compiled = time.perf_counter()
    # Only now, so that a module or loss that fails to trace leaves no folder behind.
    for job in jobs:
        folder.start(job, data)
    count = counter(progress, len(todo) * settings.epochs)
    with closing(trainer.fit([run for *_, run in todo], count)) as outcomes:
        for number, outcome in outcomes:
            job, own, split, _ = todo[number]
            fold = _fold(split, outcome, dataset, settings.recipe)
            caveats = {"optimistic": job.settings.optimistic, "synthetic": dataset.synthetic}
            own[split] = fold if job.out is None else _stored(job.out, fold, caveats)
    return {"compile": compiled - began, "train": time.perf_counter() - compiled}


def _stored(out: Path, fold: Fold, caveats: dict[str, bool]) -> Fold:
    """Store a fold, and let go of its weights on every host that sees the folder."""
    saved = hosts.on_first(partial(folder.save_fold, out, fold, caveats))
    return saved or folder.read_fold(out, fold.split) or fold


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
