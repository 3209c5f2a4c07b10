import json

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from jaxsum.data import Video
from jaxsum.data.labels import read_labels
from jaxsum.errors import InputError

# Ten seconds at 10 frames a second, in shots of one second: a 15% summary holds one shot.
PICKS = np.arange(0, 100, 5)
SHOTS = np.stack([np.arange(0, 100, 10), np.arange(9, 100, 10)], 1)
VIDEO = (np.arange(100) / 10, 10.0, PICKS, SHOTS)


def labelled(folder, content, name="clip.csv"):
    if not isinstance(content, str):
        content, name = json.dumps(content), name.replace(".csv", ".json")
    (folder / name).write_bytes(content.encode())
    return read_labels(folder).for_video("clip", *VIDEO)


def chosen(arrays):
    return [np.flatnonzero(row).tolist() for row in arrays["user_summary"]]


@pytest.mark.parametrize(
    "content",
    [
        "annotator,start,end\nann,1.5,3\nbob,2,4\nann,8,9\n",
        "\ufeffsep=;\r\nUser;Start (s);END;\r\nAnn;1,5;3;\r\n;;;\r\nbob;2;4;\r\nann ;8;9;\r\n",
        "My labels, final\n\nend\tstart\trater\tnote\n0:03\t0:01.5\tann\tgood, very\n"
        "0:00:04\t00:00:02\tbob\n9\t8\tann\n",
        "annotator,start,end\nann,1.5,3\nbob,2,4\nann,8,9\nTotal,11.5,16\n",
        "video,annotator,start,end\nCLIP.mp4,a,1.5,3\nother,a,0,99\nclip,b,2,4\nclip,a,8,9\n",
        {"ranges": {"ann": [[1.5, 3], [8, "0:09"]], "bob": [{"start": 2, "end": 4}]}},
        {"clip.mp4": {"ranges": {"ann": [[1.5, 3], [8, 9]], "bob": [[2, 4]]}}},
        [{"user": u, "start": s, "end": e} for u, s, e in [(0, 1.5, 3), (1, 2, 4), (0, 8, 9)]],
        {"user_summary": [[0] * 15 + [1] * 15 + [0] * 50 + [1] * 10 + [0] * 10,
                          [0] * 20 + [1] * 20 + [0] * 60]},
    ],
)  # fmt: skip
def test_chosen_ranges(tmp_path, content):
    arrays = labelled(tmp_path, content)
    assert chosen(arrays) == [[*range(15, 30), *range(80, 90)], [*range(20, 40)]]
    assert arrays["gtscore"].tolist() == [0, 0, 0, 0.5, 1, 1, 0.5, 0.5, *[0] * 8, 0.5, 0.5, 0, 0]
    assert "user_scores" not in arrays


STEPS = np.array([[1] * 4 + [5] * 2 + [1] * 14, [1] * 4 + [3] * 2 + [1] * 12 + [4] * 2])
FRAMES = STEPS.repeat(5, axis=1)


