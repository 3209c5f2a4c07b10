"""The `best` method: the summary with the highest expected match to the reference.

It estimates each shot's tags, then each shot's chance of being in the reference. References drawn
from those chances stand in for the real one, and the picks are moved until they match them best.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from jaxsum.arrays import unit_rows
from jaxsum.metrics.overlap import hitting_recall, tag_iou, tag_match
from jaxsum.query.dataset import Query, Shots
from jaxsum.query.denoise import anchors, denoise, learn_denoiser, logit
from jaxsum.query.logistic import fit_logistic, log_loss, logits
from jaxsum.query.model import Model
from jaxsum.query.references import Task, few, usual_length

_DRAWS, _ROUNDS, _ROWS = 16, 3, 60_000
# Matching takes cubic time, so longer summaries are matched in stretches of this many picks.
_MAX_MATCHED = 128
_RIDGES = (30.0, 300.0, 3000.0)
# The weight of a shot's own chance against its match. At infinity, the likeliest shots are taken.
_BONUSES = (0.3, 0.5, np.inf)
# What a point of hitting recall is worth in F1, when the bonus is tuned.
_HIT_VALUE = 0.05


class _Video:
    """A video's estimated tags, and the features that say which shots users keep."""

    def __init__(self, video: Shots, arrays: dict[str, np.ndarray]) -> None:
        self.tags = tags = denoise(video, arrays)
        self.rates, count, unit = tags.mean(axis=0), tags.sum(axis=1), unit_rows(tags)
        self.fresh = tags / (uniform_filter1d(tags, 41, axis=0) + 0.2)
        alike, before = (unit @ anchors(unit).T) ** 4, np.roll(tags, 1, axis=0)
        general = [
            np.log(count),
            np.log(uniform_filter1d(count, 15)),
            np.log(alike.mean(axis=1) + 1e-4),
            np.log((alike * alike * alike).mean(axis=1) + 1e-4),
            *((unit * uniform_filter1d(unit, size, axis=0)).sum(axis=1) for size in (7, 41)),
            np.maximum(tags - uniform_filter1d(before, 9, axis=0, origin=4), 0).sum(axis=1),
            tags @ -np.log(self.rates) / 5,
        ]
        self.general = np.column_stack([*general, tags])
        self.general -= self.general.mean(axis=0)

    def features(self, query: Query, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The last columns are the concepts' own, which get the tuned ridge."""
        own = self.tags[:, list(query)]
        relevant = 1 - (1 - own).prod(axis=1)
        rare = own @ (self.rates[list(query)] + 0.01) ** -0.5
        fresh, several = self.fresh[:, list(query)].sum(axis=1), own.sum(axis=1) - relevant
        by_shot = [relevant, np.log(relevant + 0.01), rare, np.log(rare + 0.1), fresh, several]
        by_query = np.log([relevant.mean() + 1e-3, rare.mean() + 1e-3])
        general = self.general[rows]
        columns = [*(x[rows] for x in by_shot), np.tile(by_query, (len(general), 1)), general]
        return np.column_stack(columns)

    def chances(self, query: Query, arrays: dict[str, np.ndarray]) -> np.ndarray:
        return expit(logits(self.features(query), arrays["keeping"]).astype(float)) + 1e-12

    def choose(self, chances: np.ndarray, length: int, bonus: float) -> np.ndarray:
        """Return the mask of `length` shots."""
        picks = np.zeros(len(chances), bool)
        if length and bonus < np.inf:
            counts = np.diff(np.linspace(0, length, 2 + (length - 1) // _MAX_MATCHED).astype(int))
            ends = _quantiles(chances, np.cumsum(counts)[:-1] / length)
            for shots, count in zip(np.split(np.arange(len(chances)), ends), counts, strict=True):
                if count < len(shots):
                    shots = shots[_matched(self.tags[shots], chances[shots], count, bonus)]
                picks[shots] = True
        rest = np.argsort(np.where(picks, 1, -chances), stable=True)
        picks[rest[: length - picks.sum()]] = True
        return picks


def _quantiles(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.cumsum(chances)[:-1] / chances.sum(), shares)


def _matched(tags: np.ndarray, chances: np.ndarray, length: int, bonus: float) -> np.ndarray:
    # Each stand-in takes one shot from each stretch of equal total chance.
    spots = (np.arange(length) + np.random.default_rng(0).random((_DRAWS, length))) / length
    drawn = _quantiles(chances, spots)
    picks, references = drawn[0], tags[drawn]
    for _ in range(_ROUNDS):
        partners = [own[_assign(tag_iou(tags[picks], own))] for own in references]
        # The best guess at a set of tags is surer than their mean.
        wanted = expit(2 * logit(np.mean(partners, axis=0)) + 0.6)
        picks = _assign(tag_iou(wanted, tags) + bonus * chances / chances.max())
    return picks


def _assign(values: np.ndarray) -> np.ndarray:
    return linear_sum_assignment(values, maximize=True)[1]


def _length(chances: np.ndarray, arrays: dict[str, np.ndarray]) -> int:
    length = chances.sum() if arrays["length_varies"] else arrays["length"]
    return min(max(round(float(length)), 1), len(chances))


class Best(Model):
    def pick(
        self, video: Shots, queries: Sequence[Query], lengths: Sequence[int] | None = None
    ) -> np.ndarray:
        seen, picks = _Video(video, self.arrays), np.zeros((len(queries), 1, len(video)), bool)
        for n, query in enumerate(queries):
            chances = seen.chances(query, self.arrays)
            length = _length(chances, self.arrays) if lengths is None else lengths[n]
            picks[n, 0] = seen.choose(chances, min(length, len(video)), float(self.arrays["bonus"]))
        return picks


def learn(tasks: Sequence[Task], seed: int) -> dict[str, np.ndarray]:
    tasks = few(tasks, 64, videos=32)
    arrays = learn_denoiser([task.video for task in tasks])
    videos = [_Video(task.video, arrays) for task in tasks]
    arrays |= _learn_keeping(tasks, videos, np.random.default_rng(seed))
    arrays["length"] = usual_length(tasks)

    cases = [
        (task, query, video, video.chances(query, arrays))
        for task, video in zip(tasks, videos, strict=True)
        for query in task.thinned(-(-48 // len(tasks))).queries
    ]
    # Some users' summaries grow with what the video and query offer, and others' do not.
    true = np.log([task.reference(query).sum() + 1 for task, query, *_ in cases])
    guesses = np.log1p([(arrays["length"], chances.sum()) for *_, chances in cases])
    fixed, varying = abs(guesses - true[:, None]).mean(axis=0)
    arrays["length_varies"] = np.array(varying < fixed / 2)

    def worth(bonus: float) -> float:
        total = 0.0
        for task, query, video, chances in cases:
            picks = video.choose(chances, _length(chances, arrays), bonus)
            wanted = task.reference(query)
            hits = np.nan_to_num(hitting_recall(picks, wanted & task.video.relevant(query)))
            total += (
                tag_match(task.video.shows[picks], task.video.shows[wanted]).f + _HIT_VALUE * hits
            )
        return total

    return arrays | {"bonus": np.array(max(_BONUSES, key=worth))}


def _learn_keeping(
    tasks: Sequence[Task], videos: Sequence[_Video], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Regress on a sample of rows, with the concepts' ridge chosen on held-out videos."""
    picked = sum(task.lengths().sum() for task in tasks)
    rest = sum(len(task.video) * len(task.queries) for task in tasks) - picked
    wanted = _ROWS * np.array([0.75, 0.25]) / np.maximum([rest, picked], 1)
    rates = np.minimum(wanted, 1)
    xs, ys, groups = [], [], []
    for number, (task, video) in enumerate(zip(tasks, videos, strict=True)):
        for query in task.queries:
            wanted = task.reference(query)
            rows = np.flatnonzero(rng.random(len(wanted)) < rates[wanted.astype(int)])
            xs.append(video.features(query, rows))
            ys.append(wanted[rows])
            groups.append(np.full(len(rows), number % 4))
    x, y, group = np.concatenate(xs, dtype=np.float32), np.concatenate(ys), np.concatenate(groups)
    is_concept = np.arange(x.shape[1]) >= x.shape[1] - len(videos[0].rates)

    def fit(rows: np.ndarray | slice, ridge: float) -> np.ndarray:
        return fit_logistic(x[rows], y[rows], np.where(is_concept, ridge, 1))

    def held_out(ridge: float) -> float:
        masks = [group == own for own in np.unique(group)]
        return sum(log_loss(logits(x[out], fit(~out, ridge)), y[out]) for out in masks)

    ridge = min(_RIDGES, key=held_out) if len(tasks) > 1 else _RIDGES[1]
    weights = fit(slice(None), ridge)
    weights[-1] += np.log(rates[0] / rates[1])
    return {"keeping": weights, "ridge": np.array(ridge)}
