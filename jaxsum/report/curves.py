"""The learning-curve figure."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxsum.data.files import PathLike, replacing
from jaxsum.report.tables import title
from jaxsum.train.results import Result


def save_curves(result: Result, path: PathLike) -> None:
    """Draw each run's loss and tau by epoch, their means, and the chosen epochs."""
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    figure.suptitle(title(result.summary()), parse_math=False, fontsize=11, wrap=True)
    loss, tau = figure.subplots(1, 2)
    epochs = np.arange(1, result.settings.epochs + 1)
    for axes, name, label, colour in (
        (loss, "loss", "training", "C2"),
        (tau, "val", "validation", "C0"),
        (tau, "test", "test", "C1"),
    ):
        curves = np.ma.masked_invalid([run.curves[name] for run in result.runs])
        if curves.count():
            axes.plot(epochs, curves.T, color=colour, alpha=0.2, linewidth=0.8)
            axes.plot(epochs, curves.mean(axis=0), ".-", color=colour, markersize=3, label=label)
    chosen = [(run.epoch, run.curves["test"][run.epoch - 1]) for run in result.runs if run.epoch]
    tau.plot(*np.reshape(chosen, (-1, 2)).T, "o", color="C3", markersize=4, label="chosen epoch")
    for name, label, style in (
        ("human_pairwise", "annotator pairs", "--"),
        ("chance", "chance", ":"),
    ):
        if (value := result.baselines[name]["kendall"]) is not None:
            tau.axhline(value, color="0.3", linestyle=style, linewidth=1, label=label)
    loss.set(xlabel="epoch", ylabel="training loss")
    tau.set(xlabel="epoch", ylabel="Kendall's tau")
    for axes in (loss, tau):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120)
