import base64
import io
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import jaxsum
from jaxsum.video import options, render
from jaxsum.video.options import parse_length
from jaxsum.video.summary import Segment
from tests.video import clips, tiny

pytestmark = pytest.mark.usefixtures("knows_colours")


def colour_of(image):
    mean = np.reshape(image, (-1, 3)).mean(0)
    return min(tiny.COLOURS, key=lambda name: abs(mean - tiny.COLOURS[name]).sum())


def colours(summary, reason):
    """Name the scenes that the segments with this reason touch."""
    ends = [t for s in summary.segments if s.reason == reason for t in (s.start, s.end - 1e-3)]
    names = ["red", "green", "blue", "yellow"]
    return {names[n] for n in np.searchsorted([50, 56, 90], ends, "right")}


def test_without_a_query_every_scene_appears(scenes, encoder):
    summary = jaxsum.summarize(scenes, encoder=encoder)
    assert colours(summary, "context") == {"red", "green", "blue", "yellow"}
    assert summary.source_duration == 100 and 13 < summary.duration <= 15 and not summary.notes


def test_query_shots_then_context(scenes, encoder):
    summary = jaxsum.summarize(scenes, "Green, white", "15s", encoder=encoder)
    assert colours(summary, "query") == {"green"}
    assert colours(summary, "context") == {"red", "blue", "yellow"}
    assert summary.unmatched == ("white",)
    assert summary.notes == ('Nothing in the video matches "white".',)


def test_a_query_that_matches_nothing_gives_the_general_summary(scenes, encoder):
    summary = jaxsum.summarize(scenes, ["white"], encoder=encoder)
    assert summary.segments == jaxsum.summarize(scenes, encoder=encoder).segments
    assert "general summary" in summary.notes[0]


def test_a_concept_that_does_not_fit_is_named(scenes, encoder):
    summary = jaxsum.summarize(scenes, "green, blue", "2s", encoder=encoder)
    assert colours(summary, "query") == {"green"}
    assert summary.notes == ('The summary is too short to show "blue" as well.',)


def test_the_whole_length_keeps_everything(scenes, encoder):
    assert jaxsum.summarize(scenes, length="10m", encoder=encoder).segments == (
        (0, 100, "context"),
    )


