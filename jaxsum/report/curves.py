"""The learning-curve figure."""

import textwrap
import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxsum.data.files import PathLike, replacing
from jaxsum.report.tables import title
from jaxsum.train.folder import load_run
from jaxsum.train.results import Result


def _by_epoch(axes: Axes, curves: np.ndarray, colour: str, label: str) -> None:
    epochs = np.arange(1, curves.shape[1] + 1)
    axes.plot(epochs, curves.T, color=colour, alpha=0.2, linewidth=0.8)
    axes.plot(epochs, curves.mean(axis=0), ".-", color=colour, markersize=3, label=label)


def _by_fold(axes: Axes, curves: np.ndarray, colour: str, label: str) -> None:
    axes.plot(curves[:, 0], "o", color=colour, label=label)


def save_curves(result: Result | PathLike, path: PathLike) -> None:
    """Draw each run's loss and tau by epoch, their means, and the chosen epochs.

    A closed-form model has no epochs, so its folds are drawn side by side.
    """
    result = result if isinstance(result, Result) else load_run(result)
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    # matplotlib's own wrapping reads text between dollar signs as mathematics.
    figure.suptitle(textwrap.fill(title(result.summary()), 110), parse_math=False, fontsize=11)
    loss, tau = figure.subplots(1, 2)
    draw, unit = (_by_fold, "run") if result.settings.closed_form else (_by_epoch, "epoch")
    for axes, name, label, colour in (
        (loss, "loss", "training", "C2"),
        (tau, "val", "validation", "C0"),
        (tau, "test", "test", "C1"),
    ):
        curves = np.ma.masked_invalid([run.curves[name] for run in result.runs])
        if curves.count():
            draw(axes, curves, colour, label)
    if unit == "epoch":
        chosen = [(r.epoch, r.curves["test"][r.epoch - 1]) for r in result.runs if r.epoch]
        points = np.reshape(chosen, (-1, 2)).T
        tau.plot(*points, "o", color="C3", markersize=4, label="chosen epoch")
    for name, label, style in (
        ("human_pairwise", "annotator pairs", "--"),
        ("chance", "chance", ":"),
    ):
        if (value := result.baselines[name]["kendall"]) is not None:
            tau.axhline(value, color="0.3", linestyle=style, linewidth=1, label=label)
    loss.set(xlabel=unit, ylabel="training loss")
    tau.set(xlabel=unit, ylabel="Kendall's tau")
    for axes in (loss, tau):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    with replacing(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(temporary, dpi=120)
