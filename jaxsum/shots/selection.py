"""Shot selection. In NumPy: the tables' sizes depend on the data, so each would compile anew."""

import math

import numpy as np
from numpy.typing import ArrayLike


def steps_to_shots(picks: ArrayLike, change_points: ArrayLike) -> np.ndarray:
    """Return the index of the shot that holds each step's frame.

    `change_points` has each shot's first and last frame.

    >>> steps_to_shots([0, 15, 30, 45], [[0, 12], [13, 30], [31, 50]])
    array([0, 1, 1, 2])
    """
    starts = np.asarray(change_points)[1:, 0]
    return np.searchsorted(starts, np.asarray(picks), side="right")


def knapsack(values: ArrayLike, weights: ArrayLike, capacity: int) -> np.ndarray:
    """Return the mask of the items of greatest total value whose integer weights fit `capacity`.

    Between equally good choices, earlier items win.

    >>> knapsack([3.0, 2.0, 2.0], [3, 2, 2], capacity=4)
    array([False,  True,  True])
    """
    values, weights = np.asarray(values, float), np.asarray(weights, int)
    best = np.zeros(capacity + 1)
    taken = {}
    for item in np.flatnonzero(weights <= capacity):
        weight = weights[item]
        with_item = best[: capacity + 1 - weight] + values[item]
        taken[item] = np.packbits(with_item > best[weight:], bitorder="little")
        np.maximum(best[weight:], with_item, out=best[weight:])

    chosen = np.zeros(len(values), bool)
    for item, bits in reversed(taken.items()):
        left = int(capacity - weights[item])
        if left >= 0 and bits[left // 8] >> left % 8 & 1:
            chosen[item], capacity = True, left
    return chosen


def knapsack_summary(
    scores: ArrayLike, picks: ArrayLike, change_points: ArrayLike, budget: float = 0.15
) -> np.ndarray:
    """Return the mask of frames in the best shots that fit `budget`, a share of all frames.

    Each score holds until the next pick, and a shot is worth the mean over its frames.
    The shots must cover frames 0 to the last without gaps.
    """
    starts, ends = np.asarray(change_points).T
    lengths = ends - starts + 1
    frames = int(ends[-1]) + 1
    held = np.repeat(np.asarray(scores, float), np.diff(np.r_[0, np.asarray(picks)[1:], frames]))
    means = np.add.reduceat(held, starts) / lengths
    return np.repeat(knapsack(means, lengths, math.floor(budget * frames + 1e-9)), lengths)
