import json
import re
import resource

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from jaxsum import InputError, load_dataset
from jaxsum.data import import_labels


@pytest.fixture
def usual(ratings):
    """Videos as in the usual TVSum file, with neither names nor the annotators' scores."""
    videos = {}
    for number, scores in enumerate(ratings.values(), 1):
        frames = scores.shape[1]
        videos[f"video_{number}"] = {
            "features": np.random.default_rng(number).random((frames // 15, 4)),
            "gtscore": (scores[:, ::15].mean(axis=0) - 1) / 4,
            "picks": np.arange(0, frames, 15),
            "n_frames": frames,
            "change_points": np.arange(0, frames, 30)[:, None] + [0, 29],
            "user_summary": scores > 4,
            "gtsummary": np.ones(frames // 15),
        }
    return videos


@pytest.fixture(autouse=True)
def _originals(tmp_path, ratings, write_tvsum_mat):
    write_tvsum_mat(tmp_path / "tvsum.mat")
    rows = [
        f"{name}\tVT\t{','.join(map(str, row))}\n"
        for name in sorted(ratings)
        for row in ratings[name]
    ]
    (tmp_path / "anno.tsv").write_text("".join(rows))
    info = "".join(f'VT\t{name}\t"A" title, too\tu\t0:20\n' for name in ratings)
    (tmp_path / "info.tsv").write_text("category\tvideo_id\ttitle\turl\tlength\n" + info)


def without(videos, *names):
    return {key: {n: x for n, x in own.items() if n not in names} for key, own in videos.items()}


@pytest.mark.parametrize(
    ("labels", "absent", "how"),
    [
        ("tvsum.mat", (), "gtscore"),
        ("anno.tsv", (), "gtscore"),
        ("anno.tsv info.tsv", (), "order"),
        (".", (), "order"),
        ("tvsum.mat info.tsv", ("gtscore", "user_summary"), "order"),
        ("info.tsv anno.tsv", ("gtscore",), "order"),
        ("tvsum.mat", ("picks", "n_frames", "change_points", "user_summary"), "gtscore"),
    ],
)
def test_tvsum_gains_its_annotators_scores(jaxsum, write_h5, usual, ratings, labels, absent, how):
    videos = without(usual, *absent)
    old = write_h5("old.h5", videos, note="mine")
    before = old.read_bytes()
    code, out, _ = jaxsum(f"data import old.h5 {labels} -o new.h5 --json")
    assert code == 0 and {own["matched_by"] for own in json.loads(out)["videos"].values()} == {how}
    for video, (name, scores) in zip(load_dataset("new.h5"), ratings.items(), strict=True):
        assert video.name == name and video.gtscore is not None
        assert (video.user_summary is None) == ("change_points" in absent)
        np.testing.assert_array_equal(video.user_scores, scores[:, ::15])
    with h5py.File("new.h5") as file:
        assert dict(file.attrs) == {"note": "mine"} and old.read_bytes() == before
        for key, arrays in videos.items():
            assert all(np.array_equal(file[key][name], array) for name, array in arrays.items())


def test_renumbered_videos_find_their_own_labels(jaxsum, write_h5, usual):
    write_h5("old.h5", {"video_1": usual["video_3"], "video_3": usual["video_1"]})
    assert "Videos given user_scores: 2" in jaxsum("data import old.h5 tvsum.mat -o new.h5")[1]
    assert [video.name for video in load_dataset("new.h5")] == ["Mm-2", "zB_x"]


@pytest.mark.parametrize(
    ("change", "labels", "cause"),
    [
        (lambda v: v["video_1"].update(v["video_3"]), "anno.tsv info.tsv", "correlation of"),
        (lambda v: v["video_1"].update(v["video_3"]), "tvsum.mat", "both video_1 and video_3"),
        (lambda v: v["video_1"].update(video_name="-Aa1"), "tvsum.mat", "450 frames.* 600 frames"),
        (lambda v: v["video_2"].update(gtscore=np.arange(30)), "tvsum.mat", "video_2: no labels"),
        (lambda v: [own.pop("gtscore") for own in v.values()], "tvsum.mat", "video_1: no labels"),
        (lambda v: v, "info.tsv", "holds no labels"),
        (lambda v: v, "tvsum.mat -o old.h5", "already exists"),
        (lambda v: v, "tvsum.mat -o info.tsv/new.h5", "info.tsv"),
    ],
)
def test_mismatches_are_refused_and_nothing_is_written(
    jaxsum, write_h5, tmp_path, usual, change, labels, cause
):
    change(usual)
    write_h5("old.h5", usual)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, err = jaxsum(f"data import -o new.h5 old.h5 {labels}")
    assert (code, out, err.count("\n")) == (1, "", 1) and re.search(cause, err)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_summe_originals_and_dsnet_json_give_summaries(write_h5, tmp_path, usual, ratings):
    videos = without(usual, "gtscore", "user_summary")
    for arrays, name in zip(videos.values(), ("Fire Domino", "walk", "other"), strict=True):
        arrays["video_name"] = name
    fire, walk = ratings["zB_x"] > 3, ratings["-Aa1"] > 3
    (folder := tmp_path / "labels").mkdir()
    savemat(folder / "Fire_Domino.mat", {"user_score": 7 * fire.T})
    (folder / "walk.json").write_text(json.dumps({"user_summary": (1 * walk).tolist()}))
    old, new = write_h5("old.h5", videos), tmp_path / "new.h5"
    with pytest.raises(InputError, match=r"video_3: no labels .* the name other.*--partial"):
        import_labels(old, folder, out=new)
    assert import_labels(old, folder, out=new, partial=True)["unlabelled"] == ["video_3"]
    for video, chosen in zip(load_dataset(new), (fire, walk), strict=False):
        np.testing.assert_array_equal(video.user_summary, chosen)
        np.testing.assert_array_equal(video.gtscore, chosen[:, ::15].mean(axis=0))
    with pytest.raises(InputError, match="already has every array"):
        import_labels(new, folder, out=tmp_path / "again.h5", partial=True)


def test_ranges_need_a_frame_rate(write_h5, tmp_path, usual):
    arrays = without(usual, "gtscore", "user_summary")["video_1"]
    (labels := tmp_path / "walk.csv").write_text("start,end\n1,2\n")
    with pytest.raises(InputError, match="need the video's 'fps'"):
        import_labels(write_h5("a.h5", {"walk": arrays}), labels, out=tmp_path / "new.h5")
    import_labels(write_h5("b.h5", {"walk": arrays | {"fps": 25}}), labels, out=tmp_path / "new.h5")
    (video,) = load_dataset(tmp_path / "new.h5")
    assert np.flatnonzero(video.user_summary).tolist() == list(range(25, 50))


def test_a_linked_file_is_not_written_through(write_h5, tmp_path, usual):
    with h5py.File(tmp_path / "links.h5", "w") as file:
        file["video_1"] = h5py.ExternalLink(write_h5("old.h5", usual), "video_1")
    with pytest.raises(InputError, match="video_1: is a link to another file"):
        import_labels(tmp_path / "links.h5", tmp_path / "tvsum.mat", out=tmp_path / "new.h5")


def test_train_names_the_import_until_it_is_done(jaxsum, write_h5, usual):
    write_h5("old.h5", usual)
    train = "--model ridge --folds 3 --repeats 1 --select last"
    out = jaxsum(f"train old.h5 {train}")[1]
    assert "Recipe gtscore" in out and "not comparable" in out and "jaxsum data import" in out
    assert "has no 'user_scores'" in jaxsum(f"train old.h5 {train} --recipe tvsum")[2]
    jaxsum("data import old.h5 tvsum.mat -o new.h5")
    assert json.loads(jaxsum(f"train new.h5 {train} --json")[1])["recipes"] == ["tvsum"]


def test_the_real_scores_are_found_again_without_names(real_data, tvsum, write_h5, tmp_path):
    kept = ("gtscore", "picks", "n_frames")
    old = write_h5("old.h5", {v.key: {name: getattr(v, name) for name in kept} for v in tvsum})
    import_labels(old, real_data / "tvsum/ydata-tvsum50.mat", out=tmp_path / "new.h5")
    for ours, theirs in zip(load_dataset(tmp_path / "new.h5"), tvsum, strict=True):
        assert ours.name == theirs.name and np.array_equal(ours.user_scores, theirs.user_scores)


@pytest.mark.parametrize(
    "labels",
    [{"beach": [1, 2] * 300}, {name: {"ranges": [[1, 2]]} for name in ("a", "b", "c")}],
    ids=["too few", "no lengths"],
)
def test_order_is_not_trusted_where_nothing_checks_it(write_h5, tmp_path, usual, labels):
    videos = {key: own | {"fps": 30} for key, own in without(usual, "gtscore").items()}
    (path := tmp_path / "labels.json").write_text(json.dumps(labels))
    with pytest.raises(InputError, match="no video has labels"):
        import_labels(write_h5("old.h5", videos), path, out=tmp_path / "new.h5", partial=True)


def test_a_placeholder_gtscore_is_pointed_out(jaxsum, write_h5, usual):
    usual["video_2"]["gtscore"] *= 0
    write_h5("old.h5", usual)
    assert "learns nothing from: 1." in jaxsum("data import old.h5 tvsum.mat -o new.h5")[1]


def test_a_full_disk_gives_one_line_and_no_file(jaxsum, write_h5, tmp_path, usual):
    size, limits = (
        write_h5("old.h5", usual).stat().st_size,
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    before = set(tmp_path.iterdir())
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 100, limits[1]))
        code, _, err = jaxsum("data import old.h5 tvsum.mat -o new.h5")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, err) == (1, "jaxsum: error: new.h5: cannot write: File too large\n")
    assert set(tmp_path.iterdir()) == before


def test_damage_is_told_from_an_edit(jaxsum, write_h5, tmp_path, usual):
    write_h5("old.h5", usual)
    jaxsum("data import old.h5 tvsum.mat -o new.h5")
    content = bytearray((tmp_path / "new.h5").read_bytes())
    with h5py.File("new.h5", "r+") as file:
        file["video_1/features"][0] = 0
        content[file["video_1/features"].id.get_offset()] ^= 1
    (tmp_path / "bad.h5").write_bytes(content)
    assert jaxsum("data info new.h5")[0] == 0 and "is damaged" in jaxsum("data info bad.h5")[1]
    assert "is damaged" in jaxsum("data import bad.h5 tvsum.mat -o again.h5")[2]
    assert "is damaged" in jaxsum("train bad.h5 --model ridge")[2]


def test_a_name_that_is_not_unicode_is_printed(jaxsum, write_h5, usual):
    write_h5("old.h5", usual)
    assert "Saved in caf?.h5" in jaxsum("data import old.h5 tvsum.mat -o caf\udce9.h5")[1]


@pytest.mark.parametrize(
    ("frames", "names"),
    [
        ([300] * 12, range(1, 13)),
        ([300, 450, 600], ["video_1", "video_2", "video_4"]),
        ([300, 450, 600, 900, 900], ["a", "b", "c", "clip9", "clip10"]),
        ([300, 450, 600, 900, 900], ["A", "B", "C", "dog", "Egg"]),
    ],
    ids=["equal lengths", "named after groups", "two ways to sort", "letter case"],
)
def test_order_never_gives_another_videos_labels(write_h5, tmp_path, frames, names):
    (folder := tmp_path / "labels").mkdir()
    videos = {}
    for number, (count, name) in enumerate(zip(frames, names, strict=True), 1):
        videos[f"video_{number}"] = {"features": np.ones((count // 15, 2)), "n_frames": count}
        summary = [(1 * (np.arange(count) < 15 * number)).tolist()]
        (folder / f"{name}.json").write_text(json.dumps({"user_summary": summary}))
    with pytest.raises(InputError, match=r"no labels .* 'video_name'"):
        import_labels(write_h5("old.h5", videos), folder, out=tmp_path / "new.h5")


def test_order_is_trusted_where_most_lengths_confirm_it(write_h5, tmp_path):
    lengths = dict(zip("abcde", [300, 450, 300, 600, 750], strict=True))
    (labels := tmp_path / "labels.json").write_text(
        json.dumps({name: [1, 2] * (count // 2) for name, count in lengths.items()})
    )
    videos = {
        f"video_{number}": {"features": np.ones((count // 15, 2)), "n_frames": count}
        for number, count in enumerate(lengths.values(), 1)
    }
    found = import_labels(write_h5("old.h5", videos), labels, out=tmp_path / "new.h5")
    assert [own["labels"] for own in found["videos"].values()] == list(lengths)
    videos["video_1"] = videos["video_2"]
    with pytest.raises(InputError, match="taken by order"):
        import_labels(write_h5("other.h5", videos), labels, out=tmp_path / "not.h5")


def test_the_real_order_is_trusted(real_data, tvsum, write_h5, tmp_path):
    videos = {v.key: {"features": np.ones((v.steps, 1)), "picks": v.picks} for v in tvsum}
    old, new = write_h5("old.h5", videos), tmp_path / "new.h5"
    import_labels(old, real_data / "tvsum/ydata-tvsum50.mat", out=new)
    assert [video.name for video in load_dataset(new)] == [video.name for video in tvsum]


@pytest.mark.parametrize("absent", [(), ("change_points", "user_summary")])
def test_step_numbers_are_not_taken_for_frames(write_h5, tmp_path, usual, absent):
    arrays = without(usual, "gtscore", *absent)["video_1"]
    arrays |= {"picks": arrays["picks"] // 15, "video_name": "zB_x"}
    with pytest.raises(InputError, match="'picks' stops at frame 39 of 600"):
        import_labels(write_h5("a.h5", {"v": arrays}), tmp_path / "tvsum.mat", out=tmp_path / "b")


def test_annotators_summaries_join_a_single_one(write_h5, tmp_path, usual):
    arrays = without(usual, "gtscore")["video_1"]
    chosen = arrays.pop("user_summary")
    (labels := tmp_path / "v.json").write_text(json.dumps({"user_summary": (1 * chosen).tolist()}))
    old = write_h5("old.h5", {"v": arrays | {"gt_summary": chosen[0]}})
    import_labels(old, labels, out=tmp_path / "new.h5")
    np.testing.assert_array_equal(load_dataset(tmp_path / "new.h5")["v"].user_summary, chosen)


def test_a_placeholder_summary_is_pointed_out(jaxsum, write_h5, usual):
    usual["video_2"]["user_summary"][:] = False
    write_h5("old.h5", usual)
    assert "F-score of 0: 1." in jaxsum("data import old.h5 tvsum.mat -o new.h5")[1]
    assert "chooses no frame" in jaxsum("data info old.h5")[1]


def test_a_copy_stays_beside_the_files_it_links_to(jaxsum, write_h5, tmp_path, usual):
    write_h5("features.h5", usual)
    with h5py.File(write_h5("old.h5", without(usual, "features")), "r+") as file:
        file["video_1/features"] = h5py.ExternalLink("features.h5", "video_1/features")
    (tmp_path / "away").mkdir()
    assert "same folder" in jaxsum("data import old.h5 tvsum.mat -o away/new.h5")[2]
    assert jaxsum("data import old.h5 tvsum.mat -o new.h5")[0] == 0