def test_the_command_writes_video_segments_and_page(command, scenes):
    code, out, err = command(f"summarize {scenes} -q green -q white --html page.html --json")
    printed = json.loads(out)
    assert code == 0 and 'matches "white"' in err
    assert printed == json.loads(Path("scenes-summary.json").read_text())
    assert printed["duration"] == len(clips.read("scenes-summary.mp4")[0]) / 4
    assert printed["source_duration"] == 100
    times, images = clips.read(scenes)
    parts = [
        [colour_of(x) for t, x in zip(times, images, strict=True) if s["start"] <= t < s["end"]]
        for s in printed["segments"]
    ]
    shown = [colour_of(image) for image in clips.read("scenes-summary.mp4")[1]]
    assert shown == [colour for part in parts for colour in part]
    jpegs = re.findall(r"image/jpeg;base64,([^\"]+)", Path("page.html").read_text())
    thumbnails = [colour_of(Image.open(io.BytesIO(base64.b64decode(x)))) for x in jpegs]
    assert thumbnails == [part[len(part) // 2] for part in parts]


def test_a_brief_segment_has_its_own_thumbnail(tmp_path, encoder):
    scenes = [("red", 1.1), ("green", 0.2), ("blue", 1)]
    source = tiny.write_scenes(tmp_path / "a.mp4", scenes, fps=10)
    segments = [Segment(*span, "context") for span in [(0, 1.1), (1.1, 1.3), (1.3, 2.3)]]
    summary = replace(jaxsum.summarize(source, length=1, encoder=encoder), segments=segments)
    summary.render(tmp_path / "b.mp4")
    jpegs = summary.thumbnails(tmp_path / "b.mp4")
    assert [colour_of(Image.open(io.BytesIO(x))) for x in jpegs] == ["red", "green", "blue"]


@pytest.mark.parametrize(("frames", "kept"), [(25, 3), (1, 1), (250, 37)])
def test_short_clips_without_cuts(command, frames, kept):
    clips.write("clip.mp4", [tiny.picture("red")] * frames)
    code, out, _ = command("summarize clip.mp4 -o out.mp4 --html out.html")
    assert code == 0 and "Wrote out.mp4, out.json, out.html" in out
    assert 0.6 * kept <= len(clips.read("out.mp4")[0]) <= kept


def test_a_truncated_file_says_how_much_was_read_also_from_the_cache(command):
    whole = clips.write("whole.mkv", 400)
    Path("cut.mkv").write_bytes(Path(whole).read_bytes()[: Path(whole).stat().st_size // 2])
    for name in "ab":
        code, _, err = command(f"summarize cut.mkv -o {name}.mp4")
        assert code == 0 and re.search(r"cut.mkv ends early.*of 16.0 s", err)


def test_a_failed_run_leaves_nothing(command, scenes, tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("jaxsum.report.page.write_page", full_disk)
    assert command(f"summarize {scenes} --html page.html")[0] == 1
    assert not list(tmp_path.iterdir())


def test_sigterm_leaves_nothing(command, scenes, tmp_path, monkeypatch):
    def terminate(_):
        assert list(tmp_path.iterdir())
        assert callable(signal.getsignal(signal.SIGTERM))  # or the tests themselves would end
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(render._Pictures, "finish", terminate)
    assert command(f"summarize {scenes}")[0] == 143
    assert not list(tmp_path.iterdir()) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    ("tracks", "note"),
    [
        ([{}], "so the summary is silent"),
        ([{"default": True}, {"codec": "flac"}], "so another is used"),
        ([{}, {"codec": "flac", "default": True}], None),
    ],
)
def test_sound_without_a_decoder_is_named(tmp_path, encoder, tracks, note):
    sounds = [{"pieces": [(0, clips.beeps([0], 2))], **track} for track in tracks]
    path = clips.write(tmp_path / "a.mkv", sounds=sounds)
    path.write_bytes(path.read_bytes().replace(b"A_AAC", b"A_XYZ"))
    notes = jaxsum.summarize(path, encoder=encoder).notes
    assert note in notes[0] if note else not notes


@pytest.mark.parametrize("channels", [6, 9])
def test_sound_without_a_layout_is_guessed_or_named(command, channels):
    sound = {"pieces": [(0, clips.beeps([0.2], 2))], "codec": "pcm_s16le", "layout": "mono"}
    path = clips.write(Path("a.mkv"), sounds=[sound])
    # Matroska's element for the number of channels.
    path.write_bytes(path.read_bytes().replace(b"\x9f\x81\x01", b"\x9f\x81%c" % channels, 1))
    code, _, err = command("summarize a.mkv --length 100%")
    assert code == 0 and ("so the summary is silent" in err) == (channels == 9)
    with av.open("a-summary.mp4") as container:
        assert len(container.streams.audio) == (channels == 6)


def test_damaged_sound_is_named(command):
    path = clips.write(Path("a.mp4"), sounds=[{"pieces": [(0, clips.beeps([0.2], 2))]}])
    with av.open(path) as container:
        start, size = [(each.pos, each.size) for each in container.demux(audio=0)][10]
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * size + content[start + size :])
    code, _, err = command("summarize a.mp4 --length 100%")
    assert code == 0 and "a.mp4 has damaged sound" in err
    assert "damaged sound" in Path("a-summary.json").read_text()


def test_the_missing_extra_is_one_line(command, scenes, monkeypatch):
    monkeypatch.setattr(options, "find_spec", lambda name: None if name == "av" else name)
    for line in (f"summarize {scenes}", f"extract {scenes} -o data.h5"):
        assert command(line)[2] == 'jaxsum: error: video needs av: pip install "jaxsum[video]"\n'


@pytest.mark.parametrize(
    "length", [0, -1, 30, "30", "0s", "101%", "nan", "1e999s", "1.2.3", "", True, "1:75", "500ms"]
)
def test_bad_lengths(length):
    with pytest.raises(jaxsum.InputError, match="such as 15%"):
        parse_length(length)


ERRORS = {
    "summarize none.mp4": "none.mp4: no such file",
    "summarize a.mp4 -o a.mp4": "a.mp4: already exists",
    "summarize a.mp4 -o taken.mp4": "taken.json: already exists",
    "summarize a.mp4 -o b.mp4 --html b.mp4": "named for two outputs",
    "summarize a.mp4 -o none/b.mp4": "none does not exist",
    "summarize a.mp4 -o b.avi": "should end in .mp4",
    "summarize a.mp4 --length 30": "or a time, as 30s",
    "summarize a.mp4 --query ?!": "no letter or digit",
    "summarize a.mp4 --query caf\udce9": "is not UTF-8 text",
    "summarize a.mp4 --precision half": "choose from",
    "summarize a.mp4 --model none": "none: no such folder",
    "summarize a.mp4 --encoder .": "config.json: no such file",
    "summarize sound.mp4": "sound.mp4",
    "extract a.mp4 none.mp4 -o d.h5": "none.mp4: no such file",
    "extract a.mp4 -o a.mp4": "a.mp4: already exists",
    "extract a.mp4 -o d.h5 --labels none": "none: no such file",
    "extract a.mp4 -o d.h5 --concepts taken.json": "has 0 concepts",
    "extract a.mp4 -o d.h5 --max-shot 0": "at least 0.5",
}
RUN_ALL = """
import sys
from jaxsum.cli.app import main
for line in sys.argv[1:]:
    try:
        main(line.split())
    except SystemExit as stop:
        assert stop.code == 1 and "jax" not in sys.modules, line
"""


def test_errors_are_one_line_and_come_before_jax(tmp_path):
    clips.write(tmp_path / "a.mp4", 5)
    clips.write(tmp_path / "sound.mp4", [], sounds=[{"pieces": [(0, clips.beeps([0], 1))]}])
    (tmp_path / "taken.json").write_text("\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = subprocess.run(
        [sys.executable, "-c", RUN_ALL, *ERRORS], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for line, message in zip(done.stderr.splitlines(), ERRORS.values(), strict=True):
        assert line.startswith("jaxsum: error:") and message in line
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
