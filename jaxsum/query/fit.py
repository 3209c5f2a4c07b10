"""Penalised maximum likelihood for one layer's kernel, mapped over folds, λ and restarts."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array

from jaxsum import machine
from jaxsum.dpp.kernels import matmul
from jaxsum.mapping import Devices, Program
from jaxsum.query.objective import log_likelihood
from jaxsum.query.references import Task
from jaxsum.query.settings import Settings
from jaxsum.query.terms import Terms, make_terms

# Summaries hold more shots than the rank, so only the diagonal keeps them possible.
JITTER_FLOOR = 1e-4
_STEPS = 100
_RUNS_AT_ONCE = 64  # on each accelerator
_BLOCK_ENTRIES = 2**18  # terms × features, which keeps those runs within a few GB
# A run ends when a step gains less than this, in nats for each picked shot.
_TOLERANCE = 1e-4

Videos = frozenset[int]


class Run(NamedTuple):
    """W is `start @ basis` at first. The basis whitens the features, which L-BFGS needs."""

    parts: Any
    penalty: Any
    picks: Any
    basis: Any
    start: Any
    log_jitter: Any


class Solved(NamedTuple):
    weights: Any
    jitter: Any
    diverged: Any
    held_out: Any


class Fitted(NamedTuple):
    """`diverged_runs` counts those passed over. If that was all of them, this one `diverged`."""

    weights: np.ndarray
    jitter: np.ndarray
    penalty: float
    restart: int
    diverged: bool
    diverged_runs: int


def _solve(run: Run, terms: Terms) -> tuple[Array, Array, Array]:
    """Return W, ε and the loss. A run that finds no finite loss and gradient stays at its start."""

    def unpack(params: tuple[Array, Array]) -> tuple[Array, Array]:
        return matmul(params[0], run.basis), JITTER_FLOOR + jnp.exp(params[1])

    def loss(params: tuple[Array, Array]) -> Array:
        weights, jitter = unpack(params)
        penalty = run.penalty * (weights * weights).sum()
        return (penalty - log_likelihood(weights, jitter, terms, run.parts)) / run.picks

    def advance(state: tuple) -> tuple:
        """Try a step. If it gains too little, halve it; otherwise turn by the new gradient."""
        count, params, value, slope, direction, size, memory, _ = state
        trial = jax.tree.map(lambda x, d: x - size * d, params, direction)
        new, gradient = jax.value_and_grad(loss)(trial)
        turned, remembered = solver.update(gradient, memory, trial)
        descent = optax.tree.vdot(gradient, turned)
        # Where the loss curves downwards, L-BFGS can point uphill.
        turned = jax.tree.map(lambda x: jnp.sign(descent) * x, turned)
        taken = trial, new, abs(descent), turned, 1.0, remembered
        done = jnp.maximum(value - new, abs(descent)) < _TOLERANCE
        return count + 1, *optax.tree.where(
            jnp.isfinite(new + descent) & (new <= value - 1e-4 * size * slope),
            (*taken, done),
            (params, value, slope, direction, size / 3, memory, size * slope < _TOLERANCE / 100),
        )

    # optax's line searches would compile the loss a second time, and evaluate it more often.
    solver, params = optax.scale_by_lbfgs(), (run.start, run.log_jitter)
    none = optax.tree.zeros_like(params)
    start = 0, params, jnp.inf, 0.0, none, 1.0, solver.init(params), False
    end: tuple = lax.while_loop(lambda s: (s[0] < _STEPS) & ~s[-1], advance, start)
    return *unpack(end[1]), end[2]


def _fit_and_score(run: Run, held_out: Array, terms: Terms) -> Solved:
    weights, jitter, loss = _solve(run, terms)
    scores = lax.map(lambda p: log_likelihood(weights, jitter, terms, p), held_out)
    diverged = ~jnp.isfinite(loss + scores.sum())
    return Solved(weights, jitter, diverged, jnp.where(diverged, -jnp.inf, scores))


@cache
def _program(devices: int | None, each: int) -> Program:
    return Program(_fit_and_score, (0, 0, None), Devices.first(devices), each)


class Fitter:
    """Fits any of `layers` on any set of the tasks, all with one compiled program."""

    def __init__(
        self,
        layers: Sequence[str],
        tasks: Sequence[Task],
        settings: Settings,
        devices: int | None = None,
    ) -> None:
        self.layers, self.count, self.settings = list(layers), len(tasks), settings
        self.together = machine.fastest_mapping() == "vmap"
        # On a CPU, a block must fit in the cache; an accelerator needs large ones to keep busy.
        width = tasks[0].source.features.shape[1]
        block = min(4096, _BLOCK_ENTRIES // width) if self.together else 128
        terms, self.counts = make_terms(layers, tasks, settings.segment, block)
        self.count_of_devices, self.devices = devices, Devices.first(devices)
        self.terms = self.devices.put(terms)
        self.grid = list(product(settings.penalties, range(settings.restarts)))

    def parts(self, layer: str, videos: Videos) -> np.ndarray:
        mask = np.zeros((len(self.layers), self.count), bool)
        mask[self.layers.index(layer), list(videos)] = True
        return mask.ravel()

    @np.errstate(over="ignore")  # a λ beyond float32 shows as a run that diverged
    def _run(self, layer: str, videos: Videos, penalty: float, restart: int) -> Run:
        parts = self.parts(layer, videos)
        summaries, shots, picks, moments = (x[parts].sum(axis=0) for x in self.counts)
        picks, penalty = max(picks, 1), penalty * summaries
        values, vectors = np.linalg.eigh(moments)
        basis = (
            vectors / np.sqrt((values.clip(min=0) + penalty + 1e-6 * max(values[-1], 1)) / picks)
        ).T
        rng = np.random.default_rng([self.settings.seed, restart])
        start = rng.normal(size=(self.settings.rank, len(basis))) @ vectors
        start *= 0.7 / np.linalg.norm(start)
        numbers = penalty, picks, basis, start, np.log(0.3 * picks / shots)
        return Run(parts, *(np.asarray(x, np.float32) for x in numbers))

    def _map(self, jobs: list[tuple[Run, np.ndarray]], tick: Callable[[], None]) -> list[Solved]:
        if not jobs:
            return []
        each = min(-(-len(jobs) // len(self.devices)), _RUNS_AT_ONCE) if self.together else 1
        program, size = _program(self.count_of_devices, each), each * len(self.devices)

        def fit(group: list[tuple[Run, np.ndarray]]) -> Iterable[Solved]:
            stacked = jax.tree.map(lambda *x: np.stack(x), *group, *group[:1] * (size - len(group)))
            solved = self.devices.get(program(*stacked, self.terms))
            return map(Solved, *(part[: len(group)] for part in solved), strict=True)

        groups = [jobs[first : first + size] for first in range(0, len(jobs), size)]
        pool, results = ThreadPoolExecutor(machine.threads() if size == 1 else 1), []
        try:
            for result in chain.from_iterable(pool.map(fit, groups)):
                results.append(result)
                tick()
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def runs(self, folds: Sequence[Videos]) -> int:
        """Return how many times `fit` ticks."""
        return len(self._pairs(folds)) * len(self.grid) + len(folds) + 1

    def _pairs(self, folds: Sequence[Videos]) -> list[tuple[int, int]]:
        tuned = len(folds) > 2 and len(self.grid) > 1
        return [(a, b) for a in range(len(folds)) for b in range(a) if tuned]

    def fit(self, layer: str, folds: Sequence[Videos], tick: Callable[[], None]) -> list[Fitted]:
        """Return a kernel without each fold's videos, and last, one from all videos.

        Each fold chooses λ and the restart by leaving out each other fold in turn. The run without
        folds a and b serves both: a is scored for b's choice, and b for a's.
        """
        everything, pairs = frozenset(range(self.count)), self._pairs(folds)
        masks = np.array([self.parts(layer, fold) for fold in folds])
        inner = [
            (self._run(layer, everything - folds[a] - folds[b], *choice), masks[[b, a]])
            for a, b in pairs
            for choice in self.grid
        ]
        solved = self._map(inner, tick)
        held_out = np.array([result.held_out for result in solved], float)
        scores = np.zeros((len(folds) + 1, len(self.grid)))
        for pair, own in zip(pairs, held_out.reshape(-1, len(self.grid), 2), strict=True):
            scores[list(pair)] += own.T
        scores[-1] = scores.sum(axis=0)
        if not pairs:
            scores[:, len(self.settings.penalties) // 2 * self.settings.restarts] = 1
        fits = self._final(layer, [*folds, frozenset()], scores, tick)
        # The last model's choice rests on all the inner runs, so they count towards it.
        failures = fits[-1].diverged_runs + sum(bool(result.diverged) for result in solved)
        return [*fits[:-1], fits[-1]._replace(diverged_runs=failures)]

    def _final(
        self, layer: str, folds: Sequence[Videos], scores: np.ndarray, tick: Callable[[], None]
    ) -> list[Fitted]:
        """Fit without each fold by its best-scored choice, or by the next while they diverge."""
        everything, fits = frozenset(range(self.count)), dict[int, Fitted]()
        unscored, todo = np.array([self.parts(layer, frozenset())] * 2), list(range(len(folds)))
        for attempt, places in enumerate(np.argsort(-scores, stable=True).T):
            chosen = {n: self.grid[places[n]] for n in todo}
            jobs = [(self._run(layer, everything - folds[n], *chosen[n]), unscored) for n in todo]
            results = self._map(jobs, (lambda: None) if attempt else tick)
            for n, (weights, jitter, diverged, _) in zip(todo, results, strict=True):
                (penalty, restart), failures = chosen[n], attempt + int(diverged)
                fits[n] = Fitted(weights, jitter, penalty, restart, bool(diverged), failures)
            todo = [n for n in todo if fits[n].diverged]
        return list(fits.values())
