"""Two ways to use order without a model: position alone, and smoothing the scores."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import gaussian_filter1d

from jaxsum.arrays import min_max
from jaxsum.data import Video, recipes
from jaxsum.train.audit.plan import Plan

# Standard deviations in steps; 0 leaves the scores as they are.
WIDTHS = (0, 0.5, 1, 2, 4, 8, 16, 32)
_BINS = 20


def taus_of(video: Video, scores: np.ndarray, recipe: str) -> np.ndarray:
    """Return the video's tau for each row of `scores`."""
    references = recipes.references(video, recipes.recipe_for(video, recipe))
    return recipes.taus(scores, references)


def smoothed_taus(video: Video, scores: np.ndarray, recipe: str) -> np.ndarray:
    """Return the video's tau after smoothing `scores` by each of `WIDTHS`."""
    rows = [gaussian_filter1d(scores, width) if width else scores for width in WIDTHS]
    return taus_of(video, np.stack(rows), recipe)


def best_width(taus: np.ndarray) -> int:
    """Return the column of `[videos, widths]` taus with the best gain less its standard error.

    Very wide smoothing leaves one trend in a video, right or wrong by luck, and so would often
    have the best plain mean over a few validation videos.
    """
    gains = taus - taus[:, :1]
    return int(np.argmax(gains.mean(axis=0) - gains.std(axis=0, ddof=1) / len(gains) ** 0.5))


def _places(steps: int) -> np.ndarray:
    return (np.arange(steps) + 0.5) / steps


def label_profile(videos: Iterable[Video]) -> np.ndarray:
    """Return the mean scaled label in each twentieth of a video."""

    def profile(video: Video) -> np.ndarray:
        total = np.r_[0, np.cumsum(min_max(np.asarray(video.gtscore, float)))]
        edges = np.linspace(0, video.steps, _BINS + 1)
        return np.diff(np.interp(edges, np.arange(video.steps + 1), total)) / edges[1]

    return np.mean([profile(video) for video in videos], axis=0)


def position_taus(plan: Plan) -> np.ndarray:
    """Return `[repeats, videos]` taus of scoring test videos by their fold's label profile."""
    dataset = plan.dataset
    taus = np.zeros((plan.settings.repeats, len(dataset)))
    for split in plan.splits:
        profile = label_profile(dataset[key] for key in split.train)
        for key in split.test:
            scores = np.interp(_places(dataset[key].steps), _places(_BINS), profile)
            (tau,) = taus_of(dataset[key], scores[None], plan.settings.recipe)
            taus[split.repeat, dataset.index[key]] = tau
    return taus
