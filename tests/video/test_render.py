from fractions import Fraction

import av
import numpy as np
import pytest

from jaxsum.data.files import replacing
from jaxsum.data.outputs import creating
from jaxsum.errors import InputError
from jaxsum.video.decode import Reader
from jaxsum.video.render import render
from jaxsum.video.source import Source
from tests.video import clips


@pytest.fixture
def out(tmp_path):
    return tmp_path / "summary: 100%.mp4"


def sound(times, seconds, rate=48000, start=0, **settings):
    return {"pieces": [(start, clips.beeps(times, seconds, rate))], "rate": rate, **settings}


def lengths(path):
    with av.open(f"file:{path}") as container:
        return [float(stream.duration * stream.time_base) for stream in container.streams]


def first_image(path):
    with Reader(path) as reader:
        return next(reader.samples()).image()


@pytest.mark.parametrize(
    ("name", "settings", "seeks"),
    [
        ("a.mp4", {}, True),
        ("a.mkv", {}, True),
        ("late.mp4", {"times": 7 + np.arange(400) / 25}, True),
        ("open.mp4", {"options": {"x264-params": "open-gop=1:keyint=20:scenecut=0"}}, True),
        ("refresh.mp4", {"options": {"x264-params": "intra-refresh=1:keyint=50"}}, None),
        ("one-key.mp4", {"options": {"x264-params": "keyint=999:scenecut=0"}}, False),
        ("a.webm", {"codec": "libvpx", "options": {"g": "30", "deadline": "realtime"}}, True),
        ("a.ts", {}, False),
        ("a.avi", {}, False),
        ("a.h264", {}, False),
    ],
)
def test_exactly_the_chosen_frames(tmp_path, out, monkeypatch, name, settings, seeks):
    source = clips.write(tmp_path / name, 400, **settings)
    decoded, decode = [], Source.decode
    monkeypatch.setattr(Source, "decode", lambda *args: decoded.append(1) or decode(*args))
    chosen = [(3, 9), (9, 11), (110, 120), (199, 201), (299, 300), (390, 400)]
    render(source, np.divide(chosen, 25), out)
    expected = [number for start, end in chosen for number in range(start, end)]
    assert clips.numbers(out) == expected
    np.testing.assert_allclose(clips.read(out)[0], np.arange(len(expected)) / 25, atol=1e-4)
    assert lengths(out) == pytest.approx([len(expected) / 25])
    assert seeks is None or (len(decoded) < 300) == seeks


def test_format_and_progress(tmp_path, out):
    source = clips.write(tmp_path / "a.mkv", pix_fmt="yuv422p10le", sounds=[sound([], 2)])
    calls = []
    render(source, [(0.21, 1.21)], out, progress=lambda *counts: calls.append(counts))
    assert clips.numbers(out) == list(range(6, 31))
    with av.open(f"file:{out}") as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
        assert container.streams.video[0].codec_context.pix_fmt == "yuv420p"
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")
    assert calls == sorted(calls)
    assert calls[-1] == (1000, 1000)


def test_variable_frame_rate_keeps_its_speed(tmp_path, out):
    times = [0, 0.1, 0.15, 0.9, 1, 1.02, 3, 3.3, 9]
    source = clips.write(tmp_path / "a.mkv", 9, times=times, sounds=[sound([0.5, 3.1], 9)])
    render(source, [(0.1, 1), (3, 4)], out)  # ends part of the way through a held frame
    assert clips.numbers(out) == [1, 2, 3, 6, 7]
    np.testing.assert_allclose(clips.read(out)[0], [0, 0.05, 0.8, 0.9, 1.2])
    np.testing.assert_allclose(clips.beep_times(out), [0.4, 1], atol=0.003)
    assert lengths(out) == pytest.approx([1.9, 1.9], abs=0.002)


