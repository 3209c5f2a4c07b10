"""`jaxsum train-query`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxsum.cli.terminal import (
    Coordinator,
    Devices,
    Json,
    Out,
    Processes,
    ProcessId,
    join_hosts,
    new_folder,
    progress_bar,
    show,
)
from jaxsum.options import QUERY_METHODS


def train_query(
    data: Annotated[
        Path | None,
        Argument(help="A QFVS folder or zip, or your own shots. Without it, the synthetic sample."),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME...",
            help=f"Any of {', '.join(QUERY_METHODS)}.",
            show_default="all",
        ),
    ] = None,
    references: Annotated[
        str | None,
        Option(help="oracle, patient or impatient.", show_default="oracle, if supplied"),
    ] = None,
    queries: Annotated[
        str | None,
        Option(
            metavar="N|all", help="Queries for each video.", show_default="all supplied, 45 built"
        ),
    ] = None,
    test_concepts: Annotated[int, Option(help="3 tests on unseen three-concept queries.")] = 2,
    length: Annotated[
        str | None,
        Option(metavar="N|reference", help="Make every method pick this many shots."),
    ] = None,
    folds: Annotated[
        int | None, Option(help="Groups of test videos.", show_default="one video each, up to 5")
    ] = None,
    segment: Annotated[int, Option(help="Shots in a segment, 4 to 16.")] = 10,
    rank: Annotated[int, Option(help="Of each kernel.")] = 10,
    penalty: Annotated[
        list[float] | None,
        Option(help="A λ to choose from; repeat it for several.", show_default="0.01, 0.1, 1"),
    ] = None,
    restarts: Annotated[int, Option(help="Starting points to choose from.")] = 2,
    beam: Annotated[int, Option(help="Paths that inference follows; 1 is the online rule.")] = 1,
    detector_strength: Annotated[
        float, Option(help="Of the simulated detectors, if the data has no concept scores.")
    ] = 1.5,
    seed: Annotated[int, Option(help="Seeds queries, detectors and restarts.")] = 0,
    out: Out = None,
    devices: Devices = None,
    coordinator: Coordinator = None,
    processes: Processes = None,
    process_id: ProcessId = None,
    as_json: Json = False,
) -> None:
    """Compare query-focused summarizers, leaving one video out at a time, and save their models."""
    from jaxsum import query
    from jaxsum.report.query_table import comparison

    join_hosts(coordinator, processes, process_id, out)
    with progress_bar("steps") as progress:
        run = query.train_query(
            data or query.sample_dataset(),
            methods=method or (),
            references=references,
            queries=queries,
            test_concepts=test_concepts,
            length=length,
            folds=folds,
            segment=segment,
            rank=rank,
            penalties=penalty or query.Settings.penalties,
            restarts=restarts,
            beam=beam,
            detector_strength=detector_strength,
            seed=seed,
            devices=devices,
            out=out or new_folder(data, "query"),
            progress=progress,
        )
    summary = run.summary()
    for name, found in summary["diverged"].items():
        note = f"{name}: {found['runs']} fitting runs diverged, and were passed over"
        if found["models"]:
            note += f"; that leaves {len(found['models'])} of its models unfitted and unscored"
        print(f"jaxsum: {note}.", file=sys.stderr)
    show(as_json, summary, comparison(summary))
