"""Choosing pieces by SH-DPP inference: query pieces first, then context given those."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from jaxsum.arrays import min_max, padded_size, unit_rows
from jaxsum.dpp import LowRank, sequence_map
from jaxsum.video.concepts import MATCH
from jaxsum.video.coverage import coverage_order
from jaxsum.video.pieces import Pieces

_QUERY_SHARE = 2 / 3
# A piece's squared quality falls by e⁴ for each budget's worth of pieces that rank above it.
_DECAY, _RANKED_BUDGETS = 4, 3
_RIDGE = 0.05  # keeps a repeat of a picture possible, at a twentieth of the gain
_SEGMENT, _SMALLEST_PROGRAM = 10, 160
_ROUNDING = 1e-9


class Learned(NamedTuple):
    """A trained SH-DPP's kernels over the pieces."""

    query: LowRank
    context: LowRank
    segment: int


def select(
    features: np.ndarray,
    pieces: Pieces,
    budget: float,
    scores: np.ndarray,
    *,
    importance: np.ndarray | None = None,
    learned: Learned | None = None,
) -> np.ndarray:
    """Return the mask of chosen pieces: at least one, and no more than `budget` seconds.

    `features`, `scores` (one column for each query concept) and `importance` are the pieces'.
    """
    if pieces.seconds.sum() <= budget + _ROUNDING:
        return np.ones(len(pieces), bool)
    if importance is not None:
        importance = min_max(importance, constant=0)
    chooser = _Chooser(unit_rows(features).astype(np.float32), pieces, importance, learned)
    shows = scores >= MATCH
    matches = shows.sum(axis=1) > 0
    chosen = np.zeros(len(pieces), bool)
    if matches.any():
        found = [(shows[:, n], scores[:, n]) for n in np.flatnonzero(shows.any(axis=0))]
        # Each concept's clearest piece comes before any concept's second.
        clearest = [_best_first(own * pieces.watchable, mask)[0] for mask, own in found]
        chooser.top_up(chosen, clearest, budget)
        share = max(_QUERY_SHARE * budget, budget - pieces.seconds[~matches].sum())
        chooser.layer(chosen, found, share, is_query=True)
    chooser.layer(chosen, [(~matches, 1.0)], budget, is_query=False)
    chooser.top_up(chosen, _best_first(scores.max(axis=1, initial=0), matches), budget)
    return chosen


@dataclass
class _Chooser:
    features: np.ndarray
    pieces: Pieces
    importance: np.ndarray | None
    learned: Learned | None

    def layer(self, chosen: np.ndarray, groups: list, until: float, *, is_query: bool) -> None:
        """Add to `chosen` from `groups` of (mask, weights), until it lasts `until` seconds."""
        seconds = self.pieces.seconds
        left = until - seconds[chosen].sum()
        free = (
            np.any([mask for mask, _ in groups], axis=0) & ~chosen & (seconds <= left + _ROUNDING)
        )
        if not free.any():
            return
        if self.learned:
            kernel = self.learned.query if is_query else self.learned.context
            segment = self.learned.segment
            order = _best_first(np.square(kernel.features).sum(axis=1), free)
        else:
            orders = [self._rank(mask & free, own, left, chosen) for mask, own in groups]
            in_turn = (number for row in zip_longest(*orders) for number in row)
            order = [number for number in dict.fromkeys(in_turn) if number is not None]
            kernel, segment = self._kernel(order, left), _SEGMENT
        chosen |= _infer(kernel, segment, chosen, free, left, seconds)
        # No scale of the kernel need fill the budget exactly.
        self.top_up(chosen, order, until)

    def top_up(self, chosen: np.ndarray, order: list[int], until: float) -> None:
        seconds = self.pieces.seconds
        left = until - seconds[chosen].sum()
        for number in order:
            if not chosen[number] and seconds[number] <= left + _ROUNDING:
                chosen[number], left = True, left - seconds[number]

    def _rank(
        self, among: np.ndarray, weights: np.ndarray | float, left: float, given: np.ndarray
    ) -> list[int]:
        if self.importance is not None:
            return _best_first(self.importance * weights, among)
        seconds = _RANKED_BUDGETS * left
        return coverage_order(
            self.features, self.pieces, among, seconds, given=given, weights=weights
        )

    def _kernel(self, order: list[int], left: float) -> LowRank:
        seconds = self.pieces.seconds[order]
        ahead = np.full(len(self.pieces), np.inf)
        ahead[order] = (seconds.cumsum() - seconds) / left
        squared = np.exp(-_DECAY * ahead.clip(0, _RANKED_BUDGETS))
        return LowRank(np.sqrt(squared)[:, None] * self.features, _RIDGE * squared)


def _best_first(values: np.ndarray, among: np.ndarray) -> list[int]:
    numbers = np.flatnonzero(among)
    return numbers[np.argsort(-values[numbers], kind="stable")].tolist()


def _infer(
    kernel: LowRank,
    segment: int,
    given: np.ndarray,
    free: np.ndarray,
    budget: float,
    costs: np.ndarray,
) -> np.ndarray:
    count, size = len(free), padded_size(len(free), _SMALLEST_PROGRAM, 4)

    def padded(x: object, dtype: type = np.float32) -> Any:
        array: np.ndarray = np.asarray(x, dtype)
        return np.pad(array, [(0, size - count)] + [(0, 0)] * (array.ndim - 1))

    diagonal = np.broadcast_to(0 if kernel.diagonal is None else kernel.diagonal, count)
    picks = sequence_map(
        [LowRank(padded(kernel.features), padded(diagonal))],
        segment=segment,
        given=padded(given, bool),
        where=padded(free | given, bool),
        # Its sums are in float32, and must not round their way over the budget.
        budget=float(budget) * (1 - 1e-5),
        costs=padded(costs),
    )
    return np.asarray(picks)[0, :count]
