"""The layouts that other projects publish, with made-up values."""

import json

import h5py
import numpy as np
import pytest
import yaml

from jaxsum import InputError, load_dataset
from jaxsum.data import describe, read_splits

STEM = "eccv16_dataset_{}_google_pool5"
RIDGE = "--model ridge --select last --json"


@pytest.fixture
def published(write_h5):
    """Return a function that writes a small file in one project's layout."""
    rng = np.random.default_rng(0)

    def arrays(layout, width):
        chosen = rng.random((3, 8)) < 0.4
        steps = {"features": rng.random((8, width)), "gtscore": chosen.mean(axis=0)}
        frames = {
            "picks": np.arange(8) * 15,
            "n_frames": 119,
            "change_points": [[0, 14], [15, 29], [30, 118]],
            "n_frame_per_seg": [15, 15, 89],
        }
        summary = {"user_summary": chosen.repeat(15, axis=1)[:, :119].astype(np.float32)}
        mr_hisum = {"gt_summary": chosen[0], "change_points": [[0, 0], [1, 7]]}
        return steps | {
            "ovp": {"gtsummary": chosen[0]},
            "youtube": frames | {"gtsummary": chosen[0]},  # with the shots that DSNet adds
            "summe": frames | summary | {"n_steps": 8, "video_name": np.bytes_(b"Jumps")},
            "tvsum": frames | summary | {"user_scores": rng.integers(1, 6, (3, 119))},
            "dsnet": frames | summary | {"video_name": "Jumps"},
            "mr_hisum": mr_hisum | {"gtscore": rng.random(8)},
        }[layout]  # fmt: skip

    def write(layout, numbers=range(1, 4), width=4):
        videos = {f"video_{number}": arrays(layout, width) for number in numbers}
        return write_h5(STEM.format(layout) + ".h5", videos).name

    return write


@pytest.mark.parametrize(
    ("layout", "width", "recipe", "f_score", "shots"),
    [
        ("ovp", 768, "gtscore", False, False),
        ("youtube", 1000, "gtscore", False, True),
        ("dsnet", 2048, "summe", True, True),
        ("mr_hisum", 1024, "gtscore", True, True),
    ],
)
def test_what_each_layout_is_good_for(published, tmp_path, layout, width, recipe, f_score, shots):
    (file,) = describe(tmp_path / published(layout, range(3), width))["files"]
    assert (file["width"], file["recipes"], file["problems"]) == (width, {recipe: 3}, [])
    uses = [file["uses"][use] for use in ("train", "f_score", "shot_perturbations")]
    assert uses == [3, 3 * f_score, 3 * shots]


def test_ovp_trains_and_has_no_f_score(jaxsum, published):
    summary = json.loads(jaxsum(f"train {published('ovp')} {RIDGE} --folds 3 --repeats 1")[1])
    assert summary["f_score"] is None and -1 <= summary["kendall"] <= 1


def test_mr_hisums_one_split_keeps_its_validation_videos(published, tmp_path):
    dataset = load_dataset(tmp_path / published("mr_hisum"))
    sides = {"train_keys": ["video_1"], "val_keys": ["video_2"], "test_keys": ["video_3"]}
    (tmp_path / "s.json").write_text(json.dumps(sides))
    (split,) = read_splits(tmp_path / "s.json", dataset)
    assert split.with_validation(0).val == ("video_2",)


@pytest.mark.parametrize(
    ("name", "dump", "prefix", "tested"),
    [
        ("augmented.json", json.dumps, STEM, [3]),
        ("transfer.yml", yaml.safe_dump, f"../datasets/{STEM}.h5", [1, 2, 3]),
    ],
)
def test_training_across_files(jaxsum, published, tmp_path, name, dump, prefix, tested):
    layouts = ("ovp", "youtube", "summe", "tvsum")
    files = " ".join(map(published, layouts))
    test = [f"{prefix.format('tvsum')}/video_{n}" for n in tested]
    every = [f"{prefix.format(layout)}/video_{n}" for layout in layouts for n in (1, 2, 3)]
    train = [key for key in every if key not in test]
    (tmp_path / name).write_text(dump([{"train_keys": train, "test_keys": test}]))
    summary = json.loads(jaxsum(f"train {files} {RIDGE} --splits {name}")[1])
    assert summary["recipes"] == ["tvsum"] and summary["f_score"] is not None
    assert summary["untested"] == len(train)


@pytest.mark.parametrize(("name", "tested"), [("tvsum", 10), ("summe", 5)])
def test_the_published_augmented_splits(real_data, published, tmp_path, name, tested):
    numbers = {"tvsum": range(1, 51), "summe": range(1, 26), "ovp": range(1, 51)}
    numbers["youtube"] = range(11, 51)
    dataset = load_dataset(*(tmp_path / published(*each) for each in numbers.items()))
    splits = read_splits(real_data / f"splits/vasnet_{name}_aug_splits.json", dataset)
    assert [(len(s.train), len(s.test)) for s in splits] == [(164 - tested, tested)] * 5
    assert all(key.startswith(STEM.format(name)) for split in splits for key in split.test)


def test_a_virtual_array_needs_all_its_files(write_h5, tmp_path):
    part = write_h5("part.h5", {"v": {"features": np.ones((4, 2))}})
    layout = h5py.VirtualLayout((4, 2), float)
    layout[:] = h5py.VirtualSource("part.h5", "v/features", (4, 2))
    with h5py.File(tmp_path / "whole.h5", "w") as file:
        file.create_group("v").create_virtual_dataset("features", layout)
    assert load_dataset(tmp_path / "whole.h5")["v"].features.all()
    (tmp_path / "elsewhere").mkdir()
    (link := tmp_path / "elsewhere" / "link.h5").symlink_to(tmp_path / "whole.h5")
    assert load_dataset(link)["v"].features.all()
    with h5py.File(part, "r+") as file:
        del file["v/features"]
        file["v/features"] = h5py.ExternalLink("gone.h5", "x")
    with pytest.raises(InputError, match=r"v/features of part\.h5, which is missing"):
        load_dataset(tmp_path / "whole.h5")
    part.unlink()
    with pytest.raises(InputError, match=r"part\.h5, which is missing"):
        load_dataset(tmp_path / "whole.h5")


def test_scores_for_too_many_frames_are_refused_without_n_frames(write_h5):
    arrays = {"gtscore": np.arange(20), "picks": np.arange(0, 300, 15)}
    arrays |= {"user_summary": np.ones((2, 300)), "user_scores": np.ones((2, 330))}
    with pytest.raises(InputError, match="'user_scores' has 330"):
        load_dataset(write_h5("a.h5", {"v": arrays}))


def test_a_name_in_matlab_characters(write_h5):
    name = np.uint16([[ord(letter)] for letter in "Café"])
    path = write_h5("a.h5", {"v": {"gtscore": np.arange(3), "video_name": name}})
    assert load_dataset(path)["v"].name == "Café"


def test_yaml_keys_keep_their_zeros(write_h5, tmp_path):
    path = write_h5("a.h5", {key: {"gtscore": np.arange(3)} for key in ("010", "8", "2")})
    (splits := tmp_path / "splits.yaml").write_text("train_keys: [010]\ntest_keys: [2]\n")
    assert read_splits(splits, path)[0].train == ("010",)
    splits.write_text("train_keys: !!bool x")
    with pytest.raises(InputError, match="not valid YAML"):
        read_splits(splits, path)
