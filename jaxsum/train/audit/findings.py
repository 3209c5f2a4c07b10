"""From the arms' records to what `jaxsum audit --json` prints."""

from copy import copy
from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np

from jaxsum.data import Video
from jaxsum.data.recipes import recipes_used
from jaxsum.train.audit.controls import position_taus
from jaxsum.train.audit.divergence import diverged_folds, without_folds
from jaxsum.train.audit.folder import Records
from jaxsum.train.audit.plan import (
    BLIND,
    ORDERED,
    SHUFFLED,
    SMOOTHED,
    VERDICT_ARMS,
    Plan,
    own_order,
)
from jaxsum.train.audit.verdict import THRESHOLD, by_video, contrast, interval
from jaxsum.train.evaluate import baselines

_PER_VIDEO = (ORDERED, SHUFFLED, SMOOTHED, BLIND, "position")


def findings(plan: Plan, records: Records) -> dict[str, Any]:
    dataset, settings, seed = plan.dataset, plan.settings, plan.settings.seed
    diverged = {arm: diverged_folds(plan, records[arm]) for arm in plan.arms}
    records = without_folds(plan, records, diverged)
    tested = {arm: record["taus"] for arm, record in records.items()}
    taus = {arm: own[own_order(arm)] for arm, own in tested.items()}
    lost = np.isnan(taus[ORDERED])
    taus[SMOOTHED] = tested[SHUFFLED][SMOOTHED]
    taus["position"] = np.where(lost, np.nan, position_taus(plan))
    means = {name: by_video(own) for name, own in taus.items()}
    arms: dict[str, dict[str, Any]] = {
        name: {"kendall": float(own.mean()), "interval": interval(own, seed)}
        for name, own in means.items()
    }
    for arm, record in records.items():
        arms[arm] |= _selection(plan, record["folds"])
    main = contrast(taus[ORDERED], taus[SHUFFLED], seed)
    videos = list(compress(dataset, ~lost.all(axis=0)))
    human = baselines(map(_without_shots, videos), settings.recipe)
    orders = [order for order in plan.orders if order in records]
    return {
        "order_matters": main["matters"],
        "effect": main["effect"],
        "interval": main["interval"],
        "threshold": THRESHOLD,
        "above_chance": any(arms[arm]["interval"][0] > 0 for arm in VERDICT_ARMS),
        "smoothing": contrast(taus[SMOOTHED], taus[SHUFFLED], seed)
        | {"widths": [fold["width"] for fold in records[SHUFFLED]["folds"].values()]},
        "beyond_smoothing": contrast(taus[ORDERED], taus[SMOOTHED], seed),
        "over_blind": contrast(taus[ORDERED], taus[BLIND], seed),
        "arms": arms,
        "perturbations": {
            order: {
                "in_training": contrast(taus[ORDERED], tested[order][ORDERED], seed),
                "at_test": contrast(taus[ORDERED], tested[ORDERED][order], seed),
            }
            for order in orders[1:]
        },
        "grid": {
            trained: {
                order: float(by_video(tested[trained][order]).mean()) for order in plan.orders
            }
            for trained in orders
        },
        "baselines": {name: metrics["kendall"] for name, metrics in human.items()},
        "recipes": recipes_used(dataset, settings.recipe),
        "data": dataset.name,
        "synthetic": dataset.synthetic,
        "has_shots": plan.has_shots,
        "left_out": plan.left_out,
        "diverged": {arm: folds for arm, folds in diverged.items() if folds},
        "settings": asdict(settings),
        "videos": {
            video.key: {"name": video.name, "steps": video.steps}
            | {name: float(means[name][number]) for name in _PER_VIDEO}
            for number, video in enumerate(videos)
        },
    }


def _without_shots(video: Video) -> Video:
    """Only tau is reported, and with shots the baselines would solve knapsacks for F-scores."""
    video = copy(video)
    video.change_points = None
    return video


def _selection(plan: Plan, folds: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """Return the chosen epochs, and what choosing them on the test videos would have added."""
    epochs = [fold["epoch"] for fold in folds.values()]
    curves = np.array([fold["curves"]["test"] for fold in folds.values()])
    gains = curves.max(axis=1) - curves[np.arange(len(epochs)), np.array(epochs) - 1]
    # Like the score that it is added to, this is a mean over videos, and folds differ in size.
    sizes = [len(plan.splits[number].test) for number in folds]
    return {"epochs": epochs, "inflation": float(np.average(gains, weights=sizes))}
