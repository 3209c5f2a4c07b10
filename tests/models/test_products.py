from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsum.models.products import matmul


@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("mapped", [(0, 0), (0, None)])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 5, 1), (40, 1, 33), (96, 96, 8), (96, 8, 96), (64, 48, 80)]
)
def test_bfloat16_products_and_gradients_are_exact_on_small_integers(m, k, n, mapped, transpose_b):
    rng = np.random.default_rng(0)
    shapes = (3, m, k), (3,) * (mapped[1] == 0) + ((n, k) if transpose_b else (k, n)), (3, m, n)
    a, b, grad = (rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes)

    def results(product, a, b, grad):
        value, pull = jax.vjp(jax.vmap(product, mapped), a, b)
        return value, pull(grad)

    rounded = partial(matmul, precision="bfloat16", transpose_b=transpose_b)
    ours = jax.jit(results, static_argnums=0)(rounded, a, b, grad)
    expected = results(
        lambda a, b: jnp.matmul(a, b.T if transpose_b else b, precision="highest"), a, b, grad
    )
    jax.tree.map(np.testing.assert_array_equal, ours, expected)