def test_sound_does_not_drift_over_hundreds_of_cuts(tmp_path, out):
    frame = 1001 / 30000
    starts = 5 * np.arange(300) * frame
    track = sound(starts + 0.04, 1500 * frame, rate=44100)
    source = clips.write(tmp_path / "a.mp4", 1500, fps=Fraction(30000, 1001), sounds=[track])
    render(source, zip(starts, starts + 3 * frame, strict=True), out)
    assert clips.numbers(out) == [n for n in range(1500) if n % 5 < 3]
    np.testing.assert_allclose(clips.beep_times(out), clips.read(out)[0][::3] + 0.04, atol=0.002)


@pytest.mark.parametrize(
    ("name", "sounds"),
    [
        ("a.ts", [sound([1.2, 4.5], 6)]),
        ("5.1.mp4", [sound([1.2, 4.5], 6, layout="5.1")]),
        ("slow.mov", [sound([1.2, 4.5], 6, rate=8000, codec="pcm_s16le")]),
        ("fast.mkv", [sound([1.2, 4.5], 6, rate=96000, codec="flac", layout="stereo")]),
        ("opus.mkv", [sound([1.2, 4.5], 6, codec="libopus")]),
        ("late-and-short.mp4", [sound([0.1, 3.4], 3.5, start=1.1)]),
        ("two.mkv", [sound([1.5], 6), sound([1.2, 4.5], 6, default=True)]),
        (
            "gap.mkv",
            [{"pieces": [(0, clips.beeps([1.2], 1.408)), (4.3, clips.beeps([0.2], 1))]}],
        ),
    ],
)
def test_sound_is_in_sync(tmp_path, out, name, sounds):
    render(clips.write(tmp_path / name, 150, sounds=sounds), [(1, 2), (4, 5)], out)
    np.testing.assert_allclose(clips.beep_times(out), [0.2, 1.5], atol=0.003)
    assert lengths(out) == pytest.approx([2, 2], abs=0.002)


def test_joined_recordings_keep_their_sound_and_shape(tmp_path, out):
    first = clips.write(tmp_path / "a.ts", 50, sounds=[sound([1.2], 2.3)])
    images = [clips.numbered(n, (192, 64)) for n in range(50, 100)]
    second = clips.write(tmp_path / "b.ts", images, sounds=[sound([1.5], 2, 32000, layout="5.1")])
    first.write_bytes(first.read_bytes() + second.read_bytes())
    render(first, [(1, 2), (3, 4)], out)
    assert clips.numbers(out) == [*range(25, 50), *range(75, 100)]
    np.testing.assert_allclose(clips.beep_times(out), [0.2, 1.5], atol=0.003)
    last = clips.read(out)[1][-1]
    assert last.shape == (64, 96, 3)
    assert max(last[:12].max(), last[-12:].max()) < 10  # bars, not stretching


def test_sound_outlasts_a_stray_timestamp(tmp_path, out):
    source = clips.write(tmp_path / "a.ts", 150, sounds=[sound([5.5], 6)])
    content, at = bytearray(source.read_bytes()), 0
    for _ in range(2):
        at = content.index(b"\0\0\1\xc0", at + 1)
    content[at + 10] ^= 0x10  # twelve minutes, in the second sound packet's header
    source.write_bytes(content)
    assert "damaged sound" in render(source, [(5, 6)], out)[0]
    np.testing.assert_allclose(clips.beep_times(out), [0.5], atol=0.003)


def test_a_lost_start_keeps_pictures_and_sound_together(tmp_path, out):
    source = clips.damage(clips.write(tmp_path / "a.mp4", 75, sounds=[sound([2.5], 3)]), packet=0)
    render(source, [(0, 1), (2, 3)], out)
    assert clips.numbers(out)[-25:] == [*range(50, 75)]
    np.testing.assert_allclose(clips.beep_times(out), [1.5], atol=0.003)


