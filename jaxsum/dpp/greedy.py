"""Greedy MAP by incremental Cholesky (Chen, Zhang and Zhou, 2018).

An item's gain is the factor by which it would multiply the determinant. Each pick adds a row to
the Cholesky factor, and lowers every gain by the square of its entry in that row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsum.dpp.batching import map_kernels
from jaxsum.dpp.kernels import (
    Kernel,
    LowRank,
    Mask,
    as_count,
    as_mask,
    diagonal_of,
    matmul,
    prepare,
    round_off,
    size_of,
    with_slack,
)
from jaxsum.errors import InputError
from jaxsum.layout import first_max, row_major

_BLOCK = 32
_POOL, _NEWCOMERS = 192, 40
_CHAPTERS = 4


def greedy_map(
    L: Kernel,
    k: int,
    *,
    where: Mask = None,
    costs: Float[Array, "*batch n"] | None = None,
    budget: float | Array | None = None,
    window: int | None = None,
) -> Int[Array, "*batch k"]:
    """Return k indices in the order picked, then -1 once the rank or the budget is spent.

    With positive `costs` and a `budget`, each pick is the best log gain for its cost among the
    items that still fit. With `window`, an item is compared only with the window - 1 last picks.

    >>> greedy_map(jnp.array([[3.0, 3.0, 0], [3.0, 3.0, 0], [0, 0, 2.0]]), 3).tolist()
    [0, 2, -1]
    """
    if (costs is None) != (budget is None):
        raise InputError("costs and budget go together")
    if window is not None and window < 1:
        raise InputError(f"window must be at least 1, not {window}")
    return _greedy_map(L, where, costs, budget, as_count(k), window)


@partial(jax.jit, static_argnums=(4, 5))
def _greedy_map(
    L: Kernel, where: Mask, costs: Any, budget: Any, k: int, window: int | None
) -> Array:
    # Padding is only ever read into its own gains, so a dense kernel needs no masked copy.
    L = prepare(L, where if isinstance(L, LowRank) else None)
    n = size_of(L)
    steps = min(k, n)
    vectors = [as_mask(where, n, True, "where")]
    if costs is not None:
        vectors += [jnp.asarray(costs) * jnp.ones(n), jnp.asarray(budget, float)[..., None]]

    def one(
        L: Kernel, real: Array, costs: Array | None = None, budget: Array | None = None
    ) -> Array:
        problem = _Problem(L, real, diagonal_of(L), costs)
        left = 0.0 if budget is None else with_slack(budget[0], steps)
        search = problem.start(k, left)
        if steps == 0:
            return search.picks
        if window is not None and window < steps:
            return _sliding(problem, search, steps, window).picks
        return _run(problem, search, steps).picks

    return map_kernels(one, L, *vectors)


class _Search(NamedTuple):
    gains: Array  # -inf for padding and picked items
    picks: Array
    left: Array  # of the budget
    last: Array  # the gain of the last pick


class _Problem(NamedTuple):
    kernel: Any
    real: Array
    diagonal: Array
    costs: Array | None

    def start(self, k: int, budget: Any = 0.0) -> _Search:
        gains = jnp.where(self.real, self.diagonal, -jnp.inf)
        return _Search(
            gains, jnp.full(k, -1), jnp.asarray(budget, float), jnp.ones((), gains.dtype)
        )

    def rows(self, items: Array) -> Array:
        """Return rows of the kernel; only the entries off the diagonal matter."""
        if isinstance(self.kernel, LowRank):
            return matmul(self.kernel.features[items], self.kernel.features.T)
        return jnp.where(self.real, self.kernel[items], 0)

    def priority(self, search: _Search, step: Array) -> Array:
        gains = search.gains
        usable = gains > self.diagonal * round_off(gains.dtype, step)
        if self.costs is None:
            return jnp.where(usable, gains, -jnp.inf)
        # A loss is multiplied by its cost, so that cheap items are preferred there too.
        log = jnp.log(gains)
        value = jnp.where(log > 0, log / self.costs, log * self.costs)
        return jnp.where(usable & (self.costs <= search.left), value, -jnp.inf)

    def pick(
        self, search: _Search, step: Array, residual: Callable[[Array], Array]
    ) -> tuple[_Search, Array, Array]:
        """Pick the best item, given its row of the Schur complement as a function.

        Returns the new search, the Cholesky row, and 1/√gain; both are 0 if no item is left.
        """
        best, item = first_max(self.priority(search, step))
        found = best > -jnp.inf
        weight = jnp.where(found, lax.rsqrt(search.gains[item]), 0)
        row = jnp.where(found, residual(item) * weight, 0)
        gains = jnp.where(
            found & (jnp.arange(len(row)) != item), search.gains - row * row, -jnp.inf
        )
        picks = search.picks.at[step].set(jnp.where(found, item, -1), mode="drop")
        left = search.left if self.costs is None else search.left - self.costs[item]
        last = jnp.where(found, search.gains[item], search.last)
        return _Search(gains, picks, left, last), row, weight


def _whole(L: Kernel) -> _Problem:
    return _Problem(L, jnp.ones(size_of(L), bool), diagonal_of(L), None)


def reach(L: Kernel, k: int) -> tuple[Array, Array]:
    """Return min(k, rank) of one kernel, and the gain of that pick (or of the first, for k = 0).

    Each item is judged against its own diagonal, so unequal qualities cannot hide rank.
    """
    problem, steps = _whole(L), min(max(k, 1), size_of(L))
    search = _run(problem, problem.start(steps), steps)
    return jnp.minimum((search.picks >= 0).sum(), k), search.last


def factorize(L: Array) -> LowRank:
    """Return the pivoted Cholesky factor of one dense kernel, with zero columns past its rank."""
    problem, n = _whole(L), len(L)
    return LowRank(_dense(problem, problem.start(n), n)[1][:n].T)


def _run(problem: _Problem, search: _Search, steps: int) -> _Search:
    if isinstance(problem.kernel, LowRank):
        return _low_rank(problem, search, steps)
    return _dense(problem, search, steps)[0]


def _low_rank(problem: _Problem, search: _Search, steps: int) -> _Search:
    """Off the diagonal, the Schur complement is F P Fᵀ, so only the small matrix P is kept."""
    features = problem.kernel.features
    rank = features.shape[1]

    def advance(step: Array, state: tuple[_Search, Array]) -> tuple[_Search, Array]:
        search, inner = state
        search, _, weight = problem.pick(
            search, step, lambda j: matmul(features, matmul(inner, features[j]))
        )
        direction = weight * matmul(inner, features[search.picks[step]])
        return search, inner - jnp.outer(direction, direction)

    steps = min(steps, rank) if problem.kernel.diagonal is None else steps
    return lax.fori_loop(0, steps, advance, (search, jnp.eye(rank, dtype=features.dtype)))[0]


def _block(
    problem: _Problem, search: _Search, first: Any, size: int, earlier: Callable
) -> tuple[_Search, Array]:
    """Make `size` picks, where `earlier` gives Schur rows as of the picks before `first`."""

    def advance(step: Array, state: tuple[_Search, Array]) -> tuple[_Search, Array]:
        search, factor = state
        search, row, _ = problem.pick(
            search, first + step, lambda j: earlier(j) - matmul(factor[:, j], factor)
        )
        return search, factor.at[step].set(row)

    empty = jnp.zeros((size, len(search.gains)), search.gains.dtype)
    return lax.fori_loop(0, size, advance, (search, empty))


def _dense(problem: _Problem, search: _Search, steps: int) -> tuple[_Search, Array]:
    """Go block by block. Reading the whole factor for each pick is bound by memory, so matrix
    products keep the rows of a pool of likely picks up to date; only a surprise reads it all.
    """
    count = -(-steps // _BLOCK)
    size, n = -(-steps // count), len(search.gains)
    if count <= 2:
        return _block(problem, search, 0, steps, problem.rows)
    room = min(_POOL, n)
    fresh = min(_NEWCOMERS, n - room)
    # The factor is kept in a few arrays, since XLA would copy any part that is sliced from one.
    per_chapter = -(-count // _CHAPTERS)
    starts = range(0, count, per_chapter)

    def schur(items: Array, chapters: list[Array], done: Array) -> Array:
        rows = problem.rows(items)
        for start, own in zip(starts, chapters, strict=True):
            rows = _if(
                start < done, lambda j, rows, own=own: rows - _explained(own, j), items, rows
            )
        return rows

    def advance(done: Array, state: tuple) -> tuple:
        search, chapters, pool, rows = state
        if fresh:
            # The pool's least likely items make way for the likeliest outside it.
            priority = problem.priority(search, done * size)
            outside = jnp.maximum(priority, jnp.finfo(priority.dtype).min).at[pool].set(-jnp.inf)
            new, old = lax.top_k(outside, fresh)[1], lax.top_k(-priority[pool], fresh)[1]
            pool, rows = pool.at[old].set(new), rows.at[old].set(schur(new, chapters, done))
        places = jnp.full(n, -1).at[pool].set(jnp.arange(room))

        def earlier(item: Array) -> Array:
            place = places[item]
            return _if(place < 0, lambda j, _: schur(j, chapters, done), item, rows[place])

        search, factor = _block(problem, search, done * size, size, earlier)

        def write(chapter: Array, start: int) -> Array:
            def put(at: Array, chapter: Array) -> Array:
                return lax.dynamic_update_slice_in_dim(chapter, factor, at * size, 0)

            return _if((start <= done) & (done < start + per_chapter), put, done - start, chapter)

        chapters = list(map(write, chapters, starts, strict=True))
        return search, chapters, pool, rows - _explained(factor, pool)

    pool = lax.top_k(problem.priority(search, jnp.asarray(0)), room)[1]
    empty = [jnp.zeros((per_chapter * size, n), search.gains.dtype) for _ in starts]
    search, chapters, *_ = lax.fori_loop(
        0, count, advance, (search, empty, pool, problem.rows(pool))
    )
    return search, jnp.concatenate(chapters)


def _if(condition: Array, change: Callable, index: Array, value: Array) -> Array:
    """Return `change(index, value)` if `condition`, else `value`.

    Unlike `cond`, a loop of 0 or 1 turns can skip its work under `vmap`. Adding the turn, which
    is 0, keeps XLA from moving that work out of the loop.
    """
    return lax.fori_loop(0, condition.astype(int), lambda turn, x: change(index + turn, x), value)


def _explained(factor: Array, items: Array) -> Array:
    """Return what a block of the factor takes from these items' rows of the kernel."""
    return matmul(row_major(factor[:, items].T), factor)


