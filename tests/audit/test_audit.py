import json
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import h5py
import numpy as np
import pytest

import jaxsum
from jaxsum.cli.app import main
from jaxsum.data import Dataset, Video, files, folders, save_dataset
from jaxsum.report import audit_page, audit_text
from jaxsum.report.audit_page import write_report
from jaxsum.train.audit.arms import Arms
from jaxsum.train.audit.findings import _selection
from jaxsum.train.audit.plan import make_plan

STORED = Path(__file__).with_name("format1")
OPTIONS = "--folds 2 --repeats 1 --epochs 2 --hidden 4"
MARKUP = '"><script>alert(1)</script> {{ 7 * 7 }} [b] 猫'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a copy of the stored folder, and return its status and two outputs."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run


def read(path):
    return json.loads(Path(path).read_text())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_stored_audit_opens_without_training(run, monkeypatch):
    monkeypatch.setattr(Arms, "run", None)
    code, out, _ = run(f"audit synthetic.h5 {OPTIONS} --out audit --json")
    found, stored = json.loads(out), read(STORED / "audit" / "results.json")
    assert code == 0 and found["order_matters"] is stored["order_matters"]
    assert found["interval"] == pytest.approx(stored["interval"])

    ordered, shuffled = (read(f"audit/arm-{arm}.json") for arm in ("ordered", "shuffled"))
    effect = np.mean(ordered["taus"]["ordered"]) - np.mean(shuffled["taus"]["shuffled"])
    assert found["effect"] == pytest.approx(effect)
    best = np.mean([max(fold["curves"]["test"]) for fold in ordered["folds"]])
    arm = found["arms"]["ordered"]
    assert arm["kendall"] + arm["inflation"] == pytest.approx(best)
    assert "Does order matter?" in run(f"audit synthetic.h5 {OPTIONS} --out audit")[1]
    assert "The data is synthetic" in Page("audit/report.html").text


def test_an_interrupted_audit_of_awkward_videos_resumes(run, monkeypatch):
    rng = np.random.default_rng(0)
    videos = [
        Video(f"v{n}", rng.normal(size=(steps, 3)), np.arange(steps) * (n > 0), name=MARKUP)
        for n, steps in enumerate([9, 1, 2, 3, 5, 13, 16, 16])
    ]
    save_dataset(Dataset(videos), "odd.h5")
    command, trained, train = f"audit odd.h5 {OPTIONS} --out odd --json", [], Arms.run

    def interrupted(arms, arm, on_epoch):
        trained.append(arm)
        if trained == ["ordered", "shuffled"]:
            raise KeyboardInterrupt
        return train(arms, arm, on_epoch)

    monkeypatch.setattr(Arms, "run", interrupted)
    assert run(command)[0] != 0
    assert {path.name for path in Path("odd").iterdir()} == {"audit.json", "arm-ordered.json"}
    code, out, err = run(command)
    assert code == 0 and "16/16 epochs" in err
    assert trained[2:] == ["shuffled", "flip", "fixed-segments", "blind"]

    found = json.loads(out)
    assert found == read("odd/results.json") and found["left_out"] == 2
    # Labels rise with time in every video, so position alone ranks them all but perfectly.
    assert found["arms"]["position"]["kendall"] > 0.95
    assert found["baselines"] == {"chance": 0, "human_pairwise": None, "human_vs_rest": None}
    # The epoch was chosen on, and the curves measure, videos in the arm's own order.
    record = read("odd/arm-shuffled.json")
    curves = [fold["curves"] for fold in record["folds"]]
    epochs = [fold["epoch"] for fold in record["folds"]]
    assert all(c["val"][e - 1] == max(c["val"]) for c, e in zip(curves, epochs, strict=True))
    tested = np.mean([c["test"][e - 1] for c, e in zip(curves, epochs, strict=True)])
    assert found["arms"]["shuffled"]["kendall"] == pytest.approx(tested)

    page = Page("odd/report.html")
    for words in (MARKUP, "only 6 videos", "constant: 2", "shot perturbations are left out"):
        assert words in page.text
    assert "script" not in page.tags and all(link.startswith("data:") for link in page.links)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (f"synthetic.h5 {OPTIONS} --seed 1 --out audit", "holds another run (seed 0, not 1)"),
        (f"other.h5 {OPTIONS} --out audit", "holds another run (other data)"),
        ("synthetic.h5 --out .", "is in use and not a run folder"),
        ("synthetic.h5 --out synthetic.h5", "is in use and not a run folder"),
        ("synthetic.h5 --folds 9", "cannot cut 6 videos into 9 folds"),
        ("synthetic.h5 --epochs 0", "epochs must be a whole number"),
        ("synthetic.h5 --devices 999", "999 devices were asked for"),
        ("five.h5 --folds 2", "2 folds leave too few videos"),
        ("flat.h5", "needs 5 videos whose labels are not constant, and this has 0 of 6"),
        ("unlabelled.h5", "has no 'gtscore', needed for an audit"),
        ("twins.h5", "has the same features as"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, command, line):
    videos = jaxsum.load_dataset("synthetic.h5").videos
    variants = {
        "other": [replace(v, features=-v.features) for v in videos],
        "five": videos[:5],
        "flat": [Video(v.key, v.features, np.ones(v.steps)) for v in videos],
        "unlabelled": [Video(v.key, v.features) for v in videos],
        "twins": [replace(videos[0], key=v.key) for v in videos],
    }
    for name, variant in variants.items():
        save_dataset(Dataset(variant), f"{name}.h5")
    before = contents()
    code, out, err = run(f"audit {command}")
    assert (code, out, err.count("\n")) == (1, "", 1) and line in err
    assert contents() == before


