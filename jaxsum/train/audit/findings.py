"""From the arms' records to what `jaxsum audit --json` prints."""

from dataclasses import asdict
from typing import Any

import numpy as np

from jaxsum.train.audit.controls import position_taus
from jaxsum.train.audit.plan import (
    BLIND,
    ORDERED,
    SHUFFLED,
    SMOOTHED,
    VERDICT_ARMS,
    Plan,
    own_order,
)
from jaxsum.train.audit.verdict import THRESHOLD, contrast, interval
from jaxsum.train.evaluate import baselines
from jaxsum.train.recipes import recipes_used

_PER_VIDEO = (ORDERED, SHUFFLED, SMOOTHED, BLIND, "position")


def findings(plan: Plan, records: dict[str, dict[str, Any]]) -> dict[str, Any]:
    dataset, settings, seed = plan.dataset, plan.settings, plan.settings.seed
    # Repeats are averaged within each video first, since they are not independent evidence.
    tested = {
        arm: {name: taus.mean(axis=0) for name, taus in records[arm]["taus"].items()}
        for arm in plan.arms
    }
    taus = {arm: tested[arm][own_order(arm)] for arm in plan.arms}
    taus |= {SMOOTHED: tested[SHUFFLED][SMOOTHED], "position": position_taus(plan).mean(axis=0)}
    arms: dict[str, dict[str, Any]] = {
        name: {"kendall": float(own.mean()), "interval": interval(own, seed)}
        for name, own in taus.items()
    }
    for arm in plan.arms:
        arms[arm] |= _selection(records[arm]["folds"])
    main = contrast(taus[ORDERED], taus[SHUFFLED], seed)
    human = baselines(dataset, settings.recipe)
    return {
        "order_matters": main["matters"],
        "effect": main["effect"],
        "interval": main["interval"],
        "threshold": THRESHOLD,
        "above_chance": any(arms[arm]["interval"][0] > 0 for arm in VERDICT_ARMS),
        "smoothing": contrast(taus[SMOOTHED], taus[SHUFFLED], seed)
        | {"widths": [fold["width"] for fold in records[SHUFFLED]["folds"]]},
        "beyond_smoothing": contrast(taus[ORDERED], taus[SMOOTHED], seed),
        "over_blind": contrast(taus[ORDERED], taus[BLIND], seed),
        "arms": arms,
        "perturbations": {
            order: {
                "in_training": contrast(taus[ORDERED], tested[order][ORDERED], seed),
                "at_test": contrast(taus[ORDERED], tested[ORDERED][order], seed),
            }
            for order in plan.orders[1:]
        },
        "grid": {
            trained: {order: float(tested[trained][order].mean()) for order in plan.orders}
            for trained in plan.orders
        },
        "baselines": {name: metrics["kendall"] for name, metrics in human.items()},
        "recipes": recipes_used(dataset, settings.recipe),
        "data": dataset.name,
        "synthetic": dataset.synthetic,
        "has_shots": plan.has_shots,
        "left_out": plan.left_out,
        "settings": asdict(settings),
        "videos": {
            video.key: {"name": video.name, "steps": video.steps}
            | {name: float(taus[name][number]) for name in _PER_VIDEO}
            for number, video in enumerate(dataset)
        },
    }


def _selection(folds: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the chosen epochs, and what choosing them on the test videos would have added."""
    gains = [max(f["curves"]["test"]) - f["curves"]["test"][f["epoch"] - 1] for f in folds]
    return {"epochs": [fold["epoch"] for fold in folds], "inflation": float(np.mean(gains))}
