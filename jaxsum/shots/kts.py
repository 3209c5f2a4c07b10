"""Kernel temporal segmentation (Potapov et al., 2014), with the linear kernel.

A shot costs its scatter, Σ‖x − mean‖². With prefix sums S, steps a to b − 1 cost
Σ‖x‖² − ‖S_b − S_a‖² / (b − a), so a block of costs is one matrix product. In NumPy: the sizes
depend on the data, and the sums need float64.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.errors import InputError

MAX_COSTS = 2**27  # how many shots' costs a search for a fixed number of cuts may hold: 1 GiB
_BLOCK = 256
_CANDIDATES = 1024
_VARIANCES = 2.0  # what a cut must gain, in units of the variance of one step


def kts(
    features: ArrayLike, cuts: int | None = None, *, max_steps: int | None = None
) -> np.ndarray:
    """Split `features`, `[steps, width]`, into shots, and return the first step of each.

    With `cuts`, the result has the least scatter of all ways to make that many. Without, it
    minimises scatter plus a penalty for each cut, which follows the features' scale and ignores
    their offset. No shot is longer than `max_steps`.

    >>> features = np.repeat(np.eye(3), [4, 6, 5], axis=0)
    >>> kts(features)
    array([ 0,  4, 10])
    >>> kts(features, cuts=1)
    array([ 0, 10])
    """
    x = np.asarray(features)
    if x.ndim != 2 or not x.size:
        raise InputError(f"features have shape {x.shape}, not [steps, width]")
    if max_steps is not None and max_steps < 1:
        raise InputError(f"max_steps is {max_steps}, but a shot has at least 1 step")
    steps = len(x)
    reach = min(max_steps or steps, steps)
    fewest = math.ceil(steps / reach)
    if cuts is not None and not fewest <= cuts + 1 <= steps:
        raise InputError(f"cuts is {cuts}, but {steps} steps take {fewest - 1} to {steps - 1}")
    standard = _Standardized(x)
    if not standard.scale or cuts == steps - 1:
        shots = fewest if cuts is None else cuts + 1
        return np.arange(shots) * steps // shots
    if cuts is None:
        return _penalized(standard, _penalty(standard), reach)
    return _fixed(standard, cuts + 1, reach) if cuts else np.zeros(1, int)


class _Standardized:
    """The features with mean 0 and variance 1 a step, in float64, made a block at a time."""

    def __init__(self, x: np.ndarray) -> None:
        self.x, self.steps, self.width = x, *x.shape
        self.mean, self.scale = np.zeros(self.width), 1.0
        if not np.isfinite([x.min(), x.max()]).all():
            raise InputError(f"features are not finite at step {np.isfinite(x).all(1).argmin()}")
        self.mean = sum(block.sum(0) for block in self.blocks()) / self.steps
        self.scale = math.sqrt(sum(np.vdot(block, block) for block in self.blocks()) / self.steps)

    def blocks(self, overlap: int = 0) -> Iterator[np.ndarray]:
        for start in range(0, self.steps, _BLOCK):
            # Taking away the first row leaves constant features at exactly zero.
            block = np.subtract(self.x[start : start + _BLOCK + overlap], self.x[0], dtype=float)
            block -= self.mean
            block /= self.scale
            yield block


class _Edges(NamedTuple):
    """Places between steps, with the sums of x and of ‖x‖² over all the steps before each."""

    at: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    def take(self, rows: np.ndarray | slice) -> _Edges:
        return _Edges(*(array[rows] for array in self))


def _edges(x: _Standardized) -> Iterator[_Edges]:
    """Yield edge 0, then all the others in blocks."""
    edges = _Edges(np.zeros(1, int), np.zeros((1, x.width)), np.zeros(1))
    yield edges
    for block in x.blocks():
        edges = _Edges(
            edges.at[-1] + 1 + np.arange(len(block)),
            edges.sums[-1] + block.cumsum(0),
            edges.squares[-1] + np.vecdot(block, block).cumsum(),
        )
        yield edges


def _joined(*parts: _Edges) -> _Edges:
    return _Edges(*map(np.concatenate, zip(*parts, strict=True)))


def _scatter(ends: _Edges, starts: _Edges, reach: int) -> np.ndarray:
    """Return each shot's cost, `[ends, starts]`; infinite unless it has 1 to `reach` steps."""
    lengths = np.subtract.outer(ends.at.astype(np.float32), starts.at.astype(np.float32))
    cost = (2 * ends.sums) @ starts.sums.T
    cost -= np.vecdot(ends.sums, ends.sums)[:, None]
    cost -= np.vecdot(starts.sums, starts.sums)
    cost /= np.maximum(lengths, 1)
    cost += ends.squares[:, None]
    cost -= starts.squares
    cost[(lengths < 1) | (lengths > reach)] = np.inf
    return cost


