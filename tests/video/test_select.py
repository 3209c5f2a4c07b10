import numpy as np
import pytest

from jaxsum.dpp import LowRank
from jaxsum.video.features import Features
from jaxsum.video.pieces import Pieces, cut_pieces
from jaxsum.video.select import Learned, select


def even_pieces(count, seconds=2.0):
    start = seconds * np.arange(count)
    return Pieces(np.arange(count), start, start + seconds, np.full(count, seconds))


def scene_features(scenes, seed=0):
    random = np.random.default_rng(seed)
    centres = 1 + random.normal(size=(scenes.max() + 1, 32))
    return centres[scenes] + 0.15 * random.normal(size=(len(scenes), 32))


@pytest.mark.parametrize("seed", range(5))
def test_every_scene_appears_though_one_keeps_returning(seed):
    scenes = np.repeat([0, 1, 0, 2, 0, 3, 0, 4], [30, 5, 30, 8, 30, 4, 30, 6])
    chosen = select(scene_features(scenes, seed), even_pieces(143), 12, np.zeros((143, 0)))
    assert set(scenes[chosen]) == set(range(5)) and chosen.sum() == 6


def test_picks_spread_over_a_video_that_never_changes():
    chosen = select(np.ones((120, 32)), even_pieces(120), 12, np.zeros((120, 0)))
    assert np.histogram(np.flatnonzero(chosen), 3, (0, 120))[0].min() >= 1


def test_a_rare_concept_is_shown_and_context_keeps_a_third():
    scenes = np.repeat([0, 1, 2, 3], [60, 1, 30, 30])
    scores = np.c_[0.99 * (scenes == 0), 0.55 * (scenes == 1)]
    chosen = select(scene_features(scenes), even_pieces(121), 18.5, scores)
    counts = np.bincount(scenes[chosen])
    assert counts[:2].tolist() == [5, 1] and counts[2:].sum() == 3 and counts.min() >= 1


def test_a_query_that_matches_everything_takes_the_whole_budget():
    chosen = select(scene_features(np.arange(40) // 10), even_pieces(40), 20, np.ones((40, 1)))
    assert chosen.sum() == 10


def test_importance_and_learned_kernels_decide():
    features, none = scene_features(np.arange(40)), np.zeros((40, 0))
    liked = np.isin(np.arange(40), [3, 4, 22, 39])
    assert (
        select(features, even_pieces(40), 8, none, importance=0.4 + 0.01 * liked) == liked
    ).all()
    kernel = LowRank(np.eye(40)[:, liked], np.array(1e-3))
    learned = Learned(LowRank(np.zeros((40, 4))), kernel, 10)
    assert (select(features, even_pieces(40), 8, none, learned=learned) == liked).all()


@pytest.mark.parametrize("seed", range(40))
def test_never_empty_and_never_over_budget(seed):
    random = np.random.default_rng(seed)
    gaps = random.choice([0.04, 0.1, 0.7, 9], random.integers(1, 300), p=[0.6, 0.3, 0.08, 0.02])
    edges = np.r_[0, gaps.cumsum()]
    picks = np.unique(np.searchsorted(edges, np.arange(0, edges[-1], 0.5), "right") - 1)
    scenes = (random.random(len(picks)) < 0.2).cumsum()
    features = scene_features(scenes, seed)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    video = Features(features, picks, edges[:-1], edges[-1], len(picks), "")
    budget = edges[-1] * random.choice([0.01, 0.15, 0.5, 0.99, 1])

    pieces = cut_pieces(video, np.unique(scenes, return_index=True)[1], budget)
    assert (pieces.seconds > 0).all() and (pieces.end[:-1] <= pieces.start[1:]).all()
    scores = random.random((len(pieces), seed % 3)) ** 3
    chosen = select(pieces.means(features), pieces, budget, scores)
    assert 0 < pieces.seconds[chosen].sum() <= budget + 1e-8
    assert np.isin(pieces.start, edges).all()
    if budget == edges[-1]:
        assert pieces.seconds[chosen].sum() == pytest.approx(budget)
