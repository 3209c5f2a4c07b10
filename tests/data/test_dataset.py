import os

import h5py
import numpy as np
import pytest

from jaxsum import InputError, load_dataset, sample_dataset
from jaxsum.data import Dataset, Video, save_dataset


def arrays(**changes):
    rng = np.random.default_rng(0)
    clean = {
        "features": rng.integers(0, 9, (6, 4)).astype(np.float32),
        "gtscore": np.arange(6, dtype=np.float32),
        "picks": np.arange(6) * 15,
        "n_frames": 90,
        "change_points": np.array([[0, 29], [30, 49], [50, 89]]),
        "user_scores": rng.integers(1, 6, (2, 6)),
        "user_summary": np.stack([np.arange(90) < 13, np.arange(90) < 9]),
    }
    changed = {name: change(clean[name]) for name, change in changes.items() if change}
    return {name: array for name, array in clean.items() if name not in changes} | changed


def write(path, **videos):
    with h5py.File(path, "w") as file:
        for key, content in videos.items():
            for name, array in content.items():
                file[f"{key}/{name}"] = array
    return path


def with_nan(x):
    x = x.astype(float)
    x[3] = np.nan
    return x


@pytest.mark.parametrize(
    "changes",
    [
        {"features": lambda x: x.astype(np.float16), "picks": lambda x: x.astype(float)},
        {"features": lambda x: x.astype(np.uint8), "gtscore": lambda x: x.astype(">f8")},
        {"gtscore": lambda x: x[:, None], "n_frames": lambda x: [[x]]},
        {"gtscore": lambda x: np.r_[x, 7]},
        {"features": lambda x: np.r_[x, x[:1]]},
        {"change_points": lambda x: x + np.array([0, 1])},
        {"change_points": lambda x: (x - np.array([0, 1])).astype(np.uint16)},
        {"user_scores": lambda x: x.repeat(15, axis=1)},
        {"user_summary": lambda x: 3.0 * x[:, :-1]},
        {"n_frames": None},
    ],
)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, changes):
    (video,) = load_dataset(write(tmp_path / "a.h5", video_1=arrays(**changes)))
    clean = Video("video_1", **arrays())
    assert video.labels_hash == clean.labels_hash and (video.features == clean.features).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"features": with_nan}, "'features' has nan in row 3"),
        ({"gtscore": with_nan}, "'gtscore' has nan in row 3"),
        ({"features": lambda x: x.astype(float) + 1e300}, "in row 0"),
        ({"features": lambda x: np.float16(x + np.inf)}, "has inf in row 0"),
        ({"features": lambda x: x[:0]}, "'features' is empty"),
        ({"features": lambda x: x[:, 0]}, "should have 2 axes"),
        ({"features": lambda x: "text"}, "does not hold numbers"),
        ({"gtscore": lambda x: x[:4]}, "'features' has 6, 'gtscore' has 4"),
        ({"user_scores": lambda x: x[:, :3]}, "'user_scores' has 3"),
        ({"user_summary": lambda x: x[:, :80]}, "'n_frames' gives 90, 'user_summary' gives 80"),
        ({"change_points": lambda x: x[[0, 2]]}, "row 1 is frames 50 to 89"),
        ({"picks": lambda x: x[::-1]}, "increasing"),
        ({"picks": lambda x: x * 2}, "reaches frame 150 of 90"),
        ({"picks": None}, "no 'picks'"),
    ],
)
def test_bad_arrays_name_the_file_video_and_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"bad.h5: video_2: .*{cause}"):
        load_dataset(write(tmp_path / "bad.h5", video_1=arrays(), video_2=arrays(**changes)))


def test_a_trimmed_video_is_known_again_without_its_labels():
    trimmed = Video("a", **arrays(gtscore=lambda x: x[:-1]))
    assert trimmed.steps == 5
    assert trimmed.features_hash == Video("b", arrays()["features"]).features_hash


def test_mr_hisum_layout_beside_a_group_of_notes(tmp_path):
    content = arrays(picks=None, n_frames=None, user_scores=None, user_summary=None)
    content |= {"change_points": [[0, 1], [2, 5]], "gt_summary": [1, 1, 0, 0, 0, 0]}
    (video,) = load_dataset(write(tmp_path / "a.h5", video_0=content, meta={"year": 2023}))
    assert video.shot_ids.tolist() == [0, 0, 1, 1, 1, 1]
    assert video.user_summary.tolist() == [[True] * 2 + [False] * 4]


