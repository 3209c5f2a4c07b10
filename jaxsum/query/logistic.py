"""Logistic regression for a few features and many rows."""

import numpy as np
from scipy.special import expit


def fit_logistic(x: np.ndarray, y: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """Return the weights, then the bias, that minimise log loss + ½ Σ ridge · weight²."""
    x = np.column_stack([x, np.ones(len(x), x.dtype)])
    ridge = np.append(np.broadcast_to(ridge, x.shape[1] - 1), 1e-3)

    def loss(w: np.ndarray) -> float:
        return log_loss(x @ w.astype(x.dtype), y) + ridge @ w**2 / 2

    w = np.append(np.zeros(x.shape[1] - 1), np.log((y.sum() + 1) / (len(y) - y.sum() + 1)))
    value = loss(w)
    for _ in range(50):
        p = expit(x @ w.astype(x.dtype))
        weighted, gradient = x * np.sqrt(p * (1 - p))[:, None], (p - y) @ x + ridge * w
        step = np.linalg.solve(weighted.T @ weighted + np.diag(ridge), gradient)
        if gradient @ step < 1e-6 * len(x):
            return w - step
        # Newton's full step overshoots while the fit is poor.
        for _ in range(20):
            if (trial := loss(w - step)) < value:
                break
            step /= 2
        w, value = w - step, trial
    return w


def logits(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return x @ weights[:-1].astype(x.dtype) + x.dtype.type(weights[-1])


def log_loss(z: np.ndarray, y: np.ndarray) -> float:
    return (np.log1p(np.exp(-abs(z))) + np.maximum(z, 0) - y * z).sum(dtype=float)
