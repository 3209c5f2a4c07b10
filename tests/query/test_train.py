import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks.query_peers import numpy_online
from jaxsum import InputError, dpp, metrics, query
from jaxsum.cli.app import main
from jaxsum.options import QUERY_METHODS as METHODS
from jaxsum.query.features import shot_features


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_gives_the_reported_summaries(run, tiny, method):
    loaded, video = query.load_run(run.folder), tiny.videos[1]
    assert loaded.summary() == run.summary()
    model, reported = (
        loaded.model(method, held_out=video.key),
        run.outcomes[method].videos[video.key],
    )
    reference = video.references[tiny.concepts.query(reported["query"][0])]
    told = run.summary()["methods"][method]["told_length"]
    shots = model.summarize(
        video, reported["query"][0], length=len(reference) if told else None
    ).shots
    assert len(shots) == reported["length"][0]
    assert metrics.tag_match(video.tags[shots], video.tags[reference]).f == reported["f1"][0]


@pytest.mark.parametrize("method", METHODS)
def test_any_method_meets_a_requested_length_from_scores_alone(run, tiny, method):
    model, video = run.model(method), query.Shots("new", tiny.videos[0].scores)
    for length in (0, 1, 17, 120, 500):
        assert len(model.summarize(video, "car, DOG", length=length).shots) == min(length, 120)
    assert len(model.summarize(query.Shots("one", video.scores[:1]), [], length=3).shots) == 1


def test_a_test_videos_labels_do_not_reach_its_models(run, tiny, options):
    first, *rest = tiny.videos
    references = {asked: 119 - shots[::2] for asked, shots in first.references.items()}
    changed = replace(tiny, videos=[replace(first, tags=~first.tags, references=references), *rest])
    other = query.train_query(changed, **options)
    for method in METHODS:
        ours, theirs = (own.model(method, held_out=first.key) for own in (run, other))
        np.testing.assert_equal(ours.arrays, theirs.arrays)
    assert other.model().arrays["scale"][0] != run.model().arrays["scale"][0]
    a, b = (run.model("best").summarize(own.videos[0], "car") for own in (tiny, changed))
    np.testing.assert_equal(a, b)


def test_inference_matches_numpy_and_the_stream(run, tiny):
    model, whole = run.model("sh-dpp"), tiny.videos[0]
    video, asked = query.Shots("cut", whole.scores[:118], whole.context[:118]), [(2, 4)]
    (expected,) = numpy_online(shot_features(video), *model.parameters(asked), 4)()
    summary = model.summarize(video, "car+dog")
    assert expected.any(axis=1).all()
    np.testing.assert_equal(summary, query.Summary.of(expected))

    state, streamed = model.init("car+dog"), []
    for first in range(0, len(video), 4):
        state, own = model.step(
            state, *(x[first : first + 4] for x in (video.scores, video.context))
        )
        streamed.append([first + shots for shots in own])
    np.testing.assert_equal([np.concatenate(x) for x in zip(*streamed, strict=True)], list(summary))
    with pytest.raises(InputError, match="only the last step may take fewer than 4"):
        model.step(state, video.scores[:4], video.context[:4])


def test_the_beam_is_at_least_as_probable(run, tiny):
    model, video = run.model("seq-dpp"), tiny.videos[0]
    picks = np.concatenate([model.with_beam(n).pick(video, [(2,)]) for n in (1, 4)])
    online, beam = dpp.sequence_log_prob(model.kernels(video, "car"), picks, segment=4)
    assert beam >= online


def test_calibration_gives_the_training_references_length(run, tiny):
    model = run.model("sh-dpp")
    ours = sum(model.pick(video, list(video.references)).sum() for video in tiny.videos)
    theirs = sum(len(shots) for video in tiny.videos for shots in video.references.values())
    assert ours == pytest.approx(theirs, rel=0.05)
    assert len(model.sample(jax.random.key(0), tiny.videos[0], "car").shots) < 60


