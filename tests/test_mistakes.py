"""What researchers pass by mistake to the array functions gives the right answer, or a message."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsum
from jaxsum import InputError, data, metrics, models, perturb, query, shots

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X, SCORES, LABELS = RNG.normal(size=(12, 8)), RNG.random(12), RNG.random(12)
TEXT = metrics.Sentences.of(["a b", "c d", "e f", "g h"])
CUTS, PICKS = [[0, 4], [5, 9]], [0, 3, 6]
video = partial(query.Shots, "v", np.eye(4))


@pytest.mark.parametrize("dtype", [int, np.uint8, float])
def test_masks_of_numbers_act_as_booleans(dtype):
    model, where = models.PGLSum(16), np.arange(12) < 9
    for function in (
        partial(perturb.any_shot, KEY, np.arange(12) // 2),
        partial(jax.jit(model.apply), jax.jit(model.init)(KEY, X), X),
        partial(models.dpp_loss, SCORES, LABELS, features=X),
        partial(jaxsum.mean_squared_error, SCORES, LABELS),
    ):
        np.testing.assert_array_equal(function(where=where.astype(dtype)), function(where=where))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: metrics.hitting_recall([3, 7, 9], [1, 2, 4]), "must be a mask"),
        (lambda: metrics.f_score(SCORES, SCORES > 0.5), "must be a mask"),
        (lambda: metrics.f_score([1], [1, 0, 1]), "same items"),
        (lambda: metrics.f_score([[1], [0]], [[1], [0]]), "same items"),
        (lambda: metrics.f_score([1, 0], [[1], [0]], where=[1, 1]), "same items"),
        (lambda: metrics.kendall_tau([4, 1, 2], [1, 2, 3], where=np.arange(3)), "must be a mask"),
        (lambda: perturb.flip(KEY, np.zeros(4, int), where=jnp.arange(4)), "must be a mask"),
        (lambda: metrics.levenshtein_similarity([0, 2, 1], where=[1, 2]), "must be a mask"),
        (lambda: metrics.levenshtein_similarity([0, 2, 1], where=[1]), "where has shape"),
        (lambda: metrics.tag_match([["car"]], [["dog"]]), "must be a mask"),
        (lambda: metrics.tag_match([1, 0], [0, 1]), "shots, concepts"),
        (lambda: metrics.rouge_su([1, 0, 0], [0, 1, 1]), "two strings"),
        (lambda: metrics.rouge_su(["a car"], ["a dog"]), "two strings"),
        (lambda: metrics.oracle_summary(TEXT, [[False, False, True, True]]), "flatnonzero"),
        (lambda: metrics.oracle_summary(["a b"], [[0]]), "Sentences.of"),
        (lambda: metrics.levenshtein_similarity([1, 2, 3]), "one permutation"),
        (lambda: video(references={(0,): [0, 0, 1, 1]}), "flatnonzero"),
        (lambda: video(summaries=[0, 2]), "flat list"),
        (lambda: video(references={(0, 1): [1], (1, 0): [2]}), "two references"),
        (lambda: shots.knapsack([1, 1], [1.9, 1.9], 3), "whole numbers"),
        (lambda: shots.knapsack([1, 1, 1], [1, 1], 3), "each of 2 weights"),
        (lambda: shots.knapsack_summary([1, 2, 3], PICKS, [[0, 5], [5, 10]]), "just after"),
        (lambda: shots.knapsack_summary([1, np.nan, 3], PICKS, CUTS), "finite score"),
        (lambda: shots.knapsack_summary([1, 2, 3], PICKS, CUTS, 15), "from 0 to 1"),
        (lambda: shots.steps_to_shots(PICKS, CUTS[::-1]), "in order"),
        (lambda: models.dpp_loss(SCORES[:, None], LABELS, features=X), "one score"),
        (lambda: jaxsum.mean_squared_error(SCORES[:, None], LABELS), "scores have shape"),
        (lambda: models.MLP(8, precision="fp32").init(KEY, X), "precision must be"),
        (lambda: models.PGLSum(20).init(KEY, X), "multiple of 16"),
        (lambda: perturb.flip(KEY, np.zeros((2, 9), int), where=[[9], [5]]), "over 9 steps"),
    ],
)
def test_other_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_path_serves_as_a_dataset(small, tmp_path):
    data.save_dataset(small, path := tmp_path / "a.h5")
    assert data.k_fold(path) == data.k_fold(small)
    assert "video_1" in small and small["video_1"] in small and "video_0" not in small


def test_simulated_detectors_keep_a_given_context():
    context = RNG.random((4, 6)).astype(np.float32)
    dataset = query.QueryDataset([query.Shots("v", None, context, np.eye(4))], list("abcd"))
    np.testing.assert_equal(query.simulate_detectors(dataset).videos[0].context, context)


def test_unusual_but_clear_arguments_are_taken():
    assert metrics.f_score(jnp.array([1, 0, 1], jnp.bfloat16), [1, 0, 1]) == 1
    where = np.array([[1, 1, 0], [0, 0, 1]], bool)
    errors = jaxsum.mean_squared_error(jnp.arange(3.0), 1.0, where=where)
    np.testing.assert_array_equal(errors, [0.5, 1])
