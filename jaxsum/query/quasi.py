"""Quasi: online summaries by group sparse coding (Zhao and Xing, 2014). It ignores the query.

Each segment is coded with a dictionary of the latest picks, under a penalty that makes its shots
share atoms. While a shot is reconstructed badly, the worst is picked and joins the dictionary.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxsum import machine
from jaxsum.arrays import padded_size, unit_rows
from jaxsum.dpp.kernels import matmul
from jaxsum.query.dataset import Query, Shots
from jaxsum.query.features import detector_scores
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
def _scan(x: Array, atoms: Array, threshold: Array) -> Array:
    """Return each shot's error: when it was picked, or else after its segment's picks."""

    def advance(dictionary: tuple, own: Array) -> tuple[tuple, Array]:
        def try_pick(state: tuple) -> tuple:
            (atoms, count), errors, picked, _ = state
            code = group_sparse_code(own, atoms, _PENALTY, _STEPS)
            errors = jnp.where(picked, errors, ((own - matmul(code, atoms)) ** 2).sum(axis=1))
            worst = jnp.where(picked, -1, errors).argmax()
            new = (errors[worst] > threshold) & ~picked[worst]
            atoms = atoms.at[jnp.where(new, count % _ATOMS, _ATOMS)].set(own[worst], mode="drop")
            return (atoms, count + new), errors, picked.at[worst].set(True), new

        start: tuple = dictionary, jnp.zeros_like(own[:, 0]), jnp.zeros(_SEGMENT, bool), True
        return lax.while_loop(lambda state: state[-1], try_pick, start)[:2]

    return lax.scan(advance, (atoms, 0), x)[1].ravel()


def _errors(video: Shots, arrays: dict[str, np.ndarray], threshold: float) -> np.ndarray:
    x = unit_rows(detector_scores(video) - arrays["centre"])
    x = np.pad(x, [(0, padded_size(-(-len(x) // _SEGMENT)) * _SEGMENT - len(x)), (0, 0)])
    # Millions of tiny steps in turn: an accelerator would only wait for their launches.
    with machine.on_cpu():
        errors = _scan(x.reshape(-1, _SEGMENT, x.shape[1]), arrays["atoms"], threshold)
    return np.asarray(errors)[: len(video)]


class Quasi(Model):
    def pick(
        self, video: Shots, queries: Sequence[Query], lengths: Sequence[int] | None = None
    ) -> np.ndarray:
        threshold = float(self.arrays["threshold"])
        errors = _errors(video, self.arrays, threshold)
        counts = [(errors > threshold).sum()] * len(queries) if lengths is None else lengths
        return np.argsort(np.argsort(-errors, stable=True)) < np.reshape(counts, (-1, 1, 1))


def learn(tasks: Sequence[Task], seed: int) -> dict[str, np.ndarray]:
    """Find the threshold at which summaries are as long as the references, on average."""
    tasks = few(tasks, 64)
    scores = np.concatenate([detector_scores(task.video) for task in tasks])
    # An empty dictionary would make every video's first shots look new.
    atoms = scores[np.random.default_rng(seed).integers(len(scores), size=_ATOMS)]
    arrays = {"centre": scores.mean(axis=0), "atoms": unit_rows(atoms - scores.mean(axis=0))}
    wanted, low, high = sum(task.lengths().mean() for task in tasks), 0.0, 1.0
    for _ in range(10):
        middle = (low + high) / 2
        count = sum((_errors(task.video, arrays, middle) > middle).sum() for task in tasks)
        low, high = (middle, high) if count > wanted else (low, middle)
    return arrays | {"threshold": np.array((low + high) / 2)}
