"""Checking that a kernel is valid. The other functions assume so, since `jit` cannot raise."""

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.dpp.kernels import Kernel, LowRank, refuse_half_precision
from jaxsum.errors import InputError


def check_kernel(
    L: Kernel, *, where: ArrayLike | None = None, tolerance: float | None = None
) -> None:
    """Raise `InputError`, naming the cause, unless L is finite, symmetric and semidefinite.

    `tolerance` is the round-off allowed once L is scaled to a unit diagonal, as a share of the
    largest entry or eigenvalue; by default it is 100 times the precision of L's type.
    """
    low_rank = isinstance(L, LowRank)
    matrix = np.asarray(L.features if isinstance(L, LowRank) else L)
    if (
        matrix.ndim < 2
        or 0 in matrix.shape[-2:]
        or not (low_rank or matrix.shape[-1] == matrix.shape[-2])
    ):
        raise InputError(
            f"the kernel has shape {matrix.shape}, not [..., n, {'rank' if low_rank else 'n'}]"
        )
    if np.iscomplexobj(matrix):
        raise InputError("the kernel is complex")
    refuse_half_precision(L)
    limits = np.finfo(np.result_type(matrix, np.float32))
    if tolerance is None:
        tolerance = 100 * float(limits.eps)
    real = np.ones(matrix.shape[-2], bool) if where is None else np.asarray(where, bool)
    kept = real[..., None] if low_rank else real[..., None] & real[..., None, :]
    matrix = np.where(kept, matrix.astype(float), 0)
    _refuse(~np.isfinite(matrix), matrix, "is not finite: entry {} is {:g}")
    if isinstance(L, LowRank):
        diagonal = np.where(real, 0 if L.diagonal is None else L.diagonal, 0)
        _refuse(
            ~np.isfinite(diagonal) | (diagonal < 0),
            diagonal,
            "has a bad diagonal: entry {} is {:g}",
        )
        return
    gap = abs(matrix - matrix.mT)
    # Unscaled, one item of high quality would hide any fault among the others.
    sizes = np.diagonal(matrix, axis1=-2, axis2=-1)
    sizes = np.where(sizes > 0, sizes, abs(matrix).max(axis=(-2, -1))[..., None])
    roots = np.sqrt(np.maximum(sizes, limits.tiny / limits.eps))  # below that, entries underflow
    scales = roots[..., None] * roots[..., None, :]
    _refuse(
        gap > tolerance * scales, gap, "is not symmetric: entry {} differs from its mirror by {:g}"
    )
    values = np.linalg.eigvalsh(matrix / scales)
    negative = values < -tolerance * abs(values).max(axis=-1, keepdims=True)
    _refuse(negative, values, "is not positive semidefinite: scaled eigenvalue {} is {:g}")


def _refuse(bad: np.ndarray, values: np.ndarray, cause: str) -> None:
    if bad.any():
        index = np.argwhere(bad)[0].tolist()
        raise InputError("the kernel " + cause.format(index, values[tuple(index)]))
