"""The state of runs between epochs, and the files that keep it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxsum.data import folders
from jaxsum.data.dataset import digest_by_name
from jaxsum.train.step import State

_DIGEST = "digest"


class Checkpoint(NamedTuple):
    """The whole state of a group of runs, as one pytree. Every array has a first axis of runs."""

    state: State
    done: np.ndarray  # how many epochs are finished
    best_epoch: np.ndarray  # from 1; 0 while no epoch has given finite numbers
    best_value: np.ndarray
    curves: dict[str, np.ndarray]  # "loss", and "val" and "test" tau, by epoch


def _named(checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(checkpoint)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    return np.frombuffer(digest_by_name(arrays).encode(), np.uint8)


def save(checkpoint: Checkpoint, paths: Sequence[Path | None]) -> None:
    """Give each run a file of its own, so that it can resume in any group, on any devices."""
    for number, path in enumerate(paths):
        if path is not None:
            arrays = {name: np.asarray(x[number]) for name, x in _named(checkpoint).items()}
            folders.write_arrays(path, arrays | {_DIGEST: _digest(arrays)})


def restored(fresh: Checkpoint, paths: Sequence[Path | None]) -> Checkpoint:
    """Return `fresh`, which is on the host, with the runs that have a file taken from it."""
    checkpoint = jax.tree.map(np.array, fresh)
    wanted = _named(checkpoint)
    for number, path in enumerate(paths):
        if path is not None and path.exists():
            for name, array in _read(path, wanted).items():
                wanted[name][number] = array
    return checkpoint


def _read(path: Path, wanted: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    remedy = "delete it to train that fold from its first epoch"
    with folders.readable(path, remedy):
        arrays = folders.read_arrays(path, remedy)
        if not np.array_equal(arrays.pop(_DIGEST), _digest(arrays)):
            raise ValueError("it does not match its hash")
        if {k: x.shape for k, x in arrays.items()} != {k: x.shape[1:] for k, x in wanted.items()}:
            raise ValueError("it does not fit this run's model")
    return arrays
