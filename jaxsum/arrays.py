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
