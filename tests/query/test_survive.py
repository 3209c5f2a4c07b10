import json
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from jaxsum import InputError, query
from jaxsum.cli.app import main
from jaxsum.data import files
from jaxsum.query import fit

QUICK = ["uniform", "ranking"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "run")


def test_a_killed_run_holds_its_folder_and_then_finishes_alike(tmp_path, monkeypatch, capsys):
    # It stops for good with the second method's file written, but not yet renamed.
    script = """
import os, sys
from jaxsum.cli.app import main
calls = iter(range(4, -1, -1))
os.fsync = lambda _: next(calls) or (print(flush=True), sys.stdin.read())
main()
"""
    words = ["train-query", "--method", *QUICK, "--queries", "2", "--out", "run"]

    def command():
        with pytest.raises(SystemExit) as stop:
            main(words)
        return stop.value.code, capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, *words], **pipes) as first:
        first.stdout.readline()
        before = contents(tmp_path / "run")
        assert command() == (1, "jaxsum: error: run: another jaxsum process is working in it\n")
        assert contents(tmp_path / "run") == before
        first.kill()
    assert any(name.startswith(files.PARTIAL) for name in before)
    assert command()[0] == 0
    resumed = (tmp_path / "run").rename(tmp_path / "resumed")
    assert command()[0] == 0 and contents(resumed) == contents(tmp_path / "run")


def test_a_full_disk_loses_only_the_method_in_hand(folder, tiny, options):
    whole = contents(folder)
    (folder / "submod.json").unlink()
    before, limits = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match=r"submod\.safetensors: cannot write: File too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            query.train_query(tiny, out=folder, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(folder) == before
    query.train_query(tiny, out=folder, **options)
    assert contents(folder)["submod.json"] == whole["submod.json"]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("submod.json", lambda data: data[:-9]),
        ("submod.json", lambda data: data.replace(b'"f1": [0', b'"f1": [1', 1)),
        ("submod.safetensors", lambda data: data[:-9]),
        ("submod.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        ("submod.safetensors", lambda data: data.replace(b"0/weights", b"0/weighty")),
        ("submod.safetensors", None),
    ],
)
def test_damage_is_named_with_a_remedy_that_works(folder, run, tiny, options, name, spoil):
    path = folder / name
    path.write_bytes(spoil(path.read_bytes())) if spoil else path.unlink()
    before = contents(folder)
    with pytest.raises(InputError, match=rf"{name}: is (damaged|missing).*delete .*submod\.json"):
        query.train_query(tiny, out=folder, **options)
    assert contents(folder) == before
    (folder / "submod.json").unlink()
    (folder / "results.json").write_text("{")
    query.train_query(tiny, out=folder, **options)
    assert json.loads((folder / "results.json").read_text())["methods"] == run.summary()["methods"]


def test_a_damaged_plan_is_not_taken_for_another_run(folder):
    plan = folder / "query.json"
    plan.write_text(plan.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(InputError, match=r"query\.json: is damaged .* delete the folder"):
        query.load_run(folder)


def test_videos_in_another_order_make_other_folds(folder, tiny, options):
    with pytest.raises(InputError, match="other data"):
        query.train_query(replace(tiny, videos=tiny.videos[::-1]), out=folder, **options)


def test_a_foreign_folder_is_left_untouched(tiny, tmp_path):
    (tmp_path / "notes.txt").touch(), (tmp_path / f"{files.PARTIAL}theirs").touch()
    os.utime(tmp_path, (0, 0))
    with pytest.raises(InputError, match="not a run folder"):
        query.train_query(tiny, out=tmp_path, methods=QUICK)
    assert tmp_path.stat().st_mtime == 0


def test_a_finished_folder_opens_read_only(folder, run, tiny, options, monkeypatch):
    monkeypatch.setattr(files, "is_writable", lambda _: False)  # root ignores permissions
    os.utime(folder, (0, 0))
    again = query.train_query(tiny, out=folder, **options)
    assert again.summary()["methods"] == run.summary()["methods"] and folder.stat().st_mtime == 0


@pytest.mark.parametrize("folds", [2, 3])
def test_a_penalty_that_diverges_is_reported_and_passed_over(tiny, options, folds):
    alone, beside = (
        query.train_query(tiny, folds=folds, **options | {"penalties": penalties}).summary()
        for penalties in ([1], [1, 1e39])
    )
    assert beside["methods"] == alone["methods"] and alone["diverged"] == {}
    assert beside["diverged"]["dpp"] == {"runs": 3, "models": []}


def test_a_fold_that_diverges_is_unscored_and_spoils_no_other(tiny, options, run, monkeypatch):
    make = fit.Fitter._run

    def poisoned(fitter, layer, videos, *choice):
        own = make(fitter, layer, videos, *choice)
        return own._replace(picks=np.float32("nan")) if videos == {1, 2} else own

    monkeypatch.setattr(fit.Fitter, "_run", poisoned)
    spoilt = query.train_query(tiny, **options)
    ours, sound = (own.summary()["methods"]["dpp"] for own in (spoilt, run))
    assert spoilt.summary()["diverged"]["dpp"] == {"runs": 2, "models": [0]}
    assert ours["videos"].pop("video_1")["f1"] is None
    assert ours["videos"].items() <= sound["videos"].items()
    assert ours["f1"] == np.mean([own["f1"] for own in ours["videos"].values()])
    with pytest.raises(InputError, match="this dpp model diverged"):
        spoilt.model("dpp", held_out="video_1")
