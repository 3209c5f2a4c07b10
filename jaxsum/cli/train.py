"""`jaxsum train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import jaxsum
from jaxsum.cli.terminal import (
    Coordinator,
    Data,
    Devices,
    Json,
    Out,
    Processes,
    ProcessId,
    Recipe,
    join_hosts,
    load,
    new_folder,
    progress_bar,
    show,
)
from jaxsum.train.settings import CLOSED_FORM, LOSSES, MODEL_NAMES, PERTURBATIONS


def train(
    data: Data = None,
    model: Annotated[str, Option(help=f"One of {', '.join(MODEL_NAMES)}.")] = "pgl-sum",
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
    epochs: Annotated[
        int | None, Option(help="Passes over each fold's training videos.", show_default="50")
    ] = None,
    select: Annotated[
        str,
        Option(help="Choose the epoch or candidate on val videos, on test (optimistic), or last."),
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
    loss: Annotated[str, Option(help=f"A network's loss: {', '.join(LOSSES)}.")] = "mse",
    learning_rate: Annotated[
        float | None, Option(help="Adam's step size.", show_default="5e-5")
    ] = None,
    hidden: Annotated[int | None, Option(help="A network's width.", show_default="1024")] = None,
    precision: Annotated[str, Option(help="Of matrix products: float32, bfloat16, auto.")] = "auto",
    recipe: Recipe = "auto",
    mapping: Annotated[str, Option(help="How runs share a device: vmap, threads, auto.")] = "auto",
    devices: Devices = None,
    coordinator: Coordinator = None,
    processes: Processes = None,
    process_id: ProcessId = None,
    as_json: Json = False,
) -> None:
    """Cross-validate an importance model, and save its weights and results."""
    join_hosts(coordinator, processes, process_id, out)
    out = out or new_folder(data[0] if data else None, model)
    with progress_bar("folds" if model.strip().lower() in CLOSED_FORM else "epochs") as progress:
        result = jaxsum.cross_validate(
            model,
            load(data),
            loss=loss,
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
            devices=devices,
            out=out,
            progress=progress,
        )

    from jaxsum.report import tables

    if jaxsum.hosts.is_first() and not (out / "curves.png").exists():
        jaxsum.save_curves(result, out / "curves.png")
    summary = result.summary()
    show(as_json, summary, tables.training(summary))
