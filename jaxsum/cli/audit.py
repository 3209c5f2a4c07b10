"""`jaxsum audit`."""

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


def audit(
    data: Data = None,
    out: Out = None,
    folds: Annotated[int, Option(help="Folds to generate.")] = 5,
    repeats: Annotated[int, Option(help="Partitions to generate.")] = 2,
    epochs: Annotated[
        int | None,
        Option(help="Passes over each fold's training videos.", show_default="5 to 60, by size"),
    ] = None,
    hidden: Annotated[int, Option(help="The model's width.")] = 32,
    perturbations: Annotated[
        bool, Option(help="Also try the paper's five. The verdict does not depend on them.")
    ] = True,
    recipe: Recipe = "auto",
    seed: Annotated[int, Option(help="Seeds folds, weights, shuffles and the bootstrap.")] = 0,
    devices: Devices = None,
    coordinator: Coordinator = None,
    processes: Processes = None,
    process_id: ProcessId = None,
    as_json: Json = False,
) -> None:
    """Say whether the order of steps matters in a dataset, and write an HTML report."""
    join_hosts(coordinator, processes, process_id, out)
    out = out or new_folder(data[0] if data else None, "audit")
    with progress_bar() as progress:
        summary = jaxsum.audit(
            load(data),
            devices=devices,
            out=out,
            folds=folds,
            repeats=repeats,
            epochs=epochs,
            hidden=hidden,
            perturbations=perturbations,
            recipe=recipe,
            seed=seed,
            progress=progress,
        )

    from jaxsum.report.audit import REPORT
    from jaxsum.report.audit_text import overview

    show(as_json, summary, overview(summary, str(out / REPORT)))