def test_an_unfinished_run_resumes_and_another_is_refused(run, tiny, options, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    for name in ("results.json", "seq-dpp.json", "uniform.json"):
        (folder / name).unlink()
    with pytest.raises(InputError, match="unfinished, without uniform, seq-dpp"):
        query.load_run(folder)
    with pytest.raises(InputError, match="rank 3, not 4"):
        query.train_query(tiny, out=folder, **options | {"rank": 4})
    with pytest.raises(InputError, match="other data"):
        query.train_query(query.simulate_detectors(tiny, seed=9), out=folder, **options)
    assert (
        query.train_query(tiny, out=folder, **options).summary()["methods"]
        == run.summary()["methods"]
    )
    (folder / "best.safetensors").write_bytes(b"spoiled")
    with pytest.raises(InputError, match=r"best\.safetensors: is damaged"):
        query.load_run(folder)


def test_a_stored_run_of_format_1_opens_and_summarizes():
    stored = query.load_run(Path(__file__).parent / "format1")
    video = query.Shots("new", np.abs(np.sin(np.arange(120.0 * 12) ** 2)).reshape(120, 12))
    expected = json.loads((stored.folder / "summaries.json").read_text())
    assert (
        stored.summary()["methods"]
        == json.loads((stored.folder / "results.json").read_text())["methods"]
    )
    for method, shots in expected.items():
        assert stored.model(method).summarize(video, "car, dog", length=6).shots.tolist() == shots


def test_a_copy_of_a_video_is_refused(tiny):
    copied = replace(tiny, videos=[*tiny.videos, replace(tiny.videos[0], key="again")])
    with pytest.raises(InputError, match="leaks: again is a copy of video_1"):
        query.train_query(copied)


def test_three_concept_queries_are_unseen_and_need_built_references(tiny):
    run = query.train_query(
        tiny, methods="ranking", references="impatient", test_concepts=3, queries=5
    )
    names = run.outcomes["ranking"].videos["video_1"]["query"]
    assert len(set(names)) == 5 and all(name.count("+") == 2 for name in names)
    with pytest.raises(InputError, match="video_1: has no three-concept query summaries"):
        query.train_query(tiny, test_concepts=3)


def test_without_tags_or_sentences_only_hitting_recall_is_reported(tiny):
    bare = replace(tiny, videos=[replace(video, tags=None) for video in tiny.videos[:2]])
    row = query.train_query(bare, methods="best", length=9).summary()["methods"]["best"]
    assert row["f1"] is row["rouge_su_f"] is None and row["length"] == 9
    assert 0 <= row["hitting_recall"] <= 1
    circular = query.train_query(bare, methods="ranking", references="patient")
    assert circular.summary()["methods"]["ranking"]["hitting_recall"] is None


def test_quasi_does_not_crowd_the_opening(run, tiny):
    summaries = [run.model("quasi").summarize(video, "car").shots for video in tiny.videos]
    assert (np.concatenate(summaries) < 10).mean() < 0.35


def test_the_command_labels_its_table_and_names_bad_options(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(text):
        with pytest.raises(SystemExit) as stop:
            main(["train-query", *text.split()])
        return stop.value.code, *capsys.readouterr()

    code, table, _ = command("--method Uniform ranking")
    assert code == 0 and (tmp_path / "runs" / "sample-query-1" / "results.json").exists()
    assert all(text in table for text in ("(synthetic)", "simulated detectors", "ranking *"))
    row = json.loads(command("--method uniform --json")[1])["methods"]["uniform"]
    assert all(0 < row[name] < 1 for name in ("f1", "rouge_su_f", "hitting_recall"))
    for text, cause in {
        "--method shdpp": "did you mean sh-dpp",
        "--segment 17": "from 4 to 16",
        "--length soon": "whole number or 'reference'",
        "--folds 9": "from 2 to 4",
        "missing.zip": "missing.zip: no such file",
        "--out runs": "not a run folder",
    }.items():
        code, out, error = command(text)
        assert code == 1 and not out and cause in error and error.count("\n") == 1
