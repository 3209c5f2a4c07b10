"""`ridge` and `best`, through the public functions."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
import scipy.stats
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

import jaxsum
from jaxsum import InputError
from jaxsum.cli.app import main
from jaxsum.data import Dataset, Split, Video
from jaxsum.models import ridge, views
from jaxsum.train.candidates import MODELS

FORMAT1 = Path(__file__).parent / "format1"
KEYS = [f"video_{n}" for n in range(1, 11)]
SPLIT = Split(KEYS[:5], KEYS[7:])
both = pytest.mark.parametrize("model", ["ridge", "best"])
same = partial(jax.tree.map, np.testing.assert_array_equal)


@pytest.fixture(autouse=True)
def _few_landmarks(monkeypatch):
    """One number of landmarks for all folds, so that they share compiled programs."""
    monkeypatch.setattr(views, "LANDMARKS", 32)


def direct_ridge(train, video, candidate):
    def design(v):
        x = v.features / np.linalg.norm(v.features, axis=1, keepdims=True)
        return x - x.mean(axis=0)

    gram = sum(design(v).T @ design(v) / v.steps for v in train)
    ranks = [scipy.stats.zscore(scipy.stats.rankdata(v.gtscore)) for v in train]
    moment = sum(design(v).T @ y / v.steps for v, y in zip(train, ranks, strict=True))
    prior = candidate.penalty * gram.trace() / len(train) * np.eye(len(gram))
    scores = scipy.stats.zscore(design(video) @ np.linalg.solve(gram + prior, moment))
    return expit(gaussian_filter1d(scores, candidate.smoothing or 1e-9, mode="nearest"))


@pytest.mark.parametrize("given", [False, True])
def test_ridge_chooses_and_scores_as_a_direct_search_does(small, given):
    train = [small[key] for key in SPLIT.train]
    # Five training videos make the inner folds leave-one-out.
    judges = [small[key] for key in KEYS[5:7]] if given else train

    def held_out(candidate, references):
        taus = []
        for video in judges:
            scores = direct_ridge([v for v in train if v is not video], video, candidate)
            taus += [scipy.stats.kendalltau(scores, row)[0] for row in references(video)]
        return np.nanmean(taus)

    chosen = max(MODELS["ridge"].candidates, key=lambda c: held_out(c, lambda v: [v.gtscore]))
    split = replace(SPLIT, val=KEYS[5:7] if given else ())
    (fold,) = jaxsum.cross_validate("ridge", small, splits=split).runs
    assert fold.choices == chosen._asdict()
    assert fold.curves["val"] == pytest.approx(held_out(chosen, lambda v: v.user_scores), abs=1e-5)
    for key, scores in fold.scores.items():
        np.testing.assert_allclose(scores, direct_ridge(train, small[key], chosen), atol=1e-4)


@both
def test_test_videos_change_neither_weights_nor_choices(small, model):
    def altered(video):
        labels = {"gtscore": 1 - video.gtscore, "user_scores": 6 - video.user_scores}
        return replace(video, **labels, features=video.features + (video.key == KEYS[-1]))

    other = Dataset([altered(v) if v.key in SPLIT.test else v for v in small])
    before, after = (jaxsum.cross_validate(model, d, splits=SPLIT).runs[0] for d in (small, other))
    same(before.weights(), after.weights())
    assert before.choices == after.choices and before.curves["val"] == after.curves["val"]
    assert before.curves["test"] > 0.2 and after.curves["test"] < 0

    peeking = jaxsum.cross_validate(model, other, splits=SPLIT, select="test")
    assert peeking.optimistic and peeking.kendall > after.curves["test"]
    (fixed,) = jaxsum.cross_validate(model, other, splits=SPLIT, select="last").runs
    assert fixed.choices == MODELS[model].candidates[0]._asdict()


@both
def test_a_run_resumes_to_the_same_bytes_and_predicts(small, model, tmp_path):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    train, totals = partial(jaxsum.cross_validate, model, small, folds=2, repeats=1), []
    whole = train(out=tmp_path / "a")
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "b", progress=interrupt)
    train(out=tmp_path / "b", progress=lambda done, total: totals.append(total))
    assert totals == [1, 1]
    for path in (tmp_path / "a").glob("repeat*"):
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes()
    assert jaxsum.load_run(whole.folder).summary() == whole.summary()
    predicted = jaxsum.predict(whole.folder, small)
    assert jaxsum.evaluate(predicted, small)["kendall"] == pytest.approx(whole.kendall, abs=1e-6)
    bare = Dataset([Video("video", small["video_1"].features[:1])])
    assert jaxsum.predict(whole.folder, bare).scores["video"].tolist() == [0.5]


@both
@pytest.mark.parametrize("width", [1, 40])
def test_tiny_bare_and_constant_videos(model, width, monkeypatch):
    monkeypatch.setattr(ridge, "MAX_RANK", 32)
    rng = np.random.default_rng(0)
    videos = [Video(f"v{n}", rng.normal(size=(n, width)), rng.random(n)) for n in range(1, 14)]
    videos += [
        Video("unrated", rng.normal(size=(9, width)), np.ones(9)),
        Video("blank", np.zeros((9, width)), rng.random(9)),
        Video("frozen", np.tile(rng.normal(size=width), (37, 1)), rng.random(37)),
    ]
    result = jaxsum.cross_validate(model, Dataset(videos), folds=2, repeats=1)
    assert not any(fold.diverged for fold in result.runs) and result.f_score is None
    assert all(((s > 0) & (s < 1)).all() for fold in result.runs for s in fold.scores.values())
    taus = [result.videos[key]["kendall"] for key in ("v1", "unrated", "blank", "frozen")]
    # Only `best` knows a step's place, which is all that tells identical steps apart.
    assert taus[:2] == [None, None] and (model == "best" or taus[2:] == [0, 0])


@both
def test_with_nothing_to_choose_by_the_default_stands(small, model):
    flat = Dataset([Video(v.key, v.features, np.ones(v.steps)) for v in small])
    result = jaxsum.cross_validate(model, flat, splits=[SPLIT, Split(KEYS[:1], KEYS[1:2])])
    for fold in result.runs:
        assert fold.choices == MODELS[model].candidates[0]._asdict()
        assert all((scores == 0.5).all() for scores in fold.scores.values())


def test_options_for_networks_are_named_or_refused(small, caplog):
    train = partial(jaxsum.cross_validate, "ridge", small, splits=SPLIT)
    plain = train()
    assert not caplog.text
    assert train(epochs=3, perturb="flip", hidden=16).settings == plain.settings
    assert "no effect: perturb, epochs, hidden" in caplog.text
    for options in ({"loss": "dpp"}, {"optimizer": optax.sgd(1)}):
        with pytest.raises(InputError, match="least squares"):
            train(**options)
    with pytest.raises(InputError, match="takes no module"):
        jaxsum.predict(plain, small, jaxsum.models.MLP())


def test_the_command_shows_the_choices_and_writes_a_networks_keys(small, tmp_path, capsys):
    jaxsum.data.save_dataset(small, tmp_path / "data.h5")
    out, words = tmp_path / "run", "--model best --folds 2 --repeats 1 --select test --out"
    for command in (["train", tmp_path / "data.h5", *words.split(), out], ["compare", out, out]):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, command)))
        printed = capsys.readouterr().out
        assert stop.value.code == 0 and "chosen on test videos (optimistic)" in printed
        assert command[0] == "compare" or "penalty" in printed
    ours, network = (jaxsum.load_run(path).summary() for path in (out, FORMAT1 / "mlp"))
    assert ours.keys() == network.keys() and ours["runs"][0].keys() == network["runs"][0].keys()
    assert (out / "curves.png").exists()


@both
def test_stored_runs_still_open_and_predict(model, tmp_path):
    """The fixtures are format 1, from synthetic data. Never regenerate them."""
    folder = shutil.copytree(FORMAT1 / model, tmp_path / model)
    predicted = jaxsum.predict(folder, FORMAT1 / "synthetic.h5").scores
    record = json.loads((folder / "repeat0-fold0.json").read_text())
    for key, scores in record["scores"].items():
        np.testing.assert_allclose(predicted[key], scores, atol=1e-4)
    (folder / "repeat0-fold0.json").write_text(json.dumps(record | {"choices": {}}))
    with pytest.raises(InputError, match="is damaged"):
        jaxsum.predict(folder, FORMAT1 / "synthetic.h5")
