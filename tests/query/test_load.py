import shutil

import h5py
import numpy as np
import pytest

from jaxsum import InputError, query
from jaxsum.data import Dataset, Video, save_dataset
from jaxsum.query import parse

SCORES = "car,sky:clear,sky:cloudy,boat\n0.9,0.1,0.2,0\n0.25,0.5,0,1\n0,0,0.75,0\n"
OWN = {
    "a/scores.csv": SCORES,
    "a/sentences.txt": "I parked the car.\nA cart under the SKY\nI parked the car.\n",
    "a/summaries/ann.txt": "1\n3\n",
    "a/queries/Sky+car.txt": "2\n",
}
QFVS = {
    "Dense_per_shot_tags/Dictionary.txt": "'Car'\n'Sky'\n'Tree'",
    "Dense_per_shot_tags/P01/P01.txt": "Car,Sky\n\nTree\n",
    "Global_Summaries/P01/user1.txt": "1\n3\n",
    "Global_Summaries/P01/oracle.txt": "1\n",
    "Query-Focused_Summaries/Oracle_Summaries/P01/Tree_Car_oracle.txt": "3\n1\n",
    "Query-Focused_Summaries/User_Summaries/P01/Tree_Car_user1.txt": "2\n",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def test_qfvs_reads_alike_as_a_folder_and_as_a_zip_with_a_top_folder(tmp_path):
    folder = write(tmp_path / "top" / "ute", QFVS | {"__MACOSX/x/._tags.txt": b"\xff"})
    for path in (folder, shutil.make_archive(tmp_path / "ute", "zip", folder.parent)):
        dataset = query.load_dataset(path)
        (video,) = dataset.videos
        assert (video.key, dataset.concepts, video.scores) == ("P01", ("Car", "Sky", "Tree"), None)
        np.testing.assert_equal(video.tags, [[1, 1, 0], [0, 0, 0], [0, 0, 1]])
        np.testing.assert_equal((video.summaries, video.references), ([[0, 2]], {(0, 2): [0, 2]}))


def test_qfvs_takes_the_users_own_scores(tmp_path):
    scores = {"P01/scores.csv": "car,sky,tree\n1,1,0\n0,0,0\n0,0,0.5\n"}
    (video,) = query.load_dataset(write(tmp_path, QFVS | scores)).videos
    assert video.scores[2, 2] == 0.5 and video.tags[2, 2]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"a/scores.csv": SCORES.replace(",", ",,").replace("\n", ",note\n")},
        {"a/scores.csv": SCORES.replace("boat\n", "boat\np,p,p,p\n")},
        {"a/scores.csv": "\ufeffMy scores\r\n\r\n" + SCORES.replace(",", ";").replace(".", ",")},
        {"a/scores.csv": "".join(f"{n or ''},{s}\n" for n, s in enumerate(SCORES.splitlines()))},
        {"a/sentences.txt": OWN["a/sentences.txt"].replace("\n", "\r\n\r\n")},
        {"a/summaries/ann.txt": "Shot\n\n 3.0, 1,\n"},
        {"a/summaries/ann.txt": "1\n\n3\n\n3\n"},
        {"a/summaries/ann.txt": "Ann, video 1\n[1, 3,\n3]"},
        {"a/tags.txt": "['car']\n['sky']\n['car']\n", "concepts.txt": "['car', 'sky']"},
        {"a/scores.csv": SCORES.replace("boat\n", "boat\n,,,\n")},
        {"a/scores.tsv": "an earlier export", "a/summaries/ann.tsv": "2", "a/query/car.jpg": ""},
        {"a/summaries/ann.txt": "I parked the car.\ni parked the car\n"},
    ],
)
def test_own_layout_as_people_save_it(tmp_path, changes):
    dataset = query.load_dataset(write(tmp_path, OWN | changes))
    (video,) = dataset.videos
    assert dataset.concepts == ("car", "sky")
    np.testing.assert_allclose(video.scores, [[0.9, 0.2], [0.25, 0.5], [0, 0.75]])
    np.testing.assert_equal(video.tags, [[1, 0], [0, 1], [1, 0]])
    np.testing.assert_equal((video.summaries, video.references), ([[0, 2]], {(0, 1): [1]}))