def _trace(previous: np.ndarray) -> np.ndarray:
    """Return the shots' starts, given the start of the best shot that ends at each edge."""
    starts = [previous[-1]]
    while starts[-1]:
        starts.append(previous[starts[-1]])
    return np.array(starts[::-1])


def _penalty(x: _Standardized) -> float:
    """Return the price of a cut: a few steps' variance, and more than noise alone would gain."""
    sizes, overlaps = [], []
    for block in x.blocks(overlap=3):
        change = np.diff(block, axis=0)
        size = np.vecdot(change, change)
        # Noise shows only where the picture keeps changing: amid repeated rows, a change is a cut.
        moving = (size[:-2] > 0) & (size[1:-1] > 0) & (size[2:] > 0)
        sizes.append(size[1:-1][moving])
        products = np.vecdot(change[:-2], change[2:])[moving]
        overlaps.append(products**2 / (size[:-2] * size[2:])[moving])
    if not (count := sum(map(len, sizes))):
        return _VARIANCES if x.steps > 3 else x.steps + 1  # too few to tell a cut from noise
    # Independent changes have a mean squared cosine of 1 / (the noise's effective dimension).
    share = max(np.concatenate(overlaps).mean(), 1 / x.width)
    # Cuts do not move the median. The divisor turns a χ² median into its mean.
    noise = np.median(np.concatenate(sizes)) / 2 / (1 - 2 * share / 9) ** 3
    noise *= 1 + 5 * math.sqrt(share / count)  # the estimate's own error, in a short video
    # A cut in noise gains a χ² variable; this is Laurent and Massart's bound on its tail.
    tail = share * (math.log(x.steps) + 4)
    return max(_VARIANCES, float(noise * (1 + 2 * math.sqrt(tail) + 2 * tail)))


def _penalized(x: _Standardized, penalty: float, reach: int) -> np.ndarray:
    """Minimise scatter + penalty × shots, in time and memory linear in the number of steps.

    A start that trails by more than the penalty can never win again (PELT; Killick et al., 2012).
    That is exact. Only if over `_CANDIDATES` remain, deep in one shot, do the worst of them go too.
    """
    best, previous = np.zeros(x.steps + 1), np.zeros(x.steps + 1, int)
    blocks = _edges(x)
    starts = next(blocks)
    for ends in blocks:
        known = len(starts.at)
        starts = _joined(starts, ends)
        before = best[starts.at]
        for row, (end, cost) in enumerate(zip(ends.at, _scatter(ends, starts, reach), strict=True)):
            cost += before
            choice = cost.argmin()
            previous[end] = starts.at[choice]
            best[end] = before[known + row] = cost[choice] + penalty
        alive = np.flatnonzero(cost <= best[end])
        alive = np.sort(alive[cost[alive].argsort()[:_CANDIDATES]])
        starts = starts.take(np.r_[alive, -1])
    return _trace(previous)


