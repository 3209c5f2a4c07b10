"""Fits the folds of `ridge` or `best`, making each choice by inner cross-validation."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from jaxsum import machine
from jaxsum.data import Dataset, recipes
from jaxsum.data.dataset import MAX_HELD_BYTES
from jaxsum.models.ridge import narrowing, normal_equations, solve_ridge
from jaxsum.models.steps import standardised
from jaxsum.models.views import Arrays, Seen
from jaxsum.train import candidates
from jaxsum.train.candidates import Candidate
from jaxsum.train.settings import Settings
from jaxsum.train.trainer import Outcome, Run

INNER_FOLDS = 5
_VIDEOS_AT_ONCE = 32


class _Each(Sequence):
    """`function` of each video, worked out when it is asked for."""

    def __init__(self, function: Callable[[int], Any], videos: np.ndarray) -> None:
        self.function, self.videos = function, videos

    def __len__(self) -> int:
        return len(self.videos)

    def __getitem__(self, place: Any) -> Any:
        found = self.videos[place]
        return (
            [self.function(v) for v in found] if isinstance(place, slice) else self.function(found)
        )


class Regressions:
    """One ridge regression for each view, which can leave out any one group of videos."""

    def __init__(
        self, groups: Sequence[Sequence[tuple[Seen, np.ndarray]]], bases: dict[str, Any]
    ) -> None:
        """`groups` holds each video's views and targets; `bases`, each view's basis or None."""
        self.bases, self.sizes = bases, [len(group) for group in groups]
        self.equations = [self._equations(group) for group in groups]

    def _equations(self, group: Sequence[tuple[Seen, np.ndarray]]) -> dict[str, Any]:
        totals: dict[str, Any] = dict.fromkeys(self.bases, 0)
        for first in range(0, len(group), _VIDEOS_AT_ONCE):
            seen, targets = zip(*group[first : first + _VIDEOS_AT_ONCE], strict=True)
            for name, basis in self.bases.items():
                designs = [_in_basis(own.views[name], basis) for own in seen]
                totals[name] += normal_equations(designs, targets)
        return totals

    def solve(self, among: Sequence[Candidate], without: int | None = None) -> Arrays:
        """Return each view's `[columns, candidates]` weights."""
        kept = [number for number in range(len(self.sizes)) if number != without]
        penalties, which = np.unique([c.penalty for c in among], return_inverse=True)
        # The trace grows with the videos, but a prior should not.
        penalties /= sum(self.sizes[number] for number in kept)
        weights = {}
        for name, basis in self.bases.items():
            equations = sum(self.equations[number][name] for number in kept)
            solved = np.asarray(solve_ridge(equations, penalties))
            weights[name] = (solved if basis is None else basis @ solved)[:, which]
        return weights


def _in_basis(rows: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    return rows if basis is None else rows @ basis


class ClosedForm:
    """Does once what all folds share, then fits them as a `Trainer` would."""

    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        self.model = candidates.MODELS[settings.model]
        # A large dataset's views are worked out again at each use, so that memory stays flat.
        self.kept: Callable = cache if dataset.feature_bytes <= MAX_HELD_BYTES else lambda f: f
        describe = self.model.viewer.describe
        self.described = self.kept(lambda v: describe(np.asarray(dataset.videos[v].features)))
        self.targets = [standardised(rankdata(v.gtscore)).astype(np.float32) for v in dataset]
        self.references = {
            number: recipes.references(video, recipe)
            for number, video in enumerate(dataset)
            if recipes.is_rated(video, recipe := recipes.recipe_for(video, settings.recipe))
        }

    def fit(
        self, runs: Sequence[Run], on_fold: Callable[[int], None]
    ) -> Generator[tuple[int, Outcome]]:
        """Fit a few runs at a time, and yield each with its number."""
        # BLAS threads wait by spinning, which starves XLA's, and each other on a busy machine.
        with threadpool_limits(1, "blas"):
            pool = ThreadPoolExecutor(machine.threads())
            try:
                for numbered in enumerate(pool.map(self._fit_run, runs)):
                    on_fold(1)
                    yield numbered
            finally:
                pool.shutdown(cancel_futures=True)

    def _fit_run(self, run: Run) -> Outcome:
        viewer, rng = self.model.viewer, np.random.default_rng([*run.seed, 5])
        context = viewer.context(_Each(self.described, run.train), rng)
        chosen_on = run.test if run.select == "test" else run.val
        seen = self.kept(lambda v: viewer.see(self.described(v), context))
        groups = np.array_split(rng.permutation(run.train), min(INNER_FOLDS, len(run.train)))

        def basis(name: str) -> np.ndarray | None:
            return narrowing(_Each(lambda v: seen(v).views[name], run.train), rng)

        bases = viewer.bases(context)
        regressions = Regressions(
            [_Each(lambda v: (seen(v), self.targets[v]), group) for group in groups],
            {name: bases[name] if name in bases else basis(name) for name in viewer.names},
        )

        # Each trial is the group to leave out of training, and the videos to judge on.
        trials: list[tuple[int | None, np.ndarray]] = []
        if run.select != "last" and len(chosen_on):
            trials = [(None, chosen_on)]
        elif run.select == "val" and len(groups) > 1:
            trials = list(enumerate(groups))
        among = self.model.candidates
        tried = [(regressions.solve(among, without), videos) for without, videos in trials]
        number = self._best(
            ((v, self._scores(among, seen(v), solved)) for solved, videos in tried for v in videos),
            run.select,
        )

        solved = regressions.solve([among[number]])
        params = {name: columns[:, 0] for name, columns in solved.items()}
        weights = {"params": params} | ({"context": context} if context else {})
        choices = among[number]._asdict()
        scores = {
            int(v): candidates.score(self.model, self.described(v), weights, choices)
            for v in run.test
        }
        errors = [
            np.mean((candidates.outputs_of(viewer, seen(v), params).T - self.targets[v]) ** 2)
            for v in run.train
        ]

        def held_out(video: int, solved: Arrays) -> np.ndarray:
            own = {name: columns[:, [number]] for name, columns in solved.items()}
            return self._scores([among[number]], seen(video), own)[0]

        validated = (
            (v, held_out(v, own)) for own, videos in tried for v in videos if run.select == "val"
        )
        values = np.mean(errors), self._mean_tau(validated), self._mean_tau(scores.items())
        curves = dict(zip(("loss", "val", "test"), np.array(values, float)[:, None], strict=True))
        return Outcome(1, weights, scores, curves, choices)

    def _scores(self, among: Sequence[Candidate], seen: Seen, weights: Arrays) -> np.ndarray:
        outputs = candidates.outputs_of(self.model.viewer, seen, weights)
        return candidates.scores_of(among, seen, outputs)

    def _best(self, tried: Iterable[tuple[int, np.ndarray]], select: str) -> int:
        """Return the candidate with the highest tau, given each video's scores from each."""
        total = np.zeros(len(self.model.candidates))
        for video, scores in tried:
            if (references := self.references.get(video)) is not None:
                # The annotators' mean costs what one of them does. Selecting on test is meant
                # to show the ceiling, so it takes the reported figure itself.
                if select != "test":
                    references = references.mean(axis=0, keepdims=True)
                total += recipes.taus(scores, references)
        return int(total.argmax())

    def _mean_tau(self, scores: Iterable[tuple[int, np.ndarray]]) -> float:
        taus = [
            recipes.taus(row[None], self.references[v]) for v, row in scores if v in self.references
        ]
        return float(np.mean(taus)) if taus else np.nan