def lines(*rows):
    return "\n".join(",".join(map(str, row)) for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        "annotator,start,end,score\na,2,3,5\na,0,10,1\nb,0,10.4,1\nb,2,3,3\nb,9,10,4",
        lines(("Frame", "ann", "bob"), *zip(range(1, 101), *FRAMES, strict=True)),
        lines(
            ("annotator", "step", "score"),
            *((a, s, STEPS[a, s]) for s in reversed(range(20)) for a in (0, 1)),
        ),
        "Scores\n"
        + lines(("step", "seconds", "ann", "bob", "mean"))
        + "\n"
        + lines(*((s, s / 2, a, b, (a + b) / 2) for s, (a, b) in enumerate(STEPS.T))),
        lines(
            ("step", "time_ms", "Time (min)", "shot", "R", "S"),
            *((s, s * 500, s / 120, s // 2, a, b) for s, (a, b) in enumerate(STEPS.T)),
        ),
        lines(
            ("step", "ann", "bob", "Avg rating", "stdev", "max"),
            *((s, *own, own.mean(), own.std(), own.max()) for s, own in enumerate(STEPS.T)),
        ),
        lines(
            ("step", "Anna", "Max", "score_mean", "SD", "n_raters"),
            *((s, *own, own.mean(), own.std(ddof=1).round(1), 2) for s, own in enumerate(STEPS.T)),
        ),
        lines(("step", "Min", "SD"), *((s, *own) for s, own in enumerate(STEPS.T))),
        {"scores": STEPS.tolist()},
        {"scores": STEPS[:, :-1].tolist()},
        {"user_scores": {"ann": FRAMES[0, :-2].tolist(), "bob": FRAMES[1, :-2].tolist()}},
        "\n".join(f"clip\tVT\t{lines(row)}" for row in FRAMES),
    ],
)
def test_scores(tmp_path, content):
    arrays = labelled(tmp_path, content)
    np.testing.assert_array_equal(arrays["user_scores"], STEPS)
    assert arrays["gtscore"].tolist() == [0] * 4 + [1] * 2 + [0] * 12 + [0.5] * 2
    assert chosen(arrays) == [[*range(20, 30)], [*range(90, 100)]]
    assert Video("clip", picks=PICKS, change_points=SHOTS, **arrays).n_frames == 100


@pytest.mark.parametrize("content", ["2.5\n" * 20, "score\n" + "2,5\n" * 100, [2.5] * 20])
def test_one_constant_column(tmp_path, content):
    arrays = labelled(tmp_path, content)
    assert arrays["user_scores"].tolist() == [[2.5] * 20]
    assert not arrays["gtscore"].any()


def test_half_second_scores_where_a_frame_is_held(tmp_path):
    (tmp_path / "clip.json").write_text("[1, 2, 2, 2, 2, 3]")
    arrays = read_labels(tmp_path).for_video("clip", [0, 0.4, 2.3], 3, [0, 1, 2], [[0, 2]])
    assert arrays["user_scores"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("1,2\n3,4", "needs a header"),
        ("start,end", "no labels"),
        ('start,end,note\n1,2,"nice\n4,5,ok\n', "line 2: a quote is opened and not closed"),
        ('start,end,note\n0,1,goal\n2,3,"\n4,5,"\n6,7,x', "line 3: a quote is opened"),
        ("video,start,end\n./clip.mp4,1,2\n./tue/clip.mp4,8,9", "share a name"),
        ("video,start,end\nmon/clip.mp4,1,2\ntue/clip.mp4,8,9", "tue/clip.mp4 share a name"),
        ("start,score\n1,2", "line 1: ranges need both"),
        ("start_ms,end_ms,score\n1,2,3", "line 1: cannot use 'start_ms'"),
        ("start,end,weight\n1,2,3", "cannot tell what 'weight' holds"),
        ("start,end\n\n1,soon", "line 3: 'soon' is not seconds"),
        ("start,end\n1,0:75", "line 2: '0:75' is not seconds"),
        ("start,end\n3,2", "line 2: 3 to 2 s must run forward"),
        ("start,end\n1,5,2,5", "line 2: has 4 cells"),
        ("start;end\n1;1,500", "line 2: '1,500' may be a decimal or count thousands"),
        ("start,end,score\n1,2,NaN", "line 2: 'NaN' is not a number"),
        ("user,start,end\na,1,2\n,3,4", "line 3: the annotator is missing"),
        ("start,end\n1,30", "line 2: 1 to 30 s runs past the video's end at 10.0 s"),
        ("frame,score\n0,1\n15,2", "line 3: has frame 15 where 1 is due"),
        ("1\n" * 50, "50 values, but the video has 100 frames and 20 steps"),
        ({"scores": [[1, 2], [1]]}, "annotator 1 has 2 values, but 2 has 1"),
        ({"scores": [1, None]}, "value 2 of annotator 1 is not a number"),
        ({"ranges": {"ann": [[1]]}}, "range 1 of ann: should be"),
        ([[1, 2], [3, 4]], "ambiguous"),
        ({"title": "x"}, "has none of"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"clip\.(csv|json): .*{cause}"):
        labelled(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "Aw_1\tVT\t4,4,1,1\nAw_1\tVT\t2,2,3,3\n",
        'TVSum\r\n\r\nid;category;scores\r\nAW_1;VT;"4,4,1,1"\r\n' + "Aw_1;VT;2, 2, 3, 3\r\n" * 2,
        ',0,1,2\n0,Aw_1,VT,"4,4,1,1"\n1,Aw_1,VT,"2,2,3,3"\n',
        "Aw_1\tVT\t4,4,1,1\tchecked\nAw_1\tVT\t2,2,3,3\n",
    ],
)
def test_tvsums_table_as_people_save_it(tmp_path, content):
    (tmp_path / "anno.tsv").write_bytes(content.encode())
    _, annotation = read_labels(tmp_path).videos["aw_1"]
    assert annotation.values[:2].tolist() == [[4, 4, 1, 1], [2, 2, 3, 3]]


def test_a_clock_under_any_name_is_no_annotator(tmp_path):
    rows = "".join(f"{n},{n / 2},{n % 3},{n % 5}\n" for n in range(20))
    with pytest.raises(InputError, match="'t' keeps rising"):
        labelled(tmp_path, "step,t,ann,bob\n" + rows)
    assert len(labelled(tmp_path, "step,time,ann,t\n" + rows)["user_scores"]) == 2


def test_an_empty_cell_shifts_no_scores(tmp_path):
    cells = list(map(str, range(20)))
    with pytest.raises(InputError, match="line 7: a score is missing"):
        labelled(tmp_path, "\n".join(["score", *cells[:5], "", *cells[6:]]))
    spaced = labelled(tmp_path, "\n".join(["score", *cells[:5], "", *cells[5:]]))
    assert spaced["user_scores"].tolist() == [list(range(20))]
    with pytest.raises(InputError, match=r"value 20 .* float32"):
        labelled(tmp_path, "\n".join([*cells[:-1], "1e300"]))


def test_folders(tmp_path):
    def refused(cause):
        with pytest.raises(InputError, match=cause):
            read_labels(tmp_path)

    refused("holds no labels")
    (tmp_path / "._a.csv").write_bytes(b"\xff")
    savemat(tmp_path / "Fire Domino.MAT", {"user_score": [[0, 1], [2, 1], [2, 0]]}, appendmat=False)
    labels = read_labels(tmp_path)
    assert not labels.has("fire")
    assert chosen(labels.for_video("Fire_Domino", [0, 0.1, 0.2], 0.3, [0], [[0, 2]])) == [
        [1, 2],
        [0, 1],
    ]
    (tmp_path / "fire_domino.csv").write_text("start,end\n0,1")
    refused("keep only one")
    (tmp_path / "fire_domino.csv").write_text("start,end\n0,1", encoding="utf-16")
    refused("not UTF-8")
    (tmp_path / "Fire Domino.MAT").write_text("not MATLAB" * 20)
    refused("not a MATLAB file")


@pytest.mark.parametrize(
    ("original", "dataset", "count"),
    [
        ("tvsum/ydata-tvsum50.mat", "tvsum/tvsum_i3d.h5", 8),
        ("summe/GT", "summe/summe_labels.h5", 3),
    ],
)
def test_originals_give_the_published_arrays(real_data, original, dataset, count):
    labels = read_labels(real_data / original)
    with h5py.File(real_data / dataset) as file:
        groups = [g for g in file.values() if labels.has(g["video_name"][()].decode())][:count]
        assert len(groups) == count
        for group in groups:
            video = {key: value[()] for key, value in group.items() if key != "features"}
            edges = np.arange(video["n_frames"] + 1) / video["fps"]
            name, picks = video["video_name"].decode(), video["picks"]
            arrays = labels.for_video(name, edges[:-1], edges[-1], picks, video["change_points"])
            for key, array in arrays.items():
                np.testing.assert_allclose(array, video[key], atol=1e-6)