def test_bad_files(tmp_path):
    whole = write(tmp_path / "whole.h5", video_1=arrays()).read_bytes()
    (tmp_path / "cut.h5").write_bytes(whole[: len(whole) // 2])
    write(tmp_path / "empty.h5")
    write(tmp_path / "wide.h5", a=arrays(), b=arrays(features=lambda x: x[:, :3]))
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("video_1/features", (10**7, 1024), "f", chunks=True)
    causes = {
        "absent.h5": "no such file",
        "cut.h5": "not a readable HDF5",
        "empty.h5": "no videos",
        "wide.h5": "3 in b, 4 in a",
        "huge.h5": "over the limit",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            load_dataset(tmp_path / name)


def test_videos_sort_by_number_and_names_may_be_bytes_or_absent(tmp_path):
    named = arrays() | {"video_name": np.bytes_(b"Jumps")}
    dataset = load_dataset(write(tmp_path / "a.h5", video_10=named, video_2=arrays()))
    assert [(video.key, video.name) for video in dataset] == [
        ("video_2", None),
        ("video_10", "Jumps"),
    ]


def test_several_files_are_told_apart_by_name(tmp_path):
    a, b = (write(tmp_path / name, video_1=arrays()) for name in ("a.h5", "b.h5"))
    dataset = load_dataset(a, f"summe={b}")
    assert list(dataset.index) == ["a/video_1", "summe/video_1"]
    assert dataset.match(["../x/SumMe.h5/video_1"]) == {"../x/SumMe.h5/video_1": "summe/video_1"}
    with pytest.raises(InputError, match=r"name the data files as ovp=FILE\.h5"):
        dataset.match(["ovp/video_1"])
    with pytest.raises(InputError, match="cannot tell which data file holds video_1"):
        dataset.match(["video_1"])


def test_saving_round_trips_and_never_overwrites(tmp_path, small):
    save_dataset(small, tmp_path / "s.h5")
    loaded = load_dataset(tmp_path / "s.h5")
    assert (loaded.synthetic, loaded.encoder) == (True, "synthetic")
    for ours, theirs in zip(small, loaded, strict=True):
        assert (ours.features_hash, ours.labels_hash) == (theirs.features_hash, theirs.labels_hash)
    with pytest.raises(InputError, match="already exists"):
        save_dataset(small, tmp_path / "s.h5")


def test_the_sample_is_seeded():
    first, again, other = (sample_dataset(2, seed=seed)["video_2"] for seed in (0, 0, 1))
    assert first.features_hash == again.features_hash != other.features_hash


def test_repeated_keys_are_refused():
    with pytest.raises(InputError, match="two videos have the key a"):
        Dataset([Video("a", **arrays()), Video("a", **arrays())])


def test_a_dangling_link_and_a_newer_format_are_refused(small, tmp_path):
    save_dataset(small, path := tmp_path / "data.h5")
    with h5py.File(path, "r+") as file:
        assert file.attrs["format"] == 1
        file["video_11"] = h5py.ExternalLink("gone.h5", "video_1")
    with pytest.raises(InputError, match=r"data.h5: video_11: is damaged, or a link"):
        load_dataset(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format"] = 2
    with pytest.raises(InputError, match=r"data.h5: has format 2"):
        load_dataset(path)


def test_a_mix_up_of_files_says_what_to_give(small, tmp_path):
    save_dataset(small, path := tmp_path / "a.h5")
    with pytest.raises(InputError, match="a/video_1; give each file a name of its own"):
        load_dataset(path, path)
    keys = ["a/video_1", "ovp/video_1"]
    with pytest.raises(InputError, match=r"2 files, but one was given: .* a=FILE.h5 ovp=FILE.h5$"):
        small.match(keys)
    with pytest.raises(InputError, match=r"files as ovp=FILE.h5$"):
        load_dataset(path, f"b={path}").match(keys)


@pytest.mark.parametrize("kept", [0, None])
def test_features_on_disk_outlast_a_move_but_not_a_change(small, tmp_path, monkeypatch, kept):
    monkeypatch.setattr("jaxsum.data.eccv16.MAX_HELD_BYTES", 0)
    save_dataset(small, path := tmp_path / "a.h5")
    os.utime(path, (0, 0))
    video = load_dataset(path)["video_9"]
    moved = path.rename(tmp_path / "b.h5")
    np.testing.assert_array_equal(video.features, small["video_9"].features)
    moved.write_bytes(moved.read_bytes()[:kept][::-1])
    with pytest.raises(InputError, match=r"a\.h5: was changed while in use"):
        np.asarray(video.features)
