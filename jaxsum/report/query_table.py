"""What `train-query` prints, from the object that `--json` gives."""

from typing import Any

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from jaxsum.report.tables import SYNTHETIC

_COLUMNS = {
    "f1": "F1",
    "rouge_su_f": "SU-F",
    "rouge_su_precision": "SU-P",
    "rouge_su_recall": "SU-R",
    "hitting_recall": "HR",
    "hitting_recall_z": "HR-Z",
}


def _cells(means: dict[str, Any]) -> list[str]:
    each = [own["f1"] for own in means["videos"].values()]
    values = [means[name] for name in _COLUMNS]
    values.insert(1, None if None in each else np.std(each, ddof=1))
    return [*("-" if x is None else f"{x:.3f}" for x in values), f"{means['length']:.1f}"]


def comparison(summary: dict[str, Any]) -> Group:
    settings, methods = summary["settings"], summary["methods"]
    table = Table("", box=box.HORIZONTALS, padding=(0, 1, 0, 0))
    first, *others = _COLUMNS.values()
    for heading in (first, "sd", *others, "shots"):
        table.add_column(heading, justify="right")
    for name, means in methods.items():
        table.add_row(name + " *" * means["told_length"], *_cells(means))
        if means["raw"]:
            table.add_row(f"{name}, raw", *_cells(means["raw"]), style="dim")
    table.add_section()
    table.add_row("references", *[""] * (len(_COLUMNS) + 1), f"{means['reference_length']:.1f}")

    videos = sum(map(len, summary["folds"]))
    held = "one video" if len(summary["folds"]) == videos else "one fold"
    unseen = " unseen three-concept" * (settings["test_concepts"] == 3)
    title = (
        f"{summary['data']}{' (synthetic)' * summary['synthetic']}"
        f"{', simulated detectors' * summary['simulated']}: {summary['queries']}{unseen} queries "
        f"on {videos} videos, {settings['references']} references, {held} left out at a time"
    )
    notes = {
        "F1: tag matching, with its deviation over videos. SU: ROUGE-SU4.": True,
        "HR: hitting recall; HR-Z: that of SH-DPP's query layer alone.": True,
        "* Told each reference's length.": any(m["told_length"] for m in methods.values()),
        "Raw: without the kernel scale that the training videos calibrate.": any(
            m["raw"] for m in methods.values()
        ),
        "The concept scores are simulated from the tags, not detected.": summary["simulated"],
        SYNTHETIC: summary["synthetic"],
        f"Saved in {summary['out']}": summary["out"],
    }
    return Group(Text(title), table, Text("\n".join(note for note, on in notes.items() if on)))
