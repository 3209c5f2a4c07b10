"""NumPy helpers for code that must load without JAX or SciPy."""

import numpy as np


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, leaving rows of zeros as they are."""
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)
