import json
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest

from jaxsum import InputError, load_dataset
from jaxsum.data import describe, save_dataset


def video(seed, **changes):
    rng = np.random.default_rng(seed)
    return {"features": rng.random((6, 4)), "gtscore": rng.random(6)} | changes


def test_a_whole_file(jaxsum, small):
    save_dataset(small, "[b]a.h5")
    code, out, _ = jaxsum("data info [b]a.h5 --json")
    (file,) = json.loads(out)["files"]
    assert code == 0 and json.loads(out)["usable"] and file["synthetic"]
    assert (file["videos"], file["width"], file["encoder"]) == (10, 8, "synthetic")
    assert file["steps"]["total"] == sum(video.steps for video in small)
    assert file["recipes"] == {"tvsum": 10} and set(file["uses"].values()) == {10}
    assert file["arrays"]["user_scores"] == 10
    # Every shot of this short video is longer than a summary may be.
    assert file["notes"] == ["video_6: 'user_summary' chooses no frame, so any F-score is 0"]
    assert jaxsum("data info [b]a.h5")[1].startswith("[b]a.h5\n")


def test_every_fault_is_listed(jaxsum, write_h5):
    nan = np.r_[0, 1, np.nan, 3, 4, 5]
    videos = {
        "video_1": video(1),
        "video_2": video(2, gtscore=nan, features=nan[::-1, None] * np.ones(4)),
        "video_3": video(3, gtscore=np.arange(3)),
        "video_4": video(4, features=np.eye(6)),
        "video_5": {"gtscore": np.arange(6)},
        "video_10": {},
    }
    with h5py.File(write_h5("a.h5", videos), "r+") as file:
        file.create_dataset("video_5/features", (10**7, 4096), "f", chunks=True)
        file["video_6"] = h5py.SoftLink("/nowhere")
    code, out, err = jaxsum("data info a.h5 --json")
    assert code == 1 and err.startswith("jaxsum: error: a.h5") and not json.loads(out)["usable"]
    starts = [
        "video_2: 'features' has nan in row 3",
        "video_2: 'gtscore' has nan in row 2",
        "video_3: unequal numbers of steps",
        "video_5: 'features' has shape (10000000, 4096), over",
        "video_6: is damaged, or a link",
        "video_10: has neither",
        "video_4: features are 6 wide, but others are 4",
        "video_5: features are 4096 wide",
    ]
    problems = json.loads(out)["files"][0]["problems"]
    assert [text[: len(start)] for text, start in zip(problems, starts, strict=True)] == starts
    assert all(start in jaxsum("data info a.h5")[1] for start in starts)


@pytest.mark.parametrize("spoil", [lambda whole: whole[:2000], lambda whole: b"text", None])
def test_files_that_do_not_load_are_not_usable(write_h5, spoil):
    path = write_h5("a.h5", {"video_1": video(1)} if spoil else {})
    if spoil:
        path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError):
        load_dataset(path)
    assert not describe(path)["usable"]


def test_oddities_are_noted_but_usable(jaxsum, write_h5):
    videos = {
        "a": video(0, gtscore=np.ones(6)),
        "b": video(0, gtscore=np.arange(7)),
        "c": video(1, change_points=[[0, 3], [3, 6]], n_frames=6, features=np.ones((6, 4))),
    }
    write_h5("a.h5", videos)
    write_h5("b.h5", {"a": video(2, features=np.eye(6))})
    code, out, _ = jaxsum("data info a.h5 b.h5")
    assert code == 0
    for text in (
        "a: 'gtscore' is constant",
        "b: a last step",
        "c: shots that overlap",
        "c: every step has the same features",
        "a, b: the same features",
        "partly (2 of 3 videos)",
        "no: needs user_summary",
        "widths differ: 4 in a.h5, 6 in b.h5",
    ):
        assert text in out


def test_each_split_is_checked(jaxsum, write_h5, tmp_path):
    write_h5("a.h5", {f"video_{n}": video(n % 4) for n in range(5)})
    for name, tests in (("good", [1, 2, 2]), ("bad", [4, 1, 9, 0])):
        splits = [{"train_keys": ["video_0"], "test_keys": [f"video_{n}"]} for n in tests]
        (tmp_path / f"{name}.json").write_text(json.dumps(splits))
    code, out, _ = jaxsum("data info --splits good.json bad.json a.h5 --json")
    good, bad = json.loads(out)["splits"]
    assert code == 1 and (good["untested"], good["retested"], good["problems"]) == (3, 1, [])
    assert bad["problems"] == [
        "split 0: leaks: test video video_4 has the same features as video_0",
        "split 2: video_9 is not a video in a.h5",
        "split 3: leaks: video_0 is in both train_keys and test_keys",
    ]
    assert "3 of 1 train, 1 test" in jaxsum("data info a.h5 --splits good.json")[1]


def test_a_query_dataset(jaxsum, tmp_path):
    (folder := tmp_path / "own/walk/queries").mkdir(parents=True)
    (folder.parent / "tags.txt").write_text("car\ncar,sky\nsky\n")
    (folder / "car+sky.txt").write_text("1\n3\n")
    (file,) = json.loads(jaxsum("data info own --json")[1])["files"]
    assert (file["concepts"], file["shots"]["total"], file["queries"]) == (["car", "sky"], 3, 1)
    assert "1, with tags" in jaxsum("data info own")[1]
    (folder / "car+sky.txt").write_text("4\n")
    code, out, _ = jaxsum("data info own")
    assert code == 1 and "line 1: shot 4 is not one of 1 to 3" in out


def test_only_one_video_is_held_at_a_time(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number in range(60):
            file.create_dataset(f"video_{number}/features", (256, 1024), "f", fillvalue=number)
    tracemalloc.start()
    summary = describe(tmp_path / "a.h5")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert summary["files"][0]["uses"]["predict"] == 60 and peak < 10 * 2**20


def test_jax_is_not_loaded(tmp_path, small):
    save_dataset(small, tmp_path / "a.h5")
    command = [sys.executable, "-X", "importtime", "-m", "jaxsum", "data", "info", "a.h5"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "h5py" in imported and "jax" not in imported


def test_odd_members_are_reported_or_passed_over(write_h5):
    path = write_h5("a.h5", {f"video_{n}": video(n) for n in (1, 2)})
    with h5py.File(path, "r+") as file:
        file["video_1"][b"caf\xe9"] = 1
        file.create_group("video_1/video_name")
    assert describe(path)["usable"] and load_dataset(path)["video_1"].name is None
    with h5py.File(path, "r+") as file:
        file["video_2/user_scores"] = h5py.ExternalLink("gone.h5", "scores")
        file.create_group(b"caf\xe9")
    assert describe(path)["files"][0]["problems"] == [
        "caf\ufffd: its name is not UTF-8 text",
        "video_2: 'user_scores' is not an array, or is a link to something missing",
    ]