def test_accents_match_however_they_are_composed(tmp_path):
    files = {"concepts.txt": "caf\xe9\nsky", "a/sentences.txt": "Sky\nA cafe\u0301\n"}
    write(tmp_path, files | {"a/queries/cafe\u0301.txt": "2"})
    (video,) = query.load_dataset(tmp_path).videos
    np.testing.assert_equal((video.tags, video.references), ([[0, 1], [1, 0]], {(0,): [1]}))


def test_a_comma_that_may_mark_thousands_is_refused():
    with pytest.raises(InputError, match="line 2: 1,200 may be one shot or two; write 1200 or 1, "):
        parse.summary('980\n"1,200"\n', 2000, None)
    for text, count in (("1,200", 1000), ("1, 200", 2000), ("1,200,200", 2000)):
        assert set(parse.summary(text, count, None)) == {0, 199}


def test_a_dash_is_an_empty_summary(tmp_path):
    (video,) = query.load_dataset(write(tmp_path, OWN | {"a/queries/Sky+car.txt": "-"})).videos
    assert video.references[0, 1].size == 0


def test_frames_are_averaged_before_detectors_are_pooled(tmp_path):
    write(tmp_path, {"a/scores.csv": "Shot,sky:a,sky:b\n1,1,0\n1,0,0.5\n2,0,0.25\n"})
    np.save(tmp_path / "a" / "features.npy", features := np.arange(12.0).reshape(3, 4) ** 2 % 7)
    (video,) = query.load_dataset(tmp_path).videos
    np.testing.assert_equal(video.scores, [[0.5], [0.25]])
    np.testing.assert_equal(video.context, query.context_features(features, [0, 0, 1]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"a/summaries/ann.txt": "1\n\n4\n"},
            r"a/summaries/ann.txt: line 3: shot 4 is not one of 1 to 3",
        ),
        ({"a/summaries/ann.txt": "1-2\n3\n1"}, "line 1: '1-2' is not a number"),
        ({"a/scores.csv": SCORES.replace("0.9,0.1,0.2,0", "nan,nan,NA,nan")}, "line 2: 'nan' is"),
        ({"a/scores.csv": "c,c++\n1,0\n"}, "differ only in spaces or punctuation"),
        ({"a/summaries/ann.txt": '"","x"\n"1",2\n"2",3\n'}, "is a table of several columns"),
        ({"a/summaries/ann.txt": "1,1\n2,3\n"}, "is a table of several columns"),
        ({"a/summaries/ann.txt": "Shots: 1, 2\n3"}, "line 1: 'Shots:' is not a number"),
        ({"a/summaries/ann.txt": "shot\nNaN\n3\n1"}, "line 2: 'NaN' is not a number"),
        ({"a/scores.csv": SCORES.replace("0.9,0.1,0.2", ",,")}, "line 2: a number is missing"),
        ({"a/tags.txt": "1,car\n2,sky\n3"}, "tags.txt: its lines start with shot numbers"),
        ({"a/tags.csv": "car\nsky\ncar"}, "a/tags.csv: name it tags.txt"),
        ({"concepts.txt": "car\nsky", "old/concepts.txt": "car"}, "both list the concepts"),
        ({"a/summaries/ann.txt": "0\n"}, "line 1: shot 0 is not one of"),
        ({"a/summaries/ann.txt": "1\nx\n2"}, "line 2: 'x' is not a number"),
        ({"a/summaries/ann.txt": "I left."}, "line 1: no shot has the sentence"),
        ({"a/summaries/ann.txt": "\n"}, "ann.txt: is empty"),
        ({"a/queries/cars.txt": "1"}, "cars.txt: unknown concept 'cars'; the nearest are car"),
        ({"a/queries/car+sky.txt": "1"}, "another file has the same query"),
        ({"a/tags.txt": "car\nskye\n-"}, "tags.txt: line 2: unknown concept 'skye'"),
        ({"a/tags.txt": "car\n"}, "unequal numbers of shots: 3 in its scores, 1 in its tags"),
        ({"a/tags.txt": "car\nsky\ncar".encode("utf-16")}, "tags.txt: not UTF-8"),
        ({"a/scores.csv": SCORES.replace("0.75", "75")}, "line 4: sky is 75, outside 0 to 1"),
        ({"a/scores.csv": SCORES.replace("0.25", "nan")}, "line 3: 'nan' is not a number"),
        ({"a/scores.csv": SCORES.replace("0.2,0", "0.2,x")}, "line 2: 'x' is not a number"),
        ({"a/scores.csv": SCORES + "1,1\n"}, "line 5: has 2 values for 4 names"),
        ({"a/scores.csv": "shot,car\n1,0\n3,0\n"}, "line 3: shots must count up"),
        ({"a/features.npy": b"\x80\x04N."}, "features.npy: not a NumPy array"),
        ({"concepts.txt": "car\ntree"}, "has no column for the concept tree"),
        ({"b/tags.txt": "car"}, "a has scores, but b has none"),
        ({"old/a/summaries/bob.txt": "1"}, "a and old/a both hold files of the video a"),
        ({"a/queries/car.tsv": "1"}, "a/queries/car.tsv: end its name with .txt"),
        ({"b/tags.txt": "car", "b/Query/car.txt": "1"}, "b/Query: name it queries"),
        ({"b/scores.csv": "car,sky\n1,0\n\n,\n0,1\n"}, "line 4: has no scores"),
        ({"b/scores.csv": "car,sky\n#N/A,#N/A\n0,1\n"}, "line 2: has no scores"),
        ({"b/scores.csv": "car,sky\n#DIV/0!,#DIV/0!\n0,1\n"}, "line 2: has no scores"),
        ({"c/summaries/x.txt": "1"}, "c: has neither concept scores nor tags"),
    ],
)
def test_bad_files_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message) as error:
        query.load_dataset(write(tmp_path, OWN | changes))
    assert str(error.value).startswith(str(tmp_path))


