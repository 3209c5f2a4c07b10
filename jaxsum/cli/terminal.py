"""What the commands share. Results go to standard output, and progress to standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich import progress
from rich.console import Console, RenderableType

import jaxsum

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Recipe = Annotated[
    str, typer.Option(help="What to measure against: tvsum, summe, gtscore, or auto by the labels.")
]


Data = Annotated[
    list[str] | None,
    typer.Argument(metavar="[DATA.h5]...", help="eccv16 files. Without any, the synthetic sample."),
]


def load(data: list[str] | None) -> Any:
    return jaxsum.load_dataset(*data) if data else jaxsum.sample_dataset()


def show(as_json: bool, summary: dict[str, Any], table: RenderableType) -> None:
    from jaxsum.data.files import to_json

    if as_json:
        print(to_json(summary))
    else:
        Console(soft_wrap=True).print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that drives a bar, or in a log a line for each tenth."""
    console = Console(stderr=True)
    left = progress.TimeRemainingColumn()
    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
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
    logged = 0

    def update(done: int, total: int) -> None:
        nonlocal logged
        bar.update(task, description="Epochs", completed=done, total=total)
        if not console.is_terminal and 10 * done // total > logged:
            logged = 10 * done // total
            console.print(f"{done}/{total} epochs, {left.render(bar.tasks[0])} left")

    with bar:
        yield update
