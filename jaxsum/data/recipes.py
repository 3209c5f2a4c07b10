"""What a video's scores are measured against. The literature mixes several recipes."""

from collections.abc import Iterable

import numpy as np

from jaxsum.arrays import min_max
from jaxsum.data.dataset import Dataset, Video

_HOW_TO_GET = (
    "add the annotators' scores with `jaxsum data import DATA.h5 ydata-tvsum50.mat -o NEW.h5`; "
    "`jaxsum data get tvsum` downloads that file"
)
DESCRIPTIONS = {
    "tvsum": "tau and rho against each annotator's scores, averaged; mean F-score",
    "summe": "tau and rho against the mean of the annotators' summaries; best F-score",
    "gtscore": "tau and rho against gtscore, which is not comparable with published TVSum "
    f"figures (for those, {_HOW_TO_GET}); mean F-score",
}
_NEEDS = {"tvsum": "user_scores", "summe": "user_summary", "gtscore": "gtscore"}


def check_recipe(dataset: Dataset, recipe: str, tested: Iterable[str] | None = None) -> None:
    if recipe != "auto":
        remedy = f"; {_HOW_TO_GET}" if recipe == "tvsum" else ""
        dataset.require(_NEEDS[recipe], f"for the {recipe} recipe{remedy}", tested)


def recipe_for(video: Video, recipe: str = "auto") -> str | None:
    """Return the recipe that the video's own labels call for, or None if it has none."""
    if recipe != "auto":
        return recipe
    if video.user_scores is not None:
        return "tvsum"
    if video.user_summary is not None:
        # TVSum's usual file has summaries too, but only SumMe's gtscore is their mean.
        mean = annotations(video, "summe").mean(axis=0)
        if video.gtscore is None or abs(min_max(mean) - min_max(video.gtscore)).mean() < 0.01:
            return "summe"
    return None if video.gtscore is None else "gtscore"


def recipes_used(videos: Iterable[Video], recipe: str) -> list[str]:
    return sorted({name for video in videos if (name := recipe_for(video, recipe))})


def annotations(video: Video, recipe: str | None) -> np.ndarray:
    """Return the `[annotators, steps]` ratings that a recipe knows of; there may be none."""
    if recipe == "tvsum" and video.user_scores is not None:
        return video.user_scores
    if recipe == "summe" and video.user_summary is not None and video.picks is not None:
        return video.user_summary.take(video.picks, axis=1, mode="clip").astype(np.float32)
    return np.zeros((0, video.steps), np.float32)


def references(video: Video, recipe: str | None) -> np.ndarray:
    """Return the `[references, steps]` rows that scores are correlated with."""
    if recipe == "gtscore" and video.gtscore is not None:
        return video.gtscore[None]
    ratings = annotations(video, recipe)
    return ratings.sum(axis=0, keepdims=True) if recipe == "summe" else ratings


def is_rated(video: Video, recipe: str | None) -> bool:
    """Whether any reference ranks one step above another."""
    return bool(np.ptp(references(video, recipe), axis=1).any())


def mean_correlation(scores: np.ndarray, correlations: np.ndarray) -> float:
    """Average a rated video's correlations, leaving out the NaNs of constant references.

    Constant scores count as chance, 0, so that a model cannot skip the videos it finds hard.
    """
    if not np.isfinite(scores).all():
        return np.nan
    defined = correlations[~np.isnan(correlations)]
    return float(defined.mean(dtype=float)) if defined.size else 0.0


def taus(scores: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """Return the tau of each row of `scores` against one video's `references`."""
    from jaxsum.metrics import kendall_tau

    each = np.asarray(kendall_tau(scores[:, None], ratings))
    return np.array([mean_correlation(*pair) for pair in zip(scores, each, strict=True)])
