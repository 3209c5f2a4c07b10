"""`jaxsum train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import jaxsum
from jaxsum.cli.terminal import Data, Json, Out, Recipe, load, new_folder, progress_bar, show
from jaxsum.train.settings import MODELS, PERTURBATIONS


def train(
    data: Data = None,
    model: Annotated[str, Option(help=f"One of {', '.join(MODELS)}.")] = "pgl-sum",
    perturb: Annotated[
        list[str] | None,
        Option(
            metavar="NAME[:PROBABILITY]...",
            help=f"Reorder training videos by any of {', '.join(PERTURBATIONS)}, in turn.",
        ),
    ] = None,
    folds: Annotated[int | None, Option(help="Folds to generate.", show_default="5")] = None,
    repeats: Annotated[int | None, Option(help="Partitions to generate.", show_default="3")] = None,
    splits: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="JSON or YAML splits, in place of folds.")
    ] = None,
    epochs: Annotated[int, Option(help="Passes over each fold's training videos.")] = 50,
    select: Annotated[
        str, Option(help="Choose the epoch on val videos, on test videos (optimistic), or last.")
    ] = "val",
    seed: Annotated[int, Option(help="Seeds folds, weights, order and dropout.")] = 0,
    out: Out = None,
    batching: Annotated[
        str | None,
        Option(help="video, or random steps.", show_default="steps for mlp and vasnet, else video"),
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Videos or steps in a batch.", show_default="1 video, 128 steps")
    ] = None,
    learning_rate: Annotated[float, Option(help="Adam's step size.")] = 5e-5,
    hidden: Annotated[int, Option(help="The model's width.")] = 1024,
    precision: Annotated[str, Option(help="Of matrix products: float32, bfloat16, auto.")] = "auto",
    recipe: Recipe = "auto",
    mapping: Annotated[str, Option(help="How runs share a device: vmap, threads, auto.")] = "auto",
    as_json: Json = False,
) -> None:
    """Cross-validate an importance model, and save its weights and results."""
    dataset = load(data)
    out = out or new_folder(data[0] if data else None, model)
    with progress_bar() as progress:
        result = jaxsum.cross_validate(
            model,
            dataset,
            perturb=perturb or (),
            folds=folds,
            repeats=repeats,
            splits=splits or None,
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
            progress=progress,
        )

    from jaxsum.report import tables

    if not (out / "curves.png").exists():
        jaxsum.save_curves(result, out / "curves.png")
    summary = result.summary()
    show(as_json, summary, tables.training(summary))
