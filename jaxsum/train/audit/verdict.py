"""The paired bootstrap, and the rule that turns its interval into an answer."""

from typing import Any

import numpy as np

THRESHOLD = 0.02
_DRAWS, _AT_ONCE = 10_000, 250


def interval(values: np.ndarray, seed: int) -> list[float]:
    """Return a 95% percentile bootstrap interval for the mean of one value for each video."""
    rng = np.random.default_rng([seed, 6])
    means = [
        rng.choice(values, (_AT_ONCE, len(values))).mean(axis=1) for _ in range(_DRAWS // _AT_ONCE)
    ]
    return np.quantile(means, [0.025, 0.975]).tolist()


def decide(effect: float, low: float, high: float) -> bool | None:
    """Return whether an effect matters, or None if the interval cannot tell.

    >>> decide(0.05, 0.01, 0.09), decide(0.01, 0.005, 0.015), decide(0.015, 0.005, 0.025)
    (True, False, None)
    """
    if low > 0 and effect > THRESHOLD:
        return True
    return False if high < THRESHOLD else None


def by_video(taus: np.ndarray) -> np.ndarray:
    """Average `[repeats, videos]` over repeats, which are not independent evidence.

    NaN stands for a fold that diverged, and a video that has no other is dropped.
    """
    taus = np.atleast_2d(taus)
    return np.nanmean(taus[:, ~np.isnan(taus).all(axis=0)], axis=0)


def contrast(first: np.ndarray, second: np.ndarray, seed: int) -> dict[str, Any]:
    """Compare two arms' `[repeats, videos]` taus, which are paired."""
    gains = by_video(first - second)
    effect, bounds = float(gains.mean()), interval(gains, seed)
    # One video's interval has no width, and would settle anything.
    matters = decide(effect, *bounds) if len(gains) > 1 else None
    return {"effect": effect, "interval": bounds, "matters": matters}
