"""An audit as one self-contained HTML page, whose size does not grow with the dataset."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import imsave

from jaxsum.arrays import evenly_spaced, min_max, unit_rows
from jaxsum.data import Dataset, Video
from jaxsum.data.files import PathLike
from jaxsum.report import audit_text
from jaxsum.report.page import write_html

_ROWS = 200
_PIXELS = 192
_DOTS = 100  # the scatter's side, in dots


def write_report(path: PathLike, summary: dict[str, Any], dataset: Dataset) -> None:
    videos = [
        row | {"key": key, "effect": row["ordered"] - row["shuffled"]}
        for key, row in summary["videos"].items()
    ]
    videos.sort(key=lambda row: -row["effect"])
    contrasts, arms = audit_text.contrasts(summary), summary["arms"]
    scores = [
        {"label": label, "value": arms[name]["kendall"], "interval": arms[name]["interval"]}
        for name, label in audit_text.ARMS.items()
    ] + [
        {"label": label, "value": summary["baselines"][name], "interval": None}
        for name, label in audit_text.BASELINES.items()
    ]
    effects = [row | {"label": label, "value": row["effect"]} for label, row in contrasts.items()]
    cells = [tau for row in summary["grid"].values() for tau in row.values()]
    write_html(
        path,
        "audit.html",
        title="Audit of " + " + ".join(Path(part).name for part in summary["data"].split(" + ")),
        summary=summary,
        text=audit_text,
        effects=_on_axis(effects, summary["threshold"]),
        scores=_on_axis(scores, 0),
        # A floor on the range keeps noise from filling the colour scale.
        shades=(min(*cells, max(cells) - 0.05), max(cells)),
        videos=videos if len(videos) <= _ROWS else videos[: _ROWS // 2] + videos[-_ROWS // 2 :],
        gained=sum(row["effect"] > 0 for row in videos),
        scatter=_scatter(videos),
        examples=[row | _heatmaps(dataset[row["key"]]) for row in _examples(videos)],
    )


def _on_axis(rows: list[dict[str, Any]], mark: float) -> dict[str, Any]:
    """Place each row's value and interval, 0 and `mark` on one axis, in percent."""
    known = [row for row in rows if row["value"] is not None]
    points = [0, mark, *(x for row in known for x in (row["value"], *(row["interval"] or ())))]
    low, size = min(points), float(np.ptp(points)) or 1

    def place(value: float) -> float:
        return round(3 + 94 * (value - low) / size, 1)

    return {"rows": rows, "place": place, "mark": mark}


def _scatter(videos: list[dict[str, Any]]) -> dict[str, Any]:
    taus = np.array([[row["shuffled"], row["ordered"]] for row in videos])
    low, high = np.floor(taus.min() * 10 - 0.1) / 10, np.ceil(taus.max() * 10 + 0.1) / 10
    dots = np.unique(np.round((taus - low) / (high - low) * _DOTS), axis=0)
    return {"low": low, "high": high, "path": "".join(f"M{x:g} {_DOTS - y:g}h0" for x, y in dots)}


def _examples(videos: list[dict[str, Any]]) -> list[dict[str, Any]]:
    by_blind = sorted(videos, key=lambda row: row["blind"])
    reasons = {
        "Best for the order-blind model": by_blind[-1],
        "Worst for the order-blind model": by_blind[0],
        "Largest effect of order": videos[0],
        "Median effect of order": videos[len(videos) // 2],
    }
    return list({row["key"]: row | {"reason": why} for why, row in reasons.items()}.values())


def _heatmaps(video: Video) -> dict[str, str]:
    """Draw how alike each pair of steps is, in looks and in labels."""
    steps = evenly_spaced(video.steps, _PIXELS)
    x = unit_rows(np.asarray(video.features)[steps].astype(float))
    labels = np.asarray(video.gtscore, float)[steps]
    return {"looks": _png(x @ x.T), "labels": _png(-abs(labels[:, None] - labels))}


def _png(values: np.ndarray) -> str:
    file = io.BytesIO()
    # Few shades compress well, and are as many as the eye tells apart.
    shades = np.round(min_max(values) * 31)
    imsave(file, shades, vmin=0, vmax=31, cmap="viridis", format="png")
    return base64.b64encode(file.getvalue()).decode()