def test_an_h5_file_gives_shots_and_the_users_summaries(small, tmp_path):
    save_dataset(small, path := tmp_path / "data.h5")
    with pytest.raises(InputError, match="extract --concepts"):
        query.load_dataset(path)
    with h5py.File(path, "a") as file:
        file.attrs["concepts"] = ["car", "sky"]
        for video in small:
            file[video.key]["concept_scores"] = np.full((len(video.change_points), 2), 0.5)
    for ours, video in zip(query.load_dataset(path).videos, small, strict=True):
        chosen = [np.flatnonzero(user[video.change_points[:, 0]]) for user in video.user_summary]
        np.testing.assert_equal(ours.summaries, [shots for shots in chosen if len(shots)])


def test_a_highlight_shorter_than_its_shot_keeps_a_shot(tmp_path):
    # Shots of 20 frames: one inside shot 0, one across 1 and 2, all of 4 and a little of 5, a blip.
    frames = np.isin(np.arange(140), np.r_[4:10, 37:48, 80:103, 121:123])
    shots = np.c_[0:140:20, 19:140:20]
    arrays = {"picks": np.arange(0, 140, 5), "change_points": shots, "user_summary": frames[None]}
    save_dataset(Dataset([Video("v", np.eye(28), **arrays)]), path := tmp_path / "data.h5")
    with h5py.File(path, "a") as file:
        file.attrs["concepts"], file["v/concept_scores"] = ["car"], np.full((7, 1), 0.5)
    np.testing.assert_equal(query.load_dataset(path).videos[0].summaries, [[0, 2, 4]])
