import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition

from jaxsum.errors import InputError
from jaxsum.video import decode
from jaxsum.video.decode import Reader
from tests.video import clips


def sampled(path):
    with Reader(path) as reader:
        return reader, list(reader.samples())


def shown(samples):
    return [clips.number_of(sample.image()) for sample in samples]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("a.mkv", {}),
        ("a.ts", {}),
        ("a.flv", {}),
        ("b-frames.avi", {}),
        ("no-timestamps.h264", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.mpg", {"codec": "mpeg2video"}),
        ("a.webm", {"codec": "libvpx"}),
        ("live.mkv", {"muxer": {"live": "1"}}),
        ("ten-bit.mp4", {"pix_fmt": "yuv420p10le"}),
        ("late.mkv", {"times": 100 + np.arange(60) / 25}),
        ("late.mp4", {"times": 100 + np.arange(60) / 25}),
        ("http:10%d é.mp4", {}),
    ],
)
def test_samples_are_the_frames_on_show(tmp_path, monkeypatch, name, settings):
    monkeypatch.chdir(tmp_path)
    reader, samples = sampled(clips.write(name, 60, **settings))
    assert [sample.frame for sample in samples] == shown(samples) == [0, 12, 25, 37, 50]
    np.testing.assert_allclose([sample.time for sample in samples], [0, 0.48, 1, 1.48, 2])
    np.testing.assert_allclose(reader.times, np.arange(60) / 25, atol=1e-6)
    assert reader.duration == pytest.approx(2.4)
    assert reader.warning is None


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_held_frame_comes_again(tmp_path, suffix):
    times = [0, 0.1, 0.5, 0.6, 2.2, 2.49, 2.51]
    reader, samples = sampled(clips.write(tmp_path / f"a.{suffix}", 7, times=times, options={}))
    assert [sample.frame for sample in samples] == shown(samples) == [0, 2, 3, 3, 3, 5]
    np.testing.assert_allclose(reader.times, times)


def test_one_frame(tmp_path):
    reader, samples = sampled(clips.write(tmp_path / "a.mp4", 1))
    assert (len(samples), reader.duration) == (1, 0.04)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_upright(tmp_path, turns, mirrored):
    def flag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    _, (sample,) = sampled(clips.write(tmp_path / "a.mp4", [clips.corners()], prepare=flag))
    expected = np.rot90(clips.corners(), turns)[:, :: -1 if mirrored else 1]
    assert clips.difference(sample.image(), expected) < 5
    half = expected[::2, ::2]
    assert clips.difference(sample.image(half.shape[1::-1]), half) < 5


def test_odd_size_and_wide_pixels(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    images = [clips.numbered(1234, (97, 65))]
    _, samples = sampled(clips.write(tmp_path / "a.mp4", images, pix_fmt="yuv444p", prepare=widen))
    assert samples[0].image().shape == (65, 194, 3)
    assert shown(samples) == [1234]


@pytest.mark.parametrize("settings", clips.COLOURS)
def test_colours(tmp_path, settings):
    _, (sample,) = sampled(clips.write_colour(tmp_path / "a.mkv", (200, 60, 30), **settings))
    np.testing.assert_allclose(sample.image((8, 8))[4, 4], (200, 60, 30), atol=3)


@pytest.mark.parametrize("second_start", [0, 90_000])
def test_joined_recordings_of_two_sizes(tmp_path, second_start):
    first = clips.write(tmp_path / "a.ts", 50)
    images = [clips.numbered(n, (192, 80)) for n in range(50, 100)]
    second = clips.write(tmp_path / "b.ts", images, times=second_start + np.arange(50) / 25)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    reader, samples = sampled(first)
    assert shown(samples) == [0, 12, 25, 37, 50, 62, 75, 87]
    assert [samples[n].image().shape for n in (0, -1)] == [(64, 96, 3), (80, 192, 3)]
    np.testing.assert_allclose(reader.times, np.arange(100) / 25, atol=1e-6)


def test_a_lost_start_does_not_move_later_frames(tmp_path):
    path = clips.write(tmp_path / "a.mp4", 75, options={"g": "25", "sc_threshold": "0"})
    reader, samples = sampled(clips.damage(path, packet=0))
    assert shown(samples) == [25, 25, 25, 37, 50, 62]
    assert "damaged packet" in reader.warning and "early" not in reader.warning


def test_a_damaged_packet_is_passed_over(tmp_path):
    path = clips.damage(clips.write(tmp_path / "a.mp4", 100), packet=30)
    reader, samples = sampled(path)
    assert shown(samples)[-4:] == [50, 62, 75, 87]
    assert "damaged packet" in reader.warning
    assert "read 4.0 s" in reader.warning


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_truncated_file_says_how_much_was_read(tmp_path, name):
    noise = list(np.random.default_rng(0).integers(0, 255, (100, 32, 32, 3), np.uint8))
    muxer = {"movflags": "faststart"} if name == "a.mp4" else None
    path = clips.write(tmp_path / name, noise, muxer=muxer)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    reader, _ = sampled(path)
    assert 1 < reader.duration < 2.5
    assert f"read {reader.duration:.1f} of 4.0 s" in reader.warning


def test_longer_sound_is_not_truncation(tmp_path):
    sound = {"pieces": [(0, clips.beeps([], 4))]}
    assert sampled(clips.write(tmp_path / "a.mkv", 25, sounds=[sound]))[0].warning is None


def refused(path, cause):
    with pytest.raises(InputError, match=cause) as error:
        Reader(path)
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)


