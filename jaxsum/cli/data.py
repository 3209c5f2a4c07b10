"""`jaxsum data info`, `import` and `get`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from typer import Argument, Option

import jaxsum
from jaxsum.cli.terminal import Json, progress_bar, show
from jaxsum.errors import InputError

data = typer.Typer(help="Check, complete or download datasets.", no_args_is_help=True)


@data.command()
def info(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="eccv16 files, or query datasets as folders or zips."),
    ],
    splits: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="Split files to check against them.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what files hold, what they can be used for, and what is wrong with them."""
    from jaxsum.query.load import describe as describe_queries
    from jaxsum.report import data_tables

    queries = [file for file in files if _is_query_dataset(Path(file))]
    others = [file for file in files if file not in queries]
    if splits and not others:
        raise InputError("--splits needs an h5 file; query datasets have no split files")
    with progress_bar("videos", log=False) as progress:
        summary = jaxsum.data.describe(*others, splits=splits or (), progress=progress)
    for path in queries:
        summary["files"].append(describe_queries(path))
    faulty = [each["path"] for each in summary["files"] + summary["splits"] if each["problems"]]
    summary["usable"] = not faulty
    show(as_json, summary, data_tables.info(summary))
    if faulty:
        raise InputError(f"{', '.join(faulty)}: cannot be used, for the problems listed")


def _is_query_dataset(path: Path) -> bool:
    return path.is_dir() or (path.suffix.lower() == ".zip" and path.exists())


@data.command("import")
def import_(
    file: Annotated[Path, Argument(metavar="DATA.h5", help="An eccv16 file. It is not changed.")],
    labels: Annotated[
        list[Path],
        Argument(
            metavar="LABELS...",
            help="TVSum's .mat or .tsv files, SumMe's GT folder, DSNet's JSON, or your own labels.",
        ),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="NEW.h5", help="The new file.")],
    partial: Annotated[
        bool, Option("--partial", help="Copy videos without labels as they are.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Copy a dataset, adding the annotators' scores or summaries that it lacks."""
    from jaxsum.report import data_tables

    summary = jaxsum.data.import_labels(file, *labels, out=out, partial=partial)
    show(as_json, summary, data_tables.imported(summary))


@data.command()
def get(
    name: Annotated[str, Argument(metavar="tvsum|summe|qfvs", help="The dataset.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Where to build it.")] = Path(
        "data"
    ),
    yes: Annotated[bool, Option("--yes", "-y", help="Accept the sources' terms.")] = False,
    mirror: Annotated[
        str | None,
        Option(metavar="URL", help="A host to use in GitHub's place.", show_default=False),
    ] = None,
    as_json: Json = False,
) -> None:
    """Build a public dataset and its splits from pinned sources, after showing their terms."""
    from jaxsum.data.get import check_request
    from jaxsum.report import data_tables

    check_request(name, out, mirror)
    Console(stderr=True, soft_wrap=True).print(data_tables.terms(jaxsum.data.dataset_terms(name)))
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise InputError("there is no terminal to ask on; add --yes to accept these terms")
    if not yes and not typer.confirm("Download under these terms?", err=True):
        raise InputError("the terms were not accepted, so nothing was downloaded")
    with progress_bar("files") as progress:
        summary = jaxsum.data.get_dataset(
            name, out, accept_terms=True, mirror=mirror, progress=progress
        )
    show(as_json, summary, data_tables.built(summary))
