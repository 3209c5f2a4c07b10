"""Leaving out folds that diverged, so that the others still give a paired verdict."""

from typing import Any

import numpy as np

from jaxsum.errors import InputError
from jaxsum.train.audit.folder import Records
from jaxsum.train.audit.plan import BLIND, VERDICT_ARMS, Plan


def _cells(plan: Plan, number: int) -> tuple[int, list[int]]:
    """Return where a fold's taus are in a `[repeats, videos]` array."""
    split = plan.splits[number]
    return split.repeat, [plan.dataset.index[key] for key in split.test]


def diverged_folds(plan: Plan, record: dict[str, Any]) -> list[int]:
    """Return the folds with a loss or a tau that is not finite, even after their chosen epoch."""

    def is_sound(number: int, fold: dict[str, Any]) -> bool:
        taus = [own[_cells(plan, number)] for own in record["taus"].values()]
        return all(np.isfinite(values).all() for values in (*taus, *fold["curves"].values()))

    return [number for number, fold in enumerate(record["folds"]) if not is_sound(number, fold)]


def without_folds(plan: Plan, records: Records, diverged: dict[str, list[int]]) -> Records:
    """Return records with only the sound `folds`, by number, and NaN for the others' taus.

    A fold lost to an arm of the verdict is lost to all, so that they are compared on the same
    videos. One lost to a perturbation is not, as the verdict must not depend on those.
    """
    shared = {number for arm in (*VERDICT_ARMS, BLIND) for number in diverged[arm]}
    if len(shared) == len(plan.splits):
        raise InputError(f"{plan.dataset.name}: training diverged in every fold; no verdict")
    kept = {}
    for arm in plan.arms:
        lost = shared.union(diverged[arm])
        taus = {name: own.copy() for name, own in records[arm]["taus"].items()}
        for number in lost:
            for own in taus.values():
                own[_cells(plan, number)] = np.nan
        if folds := {n: fold for n, fold in enumerate(records[arm]["folds"]) if n not in lost}:
            kept[arm] = {"taus": taus, "folds": folds}
    return kept
