"""How much two selections, or two orders, have in common."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.errors import InputError
from jaxsum.selections import checked_mask


class Match(NamedTuple):
    precision: float
    recall: float
    f: float

    @classmethod
    def of(cls, shared: float, ours: int, theirs: int) -> Match:
        return cls(
            shared / max(ours, 1), shared / max(theirs, 1), 2 * shared / max(ours + theirs, 1)
        )


def _masks(
    summary: ArrayLike, other: ArrayLike, name: str, where: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    shapes = np.shape(summary), np.shape(other)
    if shapes[0][-1:] != shapes[1][-1:] or any(s[-1:] == (1,) and max(s) > 1 for s in shapes):
        raise InputError(f"the masks must have the same items on their last axes, not {shapes}")
    if where is not None:
        real = checked_mask("where", where)
        summary, other = np.where(real, summary, False), np.where(real, other, False)
    return checked_mask("summary", summary), checked_mask(name, other)


def f_score(
    summary: ArrayLike, reference: ArrayLike, *, where: ArrayLike | None = None
) -> np.ndarray:
    """Return 2|S ∩ R| / (|S| + |R|) for frame masks, or 0 if both are empty.

    >>> f_score([1, 1, 0, 0], [[1, 0, 1, 0], [1, 1, 0, 0]])
    array([0.5, 1. ])
    """
    ours, theirs = _masks(summary, reference, "reference", where)
    return 2 * (ours & theirs).sum(axis=-1) / np.maximum(ours.sum(axis=-1) + theirs.sum(axis=-1), 1)


def tag_iou(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return the intersection over union of each pair of rows, which hold tags or their chances."""
    shared = ours @ theirs.T
    return shared / np.maximum(ours.sum(axis=1)[:, None] + theirs.sum(axis=1) - shared, 1e-9)


def tag_match(summary: ArrayLike, reference: ArrayLike) -> Match:
    """Match shots one to one for the largest sum of tag IoUs (Sharghi, Laurel and Gong, 2017).

    Both are `[shots, concepts]` masks. The result's `f` is that study's F1.

    >>> tag_match([[1, 1, 0]], [[1, 0, 0], [0, 0, 1]])
    Match(precision=0.5, recall=0.25, f=0.3333333333333333)
    """
    from scipy.optimize import linear_sum_assignment

    ours, theirs = checked_mask("summary", summary), checked_mask("reference", reference)
    if not ours.any() or not theirs.any():
        return Match(0.0, 0.0, 0.0)
    if ours.ndim != 2 or ours.shape[1:] != theirs.shape[1:]:
        raise InputError(f"tags must be [shots, concepts], not {ours.shape} and {theirs.shape}")
    # 1 - IoU is a metric, so equal shots can be paired at once. That spares long summaries
    # most of the cubic matching.
    both = np.concatenate([ours, theirs])
    packed = np.ascontiguousarray(np.packbits(both, axis=1))
    rows = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, kinds = np.unique(rows, return_index=True, return_inverse=True)
    sets = both[first].astype(np.float32)
    counts = [np.bincount(own, minlength=len(sets)) for own in np.split(kinds, [len(ours)])]
    equal = np.minimum(*counts)
    weights = tag_iou(*(np.repeat(sets, own - equal, axis=0) for own in counts))
    rest = weights[linear_sum_assignment(weights, maximize=True)].sum(dtype=float)
    return Match.of(float(equal @ sets.any(axis=1) + rest), len(ours), len(theirs))


def hitting_recall(summary: ArrayLike, relevant: ArrayLike) -> np.ndarray:
    """Return the share of the `relevant` shots that `summary` holds, or NaN if there are none.

    >>> float(hitting_recall([1, 1, 0, 0], [0, 1, 1, 0]))
    0.5
    """
    ours, theirs = _masks(summary, relevant, "relevant")
    count = theirs.sum(axis=-1)
    return (ours & theirs).sum(axis=-1) / np.where(count > 0, count, np.nan)


def levenshtein_similarity(permutation: ArrayLike, *, where: ArrayLike | None = None) -> float:
    """Return 100·(1 - edit distance / steps) between a permutation and the unchanged order.

    >>> levenshtein_similarity([1, 2, 3, 0])
    50.0
    """
    from rapidfuzz.distance import Levenshtein

    moved = np.asarray(permutation)
    mask = np.ones(moved.shape, bool) if where is None else checked_mask("where", where)
    if mask.shape != moved.shape:
        raise InputError(f"where has shape {mask.shape}, but the permutation {moved.shape}")
    real = np.flatnonzero(mask)
    if moved.ndim != 1 or not np.array_equal(np.sort(moved[real]), real):
        raise InputError("expected one permutation, which holds each step's number from 0 once")
    return 100 * Levenshtein.normalized_similarity(real.tolist(), moved[real].tolist())
