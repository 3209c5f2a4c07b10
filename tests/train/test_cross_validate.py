from copy import deepcopy
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.stats
from flax import linen as nn

import jaxsum
from jaxsum import InputError
from jaxsum.data import Dataset, Split, Video

quick = partial(jaxsum.cross_validate, epochs=2, hidden=32, precision="float32")
same = partial(jax.tree.map, np.testing.assert_array_equal)


class FirstFeature(nn.Module):
    """Scores by the first feature."""

    @nn.compact
    def __call__(self, features, *, where, train):
        return self.param("scale", nn.initializers.ones, ()) * features[:, 0]


@pytest.mark.parametrize(
    ("model", "options"),
    [("mlp", {"batch_size": 32}), ("vasnet-pe", {"batch_size": 2}), ("pgl-sum", {})],
)
def test_mapped_runs_match_runs_trained_alone(model, options):
    short, long = (jaxsum.sample_dataset(n, steps, 8) for n, steps in [(8, (1, 14)), (3, (90, 96))])
    dataset = Dataset([*short, *(replace(video, key=f"long_{video.key}") for video in long)])
    splits = jaxsum.data.k_fold(dataset, 3, 1)
    # Plain descent keeps rounding small; Adam would blow it up wherever a gradient is near 0.
    run = partial(
        quick,
        model,
        dataset,
        perturb=["flip:0.5", "any-shot"],
        optimizer=optax.sgd(0.05, 0.9),
        select="last",  # two epochs' taus can be near enough for rounding to choose
        **options,
    )
    mapped = run(splits=splits, mapping="vmap").runs
    for split, together in zip(splits, mapped, strict=True):
        (alone,) = run(splits=[split], mapping="threads").runs
        close = partial(np.testing.assert_allclose, atol=2e-5)
        jax.tree.map(close, (alone.weights(), alone.scores), (together.weights(), together.scores))
        close(alone.curves["loss"], together.curves["loss"])
        close(alone.curves["test"], together.curves["test"], atol=5e-3)


@pytest.mark.parametrize("mapping", ["threads", "vmap"])
@pytest.mark.parametrize("model", ["mlp", "vasnet-pe"])
def test_test_labels_change_neither_weights_nor_epoch(small, model, mapping):
    run = partial(quick, model, folds=2, repeats=1, epochs=6, learning_rate=0.02, mapping=mapping)
    before = run(small).runs
    upside_down = [
        replace(v, gtscore=1 - v.gtscore, user_scores=6 - v.user_scores)
        if v.key in before[0].videos
        else v
        for v in small
    ]
    after = run(Dataset(upside_down)).runs
    assert after[0].epoch == before[0].epoch
    same(after[0].weights(), before[0].weights())
    np.testing.assert_allclose(after[0].curves["test"], -before[0].curves["test"], atol=1e-6)
    assert not np.allclose(after[1].curves["loss"], before[1].curves["loss"])


@pytest.mark.parametrize("select", ["val", "test", "last"])
def test_the_chosen_epochs_weights_are_the_ones_reported(small, select):
    result = quick("mlp", small, folds=3, repeats=1, epochs=8, learning_rate=0.2, select=select)
    assert result.optimistic == (select == "test")
    assert select == "last" or any(run.epoch < 8 for run in result.runs)
    for run in result.runs:
        assert bool(run.split.val) == (select == "val")
        assert (
            run.epoch == 8
            if select == "last"
            else run.curves[select][run.epoch - 1] == run.curves[select].max()
        )
        taus = []
        for key in run.split.test:
            scores = jaxsum.models.MLP(32).apply(run.weights(), small[key].features)
            np.testing.assert_allclose(scores, run.scores[key], atol=1e-5)
            taus.append(
                np.nanmean(
                    [
                        scipy.stats.kendalltau(run.scores[key], row)[0]
                        for row in small[key].user_scores
                    ]
                )
            )
        assert run.summary()["kendall"] == pytest.approx(np.mean(taus), abs=1e-6)
        assert run.curves["test"][run.epoch - 1] == pytest.approx(np.mean(taus), abs=1e-6)


