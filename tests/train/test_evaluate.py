from dataclasses import replace

import numpy as np
import pytest
import scipy.stats

import jaxsum
from jaxsum.data import Dataset, Video
from jaxsum.data.recipes import recipe_for
from jaxsum.shots import knapsack_summary
from jaxsum.train.evaluate import baselines


@pytest.mark.parametrize("recipe", ["tvsum", "summe", "gtscore"])
def test_recipes_match_scipy(recipe):
    dataset = jaxsum.sample_dataset(1, (60, 60), 4)
    video, scores = dataset["video_1"], np.random.default_rng(0).random(60)
    rows = {
        "tvsum": video.user_scores,
        "summe": [video.user_summary.mean(axis=0)[::15]],
        "gtscore": [video.gtscore],
    }[recipe]
    chosen = knapsack_summary(scores, video.picks, video.change_points)
    overlaps = [2 * (chosen & row).sum() / (chosen.sum() + row.sum()) for row in video.user_summary]
    assert jaxsum.evaluate({"video_1": scores}, dataset, recipe)["videos"][
        "video_1"
    ] == pytest.approx(
        {
            "kendall": np.mean([scipy.stats.kendalltau(scores, row)[0] for row in rows]),
            "spearman": np.mean([scipy.stats.spearmanr(scores, row)[0] for row in rows]),
            "f_score": max(overlaps) if recipe == "summe" else np.mean(overlaps),
        },
        abs=1e-6,
    )


def test_constant_scores_are_chance_and_missing_labels_are_absent(small):
    flat = {video.key: np.ones(video.steps) for video in small}
    assert jaxsum.evaluate(flat, small)["kendall"] == 0
    summary = jaxsum.evaluate(flat, Dataset([Video(v.key, v.features) for v in small]))
    assert [summary[name] for name in ("kendall", "spearman", "f_score")] == [None] * 3


def test_an_empty_summary_gets_a_warning(small, caplog):
    video = replace(small["video_1"], user_summary=0 * small["video_1"].user_summary)
    jaxsum.evaluate({"video_1": np.linspace(0, 1, video.steps)}, Dataset([video]))
    assert "video_1: 'user_summary' chooses no frame" in caplog.text


def test_negative_scores_get_a_warning_about_their_f_score(small, caplog):
    scores = np.linspace(0, 1, small["video_1"].steps)
    jaxsum.evaluate({"video_1": scores}, small)
    assert not caplog.text
    assert jaxsum.evaluate({"video_1": scores - 2}, small)["f_score"] == 0
    assert "video_1: scores go below 0" in caplog.text


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ([1, 2], "has 3 steps, but scores of shape"),
        ([1, None, 2], "score 1 is not finite"),
        (["a"] * 3, "numbers"),
    ],
)
def test_bad_scores(scores, cause):
    with pytest.raises(jaxsum.InputError, match=f"dataset: v: .*{cause}"):
        jaxsum.evaluate({"v": scores}, Dataset([Video("v", gtscore=np.arange(3))]))


def test_known_human_agreement_on_tvsum(tvsum):
    rows = baselines(tvsum)
    assert rows["human_pairwise"]["kendall"] == pytest.approx(0.1774, abs=1e-4)
    assert rows["human_pairwise"]["spearman"] == pytest.approx(0.2042, abs=1e-4)
    assert rows["human_vs_rest"]["kendall"] == pytest.approx(0.3139, abs=1e-4)


def test_known_human_agreement_on_summe(summe):
    pairwise = baselines(summe)["human_pairwise"]
    assert [pairwise["kendall"], pairwise["spearman"]] == pytest.approx([0.2096] * 2, abs=1e-4)


def test_tvsum_without_user_scores_is_not_taken_for_summe(tvsum, summe):
    assert {recipe_for(video) for video in summe} == {"summe"}
    assert {recipe_for(replace(video, user_scores=None)) for video in tvsum} == {"gtscore"}
