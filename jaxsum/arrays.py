"""NumPy helpers for code that must load without JAX or SciPy."""

import numpy as np


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, leaving rows of zeros as they are."""
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


def min_max(values: np.ndarray, constant: float = 0.5) -> np.ndarray:
    """Scale to [0, 1]. Constant values rank nothing, and all become `constant`."""
    # Halved, so that the range of finite values cannot overflow.
    halves = values / 2
    spread = np.ptp(halves)
    return (halves - halves.min()) / spread if spread > 0 else np.full_like(halves, constant)


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """Return up to `most` of `count` indices, from the first to the last.

    >>> evenly_spaced(10, 4).tolist()
    [0, 3, 6, 9]
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def every_nth(count: int, most: int) -> slice:
    """Return the densest slice that takes up to `most` of `count` items."""
    return slice(None, None, -(-count // most))


def padded_size(count: int, least: int = 64, factor: int = 2) -> int:
    """Round up to `least` times a power of `factor`, so that many lengths share a few programs.

    >>> padded_size(5), padded_size(128), padded_size(161, 160, 4)
    (64, 128, 640)
    """
    while least < count:
        least *= factor
    return least
