"""How much two selections, or two orders, have in common."""

import numpy as np
from numpy.typing import ArrayLike


def f_score(
    summary: ArrayLike, reference: ArrayLike, *, where: ArrayLike | None = None
) -> np.ndarray:
    """Return 2|S ∩ R| / (|S| + |R|) for frame masks, or 0 if both are empty.

    >>> f_score([1, 1, 0, 0], [[1, 0, 1, 0], [1, 1, 0, 0]])
    array([0.5, 1. ])
    """
    ours, theirs = np.asarray(summary, bool), np.asarray(reference, bool)
    if where is not None:
        ours, theirs = ours & np.asarray(where, bool), theirs & np.asarray(where, bool)
    return 2 * (ours & theirs).sum(axis=-1) / np.maximum(ours.sum(axis=-1) + theirs.sum(axis=-1), 1)


def levenshtein_similarity(permutation: ArrayLike, *, where: ArrayLike | None = None) -> float:
    """Return 100·(1 - edit distance / steps) between a permutation and the unchanged order.

    >>> levenshtein_similarity([1, 2, 3, 0])
    50.0
    """
    from rapidfuzz.distance import Levenshtein

    moved = np.asarray(permutation)
    real = np.arange(len(moved)) if where is None else np.flatnonzero(where)
    return 100 * Levenshtein.normalized_similarity(real.tolist(), moved[real].tolist())
