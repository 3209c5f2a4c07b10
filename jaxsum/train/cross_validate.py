"""`cross_validate` and `sweep`: check everything, then hand over to `fit`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxsum import hosts
from jaxsum.data import Dataset
from jaxsum.data.eccv16 import DatasetLike, as_dataset
from jaxsum.data.files import PathLike
from jaxsum.errors import InputError, located
from jaxsum.options import check_devices, choose, within
from jaxsum.train import folder
from jaxsum.train.job import MAX_RUNS, Job, SplitLike, checked_job
from jaxsum.train.results import DataInfo, Result
from jaxsum.train.settings import MAPPINGS

if TYPE_CHECKING:
    import optax
    from flax import linen as nn

    from jaxsum.perturb import Perturbation

# The options that can differ between the runs of one compiled program.
_VARIABLE = ("perturb", "seed", "learning_rate", "select")


def cross_validate(
    model: str | nn.Module,
    dataset: DatasetLike,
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
    devices: int | None = None,
    out: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Train one model for each fold, and measure it on that fold's test videos.

    Args:
      model: "mlp", "vasnet", "vasnet-pe", "pgl-sum", "ridge", "best", or a Flax module. A module
        is called as `module(features, where=..., train=...)` on one padded `[steps, width]`
        sequence, may use the "dropout" RNG, and returns one score for each step. "ridge" and
        "best" are solved in closed form: they refuse a loss or optimizer, and log a warning for
        each other option that only a network has.
      dataset: a `Dataset`, or the paths of h5 files.
      loss: "mse" (the default), "dpp", "logistic", or `loss(scores, labels, where=...)` for one
        sequence. A loss with a parameter named `features` is given those too.
      optimizer: any optax optimizer; `paper_optimizer(learning_rate)` by default.
      perturb: "NAME[:PROBABILITY]" strings or functions, applied in order to training videos.
      folds: the parts of each generated partition; 5 by default.
      repeats: how many partitions to generate; 3 by default.
      splits: split files, their entries or `Split` objects, in place of `folds` and `repeats`.
      epochs: 50 by default.
      select: "val" chooses the epoch on validation videos. "test" chooses it on the test videos,
        which is optimistic. "last" takes the last. Only "val" draws validation videos.
        "ridge" and "best" choose among candidates instead: by inner cross-validation, on the
        test videos, or not at all.
      batching: "video" for whole videos, or "steps" for random steps of any videos. By default
        "steps" for "mlp" and "vasnet", and otherwise "video".
      batch_size: videos (1 by default) or steps (128) in each optimizer step.
      hidden: a named model's width; 1024 by default.
      precision: "float32" or "bfloat16" operands in a named model's matrix products.
      recipe: "tvsum", "summe" or "gtscore"; by default each video's labels decide.
      mapping: "vmap" or "threads"; by default whichever suits the device.
      devices: how many of each host's devices share the runs; all by default.
      out: a run folder to write. If it holds this same run, training goes on where it stopped.
      progress: called with the finished and the total epochs, summed over the runs.

    Raises:
      InputError: before any training, if the data, splits or options are wrong.
    """
    load, mapping = cache(partial(as_dataset, dataset)), _checked_mapping(mapping, devices)
    job = _checked_by_all(
        model,
        load,
        loss=loss,
        optimizer=optimizer,
        perturb=perturb,
        folds=folds,
        repeats=repeats,
        splits=splits,
        epochs=epochs,
        select=select,
        seed=seed,
        batching=batching,
        batch_size=batch_size,
        learning_rate=learning_rate,
        hidden=hidden,
        precision=precision,
        recipe=recipe,
        mapping=mapping,
        out=out,
    )
    return _run([job], load(), mapping, devices, progress)[0]


def sweep(
    model: str | nn.Module,
    dataset: DatasetLike,
    variants: Mapping[str, Mapping[str, Any]],
    *,
    mapping: str = "auto",
    devices: int | None = None,
    out: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> dict[str, Result]:
    """Cross-validate several variants of a model, with all their folds as runs of one program.

    Each result is what `cross_validate` gives for that variant alone.

    Args:
      variants: for each name, its own `perturb`, `seed`, `learning_rate` or `select`.
      out: a folder in which each variant gets a run folder of its name.
      options: those of `cross_validate`, for all the variants.
    """
    load, mapping = cache(partial(as_dataset, dataset)), _checked_mapping(mapping, devices)
    if not variants or len({str(name).lower() for name in variants}) < len(variants):
        raise InputError("expected variants, with names that differ by more than letter case")
    jobs = []
    for name, own in variants.items():
        with located(f"variant {name!r}"):
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+=, -]*", name):
                raise InputError("a name takes letters, digits, spaces and . + = , - _")
            if other := [option for option in own if option not in _VARIABLE]:
                raise InputError(f"can set {', '.join(_VARIABLE)}, but not {other[0]}")
            place = None if out is None else Path(out) / name
            jobs.append(
                _checked_by_all(model, load, **{**options, **own}, mapping=mapping, out=place)
            )
    within("the number of runs", sum(len(job.splits) for job in jobs), 1, MAX_RUNS)
    return dict(zip(variants, _run(jobs, load(), mapping, devices, progress), strict=True))


def _checked_by_all(*args: Any, **options: Any) -> Job:
    # A file can be missing or damaged on just one host.
    return hosts.together(partial(checked_job, *args, **options))


def _checked_mapping(mapping: str, devices: int | None) -> str:
    check_devices(devices)
    return choose("mapping", mapping, MAPPINGS)


def _run(
    jobs: Sequence[Job],
    dataset: Dataset,
    mapping: str,
    devices: int | None,
    progress: Callable[[int, int], None] | None,
) -> list[Result]:
    data = DataInfo.of(dataset)
    with ExitStack() as claims:
        for job in jobs:
            claims.enter_context(folder.held(job, data))

        # Only now, so that no error has to wait for JAX.
        from jaxsum.train.fit import fit

        return fit(jobs, dataset, data, mapping, devices, progress)