def test_a_changed_digit_is_found_and_the_arm_redone(run, monkeypatch):
    path, command = Path("audit/arm-blind.json"), f"audit synthetic.h5 {OPTIONS} --out audit --json"
    record, expected = read(path), run(command)[1]
    folders.write_record(path, record)
    path.write_text(path.read_text().replace("0.", "1.", 1))
    code, _, err = run(command)
    assert code == 1 and "arm-blind.json: is damaged" in err and f"delete {path}" in err
    path.unlink()
    left_by_a_kill = Path(f"audit/{files.PARTIAL}arm")
    left_by_a_kill.touch()
    record["taus"]["ordered"] = np.array(record["taus"]["ordered"])
    monkeypatch.setattr(Arms, "run", lambda *_: record)
    assert run(command)[1] == expected and not list(Path("audit").glob(".*"))


def test_a_folder_is_held_until_the_report_is_written(run, monkeypatch):
    command, seen = f"audit synthetic.h5 {OPTIONS} --out audit", []
    monkeypatch.setattr(audit_page, "write_report", lambda *_: seen.append(run(command)))
    assert run(command)[0] == 0
    assert seen == [(1, "", "jaxsum: error: audit: another jaxsum process is working in it\n")]


def test_a_finished_audit_opens_read_only(run, monkeypatch):
    monkeypatch.setattr(files, "is_writable", lambda _: False)  # root ignores permissions
    before = contents()
    assert run(f"audit synthetic.h5 {OPTIONS} --out audit")[0] == 0 and contents() == before


def diverge(arm, fold):
    record = read(path := f"audit/arm-{arm}.json")
    record["folds"][fold]["curves"]["loss"][-1] = None
    Path(path).write_text(json.dumps(record))


