import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from jaxsum import compare, load_run
from jaxsum.cli.app import main
from jaxsum.data import Dataset, Video, save_dataset
from jaxsum.report.tables import comparison

QUICK = "--model mlp --hidden 16 --epochs 2 --folds 2 --repeats 1"


@pytest.fixture
def jaxsum(small, tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds data.h5, and return its status and two outputs."""
    monkeypatch.chdir(tmp_path)
    save_dataset(small, "data.h5")

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_train_predict_evaluate_compare(jaxsum, tmp_path):
    code, out, err = jaxsum(f"train data.h5 {QUICK} --out a --json")
    trained = json.loads(out)
    assert code == 0 and "4/4 epochs" in err
    assert trained["select"] == "val" and len(trained["runs"]) == 2 and trained["synthetic"]
    assert (tmp_path / "a" / "curves.png").read_bytes().startswith(b"\x89PNG")

    assert "Scored 10 videos" in jaxsum("predict a data.h5 -o scores.json")[1]
    assert json.loads(jaxsum("predict a data.h5")[1]) == json.loads(
        (tmp_path / "scores.json").read_text()
    )
    evaluated = json.loads(jaxsum("evaluate scores.json data.h5 --json")[1])
    for name in ("kendall", "spearman", "f_score"):
        assert evaluated[name] == pytest.approx(trained[name], abs=1e-6)
    assert "human, pairwise" in jaxsum("evaluate scores.json data.h5")[1]
    assert "already exists" in jaxsum("predict a data.h5 -o data.h5")[2]

    table = jaxsum(
        f"train {QUICK} --select test --out [b]$\\x$ --perturb flip:0.5 any-shot data.h5"
    )[1]
    for text in (
        "mlp + flip:0.5 + any-shot",
        "(optimistic)",
        "standard deviation",
        "chance",
        "[b]",
    ):
        assert text in table
    assert "Optimistic" in jaxsum("compare a [b]$\\x$")[1]
    assert json.loads(jaxsum("compare a a --json")[1])["kendall"]["interval"] == [0, 0]


def test_without_data_the_sample_is_learnt_into_a_new_folder(jaxsum):
    first, second = (
        json.loads(jaxsum("train --model mlp --repeats 1 --epochs 8 --json")[1]) for _ in range(2)
    )
    assert first["kendall"] == second["kendall"] > 0.3
    assert (first["out"], second["out"]) == ("runs/sample-mlp-1", "runs/sample-mlp-2")


def test_training_works_with_64_bit_jax(tmp_path):
    words = "train --hidden 32 --epochs 1 --folds 2 --repeats 1 --perturb=flip any-shot --json"
    command, environment = [sys.executable, "-m", "jaxsum", *words.split()], {"JAX_ENABLE_X64": "1"}
    done = subprocess.run(
        command, capture_output=True, cwd=tmp_path, env=os.environ | environment, check=True
    )
    summary = json.loads(done.stdout)
    assert (
        summary["settings"]["perturb"] == ["flip:1", "any-shot:1"] and -1 < summary["kendall"] < 1
    )


RIDGE = "--model ridge --folds 2 --repeats 1"


@pytest.mark.filterwarnings("error:Glyph")
def test_any_file_name_can_title_the_figure(jaxsum, small, tmp_path):
    save_dataset(small, "数据$_$.h5")
    assert jaxsum(f"train 数据$_$.h5 {RIDGE} --select test --out a")[0] == 0
    assert (tmp_path / "a" / "curves.png").exists()
    assert "Optimistic" in jaxsum("evaluate a/repeat0-fold0.json data.h5")[1]


def test_videos_that_cannot_be_measured_are_counted(jaxsum, small):
    def save(name, rated):
        videos = [Video(v.key, v.features, v.gtscore * (n < rated)) for n, v in enumerate(small)]
        save_dataset(Dataset(videos), f"{name}.h5")
        return jaxsum(f"train {name}.h5 {RIDGE} --select last --out {name}")[1]

    assert "a diverged run: 3." in save("some", 7)
    assert "paired: 7 for tau" in jaxsum("compare some some")[1]
    save("none", 0)
    assert "their labels rank nothing" in jaxsum("compare none none")[2]
    save_dataset(Dataset([Video(v.key, v.features) for v in small]), "bare.h5")
    assert "without a tau" in jaxsum("evaluate some/repeat0-fold0.json bare.h5")[1]


def test_compare_names_diverged_folds(jaxsum):
    jaxsum(f"train data.h5 {RIDGE} --out sound")
    jaxsum(f"train data.h5 {QUICK} --learning-rate 1e30 --out wild")
    assert "could measure: folds diverged" in jaxsum("compare wild sound")[2]
    sound = load_run("sound")
    half = replace(sound, runs=[replace(sound.runs[0], epoch=0), sound.runs[1]])
    text = comparison(compare(half, sound), "a", "b").renderables[-1].plain
    assert "Diverged folds: 1 in the first run, 0 in the second." in text
