import hashlib
import io
import json
import re
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat
from scipy.special import softmax

from jaxsum import InputError, load_dataset
from jaxsum.data import get_dataset, read_splits, sources

CLIPS = np.arange(20.0).reshape(10, 2)
DINO = np.array([[0.5, -0.5], [-0.1, 0.1], [0.2, -0.2]])
SPLIT = json.dumps([{"train_keys": ["video_1"], "test_keys": ["video_2"]}])


def saved(write, content):
    write(buffer := io.BytesIO(), content)
    return buffer.getvalue()


@pytest.fixture
def host(tmp_path, monkeypatch, ratings, write_tvsum_mat):
    """Serve made-up files, laid out as the real sources are, and pin those in their place."""
    edges = np.empty((3, 1), object)
    edges[:, 0] = [np.arange(0, scores.shape[1] + 1, 30)[:, None] for scores in ratings.values()]
    chosen = np.zeros((40, 2))
    chosen[:20, 0], chosen[10:35, 1] = 1, 2
    shots = [{"start": 0, "end": 19}, {"start": 20, "end": 39}]
    names = {"video_1": "Big wave", "video_2": "a_walk"}
    contents = {
        "tvsum-labels": {"ydata-tvsum50.mat": write_tvsum_mat(tmp_path / "t.mat").read_bytes()},
        "tvsum-shots": {"shot_TVSum.mat": saved(savemat, {"shot_boundaries": edges})},
        "tvsum-features": {"tvsum_anno.json": json.dumps({name: {"fps": 25} for name in ratings})}
        | {
            f"video_features/{name}_rgb.npy": saved(np.save, CLIPS + n)
            for n, name in enumerate(ratings)
        },
        "summe-labels": {
            f"{name}.mat": saved(savemat, {"user_score": chosen, "FPS": 30})
            for name in names.values()
        },
        "summe-shots": {
            "segmentations.json": json.dumps(
                {key: {"video_name": name, "segments": shots} for key, name in names.items()}
            )
        },
        "summe-features": {
            "Big wave_embeddings.npy": saved(np.save, softmax(DINO, axis=1)),
            "Big wave_samples.npy": saved(np.save, np.array([0, 7, 21])),
        },
        "vasnet": {"tvsum_splits.json": SPLIT, "summe_splits.json": SPLIT},
        "tibhannover": {"tvsum_splits.json": SPLIT, "summe_splits.json": SPLIT},
        "temporalperturbsum": {"tvsum_can_1.json": SPLIT, "summe_can_1.json": SPLIT},
        "qfvs": {"Dense_per_shot_tags/P01/P01.txt": "Car,Sky\r\nSky\r\n"},
    }
    catalog, root, asked = sources.catalog(), tmp_path / "host", []
    for name, files in contents.items():
        checksums = {}
        for file, content in files.items():
            path = root / catalog[name].address(file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            checksums[file] = hashlib.sha256(path.read_bytes()).hexdigest()
        catalog[name] = replace(catalog[name], checksums=checksums)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(sources, "catalog", lambda: catalog)
        monkeypatch.setattr(sources, "HOST", url)
        monkeypatch.setattr(sources, "_cache", lambda: tmp_path / "cache")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield SimpleNamespace(url=url, root=root, asked=asked)
        server.shutdown()


def test_every_source_is_pinned_and_credited():
    for source in sources.catalog().values():
        assert re.fullmatch("[0-9a-f]{40}", source.commit) and source.credit and source.terms
        assert source.checksums
        assert all(re.fullmatch("[0-9a-f]{64}", sha) for sha in source.checksums.values())


def test_the_pins_are_those_of_the_real_files(real_data):
    catalog = sources.catalog()
    with zipfile.ZipFile(real_data / "qfvs/ute.zip") as archive:
        found = {
            name: hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist()
        }
    assert found == catalog["qfvs"].checksums
    mat = hashlib.sha256((real_data / "tvsum/ydata-tvsum50.mat").read_bytes()).hexdigest()
    assert catalog["tvsum-labels"].checksums == {"ydata-tvsum50.mat": mat}


def test_tvsum(jaxsum, host, ratings):
    code, out, err = jaxsum("data get TVSum --yes --json")
    assert code == 0 and "Song, Vallmitjana" in err and "No licence stated" in err
    assert len(json.loads(out)["written"]) == 5 and not any("summe" in p for p in host.asked)
    dataset = load_dataset("data/tvsum/tvsum_i3d.h5")
    assert [video.name for video in dataset] == list(ratings) and dataset.encoder == "i3d-rgb"
    video = dataset["video_3"]
    # Clips last 50 frames, and the last of the ten also serves the frames after it.
    clips = [min(frame // 50, 9) for frame in range(0, 600, 15)]
    np.testing.assert_array_equal(np.asarray(video.features), CLIPS[clips] + 2)
    np.testing.assert_array_equal(video.user_scores, ratings["Mm-2"][:, ::15])
    assert video.change_points[-1].tolist() == [570, 599]
    assert video.user_summary.sum(axis=1).tolist() == [90] * 4
    assert read_splits("data/splits/vasnet_tvsum_splits.json", dataset)[0].test == ("video_2",)


def test_summe(host, tmp_path):
    get_dataset("summe", tmp_path, accept_terms=True)
    labelled = load_dataset(tmp_path / "summe/summe_labels.h5")
    assert [video.gtscore.tolist() for video in labelled] == [[0.5, 1, 0.5]] * 2
    (video,) = load_dataset(tmp_path / "summe/summe_dino_14.h5")
    assert (video.name, video.labels_hash) == ("Big wave", labelled["video_1"].labels_hash)
    np.testing.assert_allclose(np.asarray(video.features), DINO[[0, 2, 2]], atol=1e-6)


def test_a_second_run_makes_only_what_is_missing_from_the_cache(jaxsum, host, tmp_path):
    jaxsum("data get tvsum --yes")
    (tmp_path / "data/tvsum/tvsum_i3d.h5").unlink()
    (tmp_path / "data/splits/vasnet_tvsum_splits.json").write_text("mine")
    next((tmp_path / "cache").rglob("shot_TVSum.mat")).write_text("damaged")
    host.asked.clear()
    out = jaxsum("data get tvsum --yes")[1]
    assert "Wrote data/tvsum/tvsum_i3d.h5\nAlready there" in out
    assert [path.rpartition("/")[2] for path in host.asked] == ["shot_TVSum.mat"]
    assert (tmp_path / "data/splits/vasnet_tvsum_splits.json").read_text() == "mine"


def test_a_mirror_is_used_in_place_of_the_host(jaxsum, host, tmp_path):
    (host.root / "copy").mkdir()
    (host.root / "ckczzj").rename(host.root / "copy/ckczzj")
    assert jaxsum(f"data get qfvs --yes -o sets --mirror {host.url}/copy/")[0] == 0
    with zipfile.ZipFile(tmp_path / "sets/qfvs/ute.zip") as archive:
        assert archive.read("Dense_per_shot_tags/P01/P01.txt") == b"Car,Sky\r\nSky\r\n"


@pytest.mark.parametrize(
    ("terminal", "answer", "cause"),
    [(False, "y\n", "add --yes"), (True, "\n", "not accepted"), (True, "y\n", None)],
)
def test_nothing_is_fetched_until_the_terms_are_accepted(
    jaxsum, host, monkeypatch, tmp_path, terminal, answer, cause
):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    monkeypatch.setattr("sys.stdin.isatty", lambda: terminal)
    code, out, err = jaxsum("data get qfvs --json")
    assert "Sharghi, Laurel and Gong" in err
    if cause:
        assert code == 1 and cause in err and not host.asked and not (tmp_path / "data").exists()
    else:
        assert json.loads(out)["written"] == ["data/qfvs/ute.zip"]


def test_python_needs_the_terms_accepted_too(host, tmp_path):
    with pytest.raises(InputError, match="accept_terms=True"):
        get_dataset("qfvs", tmp_path)
    assert not host.asked


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("changed"), "does not have its pinned SHA-256"),
        (lambda path: path.unlink(), "cannot download: 404"),
    ],
)
def test_a_changed_or_missing_source_builds_nothing(jaxsum, host, tmp_path, spoil, cause):
    spoil(next(host.root.rglob("shot_TVSum.mat")))
    code, _, err = jaxsum("data get tvsum --yes")
    assert code == 1 and f"shot_TVSum.mat: {cause}" in err.splitlines()[-1]
    assert not (tmp_path / "data").exists()
    assert not list((tmp_path / "cache").rglob("shot_TVSum.mat"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [("tvsun", "did you mean tvsum"), ("qfvs --mirror host", "http"), ("qfvs -o t.mat", "folder")],
)
def test_bad_options(jaxsum, host, words, cause):
    code, _, err = jaxsum(f"data get {words} --yes")
    assert code == 1 and cause in err.splitlines()[-1] and not host.asked
