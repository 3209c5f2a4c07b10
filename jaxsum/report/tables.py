"""What the commands print, from the same objects that `--json` gives."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from jaxsum.data import Scores
from jaxsum.data.recipes import DESCRIPTIONS
from jaxsum.train.evaluate import METRICS, Metrics
from jaxsum.train.settings import CLOSED_FORM, LOSSES

SYNTHETIC = "The data is synthetic: these figures say nothing about real videos."
_HEADINGS = dict(zip(METRICS, ("tau", "rho", "F-score"), strict=True))
BASELINES = {
    "chance": "chance",
    "human_pairwise": "human, pairwise",
    "human_vs_rest": "human, against the others' mean",
}
_SELECTIONS = {
    "val": "epoch chosen on validation videos",
    "test": "epoch chosen on test videos (optimistic)",
    "last": "last epoch",
}
_CLOSED_FORM_SELECTIONS = {
    "val": "chosen on validation videos",
    "test": "chosen on test videos (optimistic)",
    "last": "default choices",
}


def _selection(model: str, select: str) -> str:
    return (_CLOSED_FORM_SELECTIONS if model in CLOSED_FORM else _SELECTIONS)[select]


def _choices(run: dict[str, Any]) -> dict[str, str]:
    """Return what a fold chose, by name. One view leaves nothing to blend or share."""
    if not (chosen := run["choices"]):
        return {"epoch": str(run["epoch"] or "-")}
    shown = {name: f"{chosen[name]:g}" for name in ("penalty", "smoothing")}
    if len(chosen["blend"]) > 1:
        shown |= {"blend": ":".join(map(str, chosen["blend"])), "sharing": f"{chosen['sharing']:g}"}
    return shown


def title(summary: dict[str, Any]) -> str:
    settings = summary["settings"]
    model = " + ".join([settings["model"], *(p.removesuffix(":1") for p in settings["perturb"])])
    model += f", {settings['loss']} loss," * (settings["loss"] in LOSSES[1:])
    data = summary["data"] + " (synthetic)" * summary["synthetic"]
    return f"{model} on {data}, {_selection(settings['model'], summary['select'])}"


def figures_table(*headings: str) -> Table:
    table = Table(headings[0], box=box.HORIZONTALS)
    for heading in headings[1:]:
        table.add_column(heading, justify="right")
    return table


def _cells(metrics: dict[str, Any]) -> list[str]:
    return ["-" if metrics[name] is None else f"{metrics[name]:.3f}" for name in METRICS]


def _add_baselines(table: Table, summary: dict[str, Any]) -> None:
    table.add_section()
    for name, label in BASELINES.items():
        table.add_row(label, *_cells(summary["baselines"][name]))


def _notes(summary: dict[str, Any], *more: str) -> Text:
    lines = [f"Recipe {name}: {DESCRIPTIONS[name]}." for name in summary.get("recipes", ())]
    if len(lines) > 1 and "baselines" in summary:
        lines.append("The human rows cover only the videos whose recipe has several annotators.")
    if summary["synthetic"]:
        lines.append(SYNTHETIC)
    if summary["optimistic"]:
        lines.append("Optimistic: the epoch or candidate was chosen on the test videos.")
    if seen := summary.get("trained_on"):
        lines.append(f"Optimistic: the model was trained on {len(seen)} of these videos.")
    if summary.get("untested"):
        lines.append(f"Videos never tested: {summary['untested']}.")
    return Text("\n".join([*lines, *more]))


def _left_out(videos: list[dict[str, Metrics]]) -> list[str]:
    """Take each run's metrics by video, and say how many videos a mean tau does not cover."""
    count = len({key for own in videos for key, row in own.items() if row["kendall"] is None})
    note = f"Videos without a tau, for constant or absent labels or a diverged run: {count}."
    return [note] if count else []


def training(summary: dict[str, Any]) -> Group:
    chosen = [_choices(run) for run in summary["runs"]]
    table = figures_table("", *_HEADINGS.values(), ", ".join(chosen[0]))
    for run, own in zip(summary["runs"], chosen, strict=True):
        name = f"repeat {run['repeat']}, fold {run['fold']}" + " (diverged)" * run["diverged"]
        table.add_row(name, *_cells(run), ", ".join(own.values()))
    table.add_section()
    table.add_row("mean" + " (optimistic)" * summary["optimistic"], *_cells(summary), style="bold")
    table.add_row("standard deviation", *_cells(summary["std"]))
    _add_baselines(table, summary)
    more = _left_out([run["videos"] for run in summary["runs"]])
    if any(run["diverged"] for run in summary["runs"]):
        more.append("A diverged run keeps its best finite epoch, if any. Lower --learning-rate.")
    return Group(
        Text(title(summary)),
        table,
        _notes(summary, *more, f"Trained on {summary['device']}; saved in {summary['out']}"),
    )


def evaluation(summary: dict[str, Any]) -> Group:
    table = figures_table("", *_HEADINGS.values())
    table.add_row(f"scores, {len(summary['videos'])} videos", *_cells(summary), style="bold")
    _add_baselines(table, summary)
    return Group(table, _notes(summary, *_left_out([summary["videos"]])))


def prediction(scores: Scores, destination: str) -> Text:
    return _notes(vars(scores), f"Scored {len(scores.scores)} videos into {destination}")


def comparison(summary: dict[str, Any], first: str, second: str) -> Group:
    table = figures_table("", "first", "second", "difference", "95% interval", "better")
    for name, heading in _HEADINGS.items():
        if row := summary[name]:
            low, high = row["interval"]
            verdict = "first" if low > 0 else "second" if high < 0 else "undecided"
            means = f"{row['first']:.3f}", f"{row['second']:.3f}", f"{row['difference']:+.3f}"
            table.add_row(heading, *means, f"{low:+.3f} to {high:+.3f}", verdict)
    selections = map(_selection, summary["models"], summary["select"], strict=True)
    names = zip(("first", "second"), (first, second), selections, strict=True)
    heading = "\n".join(f"{which}: {name}, {selection}" for which, name, selection in names)
    counts = [f"{summary[m]['videos']} for {label}" for m, label in _HEADINGS.items() if summary[m]]
    more = [f"Videos paired: {', '.join(counts)}."]
    if any(summary["diverged"]):
        more.append(
            "Diverged folds: {} in the first run, {} in the second.".format(*summary["diverged"])
        )
    return Group(Text(heading), table, _notes(summary, *more))