def test_folds_that_diverge_are_reported_and_spoil_no_others(run):
    command = f"audit synthetic.h5 {OPTIONS} --out audit --json"
    sound = json.loads(run(command)[1])
    diverge("flip", 0), diverge("flip", 1), diverge("any-shot", 1)
    found = json.loads(run(command)[1])
    assert found["diverged"] == {"flip": [0, 1], "any-shot": [1]} and "flip" not in found["arms"]
    assert all(found[key] == sound[key] for key in ("effect", "interval", "videos"))

    diverge("shuffled", 0)
    found = json.loads(run(command)[1])
    kept = {key: sound["videos"][key] for key in read("audit/audit.json")["splits"][1]["test"]}
    assert found["videos"] == kept
    gains = [row["ordered"] - row["shuffled"] for row in kept.values()]
    assert found["effect"] == pytest.approx(np.mean(gains))
    assert "left out (shuffled: 1, flip: 2, any-shot: 1)" in Page("audit/report.html").text

    diverge("ordered", 1)
    code, _, err = run(command)
    assert code == 1 and "diverged in every fold" in err


def test_inflation_weighs_folds_by_their_videos():
    plan = make_plan(jaxsum.sample_dataset(7, (9, 12), 4), 2, 1, 2, 4, False, "auto", 0)
    folds = {n: {"epoch": 1, "curves": {"test": [0, gain]}} for n, gain in enumerate([0.7, 0])}
    assert _selection(plan, folds)["inflation"] == pytest.approx(0.7 * 4 / 7)


@pytest.mark.parametrize(
    ("videos", "steps", "width", "line"),
    [(5, 20_001, 1, "20,000 steps in v0"), (9, 4096, 16_384, "bytes of features and ratings")],
)
def test_too_much_data_is_refused_by_its_shape(videos, steps, width, line):
    made = [Video(f"v{n}", gtscore=np.arange(steps)) for n in range(videos)]
    for video in made:
        video.features = np.broadcast_to(np.float32(0), (steps, width))
    with pytest.raises(jaxsum.InputError, match=f"{line}, an audit's limit"):
        jaxsum.audit(Dataset(made))


def test_too_large_a_file_is_refused_before_it_is_read(run, monkeypatch):
    with h5py.File("large.h5", "w") as file:
        for n in range(9):
            file.create_dataset(f"video_{n}/features", (4096, 16_384), "f4")
    monkeypatch.setattr(Video, "__post_init__", None)
    code, _, err = run("audit large=large.h5")
    assert code == 1 and "large.h5: has over 2,147,483,648 bytes of features" in err


def test_a_damaged_arm_is_named_before_jax_loads(run):
    Path("audit/arm-blind.json").write_text('{"taus": {"ordered": [[0.1]]}}')
    words = f"-X importtime -m jaxsum audit synthetic.h5 {OPTIONS} --out audit".split()
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "arm-blind.json: is damaged" in done.stderr
    assert "jaxlib" not in done.stderr


@pytest.mark.parametrize(
    ("matters", "learned", "beyond", "words"),
    [
        (False, False, False, "No, but the model learned nothing above chance."),
        (True, True, None, "Yes, but mere smoothing may account for it."),
        (True, True, True, "Yes."),
        (None, True, None, "Undecided."),
    ],
)
def test_the_headline_qualifies_the_verdict(matters, learned, beyond, words):
    summary = {"order_matters": matters, "above_chance": learned}
    assert audit_text.headline(summary | {"beyond_smoothing": {"matters": beyond}}).endswith(words)


def test_thousands_of_videos_make_a_small_report(tmp_path):
    rng, summary = np.random.default_rng(0), read(STORED / "audit" / "results.json")
    features, labels = rng.normal(size=(600, 4)).astype("f4"), rng.random(600, "f4")
    dataset = Dataset([Video(f"{MARKUP}{n}", features, labels) for n in range(5000)])
    summary |= {"data": MARKUP.replace("/", ""), "diverged": {}}
    summary["videos"] = {
        key: {"name": "long" * 999, "steps": 600}
        | dict(zip(audit_text.ARMS, rng.uniform(-1, 1, 5), strict=True))
        for key in dataset.index
    }
    write_report(tmp_path / "report.html", summary, dataset)
    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags and "100 largest and smallest" in page.text
    assert (tmp_path / "report.html").stat().st_size < 1_500_000
