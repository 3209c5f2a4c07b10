from itertools import product

import jax
import numpy as np
import pytest

from jaxsum.models import dpp_loss
from jaxsum.models.quality import logistic_loss, top_steps

loss_and_gradient = jax.jit(jax.value_and_grad(dpp_loss))


@pytest.fixture
def video():
    rng = np.random.default_rng(0)
    return rng.uniform(0.1, 0.9, 8), rng.random(8), rng.normal(size=(8, 3))


def test_the_loss_and_its_gradient_match_enumeration(video):
    scores, labels, features = video
    x = features - features.mean(axis=0)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    quality = np.sqrt(scores / (1 - scores))
    kernel = np.outer(quality, quality) * (x @ x.T + np.eye(8)) / 2
    subsets = np.array(list(product([False, True], repeat=8)))
    weights = np.array([np.linalg.det(kernel[s][:, s]) for s in subsets])
    top = labels >= np.sort(labels)[-2]
    expected = -np.log(np.linalg.det(kernel[top][:, top]) / weights.sum()) / 8
    slope = (weights @ subsets / weights.sum() - top) / (scores * (1 - scores)) / 8

    # Padding that holds NaN must change neither.
    scores, labels, features = (np.r_[a, np.nan * a[:2]] for a in video)
    loss, gradient = loss_and_gradient(scores, labels, features=features, where=np.arange(10) < 8)
    assert loss == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(gradient, np.r_[slope, 0, 0], atol=1e-4)


@pytest.mark.parametrize("steps", [0, 1, 10])
def test_repeated_steps_and_saturated_scores_stay_finite(steps):
    scores, where = np.arange(10.0) % 2, np.arange(10) < steps
    features = np.repeat([[1.0, 0, 0], [0, 1, 0]], 5, axis=0)
    loss, gradient = loss_and_gradient(scores, np.arange(10.0), features=features, where=where)
    assert np.isfinite([loss, *gradient]).all()


def test_without_diversity_it_is_the_logistic_loss(video):
    scores, labels, features = video
    plain = jax.jit(dpp_loss)(scores, labels, features=features, diversity=0.0)
    np.testing.assert_allclose(plain, jax.jit(logistic_loss)(scores, labels), rtol=1e-4)


def test_ties_with_the_top_are_in_and_a_background_is_out():
    def top(*labels):
        return np.flatnonzero(jax.jit(top_steps)(np.array(labels), np.ones(7, bool))).tolist()

    assert top(0.0, 3, 2, 2, 1, 0, 0) == [1, 2, 3]
    assert top(0.0, 3, 0, 0, 0, 0, 0) == [1]
    assert top(0.0, 2, 2, 5, 2, 2, 2) == [3]
    assert top(0.0, 2, 2, 2, 2, 2, 2) == [1, 2, 3, 4, 5, 6]
    assert top(*[0.5] * 7) == []


def test_a_still_video_has_independent_steps(video):
    scores, labels, features = video
    still = np.tile(features[0], (8, 1))
    where = np.arange(8) > 0
    loss = dpp_loss(scores, labels, features=still, where=where)
    np.testing.assert_allclose(loss, logistic_loss(scores, labels, where=where), atol=1e-5)
