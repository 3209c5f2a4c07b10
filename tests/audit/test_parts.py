import numpy as np
import pytest
from scipy import stats

import jaxsum
from jaxsum.data import Video
from jaxsum.train.audit import controls, inputs, orders, verdict
from jaxsum.train.schedule import Schedule


def test_the_interval_is_scipys_paired_bootstrap():
    rng = np.random.default_rng(0)
    second = rng.normal(size=40)
    first = second + rng.exponential(0.1, size=40)
    expected = stats.bootstrap(
        (first, second),
        lambda a, b, axis: (a - b).mean(axis),
        paired=True,
        method="percentile",
        random_state=rng,
    )
    found = verdict.contrast(first, second, seed=0)
    assert found["effect"] == pytest.approx(first.mean() - second.mean())
    assert found["interval"] == pytest.approx(list(expected.confidence_interval), abs=0.003)


@pytest.mark.parametrize(
    ("effect", "low", "high", "answer"),
    [
        (0.021, 0.001, 0.04, True),
        (0.05, 0.0, 0.1, None),
        (0.02, 0.01, 0.03, None),
        (0.0, -0.02, 0.02, None),
        (0.015, 0.011, 0.019, False),
        (-0.1, -0.2, -0.05, False),
    ],
)
def test_the_rule_at_its_edges(effect, low, high, answer):
    assert verdict.decide(effect, low, high) is answer


def test_look_alikes_average_a_scene_wherever_its_steps_lie(monkeypatch):
    rng = np.random.default_rng(0)
    clean = np.repeat(rng.normal(size=(10, 64)), 6, axis=0)
    x = (clean + 0.4 * rng.normal(size=clean.shape)).astype(np.float32)
    means, order = inputs.look_alikes(x), rng.permutation(len(x))
    assert np.var(means - clean) < np.var(x - clean) / 4
    monkeypatch.setattr(inputs, "_CHUNK", 7)
    np.testing.assert_allclose(inputs.look_alikes(x[order]), means[order], atol=1e-4)


@pytest.mark.parametrize("features", [[[1, 2]], [[3, 3]] * 4, [[3e38, 0], [-3e38, 1e-30]]])
def test_odd_features_give_finite_inputs(features):
    assert np.isfinite(inputs.model_inputs(jaxsum.data.Dataset([Video("a", features)]))).all()


def test_orders_stay_within_videos_and_reach_the_batches(small):
    lengths = np.array([video.steps for video in small])
    owner = np.repeat(np.arange(len(small)), lengths)
    draws = [orders.draw_rows(small, "shuffled", 0, draw) for draw in range(3)]
    flipped = orders.draw_rows(small, "flip", 0, 0)
    assert flipped[: lengths[0]].tolist() == list(reversed(range(lengths[0])))
    for rows in (*draws, flipped):
        assert sorted(rows) == list(range(len(owner))) and (owner[rows] == owner).all()
    assert (draws[1] != draws[2]).mean() > 0.8

    schedule, first = (
        orders.Reordered(Schedule(lengths), draws[0], draws.__getitem__),
        [np.array([0])],
    )
    for blocks, rows in (
        (schedule.scoring(first), draws[0]),
        (schedule.training(first, [(0,)], 2), draws[2]),
    ):
        assert (next(blocks).batches.rows[0, 0, 0, : lengths[0]] == rows[: lengths[0]]).all()


def test_smoothed_taus_match_a_plain_weighted_mean(small):
    video = small["video_1"]
    scores = np.random.default_rng(0).random(video.steps)
    weights = np.exp(-(np.arange(-4, 5) ** 2) / 2)
    smooth = np.convolve(np.pad(scores, 4, "symmetric"), weights, "valid")
    found = dict(zip(controls.WIDTHS, controls.smoothed_taus(video, scores, "auto"), strict=True))
    for width, values in ((0, scores), (1, smooth)):
        expected = np.nanmean([stats.kendalltau(values, row)[0] for row in video.user_scores])
        assert found[width] == pytest.approx(expected, abs=1e-6)


def test_a_steady_gain_beats_a_lucky_one():
    assert controls.best_width(np.array([[0, 0.05, 0.6], [0, 0.04, -0.3], [0, 0.06, 0]])) == 1
    assert controls.best_width(np.zeros((2, 3))) == 0


def test_the_profile_weighs_short_and_long_videos_alike():
    videos = [Video("a", gtscore=[5, 1]), Video("b", gtscore=np.arange(400) < 100)]
    assert controls.label_profile(videos) == pytest.approx([1] * 5 + [0.5] * 5 + [0] * 10)
