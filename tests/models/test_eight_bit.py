import jax
import numpy as np
import pytest

from jaxsum.models.eight_bit import linear, quantize

product = jax.jit(lambda x, weight: linear(x, quantize(weight)))


def errors(x, weight):
    """Each row's error, as a share of its length."""
    exact = x.astype(float) @ weight.T
    return np.linalg.norm(product(x, weight) - exact, axis=1) / np.linalg.norm(exact, axis=1)


@pytest.mark.parametrize("width", [7, 48, 256])
def test_rows_of_any_size_match_numpy(width):
    random = np.random.default_rng(width)
    x = random.normal(size=(24, width)) * np.logspace(-6, 6, 24)[:, None]
    weight = random.normal(size=(40, width))
    assert errors(x.astype("f4"), weight.astype("f4")).max() < 0.02


def test_a_large_channel_leaves_room_for_the_others():
    random = np.random.default_rng(0)
    x, weight = (random.normal(size=(rows, 256)).astype("f4") for rows in (24, 40))
    # On 127 levels up to 100, the other channels would be off by 23%.
    x[:, 5], weight[:, 5] = 100, 0
    assert errors(x, weight).mean() < 0.07


def test_zeros_stay_zeros():
    assert not product(np.zeros((24, 256), "f4"), np.zeros((40, 256), "f4")).any()
