"""One cross-validation, checked against its data without loading JAX."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jaxsum.data import Dataset, Split, k_fold, read_splits
from jaxsum.data.files import PathLike, existing_file
from jaxsum.data.recipes import check_recipe
from jaxsum.data.splits import parse_split
from jaxsum.errors import InputError, located
from jaxsum.options import PRECISIONS, choose, within
from jaxsum.train import settings as options
from jaxsum.train.settings import CUSTOM, Settings, parse_perturbation

if TYPE_CHECKING:
    import optax
    from flax import linen as nn

    from jaxsum.perturb import Perturbation

SplitLike = PathLike | Split | Mapping
MAX_RUNS = 10_000


class Job(NamedTuple):
    """Parts are as the user gave them: names, objects, or None for the default."""

    settings: Settings
    splits: Sequence[Split]
    out: Path | None
    model: str | nn.Module
    loss: str | Callable | None = None
    optimizer: optax.GradientTransformation | None = None
    perturbations: Sequence[str | Perturbation] = ()


def checked_job(
    model: str | nn.Module,
    load: Callable[[], Dataset],
    *,
    loss: str | Callable | None = None,
    optimizer: optax.GradientTransformation | None = None,
    perturb: str | Perturbation | Sequence[str | Perturbation] = (),
    folds: int | None = None,
    repeats: int | None = None,
    splits: SplitLike | Sequence[SplitLike] | None = None,
    epochs: int | None = None,
    select: str = "val",
    seed: int = 0,
    batching: str | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    hidden: int | None = None,
    precision: str = "auto",
    recipe: str = "auto",
    mapping: str = "auto",
    out: PathLike | None = None,
) -> Job:
    """Check the options of `cross_validate`, and only then `load` the data, which may be large."""
    perturbations = (
        [perturb] if isinstance(perturb, str) or callable(perturb) else list(perturb or ())
    )
    name = choose("model", model, options.MODEL_NAMES) if isinstance(model, str) else CUSTOM
    network_only = {
        "perturb": perturbations or None,
        "epochs": epochs,
        "batching": batching,
        "batch size": batch_size,
        "learning rate": learning_rate,
        "hidden": hidden,
        "precision": None if precision == "auto" else precision,
        "mapping": None if mapping == "auto" else mapping,
    }
    loss_name = CUSTOM if callable(loss) else choose("loss", loss or "mse", options.LOSSES)
    if name in options.CLOSED_FORM and (loss_name != "mse" or optimizer is not None):
        raise InputError(f"{name} is solved by least squares, and takes no other loss or optimizer")
    whole = loss_name not in ("mse", CUSTOM)
    usual = "video" if whole else options.NETWORKS.get(name, "video")
    batching = choose("batching", batching or usual, options.BATCH_SIZES)
    if whole and batching != "video":
        raise InputError(f"the {loss_name} loss needs whole videos, not batches of random steps")
    precision = choose("precision", precision, PRECISIONS)
    if name == CUSTOM and (hidden is not None or precision != "auto"):
        raise InputError("hidden and precision are for named models; set them on the module")
    if optimizer is not None and learning_rate is not None:
        raise InputError("give either an optimizer or a learning rate, not both")
    if callable(learning_rate):
        raise InputError("the learning rate must be a number; give a schedule to your optimizer")
    if isinstance(learning_rate, str):
        raise InputError(f"the learning rate must be a number, not the text {learning_rate!r}")
    if learning_rate is not None and not 0 < learning_rate < math.inf:
        raise InputError(f"the learning rate must be above 0, not {learning_rate}")
    if hidden is not None and within("hidden", hidden, 16, 8192) % 16:
        raise InputError(f"hidden must be a multiple of 16, not {hidden}")
    if batch_size is None:
        batch_size = options.BATCH_SIZES[batching]
    settings = Settings(
        model=name,
        hidden=None if name == CUSTOM else hidden or 1024,
        precision=None if name == CUSTOM else precision,
        loss=loss_name,
        optimizer="paper" if optimizer is None else CUSTOM,
        learning_rate=(learning_rate or 5e-5) if optimizer is None else None,
        perturb=[
            "{}:{:g}".format(*parse_perturbation(p)) if isinstance(p, str) else CUSTOM
            for p in perturbations
        ],
        batching=batching,
        batch_size=within("batch size", batch_size, 1, 256 if batching == "video" else 16_384),
        epochs=within("epochs", 50 if epochs is None else epochs, 1, 100_000),
        select=choose("selection", select, options.SELECTIONS),
        recipe=choose("recipe", recipe, options.RECIPES),
        seed=within("seed", seed, 0, 2**32 - 1),
    )
    if settings.closed_form:
        settings = replace(settings, perturb=[], **options.CLOSED_FORM_SETTINGS)
    splitter = _splitter(splits, folds, repeats, settings.seed)

    dataset = load()
    dataset.require("features", "for training")
    dataset.require("gtscore", "for training")
    chosen = _splits(dataset, splitter(dataset), settings)
    check_recipe(dataset, settings.recipe, (key for split in chosen for key in split.test))
    trained = dict.fromkeys(key for split in chosen for key in split.train)
    for given in () if settings.closed_form else perturbations:
        if (kind := _perturbation_name(given)) in options.SHOT_PERTURBATIONS:
            dataset.require("change_points", f"for {kind}", trained)
    if settings.perturb and batching == "steps":
        message = "perturbations have no effect on batches of random steps; set batching to video"
        logging.getLogger("jaxsum").warning(message)
    unused = [option for option, value in network_only.items() if value is not None]
    if settings.closed_form and unused:
        message = "%s is solved in closed form, so these options have no effect: %s"
        logging.getLogger("jaxsum").warning(message, name, ", ".join(unused))

    folder = None if out is None else Path(out)
    return Job(settings, chosen, folder, model, loss, optimizer, perturbations)


def _perturbation_name(given: str | Perturbation) -> str:
    if isinstance(given, str):
        return parse_perturbation(given)[0]
    function = given.func if isinstance(given, partial) else given
    is_ours = getattr(function, "__module__", None) == "jaxsum.perturb"
    return getattr(function, "__name__", CUSTOM).replace("_", "-") if is_ours else CUSTOM


def _splitter(
    given: SplitLike | Sequence[SplitLike] | None, folds: int | None, repeats: int | None, seed: int
) -> Callable[[Dataset], Sequence[SplitLike]]:
    """Check what needs no data, and return where a dataset's splits come from."""
    if given is None:
        folds = within("folds", 5 if folds is None else folds, 2, MAX_RUNS)
        repeats = within("repeats", 3 if repeats is None else repeats, 1, MAX_RUNS // folds)
        return partial(k_fold, folds=folds, repeats=repeats, seed=seed)
    if folds is not None or repeats is not None:
        raise InputError("give either splits, or folds and repeats to generate them, not both")
    sources = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    for source in sources:
        if not isinstance(source, Split | Mapping):
            existing_file(source)
    return lambda _: sources


def _splits(dataset: Dataset, sources: Sequence[SplitLike], settings: Settings) -> list[Split]:
    splits = []
    for number, source in enumerate(sources):
        if isinstance(source, Split | Mapping):
            with located(f"{dataset.name}: split {number}"):
                split = source if isinstance(source, Split) else parse_split(source)
                splits.append(split.checked(dataset))
        else:
            splits += read_splits(source, dataset, repeat=number)
    within("the number of splits", len(splits), 1, MAX_RUNS)
    # These numbers name a run's files and seed it, so splits that share them are numbered anew.
    if len({(split.repeat, split.fold) for split in splits}) < len(splits):
        splits = [replace(split, repeat=0, fold=number) for number, split in enumerate(splits)]
    if settings.select == "val" and not settings.closed_form:
        with located(dataset.name):
            return [split.with_validation(settings.seed) for split in splits]
    return splits
