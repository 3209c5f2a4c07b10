"""How typical each shot is of its surroundings."""

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.arrays import unit_rows

WINDOWS = (5, 7, 9, 11, 13, 15)


def shot_means(values: np.ndarray, shot_ids: ArrayLike) -> np.ndarray:
    """Average frames' rows for each shot."""
    ids = np.asarray(shot_ids)
    sums = np.zeros((ids.max() + 1, values.shape[1]))
    np.add.at(sums, ids, values)
    return (sums / np.maximum(np.bincount(ids), 1)[:, None]).astype(np.float32)


def context_features(features: ArrayLike, shot_ids: ArrayLike | None = None) -> np.ndarray:
    """Return l, `[shots, 6]`: frames' mean correlation with their neighbours in each of `WINDOWS`.

    It is averaged for each shot and scaled to length 1. `shot_ids` count from 0; without them,
    each row is a shot.
    """
    x = np.asarray(features, np.float32)
    x = unit_rows(x - x.mean(axis=1, keepdims=True))
    total, count, columns = np.zeros(len(x)), np.zeros(len(x)), []
    for step in range(1, WINDOWS[-1] // 2 + 1):
        correlation = np.einsum("td,td->t", x[:-step], x[step:])
        for side in (slice(None, -step), slice(step, None)):
            total[side] += correlation
            count[side] += 1
        if 2 * step + 1 in WINDOWS:
            columns.append(total / np.maximum(count, 1))
    ids = np.arange(len(x)) if shot_ids is None else shot_ids
    return unit_rows(shot_means(np.stack(columns, axis=1), ids))
