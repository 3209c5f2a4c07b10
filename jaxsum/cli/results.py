"""`jaxsum predict`, `evaluate` and `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxsum
from jaxsum.cli.terminal import Data, Json, Recipe, load, show
from jaxsum.errors import located
from jaxsum.options import choose
from jaxsum.train.settings import RECIPES

Run = Annotated[Path, Argument(help="A folder written by jaxsum train.")]


def predict(
    run: Run,
    data: Data = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="A new JSON file.", show_default="standard output"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score each step of each video, with the folds that did not train on it."""
    from jaxsum.data.outputs import check_new
    from jaxsum.report import tables

    if out is not None:
        check_new(out)
    scores = jaxsum.predict(run, load(data))
    if out is not None:
        jaxsum.data.write_scores(scores, out)
    show(as_json or out is None, vars(scores), tables.prediction(scores, str(out)))


def evaluate(
    scores: Annotated[Path, Argument(help="JSON from video keys to one score for each step.")],
    data: Data = None,
    recipe: Recipe = "auto",
    as_json: Json = False,
) -> None:
    """Measure any method's scores, beside chance and human agreement."""
    from jaxsum.data.eccv16 import loaded
    from jaxsum.report import tables

    recipe = choose("recipe", recipe, RECIPES)
    given, dataset = jaxsum.data.read_scores(scores), loaded(load(data))
    with located(scores):
        summary = jaxsum.evaluate(given, dataset, recipe)
    show(as_json, summary, tables.evaluation(summary))


def compare(first: Run, second: Run, as_json: Json = False) -> None:
    """Give the difference between two runs, with a paired interval over videos."""
    from jaxsum.report import tables

    summary = jaxsum.compare(first, second)
    show(as_json, summary, tables.comparison(summary, str(first), str(second)))
