import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import jaxsum
from jaxsum import machine
from jaxsum.data import files, safe_hdf5
from jaxsum.video import cache
from tests.video import tiny

LINE = "extract videos -o d.h5"


@pytest.fixture
def whole(command, tmp_path):
    """What an unbroken run gives for three videos. The first two are in d.h5."""
    Path("videos").mkdir()
    for name in ("blue", "green", "red"):
        tiny.write_scenes(Path(f"videos/{name}.mp4"), [(name, 2)])
    assert command("extract videos -o whole.h5")[0] == 0
    assert command("extract videos/blue.mp4 videos/green.mp4 -o d.h5")[0] == 0
    return stored("whole.h5")


def stored(path):
    found = {}

    def add(name, item):
        values = item[()] if isinstance(item, h5py.Dataset) else None
        found[name] = dict(item.attrs), np.asarray(values).dtype.str, np.asarray(values).tolist()

    with h5py.File(path) as file:
        add("/", file)
        file.visititems(add)
    return found


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_killed_run_holds_its_file_and_then_finishes_alike(command, whole):
    script = """
import pathlib, sys
from jaxsum.data import files
with files.locked(path := pathlib.Path("d.h5")):
    with files.replacing("another-d.h5") as other, files.replacing(path) as partial:
        partial.touch(), other.touch(), print(flush=True), sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as first:
        first.stdout.readline()
        before, (code, _, err) = contents(), command(LINE)
        assert code == 1 and "d.h5: another jaxsum process" in err and contents() == before
        first.kill()
    assert "1 added, 2 there already" in command(LINE)[1] and stored("d.h5") == whole
    (left,) = Path().glob(".*")
    assert left.name.endswith("another-d.h5")


def test_a_disk_that_fills_at_any_point_destroys_nothing(command, whole):
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    shutil.copy("d.h5", "two.h5")
    command(LINE)
    final = Path("d.h5").stat().st_size
    Path("two.h5").replace("d.h5")
    for size in np.linspace(len(before["d.h5"]) - 1, final - 1, 6, dtype=int):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            code, _, err = command(LINE)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert code == 1 and err.endswith("d.h5: cannot write: File too large\n")
        assert err.count("\n") == 1 and contents() == before
    assert command(LINE)[0] == 0 and stored("d.h5") == whole


def test_hdf5_reads_back_what_could_not_be_written(tmp_path):
    with safe_hdf5._Unfailing(tmp_path / "a", "w+") as raw:
        raw.write(b"on the disk")
        raw.error = OSError()
        raw.seek(7), raw.write(b"heap only"), raw.seek(3)
        raw.readinto(buffer := bytearray(b"?" * 14))
    assert buffer == b"the heap only\0" and (tmp_path / "a").read_bytes() == b"on the disk"


def test_damage_is_refused_with_a_remedy(command, whole):
    good = Path("d.h5").read_bytes()
    flipped = [good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :] for n in range(0, len(good), 4001)]
    for spoilt in (b"", good[: len(good) // 2], *flipped):
        Path("d.h5").write_bytes(spoilt)
        code, _, err = command(LINE)
        assert code == 1 and "is damaged" in err and "delete it" in err
        assert Path("d.h5").read_bytes() == spoilt


def test_auto_keeps_to_the_files_precision_where_another_is_faster(command, whole, monkeypatch):
    other = "float32" if machine.fastest_precision() == "bfloat16" else "bfloat16"
    monkeypatch.setattr(machine, "fastest_precision", lambda: other)
    assert command(LINE)[0] == 0
    assert stored("d.h5") == whole


def test_formats_and_settings(command, whole):
    other = "float32" if "bfloat16" in whole["/"][0]["extract"] else "bfloat16"
    for option, line in {"--no-reuse": "reuse True", f"--precision {other}": "precision"}.items():
        code, _, err = command(f"{LINE} {option}")
        assert code == 1 and f"was extracted with {line}" in err
    with h5py.File("d.h5", "r+") as file:
        assert file.attrs["format"] == 1
        file.attrs["format"] = 2
    assert "d.h5: has format 2; this jaxsum reads up to 1" in command(LINE)[2]
    # As the first release wrote it.
    with h5py.File("d.h5", "r+") as file:
        del file.attrs["format"]
        file.attrs["extract"] = file.attrs["extract"].partition(', "reuse"')[0] + "}"
    assert command(LINE)[0] == 0 and stored("d.h5") == whole


def test_a_finished_file_opens_in_a_read_only_folder(command, whole, monkeypatch):
    access = os.access  # root ignores permissions
    monkeypatch.setattr(os, "access", lambda p, mode: not mode & os.W_OK and access(p, mode))
    os.utime(".", (0, 0))
    assert "3 there already" in command("extract videos -o whole.h5")[1]
    assert "cannot be written to" in command(LINE)[2] and Path().stat().st_mtime == 0


def test_a_resumed_run_repeats_the_notes_of_a_killed_one(encoder, tmp_path):
    video = tiny.write_scenes(tmp_path / "a.mkv", [("red", 6), ("blue", 6)])
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4])
    shutil.copy(video, tmp_path / "b.mkv")
    first, again = (jaxsum.extract(tmp_path, tmp_path / "d.h5", encoder=encoder) for _ in "12")
    assert first["notes"] == again["notes"] and len(again["notes"]) == 3
    assert "same content as video_1" in again["notes"][-1]


def test_the_cache_survives_any_flipped_byte_and_clears_what_a_kill_left(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.write("entry", {"x": np.arange(3)})
    (path,) = tmp_path.rglob("*.npz")
    good = path.read_bytes()
    for n in range(len(good)):
        for mask in (14, 255):
            path.write_bytes(good[:n] + bytes([good[n] ^ mask]) + good[n + 1 :])
            found = cache.read("entry")
            assert not found or found["x"].tolist() == [0, 1, 2]
    with files.replacing(path) as partial:
        partial.touch()
    partial.touch()
    cache.write("entry", {"x": np.arange(3)})
    assert list(path.parent.iterdir()) == [path]
