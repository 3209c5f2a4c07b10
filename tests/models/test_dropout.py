import jax
import jax.numpy as jnp
import numpy as np

from jaxsum.models.dropout import dropout


def test_masks_are_fair_and_independent():
    keys = jax.random.split(jax.random.key(0), 4)
    out = np.asarray(jax.vmap(lambda key: dropout(key, jnp.ones((4, 100, 256))))(keys))
    assert set(np.unique(out)) == {0, 2}
    signs = out - 1
    limit = 4.5 / signs.size**0.5
    assert abs(signs.mean()) < limit
    # Across keys, heads, rows within and between words, and columns.
    for axis, shift in [(0, 1), (1, 1), (2, 1), (2, 16), (2, 32), (3, 1), (3, 128)]:
        assert abs((signs * np.roll(signs, shift, axis)).mean()) < limit
    assert len(np.unique(signs.reshape(-1, 256), axis=0)) == 1600