def _sliding(problem: _Problem, search: _Search, steps: int, window: int) -> _Search:
    """After each pick, rotate the oldest one's row out of the factor and give its gains back."""

    def rotate(oldest: Array, newer: tuple[Array, Array]) -> tuple[Array, Array]:
        row, item = newer
        length = jnp.hypot(row[item], oldest[item])
        moves = (item >= 0) & (length > 0)
        cosine, sine = (
            jnp.where(moves, row[item] / length, 1),
            jnp.where(moves, oldest[item] / length, 0),
        )
        return cosine * oldest - sine * row, cosine * row + sine * oldest

    def advance(step: Array, state: tuple[_Search, Array, Array]) -> tuple[_Search, Array, Array]:
        search, factor, items = state
        search, row, weight = problem.pick(
            search, step, lambda j: problem.rows(j) - matmul(factor[:, j], factor)
        )
        item = search.picks[step]
        row = row.at[item].set(jnp.where(item >= 0, 1 / weight, 0))
        factor, items = jnp.concatenate([factor, row[None]]), jnp.append(items, item)
        oldest, factor = lax.scan(rotate, factor[0], (factor[1:], items[1:]))
        return search._replace(gains=search.gains + oldest * oldest), factor, items[1:]

    empty = jnp.zeros((window - 1, len(search.gains)), search.gains.dtype)
    return lax.fori_loop(0, steps, advance, (search, empty, jnp.full(window - 1, -1)))[0]
