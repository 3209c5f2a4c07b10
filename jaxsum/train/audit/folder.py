"""Audit folders. Each file appears whole or not at all; docs/audit.md describes them."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from jaxsum.data import folders
from jaxsum.data.files import read_document, write_json
from jaxsum.train.audit.plan import Plan
from jaxsum.train.results import DataInfo

FORMAT = 1
_PLAN = "audit.json"


def holds_audit(folder: Path, plan: Plan) -> bool:
    """Return True if `folder` holds this very audit and False if it is free; refuse all else."""
    if folders.is_free(folder / _PLAN):
        return False
    with folders.readable(folder):
        stored = folders.read_plan(folder / _PLAN, FORMAT)
        changes = folders.changed_settings(stored["settings"], asdict(plan.settings))
        if not DataInfo.of(plan.dataset).same_as(stored["data"]):
            changes = ["other data"]
        elif not changes and stored["splits"] != _splits(plan):
            changes = ["other splits"]
    folders.refuse_changes(folder, changes)
    return True


def start(folder: Path, plan: Plan) -> None:
    if not holds_audit(folder, plan):
        content = {
            "format": FORMAT,
            "settings": asdict(plan.settings),
            "data": asdict(DataInfo.of(plan.dataset)),
            "splits": _splits(plan),
            "versions": folders.versions(),
        }
        folders.write_plan(folder / _PLAN, content)


def _splits(plan: Plan) -> list[dict[str, Any]]:
    return [
        {"repeat": s.repeat, "fold": s.fold, "val": list(s.val), "test": list(s.test)}
        for s in plan.splits
    ]


def save_arm(folder: Path, arm: str, record: dict[str, Any]) -> None:
    write_json(folder / f"arm-{arm}.json", record, indent=None)


def read_arm(folder: Path, arm: str, plan: Plan) -> dict[str, Any] | None:
    """Return a stored arm, or None if it is not finished."""
    path = folder / f"arm-{arm}.json"
    if not path.exists():
        return None
    record, settings = read_document(path), plan.settings
    with folders.readable(path):
        shape = settings.repeats, len(plan.dataset)
        taus = {n: np.array(record["taus"][n], float).reshape(shape) for n in plan.columns(arm)}
        folds = [
            fold | {"curves": {n: np.array(fold["curves"][n], float) for n in ("val", "test")}}
            for fold, _ in zip(record["folds"], plan.splits, strict=True)
        ]
    return {"taus": taus, "folds": folds}


def save_results(folder: Path, summary: dict[str, Any]) -> None:
    write_json(folder / "results.json", summary)