def test_what_is_not_a_video(tmp_path):
    refused(tmp_path / "absent.mp4", "no such file")
    refused(tmp_path, "is a folder")
    for name, content, cause in [
        ("empty.mp4", b"", "is empty"),
        ("text.mp4", b"hello\n" * 500, "not a video"),
        ("notes.txt", b"hello\n" * 500, "not a video"),
    ]:
        (tmp_path / name).write_bytes(content)
        refused(tmp_path / name, cause)


def test_sound_alone_or_with_cover_art(tmp_path):
    def cover(stream):
        stream.disposition = Disposition.attached_pic

    sounds = [{"pieces": [(0, clips.beeps([], 1))]}]
    refused(clips.write(tmp_path / "a.m4a", 0, sounds=sounds), "sound but no video")
    settings = {"codec": "png", "pix_fmt": "rgb24", "prepare": cover, "sounds": sounds}
    path = clips.write(tmp_path / "b.mp4", 1, **settings)
    with av.open(path) as container:
        assert container.streams.video
    refused(path, "sound but no video")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile a.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, name, text):
    clips.write(tmp_path / "a.ts")
    (tmp_path / name).write_text(text)
    with av.open(tmp_path / name) as container:
        assert container.streams.video  # FFmpeg on its own would follow it
    refused(tmp_path / name, "not a video")


def test_too_long(tmp_path, monkeypatch):
    refused(clips.write(tmp_path / "a.mkv", 2, times=[0, 26_000]), "limit of 25,000 seconds")
    monkeypatch.setattr(decode, "MAX_SECONDS", 1)
    with pytest.raises(InputError, match="longer than the limit"):
        sampled(clips.write(tmp_path / "no-header.h264"))


def test_decoding_and_shots_load_no_jax():
    modules = "jaxsum.video.decode, jaxsum.video.render, jaxsum.data.labels, jaxsum.shots"
    code = f"import sys, {modules}; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_clip_without_a_frame_count(real_data):
    path = real_data / "videos" / "tears-of-steel-battle-clip-medium.webm"
    if not path.exists():
        pytest.skip("needs the sample clips")
    reader, samples = sampled(path)
    assert (len(reader.times), len(samples), reader.warning) == (1691, 141, None)


def test_a_title_that_is_not_utf8_does_not_matter(tmp_path):
    with av.open(path := tmp_path / "old.avi", "w") as file:
        file.metadata["title"] = "cafe de flore"
        stream = file.add_stream("mpeg4", rate=2, width=32, height=32)
        for _ in range(3):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"))))
        file.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"cafe de", b"caf\xe9 de"))
    with Reader(path) as reader:
        assert len(list(reader.samples())) == 3
