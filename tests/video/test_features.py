import shutil
import threading

import numpy as np
import pytest

from jaxsum.video import cache, features
from jaxsum.video.encoders import Siglip
from jaxsum.video.features import encode_video
from tests.video import clips, tiny


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "features")
    return tmp_path / "features"


@pytest.fixture
def video(tmp_path):
    return clips.write(tmp_path / "numbers.mp4", 42, fps=4)


def test_each_step_has_its_own_frames_features(video, encoder):
    seen = []
    found = encode_video(video, encoder, progress=lambda *counts: seen.append(counts))
    assert found.picks.tolist() == list(range(0, 42, 2)) and found.encoded == 21
    expected = encoder.embed_images(clips.read(video)[1][::2])
    np.testing.assert_allclose(found.features, expected, atol=1e-2)
    assert seen == sorted(seen) and seen[-1] == (10.5, 10.5)


def test_a_held_frame_is_one_step(tmp_path, encoder):
    found = encode_video(clips.write(tmp_path / "a.mp4", 3, times=[0, 4, 4.5], fps=2), encoder)
    assert found.picks.tolist() == [0, 1, 2] and found.edges.tolist() == [0, 4, 4.5, 5]


def test_noise_is_reused_but_a_small_object_and_drift_are_not(tmp_path, encoder):
    random = np.random.default_rng(0)
    still = np.full((12, 180, 320, 3), 60) + random.integers(-4, 5, (12, 180, 320, 1))
    moving = still.copy()
    for step, image in enumerate(moving):
        image[90:95, 20 * step : 20 * step + 5] = 250
    drifting = still + np.arange(12)[:, None, None, None]

    def encoded(name, images, **options):
        path = clips.write(tmp_path / f"{name}.mp4", list(images.astype(np.uint8)), fps=2)
        return encode_video(path, encoder, **options).encoded

    assert encoded("still", still) == 1
    assert encoded("still", still, reuse=False) == 12
    assert encoded("moving", moving) == 12
    assert 3 <= encoded("drifting", drifting) <= 6


def test_the_cache_goes_by_content_weights_and_precision(
    video, encoder, siglip, folder, tmp_path, monkeypatch
):
    first = encode_video(video, encoder)
    assert folder.stat().st_mode & 0o077 == 0
    with monkeypatch.context() as patch:
        patch.setattr(features, "Reader", None)
        again = encode_video(shutil.copy(video, tmp_path / "renamed.mp4"), Siglip(str(siglip)))
    np.testing.assert_equal(vars(again), vars(first))

    other = {"float32": "bfloat16", "bfloat16": "float32"}[encoder.precision]
    tiny.write_siglip(tmp_path / "other", seed=1)
    for changed in (Siglip(str(siglip), other), Siglip(str(tmp_path / "other"))):
        assert (encode_video(video, changed).features != first.features).any()
    assert len(encode_video(clips.write(video, 8, fps=4), encoder).picks) == 4


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-99], lambda x: x[:500] + b"flip" + x[504:]]
)
def test_a_damaged_entry_is_computed_again(video, encoder, folder, damage):
    first = encode_video(video, encoder)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    np.testing.assert_equal(vars(encode_video(video, encoder)), vars(first))
    assert cache.read(entry.stem) is not None


def test_a_cache_that_cannot_be_written(video, encoder, folder):
    folder.write_text("a file is in the way")
    assert encode_video(video, encoder).encoded == 21


def test_a_remembered_digest_follows_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_REMEMBER_BYTES", 0)
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", -1)
    (path := tmp_path / "file").write_text("abc")
    assert cache.file_digest(path) == cache.file_digest(path)
    assert cache.file_digest(path).startswith("ba7816bf")  # the example in FIPS 180
    path.write_text("abcd")
    assert not cache.file_digest(path).startswith("ba7816bf")


@pytest.mark.parametrize("side", ["prepare", "progress"])
def test_a_fault_on_either_side_stops_both(video, encoder, folder, monkeypatch, side):
    def fail(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(features, "_AHEAD", 1)
    if side == "prepare":
        monkeypatch.setattr(encoder, "prepare", fail)
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        encode_video(video, encoder, progress=fail if side == "progress" else None)
    assert threading.active_count() == before and not folder.exists()
