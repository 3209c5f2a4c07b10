import warnings

import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxsum.metrics import kendall_tau, spearman_rho

both = pytest.mark.parametrize(
    ("ours", "theirs"),
    [(kendall_tau, scipy.stats.kendalltau), (spearman_rho, scipy.stats.spearmanr)],
)
values = st.sampled_from([-np.inf, -1.0, -0.0, 0.0, 1.0, 1 + 1e-12, 3.0, 1e300, np.inf])


@both
@pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning")
@given(st.lists(st.tuples(values, values, st.booleans()), min_size=1, max_size=30))
def test_matches_scipy_with_ties_and_masks(ours, theirs, rows):
    a, b, where = map(np.array, zip(*rows, strict=True))
    expected = theirs(a[where], b[where])[0] if where.sum() > 1 else np.nan
    with warnings.catch_warnings(action="error"):
        result = ours(np.where(where, a, np.nan), b, where=where)
    np.testing.assert_allclose(result, expected, atol=1e-6)


@both
@pytest.mark.parametrize("size", [37, 2048, 2049, 70_000])
def test_matches_scipy_under_jit_and_vmap(ours, theirs, size):
    rng = np.random.default_rng(size)
    levels = np.array([[2], [5], [size], [size]])
    a = rng.integers(0, levels, (4, size)).astype(np.float32)
    b = (a + rng.integers(0, levels[[1, 0, 3, 0]], (4, size))).astype(np.int32) + 2**30
    where = rng.random((4, size)) < np.array([[0.5], [0.9], [1], [0.7]])
    results = jax.jit(jax.vmap(lambda a, b, w: ours(a, b, where=w)))(
        np.where(where, a, np.nan), b, where
    )
    expected = [theirs(x[w], y[w])[0] for x, y, w in zip(a, b, where, strict=True)]
    np.testing.assert_allclose(results, expected, atol=1e-5)


@both
@pytest.mark.parametrize(("size", "xp"), [(20, np), (3000, np), (3000, jax.numpy)])
@pytest.mark.filterwarnings("error")
def test_broadcasts_and_is_nan_only_where_undefined(ours, theirs, size, xp):
    a, b = np.random.default_rng(0).random((2, size), np.float32)
    rows = xp.stack([b, np.ones(size), np.r_[np.nan, b[1:]], np.r_[np.nan, b[1:]], b])
    results = ours(a, rows, where=np.arange(size) >= np.c_[[0, 0, 0, 1, size]])
    expected = [theirs(a, b)[0], np.nan, np.nan, theirs(a[1:], b[1:])[0], np.nan]
    np.testing.assert_allclose(results, expected, atol=1e-6)


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="3 values with 2"):
        kendall_tau([1, 2, 3], [1, 2])


def test_known_answers_at_the_picks(tvsum):
    taus = [np.mean(kendall_tau(video.gtscore, video.user_scores)) for video in tvsum]
    assert np.mean(taus) == pytest.approx(0.3782, abs=1e-4)


def pairwise(rows):
    first, second = np.triu_indices(len(rows), 1)
    return [np.mean(f(rows[first], rows[second])) for f in (kendall_tau, spearman_rho)]


def test_known_answer_on_every_summe_frame(summe):
    means = np.mean([pairwise(video.user_summary) for video in summe], axis=0)
    np.testing.assert_allclose(means, [0.2115, 0.2115], atol=1e-4)


@pytest.mark.parametrize("ours", [kendall_tau, spearman_rho])
def test_subnormal_scores_do_not_tie(ours):
    assert ours(np.float32([0, 1e-44, 1e-41, 1e-39, 1]), np.arange(5)) == pytest.approx(1)
