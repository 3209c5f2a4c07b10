"""Audit folders. Each file appears whole or not at all; docs/audit.md describes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from jaxsum import hosts
from jaxsum.data import folders
from jaxsum.data.files import write_json
from jaxsum.train.audit.plan import Plan
from jaxsum.train.results import DataInfo

FORMAT = 1
Records = dict[str, dict[str, Any]]


@contextmanager
def resumed(folder: Path | None, plan: Plan) -> Iterator[tuple[Records, Path | None]]:
    """Hold the folder, and yield its finished arms and where to write: nowhere if read-only."""
    if folder is None:
        yield {}, None
        return
    content = {
        "format": FORMAT,
        "settings": asdict(plan.settings),
        "data": asdict(DataInfo.of(plan.dataset)),
        "splits": [
            {"repeat": s.repeat, "fold": s.fold, "val": s.val, "test": s.test} for s in plan.splits
        ],
    }
    stored = folders.RunPlan(folder / "audit.json", content, ("features", "labels"))
    paths = {arm: _arm_file(folder, arm) for arm in plan.arms}
    with stored.held([*paths.values()]) as may_write:
        stored.start()
        records = hosts.together(
            lambda: {arm: _read_arm(p, arm, plan) for arm, p in paths.items() if p.exists()}
        )
        yield records, folder if may_write else None


def _arm_file(folder: Path, arm: str) -> Path:
    return folder / f"arm-{arm}.json"


def save_arm(folder: Path, arm: str, record: dict[str, Any]) -> None:
    hosts.on_first(lambda: folders.write_record(_arm_file(folder, arm), record))


def _read_arm(path: Path, arm: str, plan: Plan) -> dict[str, Any]:
    with folders.readable(path, folders.redo(path)):
        record, shape = folders.read_record(path), (plan.settings.repeats, len(plan.dataset))
        taus = {n: np.array(record["taus"][n], float).reshape(shape) for n in plan.columns(arm)}
        folds = [
            fold | {"curves": {n: np.array(own, float) for n, own in fold["curves"].items()}}
            for fold, _ in zip(record["folds"], plan.splits, strict=True)
        ]
    return {"taus": taus, "folds": folds}


def save_results(folder: Path, summary: dict[str, Any]) -> None:
    hosts.on_first(lambda: write_json(folder / "results.json", summary))
