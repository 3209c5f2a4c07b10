import json
import os
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest

import jaxsum
from jaxsum.data import Dataset, save_dataset
from jaxsum.query import train_query
from jaxsum.video import features
from tests.video import tiny

pytestmark = pytest.mark.usefixtures("knows_colours")

OTHERS = ["red", "blue", "yellow", "white", "black"]
QUICK_QUERY = {"methods": ["sh-dpp"], "folds": 2}
TRAIN = "--model mlp --hidden 16 --folds 2 --repeats 1 --select last"


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """Four videos of six 5-second scenes. In clipN, scene N is green, and is the one labelled."""
    folder = tmp_path_factory.mktemp("collection")
    (folder / "videos").mkdir(), (folder / "labels").mkdir()
    for n in range(4):
        colours = np.insert(np.roll(OTHERS, n), n, "green")
        tiny.write_scenes(folder / "videos" / f"clip{n}.mp4", [(name, 5) for name in colours])
        (folder / "labels" / f"clip{n}.csv").write_text(f"start,end\n{5 * n},{5 * n + 5}\n")
    return folder


@pytest.fixture(autouse=True)
def _files(collection, tmp_path):
    shutil.copytree(collection, tmp_path, dirs_exist_ok=True)


def test_the_file_is_eccv16(command, encoder):
    Path("concepts.txt").write_text("green\n\nred\n", encoding="utf-8-sig")
    code, out, _ = command("extract videos --labels labels --concepts concepts.txt -o d.h5 --json")
    assert code == 0 and json.loads(out)["failed"] == []
    with h5py.File("d.h5") as file:
        assert list(file) == ["video_1", "video_2", "video_3", "video_4"]
        assert file.attrs["encoder"] == encoder.name
        assert list(file.attrs["concepts"]) == ["green", "red"]
        group = {name: array[()] for name, array in file["video_2"].items()}
    assert group["video_name"] == b"clip1" and group["features"].shape == (60, 32)
    assert (group["n_frames"], group["n_steps"], group["fps"]) == (120, 60, 4)
    assert group["picks"].tolist() == list(range(0, 120, 2))
    assert group["change_points"].tolist() == [[n, n + 19] for n in range(0, 120, 20)]
    assert np.flatnonzero(group["user_summary"]).tolist() == list(range(20, 40))
    assert np.flatnonzero(group["gtscore"]).tolist() == list(range(10, 20))
    assert group["concept_scores"].dtype == np.float32
    assert np.argwhere(group["concept_scores"] >= 0.5).tolist() == [[1, 0], [2, 1]]


def test_scores_that_give_no_summary_get_a_note(command):
    Path("clip0.csv").write_text("start,end,score\n0,5,5\n")
    code, _, err = command("extract videos/clip0.mp4 --labels clip0.csv -o d.h5")
    assert code == 0 and "clip0.mp4: 'user_summary' chooses no frame" in err


def test_extract_train_summarize(command, scenes, tmp_path):
    assert command("extract videos --labels labels -o d.h5")[0] == 0
    assert command(f"train d.h5 {TRAIN} --epochs 40 --learning-rate 0.01 --out run")[0] == 0
    code, out, _ = command(f"summarize {scenes} --model run --length 3s --html a.html --json")
    assert code == 0 and all(50 <= s["start"] < s["end"] <= 56 for s in json.loads(out)["segments"])

    tiny.write_siglip(tmp_path / "other", seed=1)
    code, _, err = command(f"summarize {scenes} --model run --encoder other -o b.mp4")
    assert code == 1 and err.count("siglip-") == 2 and "was trained on" in err


def test_extract_train_query_summarize(command, scenes, tmp_path):
    Path("concepts.txt").write_text("\n".join(tiny.COLOURS))
    assert command("extract videos --labels labels --concepts concepts.txt -o d.h5")[0] == 0
    train_query("d.h5", out="run", **QUICK_QUERY)
    code, out, err = command(f"summarize {scenes} --model run --query YELLOW,white --json")
    segments = json.loads(out)["segments"]
    assert code == 0 and 'matches "white"' in err and json.loads(out)["duration"] <= 15
    assert all((s["start"] >= 90) == (s["reason"] == "query") for s in segments)
    assert {s["reason"] for s in segments} == {"query", "context"}
    # Every reference summary is the green scene.
    code, out, _ = command(f"summarize {scenes} --model run --length 2s -o b.mp4 --json")
    assert code == 0 and all(50 <= s["start"] < 56 for s in json.loads(out)["segments"])

    assert "the nearest are green" in command(f"summarize {scenes} --model run -q gren -o c.mp4")[2]
    tiny.write_siglip(tmp_path / "other", seed=1)
    err = command(f"summarize {scenes} --model run --encoder other -o c.mp4")[2]
    assert err.count("siglip-") == 2


def test_a_run_that_names_no_encoder(command, scenes):
    """Only GoogLeNet may stand behind it, as in the published datasets."""
    tiny.write_googlenet("g.safetensors")
    for width in (32, 1024):
        save_dataset(Dataset(jaxsum.sample_dataset(4, (9, 12), width).videos), f"{width}.h5")
        jaxsum.cross_validate(
            "mlp",
            f"{width}.h5",
            hidden=16,
            folds=2,
            repeats=1,
            epochs=1,
            select="last",
            out=f"r{width}",
        )
        code, _, err = command(f"summarize {scenes} --model r{width}")
        assert code == 1 and f"unnamed encoder ({width} wide)" in err and "(32 wide)" in err
    code, _, err = command(f"summarize {scenes} --model r1024 --encoder g.safetensors")
    assert code == 0 and "names no encoder" in err and "r1024" not in err


