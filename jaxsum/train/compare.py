"""Whether one run beats another, judged video by video."""

from typing import Any

import numpy as np

from jaxsum.data.files import PathLike
from jaxsum.errors import InputError
from jaxsum.train.evaluate import METRICS
from jaxsum.train.folder import load_run
from jaxsum.train.results import Result


def compare(first: Result | PathLike, second: Result | PathLike) -> dict[str, Any]:
    """Return, for each metric, `first` minus `second` with a paired 95% t interval over videos.

    The runs may differ in features and splits, but must share test videos and their labels.
    Repeats are averaged within each video first, since they are not independent evidence.
    """
    a, b = (run if isinstance(run, Result) else load_run(run) for run in (first, second))
    names = f"{a.folder or 'the first run'} and {b.folder or 'the second run'}"
    videos_a, videos_b = a.videos, b.videos
    shared = _shared(a, b)
    if len(shared) < 2:
        raise InputError(f"{names} share {len(shared)} test videos; an interval needs 2")
    for key, other in shared:
        if a.data.labels[key] != b.data.labels[other]:
            raise InputError(f"{names} have different labels for {key}")
    # Under one setting, equal labels get the same recipe, whatever other videos a run has.
    if a.settings.recipe != b.settings.recipe and a.recipes != b.recipes:
        raise InputError(f"{names} use different recipes: {a.recipes} and {b.recipes}")
    paired = {
        name: _paired([(videos_a[key][name], videos_b[other][name]) for key, other in shared])
        for name in METRICS
    }
    diverged = [sum(fold.diverged for fold in run.runs) for run in (a, b)]
    if not any(paired.values()):
        cause = "folds diverged" if any(diverged) else "their labels rank nothing"
        raise InputError(f"{names} have no 2 videos that both could measure: {cause}")
    return {
        **paired,
        "diverged": diverged,
        "videos": len(shared),
        "recipes": [recipe for recipe in a.recipes if recipe in b.recipes],
        "models": [a.settings.model, b.settings.model],
        "select": [a.settings.select, b.settings.select],
        "optimistic": a.optimistic or b.optimistic,
        "synthetic": a.data.synthetic or b.data.synthetic,
    }


def _shared(a: Result, b: Result) -> list[tuple[str, str]]:
    """Return each video that both runs tested, by its key in each.

    With several files a key starts with its file's name, so one video can have two keys.
    """
    ours, theirs = a.videos, b.videos

    def others(run: Result, keys: list[str]) -> dict[tuple[str, str], str]:
        return {(key.rpartition("/")[2], run.data.labels[key]): key for key in keys}

    left = others(a, [key for key in ours if key not in theirs])
    right = others(b, [key for key in theirs if key not in ours])
    same = [(key, key) for key in ours if key in theirs]
    return same + [(key, right[video]) for video, key in left.items() if video in right]


def _paired(values: list[tuple[float | None, float | None]]) -> dict[str, Any] | None:
    from scipy.special import stdtrit

    pairs = np.array(values, float)
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    if len(pairs) < 2:
        return None
    differences = pairs[:, 0] - pairs[:, 1]
    mean = float(differences.mean())
    margin = float(stdtrit(len(pairs) - 1, 0.975) * differences.std(ddof=1) / len(pairs) ** 0.5)
    return {
        "first": float(pairs[:, 0].mean()),
        "second": float(pairs[:, 1].mean()),
        "difference": mean,
        "interval": [mean - margin, mean + margin],
        "videos": len(pairs),
    }
