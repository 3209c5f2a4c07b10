"""Operations along the steps of one video. In NumPy, since each video has its own length."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

MAX_ANCHORS = 1024
# What is standardised here is of order 1, so a smaller spread is rounding.
_ROUNDING = 1e-5


def rescaled(x: np.ndarray) -> np.ndarray:
    """Divide by the largest magnitude, so that squares neither overflow nor vanish."""
    return x / (abs(x).max() or 1)


def centred(x: np.ndarray) -> np.ndarray:
    # Taking the first row away first leaves a constant column at exactly 0.
    x = x - x[0]
    return x - x.mean(axis=0)


def standardised(x: np.ndarray) -> np.ndarray:
    """Give each column mean 0 and variance 1, or make it 0 if it is constant."""
    x = centred(x)
    spread = x.std(axis=0)
    return x / np.where(spread > _ROUNDING, spread, np.inf)


def smoothed(x: np.ndarray, steps: float) -> np.ndarray:
    """Average over time with a Gaussian of this standard deviation."""
    return gaussian_filter1d(x, steps, axis=0, mode="nearest") if steps else x


class Likeness:
    """How alike the steps of a video are, wherever they lie in it.

    Each is compared with at most `MAX_ANCHORS` evenly spaced steps, which keeps the cost linear.
    """

    def __init__(self, unit_rows: np.ndarray) -> None:
        count = min(len(unit_rows), MAX_ANCHORS)
        self.anchors = np.arange(count) * len(unit_rows) // count
        self.cosines = unit_rows @ unit_rows[self.anchors].T

    def weights(self, sharpness: float) -> np.ndarray:
        return np.exp(sharpness * (self.cosines - 1))

    def average(self, x: np.ndarray, sharpness: float) -> np.ndarray:
        """Replace each step's row of `x` by the mean over the steps that look like it."""
        weights = self.weights(sharpness)
        return weights @ x[self.anchors] / weights.sum(axis=1, keepdims=True)