@pytest.mark.parametrize(("turns", "mirrored"), [(1, False), (2, False), (3, True), (0, False)])
def test_upright_at_an_odd_size(tmp_path, out, turns, mirrored):
    def flag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    image = np.pad(clips.corners(), [(0, 1), (0, 1), (0, 0)], "edge")
    render(clips.write(tmp_path / "a.mp4", [image], pix_fmt="yuv444p", prepare=flag), [(0, 1)], out)
    expected = np.rot90(clips.corners(), turns)[:, :: -1 if mirrored else 1]
    assert clips.difference(clips.read(out)[1][0], expected) < 6
    assert clips.difference(first_image(out), expected) < 6  # no flag is left to turn it again


@pytest.mark.parametrize("settings", clips.COLOURS)
def test_colours_are_kept(tmp_path, out, settings):
    render(clips.write_colour(tmp_path / "a.mkv", (200, 60, 30), **settings), [(0, 1)], out)
    np.testing.assert_allclose(clips.read(out)[1][0][20, 20], (200, 60, 30), atol=4)


@pytest.mark.parametrize(("codec", "pix_fmt"), [("png", "rgb24"), ("mjpeg", "yuvj422p")])
def test_other_kinds_of_pixel(tmp_path, out, codec, pix_fmt):
    source = clips.write(tmp_path / "a.mov", [clips.corners()], codec=codec, pix_fmt=pix_fmt)
    render(source, [(0, 1)], out)
    assert clips.difference(first_image(source), clips.corners()) < 5
    assert clips.difference(clips.read(out)[1][0], clips.corners()) < 5


def test_closed_captions_are_left_out(tmp_path, out):
    source = clips.write(tmp_path / "a.h264", 5, options={"bf": "0"})
    caption = b"\xb5\x00\x31GA94\x03\x41\xff\xfcHi\xff"
    message = b"\0\0\1\x06\x04" + bytes([len(caption)]) + caption + b"\x80"
    picture = b"\0\0\1\x41"
    source.write_bytes(source.read_bytes().replace(picture, message + picture))
    render(source, [(0, 1)], out)
    assert b"GA94" in source.read_bytes() and b"GA94" not in out.read_bytes()


def test_what_a_killed_run_left_is_removed(tmp_path, out):
    with replacing(out) as partial:
        partial.touch()
    out.rename(partial)
    source = clips.write(tmp_path / "a.mp4", 5)
    render(source, [(0, 1)], out)
    assert set(tmp_path.iterdir()) == {source, out}


def test_a_second_render_leaves_a_running_one_alone(tmp_path, out):
    source = clips.write(tmp_path / "a.mp4", 5)
    with creating(out) as partial:
        partial.write_text("first")
        with pytest.raises(InputError, match=out.name):
            render(source, [(0, 1)], out)
    assert out.read_text() == "first"


def test_a_damaged_source(tmp_path, out):
    render(clips.damage(clips.write(tmp_path / "a.mp4", 100), packet=30), [(0.8, 2.4)], out)
    assert clips.numbers(out)[-10:] == list(range(50, 60))
    assert lengths(out) == pytest.approx([1.6])


def test_nothing_is_overwritten_or_left_half_written(tmp_path, out):
    def interrupt(done, total):
        if done > 1500:
            raise KeyboardInterrupt

    source = clips.write(tmp_path / "a.mp4")
    other = clips.write(tmp_path / "b.mp4")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for segments, target, cause in [
        ([(0, 1)], source, "already exists"),
        ([(0, 1)], other, "already exists"),
        ([(0, 1)], tmp_path / "absent" / "a.mp4", "does not exist"),
        ([], out, "no segments"),
        ([(0, 1), (0.5, 2)], out, "must run forward"),
        ([(0, float("nan"))], out, "must run forward"),
        ([(50, 60)], out, "no frames"),
    ]:
        with pytest.raises(InputError, match=cause):
            render(source, segments, target)
    with pytest.raises(KeyboardInterrupt):
        render(source, [(0, 2)], out, progress=interrupt)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
