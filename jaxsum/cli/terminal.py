"""What the commands share. Results go to standard output, and progress to standard error."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import progress
from rich.console import Console, RenderableType

import jaxsum
from jaxsum.errors import InputError

_UNKNOWN_TENTH = 300

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Recipe = Annotated[
    str, typer.Option(help="What to measure against: tvsum, summe, gtscore, or auto by the labels.")
]


Data = Annotated[
    list[str] | None,
    typer.Argument(metavar="[DATA.h5]...", help="eccv16 files. Without any, the synthetic sample."),
]


Out = Annotated[
    Path | None,
    typer.Option(
        "--out",
        "-o",
        metavar="RUN",
        help="The run folder to write or resume.",
        show_default="a new one in runs/",
    ),
]


Devices = Annotated[
    int | None, typer.Option(help="How many of each host's devices to use.", show_default="all")
]
Coordinator = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="With several hosts, where process 0 listens."),
]
Processes = Annotated[int | None, typer.Option(help="How many hosts run this command.")]
ProcessId = Annotated[int | None, typer.Option(help="This host's number, from 0.")]


def join_hosts(
    coordinator: str | None, processes: int | None, process_id: int | None, out: Path | None
) -> None:
    if coordinator is None and processes is None and process_id is None:
        return
    if coordinator is None or processes is None or process_id is None or out is None:
        raise InputError("several hosts need --coordinator, --processes, --process-id and --out")
    # The CPUs' transport prints greetings, which would spoil the JSON on standard output.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)
    # Python's handlers cannot run while this host waits for another, and a kill loses no work.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, 0)) and callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    jaxsum.hosts.connect(coordinator, processes, process_id)


def new_folder(data: str | Path | None, model: str) -> Path:
    stem = f"{Path(data).absolute().stem if data else 'sample'}-{model.strip().lower()}"
    return next(path for n in count(1) if not (path := Path(f"runs/{stem}-{n}")).exists())


def load(data: list[str] | None) -> Any:
    """Return what the library takes as data. It reads files after checking the other options."""
    return data or jaxsum.sample_dataset()


def show(as_json: bool, summary: dict[str, Any], table: RenderableType) -> None:
    from jaxsum.data.files import to_json

    if as_json:
        print(to_json(summary))
    else:
        Console(soft_wrap=True).print(table)


@contextmanager
def progress_bar(unit: str = "epochs", *, log: bool = True) -> Iterator[Callable[..., None]]:
    """Yield a function of (done, total) that drives a bar, or in a log a line for each tenth.

    The total may be None. A third argument names the item in hand, and a new one starts afresh.
    """
    console = Console(stderr=True)
    left = progress.TimeRemainingColumn()
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        "elapsed,",
        left,
        "left",
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
    )
    task = bar.add_task("Preparing", total=None)
    logged, current = 0, ""

    def update(done: float, total: float | None, item: str = "") -> None:
        nonlocal logged, current
        if item != current:
            logged, current = 0, item
            bar.reset(task)
        done, total = round(done), total and max(round(total), round(done), 1)
        prefix = f"{item}: " if item else ""
        bar.update(task, description=prefix + unit.capitalize(), completed=done, total=total)
        tenth = int(10 * done // total) if total else done // _UNKNOWN_TENTH
        if log and not console.is_terminal and tenth > logged:
            logged = tenth
            line = f"{prefix}{done}/{total or '?'} {unit}, {left.render(bar.tasks[0])} left"
            console.print(line, markup=False, soft_wrap=True)

    with bar:
        yield update
