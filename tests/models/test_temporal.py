import jax
import numpy as np
import pytest

from jaxsum.models.temporal import TemporalScorer, shifted

X = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
ORDER = np.random.default_rng(1).permutation(len(X))


def random_weights(model):
    """Weights that read order start at 0, which would hide their faults."""
    rng = np.random.default_rng(2)
    shapes = jax.eval_shape(model.init, jax.random.key(0), X)
    return jax.tree.map(lambda x: 0.2 * rng.normal(size=x.shape).astype(np.float32), shapes)


@pytest.mark.parametrize(("by", "expected"), [(1, [0, 1, 2]), (-2, [3, 0, 0]), (9, [0, 0, 0])])
def test_shifting_brings_in_zeros_and_never_padding(by, expected):
    assert shifted(np.array([[1], [2], [3], [7]]), by, 3)[:3, 0].tolist() == expected


@pytest.mark.parametrize("sees_order", [True, False])
def test_only_the_order_aware_model_notices_a_shuffle(sees_order):
    model = TemporalScorer(8, sees_order=sees_order)
    score, weights = jax.jit(model.apply), random_weights(model)
    same = np.allclose(score(weights, X)[ORDER], score(weights, X[ORDER]), atol=1e-6)
    assert same != sees_order


def test_it_starts_as_the_order_blind_model():
    def start(model):
        return jax.jit(model.init_with_output)(jax.random.key(0), X)[0]

    aware, blind = start(TemporalScorer(8)), start(TemporalScorer(8, sees_order=False))
    np.testing.assert_allclose(aware, blind, atol=1e-7)


def test_padding_changes_no_score_and_no_gradient():
    model = TemporalScorer(8)
    weights = random_weights(model)

    @jax.jit
    def results(x, where):
        return jax.value_and_grad(lambda w: (model.apply(w, x, where=where) ** 2).sum())(weights)

    padded = np.vstack([X[:11], np.full((29, 6), np.nan, np.float32)])
    alone, among = results(X[:11], np.ones(11, bool)), results(padded, np.arange(40) < 11)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), alone, among)
    for length in (0, 1):
        found = jax.tree.leaves(results(padded, np.arange(40) < length))
        assert all(np.isfinite(x).all() for x in found)
