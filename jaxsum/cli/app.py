"""The entry point."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import Timer
from typing import Annotated, Any

import typer

from jaxsum import __version__
from jaxsum.cli.audit import audit
from jaxsum.cli.data import data
from jaxsum.cli.query import train_query
from jaxsum.cli.results import compare, evaluate, predict
from jaxsum.cli.train import train
from jaxsum.cli.video import extract, summarize
from jaxsum.errors import InputError
from jaxsum.options import QUERY_METHODS

_LIST_OPTIONS = ("--perturb", "--splits", "--method")

app = typer.Typer(
    help="Video summarization in JAX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (summarize, extract, train, train_query, predict, evaluate, compare, audit):
    app.command()(command)
app.add_typer(data, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxsum {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _spread_lists(words: Sequence[str]) -> list[str]:
    """Let list options take several values, as a shell glob gives them.

    >>> _spread_lists(["--splits", "a.json", "b.json", "data.h5"])
    ['--splits', 'a.json', '--splits', 'b.json', 'data.h5']
    """
    spread: list[str] = []
    option = None
    for word in words:
        is_data = word.lower().endswith((".h5", ".hdf5", ".zip"))
        # A folder may follow the methods, and another may be named after one of them.
        if option == "--method" and spread[-1] != option and word.lower() not in QUERY_METHODS:
            is_data |= Path(word).is_dir()
        if word.startswith("-") or is_data:
            name = word.partition("=")[0]
            option = name if name in _LIST_OPTIONS else None
        elif option and spread[-1] != option:
            spread.append(option)
        spread.append(word)
    return spread


@contextmanager
def _unwinding() -> Iterator[None]:
    """Let `kill` and a closed terminal clean up as Ctrl-C does. What `nohup` ignores stays so."""
    with ExitStack() as restore:
        for name in ("SIGTERM", "SIGHUP"):
            if (number := getattr(signal, name, 0)) and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                restore.callback(signal.signal, number, signal.SIG_DFL)
        restore.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = partial(_stop_again, sys.unraisablehook)
        yield


def _stop_again(report: Callable, lost: Any) -> None:
    """Python drops what is raised in a garbage collection callback, and JAX has one."""
    match lost.exc_value:
        case KeyboardInterrupt():
            number = int(signal.SIGINT)
        case SystemExit(code=int(code)) if code > 128:
            number = code - 128
        case _:
            return report(lost)
    # Raised at once, it would be dropped here too.
    timer = Timer(0.05, signal.raise_signal, [number])
    timer.daemon = True
    return timer.start()


@_unwinding()
def main(words: Sequence[str] | None = None) -> None:
    # Python would spend up to a second at exit collecting JAX's objects.
    atexit.register(gc.freeze)
    # A file's name need not be valid Unicode.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(_spread_lists(sys.argv[1:] if words is None else words), prog_name="jaxsum")
    except (InputError, OSError) as error:
        print("jaxsum: error:", *str(error).splitlines(), file=sys.stderr)
        sys.exit(1)
