"""Features, references and baselines, against plain versions."""

import zipfile

import numpy as np
import pytest
from scipy.optimize import minimize

from jaxsum import InputError, metrics, query
from jaxsum.query.features import shot_features
from jaxsum.query.logistic import fit_logistic
from jaxsum.query.quasi import group_sparse_code
from jaxsum.query.references import Annotated, make_task
from jaxsum.query.submod import Objectives


def test_a_lone_concept_keeps_its_scores():
    scores = np.array([[0.1], [0.9], [0.4]])
    np.testing.assert_allclose(shot_features(query.Shots("v", scores))[:, :1], scores)


def test_context_is_the_mean_correlation_with_neighbours():
    x, ids = np.random.default_rng(0).normal(size=(20, 7)), np.arange(20) // 3
    correlation, distance = np.corrcoef(x), abs(np.arange(20)[:, None] - np.arange(20))
    windows = [(distance > 0) & (distance <= size // 2) for size in range(5, 16, 2)]
    frames = np.stack([correlation.mean(axis=1, where=near) for near in windows], axis=1)
    shots = np.array([frames[ids == shot].mean(axis=0) for shot in range(7)])
    expected = shots / np.linalg.norm(shots, axis=1, keepdims=True)
    np.testing.assert_allclose(query.context_features(x, ids), expected, atol=1e-5)
    assert not query.context_features(np.ones((1, 3))).any()


def test_simulated_detectors_have_the_stated_strength_and_noise():
    dataset = query.simulate_detectors(query.sample_dataset(2, 4000))
    video = dataset.videos[0]
    noise = np.log(video.scores / (1 - video.scores)) - 1.5 * (video.tags - 0.5)
    assert dataset.simulated and abs(noise.mean()) < 0.02 and abs(noise.std() - 1) < 0.02
    assert abs(noise[video.tags].mean()) < 0.05


def test_an_unknown_concept_gets_the_nearest_names(tiny):
    with pytest.raises(InputError, match="unknown concept 'flower'; the nearest are flowers, "):
        tiny.concepts.query("car, flower")


def test_patient_and_impatient_users():
    tags = np.array([[1, 0, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1], [1, 1, 0, 0]])
    video = query.Shots("v", tags=tags, summaries=[[1, 4], [1, 4]])
    source = Annotated(video, query.Lexicon("abcd"))
    patient, impatient = (
        make_task(source, k, range(2, 3), None, 0) for k in ("patient", "impatient")
    )
    assert len(patient.queries) == 6 and impatient.queries == [(0, 1), (0, 2), (1, 2)]
    assert patient.reference((2, 3)).tolist() == [False, True, False, True, True]
    assert impatient.reference((0, 1)).tolist() == [False, True, False, False, True]
    samples = [make_task(source, "patient", range(2, 3), 3, seed).queries for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2] and len(set(samples[0])) == 3


def test_submod_picks_as_the_plain_greedy_search_does(tiny):
    objectives, weights, picks = (
        Objectives(tiny.videos[0], (2, 4), 8),
        np.array([0.2, 0.5, 0.3]),
        [],
    )
    for _ in range(8):
        rest = (shot for shot in range(120) if shot not in picks)
        picks.append(max(rest, key=lambda shot: weights @ objectives.values([*picks, shot])))
    assert objectives.maximize(weights).tolist() == picks


def test_the_group_sparse_code_meets_the_conditions_for_a_minimum():
    x, atoms = np.split(np.random.default_rng(0).normal(size=(12, 9)).astype(np.float32) / 3, [4])
    code = np.asarray(group_sparse_code(x, atoms, 0.6, 500))
    slope, lengths = (x - code @ atoms) @ atoms.T, np.linalg.norm(code, axis=0)
    used = lengths > 0
    assert used.any() and not used.all() and (np.linalg.norm(slope[:, ~used], axis=0) <= 0.6).all()
    np.testing.assert_allclose(slope[:, used], 0.6 * code[:, used] / lengths[used], atol=1e-3)


def test_logistic_regression_matches_scipy():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3))
    y = x @ [4, -2, 0] + rng.logistic(size=500) > 5

    def loss(w):
        z = x @ w[:3] + w[3]
        return (np.logaddexp(0, z) - y * z).sum() + w[:3] @ w[:3]

    np.testing.assert_allclose(fit_logistic(x, y, 2.0), minimize(loss, np.zeros(4)).x, atol=5e-3)


def test_f1_gives_the_known_answers(ute, real_data):
    archive, users, whole = zipfile.ZipFile(real_data / "qfvs" / "ute.zip"), [], []

    def f1(video, name, asked):
        shots = np.array(archive.read(name).split(), int) - 1
        return metrics.tag_match(video.tags[shots], video.tags[video.references[asked]]).f

    for video in ute.videos:
        names = [n for n in archive.namelist() if f"User_Summaries/{video.key}/" in n]
        asked = [ute.concepts.query(name.split("/")[-1].split("_")[:2]) for name in names]
        users.append(np.mean([f1(video, *own) for own in zip(names, asked, strict=True)]))
        whole.append(
            np.mean([f1(video, f"Global_Summaries/{video.key}/oracle.txt", q) for q in asked])
        )
    uniform = query.train_query(ute, methods="uniform").summary()["methods"]["uniform"]
    found = np.mean(users), np.mean(whole), uniform["f1"]
    assert found == pytest.approx((0.7483, 0.6475, 0.5131), abs=5e-5)
    assert uniform["hitting_recall"] == pytest.approx(0.024, abs=1e-3)
    assert [len(video) for video in ute.videos] == [2783, 3692, 2152, 3588]


def test_tags_are_not_rounded_and_keys_become_text():
    with pytest.raises(InputError, match="a: tags must be 0 or 1"):
        query.Shots("a", tags=np.array([[0.1, 0.9]]))
    video = query.Shots(7, tags=[[0.0, 1.0]])
    assert (video.key, video.tags.tolist()) == ("7", [[False, True]])
