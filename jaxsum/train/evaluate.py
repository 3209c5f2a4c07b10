"""Scores against labels, beside what chance and other annotators would get."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxsum import shots
from jaxsum.data import Scores, Video, read_scores, recipes
from jaxsum.data.dataset import EMPTY_SUMMARY
from jaxsum.data.eccv16 import DatasetLike, as_dataset
from jaxsum.data.files import PathLike
from jaxsum.errors import InputError, located
from jaxsum.metrics import f_score
from jaxsum.metrics.ratings import correlations
from jaxsum.options import choose
from jaxsum.text import abridged
from jaxsum.train.settings import RECIPES

METRICS = ("kendall", "spearman", "f_score")
Metrics = dict[str, float | None]
_CHANCE_DRAWS = 20


def mean_metrics(rows: Iterable[Mapping[str, Any]]) -> Metrics:
    """Average each metric over the rows that have it."""
    rows = list(rows)
    found = {name: [row[name] for row in rows if row.get(name) is not None] for name in METRICS}
    return {name: float(np.mean(values)) if values else None for name, values in found.items()}


def _f_score(
    video: Video, recipe: str | None, scores: np.ndarray, truth: np.ndarray | None
) -> float | None:
    if truth is None or video.picks is None or video.change_points is None:
        return None
    return _overlap(shots.knapsack_summary(scores, video.picks, video.change_points), truth, recipe)


def _overlap(summary: np.ndarray, truth: np.ndarray, recipe: str | None) -> float:
    each = f_score(summary, truth)
    return float(each.max() if recipe == "summe" else each.mean())


def measure(video: Video, scores: np.ndarray, recipe: str | None) -> Metrics:
    """Return one video's metrics, with None for those that its labels cannot give."""
    metrics: Metrics = dict.fromkeys(METRICS)
    if not np.isfinite(scores).all():
        return metrics
    if recipes.is_rated(video, recipe):
        rows = np.vstack([scores, recipes.references(video, recipe)])
        others = np.arange(1, len(rows))
        for name, values in correlations(rows, 0 * others, others).items():
            metrics[name] = recipes.mean_correlation(scores, values)
    return metrics | {"f_score": _f_score(video, recipe, scores, video.user_summary)}


def _video_baselines(video: Video, recipe: str | None) -> dict[str, Metrics]:
    rng = np.random.default_rng(0)
    truth = video.user_summary
    draws = rng.random((_CHANCE_DRAWS, video.steps))
    chance = mean_metrics({"f_score": _f_score(video, recipe, draw, truth)} for draw in draws)
    if recipes.is_rated(video, recipe):
        # Reversing random scores flips the sign of both, so their expectation is exactly 0.
        chance |= {"kendall": 0.0, "spearman": 0.0}

    pairwise: Metrics = {}
    against_rest: Metrics = {}
    ratings = recipes.annotations(video, recipe)
    if len(ratings) > 1:
        rest = ratings.sum(axis=0, dtype=float) - ratings
        pairs = correlations(ratings, *np.triu_indices(len(ratings), 1))
        pairwise = {name: _defined_mean(values) for name, values in pairs.items()}
        own = np.arange(len(ratings))
        each = correlations(np.vstack([ratings, rest]), own, own + len(own))
        against_rest = {name: _defined_mean(values) for name, values in each.items()}
    if truth is not None and len(truth) > 1:
        others = [np.delete(np.arange(len(truth)), n) for n in range(len(truth))]
        overlaps = [_overlap(truth[n], truth[rest], recipe) for n, rest in enumerate(others)]
        pairwise["f_score"] = float(np.mean(overlaps))
    return {"chance": chance, "human_pairwise": pairwise, "human_vs_rest": against_rest}


def _defined_mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def baselines(videos: Iterable[Video], recipe: str = "auto") -> dict[str, Metrics]:
    """Return the metrics of random scores, of annotator pairs, and of one against the rest."""
    videos = list(videos)
    if empty := [v.key for v in videos if v.summary_is_empty and v.change_points is not None]:
        logging.getLogger("jaxsum").warning("%s: %s", abridged(empty, 3), EMPTY_SUMMARY)
    each = [_video_baselines(video, recipes.recipe_for(video, recipe)) for video in videos]
    return {name: mean_metrics(rows[name] for rows in each) for name in each[0]}


def warn_of_negatives(measured: Iterable[tuple[str, np.ndarray, Metrics]]) -> None:
    """Shifting such scores would give other F-scores than the published protocol does."""
    below = [key for key, x, metrics in measured if metrics["f_score"] is not None and x.min() < 0]
    if below:
        logging.getLogger("jaxsum").warning(
            "%s: scores go below 0, and the F-score's summary takes no shot whose mean is 0 or "
            "less; put logits or standardised scores in [0, 1] first",
            abridged(list(dict.fromkeys(below)), 3),
        )


def _checked(video: Video, values: ArrayLike) -> np.ndarray:
    try:
        scores = np.asarray(values, float)
    except TypeError, ValueError:
        raise InputError(f"{video.key}: scores must be a list of numbers") from None
    if scores.size not in (video.steps, video.steps + 1) or scores.squeeze().ndim > 1:
        raise InputError(
            f"{video.key}: has {video.steps} steps, but scores of shape {scores.shape}"
        )
    if not np.isfinite(scores).all():
        raise InputError(f"{video.key}: score {np.isfinite(scores).argmin()} is not finite")
    # The video itself may have lost a last step that its labels lack.
    return scores.ravel()[: video.steps]


def evaluate(
    scores: Scores | Mapping[str, ArrayLike] | PathLike, dataset: DatasetLike, recipe: str = "auto"
) -> dict[str, Any]:
    """Measure any method's scores, one for each step, on the videos that it scored."""
    if isinstance(scores, Mapping):
        scores = Scores(dict(scores))
    given, dataset = (
        scores if isinstance(scores, Scores) else read_scores(scores),
        as_dataset(dataset),
    )
    recipe = choose("recipe", recipe, RECIPES)
    keys = dataset.match(list(given.scores))
    recipes.check_recipe(dataset, recipe, keys.values())
    if not keys or len(set(keys.values())) < len(keys):
        raise InputError("expected one list of scores for each video")
    with located(dataset.name):
        checked = {key: _checked(dataset[key], given.scores[name]) for name, key in keys.items()}
    videos = [video for video in dataset if video.key in checked]
    each = {v.key: measure(v, checked[v.key], recipes.recipe_for(v, recipe)) for v in videos}
    warn_of_negatives((key, checked[key], metrics) for key, metrics in each.items())
    return {
        **mean_metrics(each.values()),
        "recipes": recipes.recipes_used(videos, recipe),
        "baselines": baselines(videos, recipe),
        "videos": each,
        "untested": len(dataset) - len(videos),
        "trained_on": [keys[written] for written in given.trained_on if written in keys],
        "optimistic": given.optimistic,
        "synthetic": dataset.synthetic or given.synthetic,
    }
