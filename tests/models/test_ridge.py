"""The pieces of the closed-form models, against direct answers."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxsum.models import ridge, steps, views


def videos(lengths, width):
    rng = np.random.default_rng(0)
    return [rng.normal(size=(n, width)).astype(np.float32) for n in lengths]


def solved(designs, targets, penalty):
    equations = ridge.normal_equations(designs, targets)
    return np.asarray(ridge.solve_ridge(equations, np.array([penalty])))[:, 0]


def test_ridge_is_least_squares_with_a_prior_and_videos_counting_alike():
    designs = videos([1, 30, 1500], 6)
    targets = [np.sin(x).sum(axis=1) for x in designs]
    x, y = (np.concatenate([a / len(a) ** 0.5 for a in side]) for side in (designs, targets))
    prior = np.sqrt(0.1 * (x * x).sum()) * np.eye(6)
    expected = np.linalg.lstsq(np.r_[x, prior], np.r_[y, np.zeros(6)])[0]
    np.testing.assert_allclose(solved(designs, targets, 0.1), expected, rtol=1e-4)
    assert not solved([0 * x for x in designs], targets, 0.1).any()


def test_narrowing_loses_nothing_while_the_rows_are_few(monkeypatch):
    designs, rng = videos([5, 7], 40), np.random.default_rng(1)
    targets = [x[:, 0] for x in designs]
    assert ridge.narrowing(designs, rng) is None
    monkeypatch.setattr(ridge, "MAX_RANK", 16)
    basis = ridge.narrowing(designs, rng)
    narrow = basis @ solved([x @ basis for x in designs], targets, 0.1)
    np.testing.assert_allclose(narrow, solved(designs, targets, 0.1), atol=1e-5)
    assert ridge.narrowing(videos([99], 40), rng).shape == (40, 16)


def test_with_every_step_a_landmark_the_content_view_is_kernel_ridge():
    viewer, features = views.Rich(), videos([6, 6, 6], 12)
    described = [viewer.describe(x) for x in features]
    context = viewer.context(described, np.random.default_rng(0))
    basis = viewer.bases(context)["content"]
    designs = [viewer.see(video, context).views["content"] @ basis for video in described]
    targets = [x[:, 0] - x[:, 0].mean() for x in features]

    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    roots = unit(np.sign(features) * np.sqrt(np.abs(features))).astype(float)
    roots -= roots.mean(axis=(0, 1))
    rows = unit(roots)
    denoised = unit(np.exp(4 * rows @ rows.mT) @ rows).reshape(18, -1)
    points = np.c_[denoised, unit(roots.mean(axis=1)).repeat(6, axis=0)]
    centring = np.kron(np.eye(3), np.eye(6) - 1 / 6)
    kernel = centring @ np.exp(-0.75 * cdist(points, points, "sqeuclidean")) @ centring
    dual = np.linalg.solve(kernel + 0.1 * kernel.trace() * np.eye(18), np.concatenate(targets))
    ours = np.concatenate(designs) @ solved(designs, targets, 0.1)
    np.testing.assert_allclose(ours, kernel @ dual, atol=1e-4)


def test_a_long_video_meets_a_bounded_number_of_steps():
    kinds = np.arange(5000) // 700 % 2
    likeness = steps.Likeness(np.eye(2, dtype=np.float32)[kinds])
    assert likeness.cosines.shape == (5000, steps.MAX_ANCHORS)
    np.testing.assert_allclose(likeness.average(kinds[:, None], 30)[:, 0], kinds, atol=1e-5)


@pytest.mark.parametrize("viewer", [views.Linear(), views.Rich()])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_views_ignore_the_features_scale(viewer, scale):
    described = [viewer.describe(x) for x in videos([20, 9], 5)]
    context = viewer.context(described, np.random.default_rng(0))
    scaled = viewer.see(viewer.describe(videos([20], 5)[0] * scale), context)
    for name, rows in viewer.see(described[0], context).views.items():
        np.testing.assert_allclose(scaled.views[name], rows, atol=1e-4)