def test_bad_videos_lose_no_others_and_can_be_added_later(command, monkeypatch):
    good = Path("videos/clip1.mp4").read_bytes()
    Path("videos/clip1.mp4").write_text("not a video")
    Path("labels/clip2.csv").rename("aside.csv")
    code, out, err = command("extract videos --labels labels -o d.h5 --json")
    assert code == 1 and "clip1.mp4" in err and "clip2.mp4: has no labels" in err
    assert [Path(each["video"]).stem for each in json.loads(out)["failed"]] == ["clip1", "clip2"]
    assert [video.name for video in jaxsum.load_dataset("d.h5")] == ["clip0", "clip3"]

    Path("videos/clip1.mp4").write_bytes(good)
    Path("aside.csv").rename("labels/clip2.csv")
    assert (
        "2 added, 2 there already, 0 failed" in command("extract videos --labels labels -o d.h5")[1]
    )
    assert [video.name for video in jaxsum.load_dataset("d.h5")] == [f"clip{n}" for n in range(4)]

    before = Path("d.h5").read_bytes()
    monkeypatch.setattr(features, "encode_video", None)
    assert command("extract videos --labels labels -o d.h5")[0] == 0
    assert Path("d.h5").read_bytes() == before


def test_an_interruption_keeps_the_videos_done(encoder, tmp_path):
    def interrupt(path, *_):
        if path.stem == "fresh":
            raise KeyboardInterrupt

    fresh = tiny.write_scenes(tmp_path / "fresh.mp4", [("blue", 1.75)])
    with pytest.raises(KeyboardInterrupt):
        jaxsum.extract(
            [tmp_path / "videos", fresh], tmp_path / "d.h5", encoder=encoder, progress=interrupt
        )
    assert len(jaxsum.load_dataset(tmp_path / "d.h5")) == 4 and not list(tmp_path.glob(".*"))


def test_an_existing_file_is_never_harmed(command, small):
    save_dataset(small, "theirs.h5")
    command("extract videos --labels labels -o d.h5")
    before = [Path(name).read_bytes() for name in ("theirs.h5", "d.h5")]
    Path("labels/clip0.csv").write_text("start,end\n1,2\n")
    shutil.copy("videos/clip2.mp4", "videos/clip1.mp4")
    for line, message in {
        "videos -o theirs.h5": "theirs.h5: already exists",
        "videos -o d.h5": "extracted with labels True, not False",
        "videos --labels labels --max-shot 2 -o d.h5": "max_shot None, not 2.0",
        "videos/clip0.mp4 --labels labels -o d.h5": "its labels differ",
        "videos/clip1.mp4 --labels labels -o d.h5": "is not the video of that name",
    }.items():
        code, _, err = command(f"extract {line}")
        assert code == 1 and message in err
    assert before == [Path(name).read_bytes() for name in ("theirs.h5", "d.h5")]


def test_videos_of_one_name(command):
    shutil.copy("videos/clip1.mp4", "clip0.mp4")
    line = "extract videos/clip0.mp4 clip0.mp4 -o d.h5"
    assert "two videos are named clip0" in command(f"{line} --labels labels")[2]
    assert "2 added" in command(line)[1] and "2 there already" in command(line)[1]


def test_names_that_labels_cannot_tell_apart(command):
    shutil.copy("videos/clip1.mp4", "videos/CLIP0.mov")
    assert "two videos are named clip0" in command("extract videos --labels labels -o d.h5")[2]


def test_labels_for_no_video_are_named(command):
    Path("all.csv").write_text("video,start,end\nClip0.mp4,0,1\ncilp0,5,6\n")
    code, _, err = command("extract videos/clip0.mp4 --labels all.csv -o d.h5")
    assert code == 0 and "were not given: cilp0." in err


def test_what_a_folder_holds_besides_and_copies_are_named(command):
    shutil.copy("videos/clip1.mp4", "videos/copy.MXF")
    Path("videos/day.mp4").mkdir()
    Path("videos/film.xyz").touch(), Path("videos/clip0.csv").touch()
    code, out, _ = command("extract videos -o d.h5 --json")
    assert code == 0 and json.loads(out)["notes"] == [
        "Passed over in videos, as not video files: day.mp4, film.xyz.",
        f"{Path('videos/copy.MXF')} has the same content as video_2 in d.h5.",
    ]


def test_sigterm_keeps_the_videos_done(command, monkeypatch):
    encode_video = features.encode_video

    def terminate(path, *args, **options):
        if path.stem == "clip3":
            assert callable(signal.getsignal(signal.SIGTERM))  # or the tests themselves would end
            os.kill(os.getpid(), signal.SIGTERM)
        return encode_video(path, *args, **options)

    monkeypatch.setattr(features, "encode_video", terminate)
    assert command("extract videos -o d.h5")[0] == 143
    assert len(jaxsum.load_dataset("d.h5")) == 3


def test_a_file_of_concepts_is_not_taken_for_a_concept(encoder, tmp_path):
    video, file = tiny.write_scenes(tmp_path / "a.mp4", [("red", 1)]), tmp_path / "concepts.txt"
    file.write_text("red\nblue\n")
    with pytest.raises(jaxsum.InputError, match="for a file, pass Path"):
        jaxsum.extract(video, tmp_path / "a.h5", concepts=str(file), encoder=encoder)
    for concepts in (file, np.array(["red", "blue"])):
        result = jaxsum.extract(video, tmp_path / "a.h5", concepts=concepts, encoder=encoder)
        assert result["concepts"] == ["red", "blue"]
