"""Run folders, and what reads them: predict and compare."""

import json
import shutil
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.stats

import jaxsum
from jaxsum import InputError
from jaxsum.data import Dataset, Split, Video, folders

train = partial(
    jaxsum.cross_validate, "mlp", folds=3, repeats=2, epochs=3, hidden=16, precision="float32"
)


@pytest.fixture(scope="module")
def finished(small, tmp_path_factory):
    return train(small, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_folder_draws_the_curves_of_its_result(finished, tmp_path):
    jaxsum.save_curves(finished, tmp_path / "a.png")
    jaxsum.save_curves(str(finished.folder), tmp_path / "b.png")
    assert len(set(contents(tmp_path).values())) == 1


def test_a_folder_opens_as_it_was_returned(finished):
    loaded = jaxsum.load_run(finished.folder)
    assert loaded.summary() == finished.summary()
    for a, b in zip(loaded.runs, finished.runs, strict=True):
        jax.tree.map(np.testing.assert_array_equal, (a.scores, a.curves), (b.scores, b.curves))


@pytest.mark.parametrize("array", ["features", "gtscore"])
@pytest.mark.parametrize("in_place", [False, True])
def test_data_changed_since_a_call_is_other_data(small, copy, array, in_place):
    own = deepcopy(small)
    assert train(own, out=copy).summary() == jaxsum.load_run(copy).summary()
    values = getattr(own.videos[0], array)
    if in_place:
        values[0] += 1
    else:
        setattr(own.videos[0], array, values[::-1])
    with pytest.raises(InputError, match="other data"):
        train(own, out=copy)


def test_other_runs_and_files_are_never_overwritten(small, copy, tmp_path):
    before = contents(copy)
    with pytest.raises(InputError, match="epochs 3, not 4"):
        train(small, out=copy, epochs=4)
    with pytest.raises(InputError, match="other splits"):
        train(small, out=copy, repeats=1)
    with pytest.raises(InputError, match="other data"):
        train(jaxsum.sample_dataset(10, (9, 30), 8, seed=1), out=copy)
    with pytest.raises(InputError, match="not a run folder"):
        train(small, out=tmp_path)
    train(small, out=copy)
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("run.json", '{"format": 2}', "has format 2"),
        ("run.json", "[]", "is damaged"),
        ("repeat0-fold1.json", "{", "is damaged.*delete"),
        ("repeat0-fold1.safetensors", "junk", "is damaged"),
    ],
)
def test_damage_is_named(small, copy, name, text, cause):
    (copy / name).write_text(text)
    with pytest.raises(InputError, match=f"copy.*{cause}"):
        jaxsum.predict(copy, small)


def test_predict_uses_only_folds_that_did_not_see_the_video(small, finished):
    new = Video("new", small["video_1"].features + 1)
    renamed = [Video(f"my_{video.key}", video.features) for video in small]
    predicted = jaxsum.predict(finished.folder, Dataset([*renamed, new]))
    assert predicted.trained_on == ()
    for key in small.index:
        held_out = [run.scores[key] for run in finished.runs if key in run.scores]
        np.testing.assert_allclose(
            predicted.scores[f"my_{key}"], np.mean(held_out, axis=0), atol=1e-6
        )
    each = [jaxsum.models.MLP(16).apply(run.weights(), new.features) for run in finished.runs]
    np.testing.assert_allclose(predicted.scores["new"], np.mean(each, axis=0), atol=1e-6)


def test_predict_knows_a_rounded_video_by_its_labels(small, finished):
    rounded = Dataset([replace(v, features=v.features.astype(np.float16)) for v in small])
    exact, found = (jaxsum.predict(finished, dataset).scores for dataset in (small, rounded))
    jax.tree.map(partial(np.testing.assert_allclose, atol=2e-3), found, exact)


def test_resuming_with_other_packages_is_mentioned(small, copy, caplog, monkeypatch):
    newer = folders.versions() | {"jax": "99"}
    monkeypatch.setattr(folders, "versions", lambda: newer)
    train(small, out=copy)
    assert not caplog.text
    (copy / "repeat0-fold1.json").unlink()
    train(small, out=copy)
    assert f"was begun with jax {jax.__version__}, not 99" in caplog.text


def test_scores_carry_what_makes_them_optimistic(small):
    split = Split(["video_1", "video_2"], ["video_3"])
    result = train(small, splits=split, folds=None, repeats=None, select="test")
    assert result.summary()["untested"] == 9
    summary = jaxsum.evaluate(jaxsum.predict(result, small), small)
    assert summary["optimistic"] and summary["trained_on"] == ["video_1", "video_2"]


def test_other_widths_and_encoders_are_refused(small, finished):
    with pytest.raises(InputError, match=r"5 wide, but .* trained on 8"):
        jaxsum.predict(finished, jaxsum.sample_dataset(1, width=5))
    with pytest.raises(InputError, match=r"from siglip, but .* trained on synthetic"):
        jaxsum.predict(finished, replace(small, encoder="siglip"))


def test_compare_is_the_paired_t_interval(small, finished):
    other = train(small, seed=1)
    taus = [[run.videos[key]["kendall"] for key in small.index] for run in (finished, other)]
    result = jaxsum.compare(finished.folder, other)["kendall"]
    assert result["interval"] == pytest.approx(
        tuple(scipy.stats.ttest_rel(*taus).confidence_interval())
    )
    with pytest.raises(InputError, match="different labels"):
        jaxsum.compare(finished, train(jaxsum.sample_dataset(10, (9, 30), 8, seed=1)))


def test_compare_pairs_a_run_on_one_file_with_a_run_on_several(finished):
    labels = {f"tvsum/{key}": digest for key, digest in finished.data.labels.items()}
    labels |= {f"ovp/{key}": "other" for key in finished.data.labels}

    def pooled(fold):
        rows = {f"tvsum/{key}": metrics for key, metrics in fold.videos.items()}
        return replace(fold, videos=rows | {f"ovp/{key}": {"kendall": 9} for key in fold.videos})

    both = ["gtscore", *finished.recipes]
    data, runs = replace(finished.data, labels=labels), [*map(pooled, finished.runs)]
    result = jaxsum.compare(finished, replace(finished, data=data, runs=runs, recipes=both))
    assert result["videos"] == 10 and result["kendall"]["interval"] == [0, 0]
    assert result["recipes"] == finished.recipes


def test_an_unfinished_run_says_which_folder_to_resume(copy):
    (copy / "results.json").unlink()
    with pytest.raises(InputError, match=r"again, with --out .*copy, to finish"):
        jaxsum.load_run(copy)


@pytest.mark.parametrize("model", ["mlp", "vasnet-pe", "pgl-sum"])
def test_format_1_still_opens_and_predicts(model):
    """The fixtures were written by version 0.1.0, from synthetic data. Never regenerate them."""
    folder = Path(__file__).parent / "format1"
    run = jaxsum.load_run(folder / model)
    stored = json.loads((folder / model / "results.json").read_text())
    assert run.kendall == pytest.approx(stored["kendall"])
    predicted = jaxsum.predict(run, folder / "synthetic.h5").scores
    for key, scores in run.runs[0].scores.items():
        np.testing.assert_allclose(predicted[key], scores, atol=1e-5)
