"""Kernel scales that make the online rule pick as many shots as the references hold.

It takes a shot only if that multiplies the determinant by more than 1. Maximum likelihood on
references with 2% of the shots leaves almost every gain below that.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.optimize import brentq

from jaxsum.query.dpp_model import BATCH, DppModel
from jaxsum.query.references import Task, few
from jaxsum.query.settings import LAYERS
from jaxsum.query.terms import layer_picks


def calibrate(model: DppModel, tasks: Sequence[Task]) -> DppModel:
    """Return the model with a scale for each layer, from the top down."""
    tasks, scales = few(tasks, BATCH), np.zeros(0, np.float32)
    for depth, layer in enumerate(LAYERS[model.method], 1):
        upper = {name: model.arrays[name][:depth] for name in ("weights", "jitter")}
        so_far = model.with_arrays(**upper, scale=np.append(scales, np.float32(1))).with_beam(1)
        wanted = sum(layer_picks(layer, task)[0].sum() for task in tasks)
        scales = np.append(scales, np.float32(_last_scale(so_far, tasks, wanted)))
    return model.with_arrays(scale=scales)


def _last_scale(model: DppModel, tasks: Sequence[Task], wanted: int) -> float:
    @cache
    def excess(log: float) -> float:
        scale = np.append(model.arrays["scale"][:-1], np.exp(np.float32(log)))
        trial = model.with_arrays(scale=scale)
        count = sum(trial.pick(task.video, task.queries)[:, -1].sum() for task in tasks)
        # Within 2% is close enough, and ends the search.
        return (count - wanted) * (abs(count - wanted) > 0.02 * wanted)

    def gains(task: Task) -> np.ndarray:
        weights, jitters = model.parameters(task.queries)
        return (((task.source.features @ weights[-1].mT) ** 2).sum(axis=-1) + jitters[-1]).ravel()

    # Conditioning only lowers gains, so this first scale gives at most the wanted number.
    ranked = np.sort(np.concatenate([gains(task) for task in tasks]))[::-1]
    low = high = -float(np.log(ranked[min(wanted, len(ranked) - 1)])) - 1e-4
    for step in 0.05 * 3.0 ** np.arange(6):
        if excess(high) >= 0:
            break
        low, high = high, high + step
    crossed = excess(low) < 0 < excess(high)
    return np.exp(brentq(excess, low, high, xtol=1e-4, disp=False) if crossed else high)
