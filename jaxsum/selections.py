"""A selection comes as a mask or as a list of numbers, and either can pass for the other."""

import numpy as np
from numpy.typing import ArrayLike

from jaxsum.errors import InputError


def checked_mask(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    is_number = np.can_cast(array.dtype, float, "same_kind")
    if array.dtype != bool and (not is_number or (array != (array > 0)).any()):
        raise InputError(
            f"{name} must be a mask of 0 and 1; for numbers, pass np.isin(np.arange(n), numbers)"
        )
    return array.astype(bool, copy=False)


def checked_shots(values: ArrayLike, count: int) -> np.ndarray:
    """Return a summary's shots, which count from 0 up to `count`."""
    shots = np.asarray(values)
    if shots.ndim != 1:
        raise InputError(f"a summary must be a flat list of shots, not of shape {shots.shape}")
    if not shots.size:
        return shots.astype(int)
    if shots.dtype.kind not in "iu" or (len(shots) == count > 2 and shots.max() <= 1):
        raise InputError("a summary must list whole shot numbers; for a mask, pass np.flatnonzero")
    if len(outside := shots[(shots < 0) | (shots >= count)]):
        raise InputError(f"a summary has shot {outside[0]}, outside 0 to {count - 1}")
    return shots.astype(int, copy=False)
