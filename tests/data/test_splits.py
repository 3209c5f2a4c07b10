import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from jaxsum import InputError
from jaxsum.data import Dataset, Split, Video, k_fold, read_splits

TRAIN, TEST = ("video_1", "video_2", "video_10"), ("video_3",)


@given(st.integers(2, 10), st.integers(1, 3), st.integers(0, 99))
def test_each_repeat_tests_every_video_once(small, folds, repeats, seed):
    splits = k_fold(small, folds, repeats, seed)
    assert splits == k_fold(small, folds, 4, seed)[: folds * repeats]
    for repeat in range(repeats):
        tests = [split.test for split in splits if split.repeat == repeat]
        assert sorted(sum(tests, ())) == sorted(small.index)
        assert max(map(len, tests)) - min(map(len, tests)) <= 1
    for split in splits:
        held = split.with_validation(seed)
        assert sorted(held.train + held.val + held.test) == sorted(small.index)
        assert len(held.val) == 2 and held.test == split.test


def test_validation_is_a_fifth_unless_given():
    split = Split(tuple(map(str, range(40))), ("t",))
    assert len(split.with_validation(0).val) == 8
    assert replace(split, val=("v",)).with_validation(0).val == ("v",)
    with pytest.raises(InputError, match="too few"):
        Split(("a", "b"), ("t",)).with_validation(0)


@pytest.mark.parametrize("prefix", ["", "tvsum/", "../data/tv.h5/", "..\\data\\tv.h5\\", " "])
@pytest.mark.parametrize(("name", "dump"), [("s.json", json.dumps), ("s.YML", yaml.safe_dump)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_split_files_as_people_save_them(tmp_path, small, prefix, name, dump, encoding):
    train = [prefix + key.title() for key in reversed(TRAIN)]
    (tmp_path / name).write_text(
        dump([{"Train_Keys": train, "test_keys": [prefix + TEST[0]]}]), encoding
    )
    assert read_splits(tmp_path / name, small) == [Split(TRAIN, TEST)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"test_keys": ["Video_2"]}, "leaks: video_2 is in both train_keys and test_keys"),
        ({"val_keys": ["video_3"]}, "leaks: video_3 is in both val_keys and test_keys"),
        ({"test_keys": ["video_99"]}, "video_99 is not a video"),
        ({"test_keys": ["video_3", "video_3"]}, "video_3 is twice in test_keys"),
        ({"test_keys": ["summe/video_3"]}, "cannot tell which data file"),
        ({"test_keys": []}, "no test videos"),
        ({"test_keys": None}, "no 'test_keys'"),
        ({"test_keys": "video_3"}, "should be a list"),
        ({"val": ["video_4"]}, "has 'val'"),
    ],
)
def test_bad_splits_name_the_file_and_cause(tmp_path, small, changes, cause):
    (tmp_path / "s.json").write_text(json.dumps({"train_keys": TRAIN, "test_keys": TEST} | changes))
    with pytest.raises(InputError, match=f"s.json: split 0: .*{cause}"):
        read_splits(tmp_path / "s.json", small)


@pytest.mark.parametrize("text", ["", "[", "[]", "[1]", '{"test_keys": [], "test_keys": []}'])
def test_malformed_split_files(tmp_path, small, text):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(InputError, match=r"s\.json: (not valid JSON|expected a list)"):
        read_splits(tmp_path / "s.json", small)


def test_yaml_splits_without_dashes_are_not_merged(tmp_path, small):
    (tmp_path / "s.yml").write_text("train_keys: [video_1]\ntest_keys: [video_2]\n" * 2)
    with pytest.raises(InputError, match="'train_keys' appears twice"):
        read_splits(tmp_path / "s.yml", small)


def test_a_copy_under_another_key_leaks(small):
    twins = Dataset([*small, replace(small["video_1"], key="copy")])
    with pytest.raises(InputError, match="leaks: test video copy has the same features as video_1"):
        Split(TRAIN, ("copy",)).checked(twins)


def test_published_split_files(real_data, tvsum):
    paths = [p for p in (real_data / "splits").glob("*tvsum*") if "aug" not in p.name]
    assert len(paths) == 6
    for path in paths:
        assert [(len(s.train), len(s.test)) for s in read_splits(path, tvsum)] == [(40, 10)] * 5


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(np.float16),
        lambda x: x.round(2),
        lambda x: 3 * x,
        lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
    ],
)
def test_a_rounded_copy_leaks_but_another_video_with_its_labels_does_not(small, change):
    first = small.videos[0]
    split = Split([video.key for video in small], ["new"])
    copy = Video("new", change(first.features), first.gtscore.round(2))
    with pytest.raises(InputError, match="new is a rounded or rescaled copy of video_1"):
        split.checked(Dataset([*small, copy]))
    other = replace(copy, features=np.random.default_rng(0).normal(size=first.features.shape))
    assert split.checked(Dataset([*small, other])).test == ("new",)