def _fixed(x: _Standardized, shots: int, reach: int) -> np.ndarray:
    """Return the best split into exactly `shots`, without the usual shots × steps² table.

    A split that is best under some penalty is also best for its own number of shots, so search
    for the penalty. Some numbers have none; the nearest then rules out almost every shot.
    """
    if max(reach * (x.steps - reach / 2), shots * x.steps) > MAX_COSTS:
        raise InputError(
            f"{x.steps:,} steps are too many for this search; leave `cuts` out, "
            f"or keep both it and `max_steps` under {MAX_COSTS // x.steps:,}"
        )
    table = _Table(x, reach)
    rounding = 1e-9 * x.steps
    many = table.split(rounding / x.steps)
    if len(many) <= shots:  # no scatter is left, so further cuts may go anywhere
        spare = np.setdiff1d(np.arange(x.steps), many)
        return np.union1d(many, spare[: shots - len(many)])
    few = table.split(2.0 * x.steps)
    while len(few) != shots:
        # At this penalty both are equally good, so anything better lies between them.
        penalty = (table.scatter(few) - table.scatter(many)) / (len(many) - len(few))
        found = table.split(penalty)
        if not len(few) < len(found) < len(many):
            return _among_the_best(table, shots, penalty, rounding)
        few, many = (found, many) if len(found) <= shots else (few, found)
    return few


class _Table:
    """Every shot's cost: `rows[end - 1]` runs over the starts in reach, up to `end - 1`."""

    def __init__(self, x: _Standardized, reach: int) -> None:
        self.steps = x.steps
        self.rows: list[np.ndarray] = []
        edges = _joined(*_edges(x))
        for top in range(1, x.steps + 1, _BLOCK):
            left = max(top - reach, 0)
            ends, starts = (edges.take(slice(first, top + _BLOCK)) for first in (top, left))
            for end, cost in enumerate(_scatter(ends, starts, reach), top):
                self.rows.append(cost[max(end - reach, 0) - left : end - left])

    def __iter__(self) -> Iterator[tuple[int, int, np.ndarray]]:
        return ((end - len(row), end, row) for end, row in enumerate(self.rows, 1))

    def scatter(self, starts: np.ndarray) -> float:
        return sum(self.rows[b - 1][a - b] for a, b in pairwise([*starts, self.steps]))

    def forward(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the least penalised cost up to each edge, and where its last shot starts."""
        best, previous = np.zeros(self.steps + 1), np.zeros(self.steps + 1, int)
        low = 0
        for first, end, row in self:
            low = max(low, first)
            cost = best[low:end] + row[low - first :]
            choice = cost.argmin()
            best[end], previous[end] = cost[choice] + penalty, low + choice
            if end % 16 == 0:  # as in `_penalized`, starts that trail by the penalty are out
                low += int((cost <= best[end]).argmax())
        return best, previous

    def backward(self, penalty: float) -> np.ndarray:
        """Return the least penalised cost from each edge to the end."""
        best = np.r_[np.full(self.steps, np.inf), 0]
        for first, end, row in reversed(list(self)):
            np.minimum(best[first:end], row + (best[end] + penalty), out=best[first:end])
        return best

    def split(self, penalty: float) -> np.ndarray:
        return _trace(self.forward(penalty)[1])


def _among_the_best(table: _Table, shots: int, penalty: float, slack: float) -> np.ndarray:
    """Search only the shots of splits within `slack` of the penalised optimum, widening as needed.

    An answer that is itself within `slack` is exact, since any better one was searched too.
    """
    before, after = table.forward(penalty)[0], table.backward(penalty)
    while True:
        limit = before[-1] + slack
        open_edges = before + after <= limit
        rank = open_edges.cumsum() - 1
        # The least scatter up to each open edge, for each number of shots.
        costs = np.full((rank[-1] + 1, shots + 1), np.inf)
        costs[0, 0] = 0
        options = {}
        for first, end, row in table:
            if open_edges[end]:
                near = before[first:end] + row + penalty + after[end] <= limit
                options[end] = starts = first + np.flatnonzero(near & open_edges[first:end])
                offers = costs[rank[starts], :-1] + row[starts - first, None]
                costs[rank[end], 1:] = offers.min(0, initial=np.inf)
        excess = costs[-1, shots] + penalty * shots - before[-1]
        if excess <= slack:
            break
        slack = min(1.01 * excess, max(4 * slack, penalty / 256))

    path = [table.steps]
    for count in reversed(range(shots)):
        end, starts = path[-1], options[path[-1]]
        totals = costs[rank[starts], count] + table.rows[end - 1][starts - end]
        path.append(int(starts[totals.argmin()]))
    return np.array(path[:0:-1])
