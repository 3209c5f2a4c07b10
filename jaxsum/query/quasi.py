"""Quasi: online summaries by group sparse coding (Zhao and Xing, 2014). It ignores the query.

Each segment is coded with a dictionary of the latest picks, under a penalty that makes its shots
share atoms. Shots that this reconstructs badly are picked, and join the dictionary.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxsum.dpp.kernels import matmul
from jaxsum.query.dataset import Query, Shots
from jaxsum.query.features import detector_scores, padded_size, unit_rows
from jaxsum.query.model import Model
from jaxsum.query.references import Task, few

_SEGMENT, _ATOMS, _PENALTY, _STEPS = 10, 32, 0.15, 30


def group_sparse_code(x: Array, atoms: Array, penalty: float, steps: int) -> Array:
    """Minimise ½‖x - A·atoms‖² + penalty · Σ‖columns of A‖ over A, by FISTA."""
    gram, target = matmul(atoms, atoms.T), matmul(x, atoms.T)
    rate = 1 / jnp.maximum(abs(gram).sum(axis=1).max(), 1)

    def advance(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        last, ahead = state
        moved = ahead + rate * (target - matmul(ahead, gram))
        lengths = jnp.maximum(jnp.linalg.norm(moved, axis=0), 1e-12)
        code = moved * jnp.maximum(1 - rate * penalty / lengths, 0)
        return code, code + step / (step + 3) * (code - last)

    return lax.fori_loop(0, steps, advance, (jnp.zeros_like(target),) * 2)[0]


@jax.jit
def _scan(x: Array, threshold: Array) -> Array:
    def advance(state: tuple, own: Array) -> tuple[tuple, Array]:
        atoms, count = state
        code = group_sparse_code(own, atoms, _PENALTY, _STEPS)
        errors = ((own - matmul(code, atoms)) ** 2).sum(axis=1)
        new = errors > threshold
        places = jnp.where(new, (count + jnp.cumsum(new)) % _ATOMS, _ATOMS)
        return (atoms.at[places].set(own, mode="drop"), count + new.sum()), errors

    return lax.scan(advance, (jnp.zeros((_ATOMS, x.shape[-1]), x.dtype), 0), x)[1].ravel()


def _errors(video: Shots, centre: np.ndarray, threshold: float) -> np.ndarray:
    x = unit_rows(detector_scores(video) - centre)
    x = np.pad(x, [(0, padded_size(-(-len(x) // _SEGMENT)) * _SEGMENT - len(x)), (0, 0)])
    return np.asarray(_scan(x.reshape(-1, _SEGMENT, x.shape[1]), threshold))[: len(video)]


class Quasi(Model):
    def pick(
        self, video: Shots, queries: Sequence[Query], lengths: Sequence[int] | None = None
    ) -> np.ndarray:
        threshold = float(self.arrays["threshold"])
        errors = _errors(video, self.arrays["centre"], threshold)
        counts = [(errors > threshold).sum()] * len(queries) if lengths is None else lengths
        return np.argsort(np.argsort(-errors, stable=True)) < np.reshape(counts, (-1, 1, 1))


def learn(tasks: Sequence[Task], seed: int) -> dict[str, np.ndarray]:
    """Find the threshold at which summaries are as long as the references, on average."""
    tasks = few(tasks, 64)
    centre = np.concatenate([detector_scores(task.video) for task in tasks]).mean(axis=0)
    wanted, low, high = sum(task.lengths().mean() for task in tasks), 0.0, 1.0
    for _ in range(10):
        middle = (low + high) / 2
        count = sum((_errors(task.video, centre, middle) > middle).sum() for task in tasks)
        low, high = (middle, high) if count > wanted else (low, middle)
    return {"centre": centre, "threshold": np.array((low + high) / 2)}