def test_perturbations_move_training_features_and_labels_alike():
    ramps = [np.linspace(0, 1, n) for n in (5, 9, 12, 16)]
    dataset = Dataset([Video(f"v{len(r)}", r[:, None], r) for r in ramps])

    def probe(scores, labels, *, where):
        return 100 * jnp.abs(scores - labels).sum() + labels[0]

    run = partial(
        jaxsum.cross_validate,
        FirstFeature(),
        dataset,
        loss=probe,
        optimizer=optax.sgd(0.0),
        folds=2,
        repeats=1,
        epochs=40,
        select="last",
    )
    for perturb, first_label in [((), 0), ("flip", 1), (jaxsum.perturb.flip, 1), ("flip:0.3", 0.3)]:
        result = run(perturb=perturb)
        losses = [fold.curves["loss"] for fold in result.runs]
        assert np.mean(losses) == pytest.approx(first_label, abs=0.1)
        assert (np.std(losses) > 0.1) == (first_label == 0.3)
        assert result.kendall == pytest.approx(1)


def test_perturbations_that_can_do_nothing_are_named(small, caplog):
    quick("mlp", small, folds=2, repeats=1, perturb="flip")
    assert "no effect on batches of random steps" in caplog.text
    shotless = Dataset([Video(video.key, video.features, video.gtscore) for video in small])
    for perturb in ("any-shot", partial(jaxsum.perturb.any_shot, probability=0.5)):
        with pytest.raises(InputError, match="no 'change_points', needed for any-shot"):
            quick("pgl-sum", shotless, perturb=perturb)


def test_edited_videos_are_checked_again(small):
    edited, run = deepcopy(small), partial(quick, "mlp", folds=2, repeats=1)
    for video in edited:
        video.features = np.tile(video.features, (2, 2))[: video.steps + 1]
    wide = Dataset([replace(video, features=np.tile(video.features, 2)) for video in small])
    result = run(edited)
    assert result.data.width == 16 and result.videos == run(wide).videos
    edited["video_2"].gtscore[3] = np.nan
    with pytest.raises(InputError, match="video_2: 'gtscore' has nan in row 3"):
        run(edited)


def test_constant_labels_and_one_step_videos_spread_no_nan(small):
    flat = replace(
        small["video_1"],
        gtscore=small["video_1"].gtscore * 0,
        user_scores=small["video_1"].user_scores * 0,
    )
    single = Video("single", np.ones((1, 8)), np.ones(1))
    result = quick("vasnet-pe", Dataset([flat, *small.videos[1:], single]), folds=3, repeats=1)
    assert (
        result.videos["video_1"]["kendall"] is None and result.videos["single"]["kendall"] is None
    )
    assert np.isfinite([result.kendall, result.spearman, result.f_score]).all()
    assert all(np.isfinite(list(run.curves.values())).all() for run in result.runs)


def test_a_diverged_run_is_reported_and_spoils_no_other(small):
    huge = replace(small["video_1"], features=small["video_1"].features * 1e30)
    keys = list(small.index)
    splits = [Split(keys[:4], keys[8:]), Split(keys[4:8], keys[8:])]
    run = partial(
        jaxsum.cross_validate,
        FirstFeature(),
        splits=splits,
        select="last",
        epochs=2,
        mapping="vmap",
    )
    result = run(Dataset([huge, *small.videos[1:]]))
    assert [fold.diverged for fold in result.runs] == [True, False]
    assert result.runs[0].summary()["kendall"] is None
    same(result.runs[1].weights(), run(small).runs[1].weights())


def test_tracing_does_not_grow_with_folds_or_epochs(small):
    traces = []

    def counting(scores, labels, *, where):
        traces.append(len(scores))
        return jaxsum.mean_squared_error(scores, labels, where=where)

    jaxsum.cross_validate(FirstFeature(), small, loss=counting, folds=5, repeats=2, epochs=3)
    assert traces == [32]


def test_jax_settings_are_left_as_found(small):
    before = dict(jax.config.values)
    quick("mlp", small, folds=2, repeats=1)
    assert dict(jax.config.values) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "pglsum"}, "did you mean pgl-sum"),
        ({"perturb": "flip:2"}, "from 0 to 1"),
        ({"perturb": "shuffle"}, "unknown perturbation"),
        ({"folds": 11}, "cannot cut 10 videos into 11 folds"),
        ({"epochs": 0}, "epochs must be"),
        ({"hidden": 20}, "multiple of 16"),
        ({"learning_rate": float("nan")}, "above 0"),
        ({"learning_rate": 1, "optimizer": optax.sgd(1)}, "not both"),
        ({"folds": 2, "splits": "s.json"}, "not both"),
        ({"splits": [Split(["video_1"], ["video_1"])]}, "leaks"),
        ({"model": FirstFeature}, "module instance"),
        ({"model": FirstFeature(), "loss": lambda s, y, where: s}, "one number"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(small, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        jaxsum.cross_validate(
            **{"model": "mlp", "dataset": small, "out": tmp_path / "run"} | options
        )
    assert not list(tmp_path.iterdir())
