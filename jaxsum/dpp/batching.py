"""Running a function of one kernel over batch axes, in pieces that suit the device."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsum.dpp.kernels import Kernel

# A CPU's chunk must fit its cache. An accelerator's must keep it busy, yet fit its memory.
_ACCELERATOR_CHUNKS = 256


def _item_axes(kernel: Kernel | list[Kernel], vectors: tuple[Array, ...]) -> list[int]:
    """Return how many last axes of each leaf are not batch axes."""
    kernels = kernel if isinstance(kernel, list) else [kernel]
    return [k for L in kernels for k in (2, 1)[: len(jax.tree.leaves(L))]] + [1] * len(vectors)


def batch_shape(kernel: Kernel | list[Kernel], *vectors: Array) -> tuple[int, ...]:
    leaves = zip(jax.tree.leaves((kernel, vectors)), _item_axes(kernel, vectors), strict=True)
    return jnp.broadcast_shapes(*(x.shape[:-axes] for x, axes in leaves))


def map_kernels(
    function: Callable, kernel: Kernel | list[Kernel], *vectors: Array, chunk: float | None = None
) -> Any:
    """Apply a function of one kernel (or list), and of vectors that go with it, over batch axes.

    `chunk` is how many kernels' work fits in a CPU's cache, which may be less than one.
    """
    batch = batch_shape(kernel, *vectors)
    if not batch:
        return function(kernel, *vectors)
    leaves, tree = jax.tree.flatten((kernel, *vectors))
    cores = [x.shape[-k:] for x, k in zip(leaves, _item_axes(kernel, vectors), strict=True)]
    flat = [
        jnp.broadcast_to(x, batch + core).reshape(math.prod(batch), *core)
        for x, core in zip(leaves, cores, strict=True)
    ]
    results = map_in_chunks(lambda parts: function(*jax.tree.unflatten(tree, parts)), flat, chunk)
    return jax.tree.map(lambda x: x.reshape(batch + x.shape[1:]), results)


def map_in_chunks(function: Callable, xs: Any, chunk: float | None) -> Any:
    count, on_cpu = len(jax.tree.leaves(xs)[0]), jax.default_backend() == "cpu"
    most = count if chunk is None else max(1, int(chunk * (1 if on_cpu else _ACCELERATOR_CHUNKS)))
    if count <= most:
        return jax.vmap(function)(xs)
    # A chunk that divides the count needs no second program for the remainder.
    size = next((size for size in range(most, most // 2, -1) if count % size == 0), most)
    return jax.lax.map(function, xs, batch_size=size if size > 1 else None)
