"""However runs are swept, grouped, streamed or sharded, each gives what it gives alone."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import jax
import numpy as np
import pytest

import jaxsum
from jaxsum import InputError, machine
from jaxsum.data import dataset, eccv16
from jaxsum.train import closed_form, programs, schedule, source

OPTIONS = {"folds": 5, "repeats": 1, "epochs": 2, "hidden": 16, "precision": "float32"}
WORDS = [f"--{name}={value}" for name, value in OPTIONS.items()]
EAGER_TO_SAVE = """
from jaxsum.cli.app import main
from jaxsum.train import trainer
trainer.SAVE_SECONDS = 0
main()
"""
train = partial(jaxsum.cross_validate, "vasnet-pe", **OPTIONS)


@pytest.fixture(scope="module")
def alone(small):
    return train(small, perturb="any-shot")


@pytest.fixture(scope="module")
def file(small, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "small.h5"
    jaxsum.data.save_dataset(small, path)
    return path


def assert_same(first, second, tolerance=2e-5):
    for a, b in zip(first.runs, second.runs, strict=True):
        assert (a.split, a.epoch, a.choices) == (b.split, b.epoch, b.choices)
        close = partial(np.testing.assert_allclose, rtol=0, atol=tolerance)
        jax.tree.map(close, *((r.weights(), r.scores, r.curves["loss"]) for r in (a, b)))


@pytest.mark.parametrize("mapping", ["threads", "vmap"])
def test_a_sweep_gives_each_variant_its_own_result(small, alone, tmp_path, mapping, caplog):
    other = {"perturb": ["flip:0.5"], "seed": 3, "select": "test", "learning_rate": 1e-4}
    variants = {"wild": {"learning_rate": 1e30}, "shots": {"perturb": "any-shot"}, "other": other}
    runs = jaxsum.sweep("vasnet-pe", small, variants, mapping=mapping, out=tmp_path, **OPTIONS)
    assert_same(runs["shots"], alone)
    assert_same(jaxsum.load_run(tmp_path / "other"), train(small, **other))
    assert all(fold.diverged for fold in runs["wild"].runs)
    assert "5 of 5 folds diverged" in caplog.text


@pytest.mark.parametrize(
    ("variants", "cause"),
    [
        ({}, "expected variants"),
        ({"a": {}, "A": {}}, "letter case"),
        ({"../a": {}}, "a name takes"),
        ({"a": {"hidden": 32}}, "variant 'a': can set .* but not hidden"),
        ({"a": {}, "b": {"perturb": "flop"}}, "variant 'b': unknown perturbation"),
    ],
)
def test_bad_variants_are_refused(small, tmp_path, variants, cause):
    with pytest.raises(InputError, match=cause):
        jaxsum.sweep("mlp", small, variants, out=tmp_path / "sweep")
    assert not list(tmp_path.iterdir())


def test_runs_that_do_not_fit_together_go_in_groups(small, alone, monkeypatch):
    tried = []

    def compile_and_inflate(self, each, room, compile=programs.Programs._compile):
        # Tiny models are scaled up, so that two runs fit and three do not.
        tried.append((each, compile(self, each, room)))
        return tried[-1][1] * 2 * room // tried[0][1]

    monkeypatch.setattr(programs.Programs, "_compile", compile_and_inflate)
    assert_same(train(small, perturb="any-shot", mapping="vmap"), alone)
    assert [each for each, _ in tried] == [5, 2]


def test_a_run_that_cannot_fit_is_refused(small, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "device_bytes", lambda: 2**20)
    with pytest.raises(InputError, match=r"one run needs .* smaller --batch-size"):
        jaxsum.cross_validate("mlp", small, hidden=8192, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def on_disk(file, monkeypatch):
    """Return a function after which the small file is treated as a huge one."""

    def load():
        for module in (eccv16, closed_form):
            monkeypatch.setattr(module, "MAX_HELD_BYTES", 2000)
        monkeypatch.setattr(machine, "table_bytes", lambda: 2000)
        monkeypatch.setattr(source, "_BLOCK_BYTES", 4 * 8 * 100)
        return jaxsum.load_dataset(file)

    return load


def test_features_left_on_disk_read_as_arrays(small, on_disk):
    for video, stored in zip(small, on_disk(), strict=True):
        assert stored.features is not stored.features and not stored.features.flags.writeable
        np.testing.assert_array_equal(stored.features, video.features)
        assert (stored.features_hash, stored.width) == (dataset.digest(video.features), 8)


def test_features_left_on_disk_can_be_pickled(small, on_disk):
    for video, copied in zip(small, pickle.loads(pickle.dumps(on_disk())), strict=True):
        np.testing.assert_array_equal(copied.features, video.features)
        assert copied.features_hash == video.features_hash


def test_several_files_share_one_limit_on_memory(small, file, monkeypatch):
    monkeypatch.setattr(eccv16, "MAX_HELD_BYTES", small.feature_bytes)
    joined = jaxsum.load_dataset(f"a={file}", f"b={file}", f"c={file}")
    assert {video.key[0] for video in joined if video.features is video.features} == {"a"}
    np.testing.assert_array_equal(joined.videos[-1].features, small.videos[-1].features)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("vasnet-pe", OPTIONS | {"batch_size": 3, "perturb": "any-shot"}),
        ("mlp", OPTIONS | {"batch_size": 16, "mapping": "vmap"}),
        ("best", {"folds": 2, "repeats": 1}),
    ],
)
def test_training_from_disk_changes_nothing(small, on_disk, model, options):
    held = jaxsum.cross_validate(model, small, **options)
    expected = jaxsum.predict(held, small).scores
    stored = on_disk()
    assert_same(jaxsum.cross_validate(model, stored, **options), held, 1e-6)
    close = partial(np.testing.assert_allclose, atol=1e-6)
    jax.tree.map(close, jaxsum.predict(held, stored).scores, expected)


def test_steps_of_a_large_dataset_come_once_each_from_few_videos_at_a_time():
    lengths = np.full(1000, 200)
    blocks = schedule.Schedule(lengths, "steps", 128).training([np.arange(1000)], [(0,)], 1)
    seen = []
    for block in blocks:
        rows, counts = block.batches.rows[0, : block.used, 0], block.batches.lengths[0, :, 0]
        assert len(np.unique(rows // 200)) < 170 and len(np.unique(rows[0] // 200)) > 15
        seen += [own[:count] for own, count in zip(rows, counts, strict=False)]
    np.testing.assert_array_equal(np.sort(np.concatenate(seen)), np.arange(200_000))


def launch(devices, *words):
    """Start the command on some CPU devices, with a checkpoint after every epoch."""
    return subprocess.Popen(
        [sys.executable, "-c", EAGER_TO_SAVE, *map(str, words), "--json"],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(*processes):
    try:
        return [(*process.communicate(timeout=240), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def two_hosts(devices, *words, second=()):
    joined = "--coordinator", free_address(), "--processes", 2
    return finish(
        launch(devices, *words, *joined, "--process-id", 0),
        launch(devices, *words, *joined, "--process-id", 1, *second),
    )


def test_several_devices_match_one(alone, file, tmp_path):
    words = "train", file, "--model=vasnet-pe", "--perturb=any-shot", *WORDS, "--out", tmp_path
    ((_, errors, status),) = finish(launch(3, *words, "--mapping=vmap"))
    assert status == 0, errors
    assert_same(jaxsum.load_run(tmp_path), alone)


def test_two_hosts_finish_one_devices_run(small, alone, file, tmp_path, monkeypatch):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr("jaxsum.train.trainer.SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(small, perturb="any-shot", out=tmp_path, progress=interrupt)
    words = "train", file, "--model=vasnet-pe", "--perturb=any-shot", *WORDS, "--out", tmp_path
    for printed, errors, status in two_hosts(2, *words):
        assert status == 0, errors
        assert json.loads(printed)["kendall"] == pytest.approx(alone.kendall, abs=1e-3)
    assert_same(jaxsum.load_run(tmp_path), alone)


def test_two_hosts_audit_as_one_device_does(small, file, tmp_path):
    options = {"folds": 3, "repeats": 1, "epochs": 2, "hidden": 8}
    expected = jaxsum.audit(small, perturbations=False, **options)
    words = [f"--{name}={value}" for name, value in options.items()]
    for printed, errors, status in two_hosts(
        1, "audit", file, *words, "--no-perturbations", "--out", tmp_path
    ):
        assert status == 0, errors
        assert json.loads(printed)["effect"] == pytest.approx(expected["effect"], abs=2e-3)
    assert (tmp_path / "report.html").exists()


def test_two_hosts_fit_queries_as_one_device_does(tmp_path):
    options = {"methods": "dpp", "queries": 3, "penalties": [0.1, 1], "restarts": 1, "folds": 3}
    expected = jaxsum.train_query(jaxsum.query.sample_dataset(), **options).model("dpp").arrays
    words = (
        "--method=dpp",
        "--queries=3",
        "--penalty=0.1",
        "--penalty=1",
        "--restarts=1",
        "--folds=3",
    )
    for _, errors, status in two_hosts(1, "train-query", *words, "--out", tmp_path):
        assert status == 0, errors
    found = jaxsum.query.load_run(tmp_path).model("dpp").arrays
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-4), found, expected)


def test_hosts_that_disagree_all_say_so(file, tmp_path):
    words = "train", file, "--out", tmp_path / "run"
    for _, errors, status in two_hosts(1, *words, second=["--seed=1"]):
        assert status == 1 and "different data or options" in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["train", "audit", "train-query"])
def test_a_file_that_one_host_lacks_stops_both(tmp_path, command):
    gone = tmp_path / "gone.h5"
    for _, errors, status in two_hosts(1, command, "--out", tmp_path / "run", second=[gone]):
        assert status == 1 and "process 1:" in errors and "gone.h5: no such file" in errors


def test_a_host_stops_when_it_is_told_to(file, tmp_path):
    joined = "--coordinator", free_address(), "--processes=1", "--process-id=0"
    host = launch(1, "train", file, "--hidden=16", "--out", tmp_path, *joined)
    while host.poll() is None and not any(tmp_path.iterdir()):
        time.sleep(0.05)
    host.terminate()
    ((_, errors, status),) = finish(host)
    assert status == -signal.SIGTERM, errors
