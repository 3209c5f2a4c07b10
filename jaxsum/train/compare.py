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
    shared = [key for key in videos_a if key in videos_b]
    if len(shared) < 2:
        raise InputError(f"{names} share {len(shared)} test videos; an interval needs 2")
    for key in shared:
        if a.data.labels[key] != b.data.labels[key]:
            raise InputError(f"{names} have different labels for {key}")
    if a.recipes != b.recipes:
        raise InputError(f"{names} use different recipes: {a.recipes} and {b.recipes}")
    return {
        **{
            name: _paired(np.array([[videos_a[k][name], videos_b[k][name]] for k in shared], float))
            for name in METRICS
        },
        "videos": len(shared),
        "recipes": a.recipes,
        "models": [a.settings.model, b.settings.model],
        "select": [a.settings.select, b.settings.select],
        "optimistic": a.optimistic or b.optimistic,
        "synthetic": a.data.synthetic or b.data.synthetic,
    }


def _paired(pairs: np.ndarray) -> dict[str, Any] | None:
    from scipy.special import stdtrit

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
