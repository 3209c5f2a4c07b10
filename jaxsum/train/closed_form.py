"""Fits the folds of `ridge` or `best`, making each choice by inner cross-validation."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from jaxsum.data import Dataset
from jaxsum.models.ridge import narrowing, normal_equations, solve_ridge
from jaxsum.models.steps import standardised
from jaxsum.models.views import Arrays, Seen
from jaxsum.train import candidates, recipes
from jaxsum.train.candidates import Candidate
from jaxsum.train.settings import Settings
from jaxsum.train.trainer import Outcome, Run

INNER_FOLDS = 5


class Regressions:
    """One ridge regression for each view, which can leave out any one group of videos."""

    def __init__(
        self, groups: Sequence[Sequence[tuple[Seen, np.ndarray]]], bases: dict[str, Any]
    ) -> None:
        """`groups` holds each video's views and targets; `bases`, each view's basis or None."""
        self.bases, self.sizes = bases, [len(group) for group in groups]
        self.equations = {
            name: [
                normal_equations(
                    [_in_basis(seen.views[name], basis) for seen, _ in group],
                    [targets for _, targets in group],
                )
                for group in groups
            ]
            for name, basis in bases.items()
        }

    def solve(self, among: Sequence[Candidate], without: int | None = None) -> Arrays:
        """Return each view's `[columns, candidates]` weights."""
        kept = [number for number in range(len(self.sizes)) if number != without]
        penalties, which = np.unique([c.penalty for c in among], return_inverse=True)
        # The trace grows with the videos, but a prior should not.
        penalties /= sum(self.sizes[number] for number in kept)
        weights = {}
        for name, basis in self.bases.items():
            equations = sum(self.equations[name][number] for number in kept)
            solved = np.asarray(solve_ridge(equations, penalties))
            weights[name] = (solved if basis is None else basis @ solved)[:, which]
        return weights


def _in_basis(rows: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    return rows if basis is None else rows @ basis


class ClosedForm:
    """Does once what all folds share, then fits them as a `Trainer` would."""

    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        self.model, self.select = candidates.MODELS[settings.model], settings.select
        self.described = [self.model.viewer.describe(np.asarray(v.features)) for v in dataset]
        self.targets = [standardised(rankdata(v.gtscore)).astype(np.float32) for v in dataset]
        self.references = {
            number: recipes.references(video, recipe)
            for number, video in enumerate(dataset)
            if recipes.is_rated(video, recipe := recipes.recipe_for(video, settings.recipe))
        }

    def fit(
        self, runs: Sequence[Run], threads: int, on_fold: Callable[[int], None]
    ) -> Generator[tuple[int, Outcome], None, None]:
        """Fit `threads` runs at a time, and yield each with its number."""
        # BLAS threads wait by spinning, which starves XLA's, and each other on a busy machine.
        with threadpool_limits(1, "blas"):
            pool = ThreadPoolExecutor(threads)
            try:
                for numbered in enumerate(pool.map(self._fit_run, runs)):
                    on_fold(1)
                    yield numbered
            finally:
                pool.shutdown(cancel_futures=True)

    def _fit_run(self, run: Run) -> Outcome:
        viewer, rng = self.model.viewer, np.random.default_rng([*run.seed, 5])
        context = viewer.context([self.described[v] for v in run.train], rng)
        chosen_on = run.test if self.select == "test" else run.val
        seen = {v: viewer.see(self.described[v], context) for v in np.r_[run.train, chosen_on]}
        groups = np.array_split(rng.permutation(run.train), min(INNER_FOLDS, len(run.train)))
        bases = viewer.bases(context)
        regressions = Regressions(
            [[(seen[v], self.targets[v]) for v in group] for group in groups],
            {
                name: bases.get(name, narrowing([seen[v].views[name] for v in run.train], rng))
                for name in viewer.names
            },
        )

        # Each trial is the group to leave out of training, and the videos to judge on.
        trials: list[tuple[int | None, np.ndarray]] = []
        if self.select != "last" and len(chosen_on):
            trials = [(None, chosen_on)]
        elif self.select == "val" and len(groups) > 1:
            trials = list(enumerate(groups))
        among = self.model.candidates
        tried: dict[int, np.ndarray] = {}
        for without, videos in trials:
            solved = regressions.solve(among, without)
            tried |= {v: self._scores(among, seen[v], solved) for v in videos}
        number = self._best(tried)

        solved = regressions.solve([among[number]])
        params = {name: columns[:, 0] for name, columns in solved.items()}
        weights = {"params": params} | ({"context": context} if context else {})
        choices = among[number]._asdict()
        scores = {
            int(v): candidates.score(self.model, self.described[v], weights, choices)
            for v in run.test
        }
        errors = [
            np.mean((candidates.outputs_of(viewer, seen[v], params).T - self.targets[v]) ** 2)
            for v in run.train
        ]
        validated = [(v, rows[number]) for v, rows in tried.items() if self.select == "val"]
        values = np.mean(errors), self._mean_tau(validated), self._mean_tau(scores.items())
        curves = dict(zip(("loss", "val", "test"), np.array(values, float)[:, None], strict=True))
        return Outcome(1, weights, scores, curves, choices)

    def _scores(self, among: Sequence[Candidate], seen: Seen, weights: Arrays) -> np.ndarray:
        outputs = candidates.outputs_of(self.model.viewer, seen, weights)
        return candidates.scores_of(among, seen, outputs)

    def _best(self, tried: dict[int, np.ndarray]) -> int:
        """Return the candidate with the highest tau, given each video's scores from each."""
        total = np.zeros(len(self.model.candidates))
        for video in sorted(tried.keys() & self.references.keys()):
            references = self.references[video]
            # The annotators' mean costs what one of them does. Selecting on test is meant
            # to show the ceiling, so it takes the reported figure itself.
            if self.select != "test":
                references = references.mean(axis=0, keepdims=True)
            total += recipes.taus(tried[video], references)
        return int(total.argmax())

    def _mean_tau(self, scores: Iterable[tuple[int, np.ndarray]]) -> float:
        taus = [
            recipes.taus(row[None], self.references[v]) for v, row in scores if v in self.references
        ]
        return float(np.mean(taus)) if taus else np.nan
