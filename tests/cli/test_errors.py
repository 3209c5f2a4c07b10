"""Help and ordinary mistakes answer in one line, leave nothing, and load nothing heavy."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.video import clips

TESTS = Path(__file__).parent.parent
COMMANDS = "summarize extract train train-query predict evaluate compare audit data"
HELP = ["", *COMMANDS.split(), "data info", "data import", "data get"]
ERRORS = {
    "train absent.h5": "absent.h5: no such file",
    "train notes.txt": "notes.txt: not a readable HDF5 file",
    "train nan.h5": "nan.h5: video_1: 'features' has nan in row 0",
    "train bare.h5": "bare.h5: video_1: has no 'gtscore', needed for training",
    # The data may take minutes to read, so these come first.
    "train absent.h5 --splits absent.json": "absent.json: no such file",
    "train absent.h5 --folds 1": "folds must be",
    "train --splits leak.json": "leak.json: split 0: leaks: video_1 is in both",
    "train --select best": "unknown selection 'best'",
    "train --folds 99": "cannot cut",
    "train --out query": "query: is in use and not a run folder",
    "train --out run/mlp": "run/mlp: holds another run",
    "predict absent": "absent: no such folder",
    "predict query": "query: not a run folder",
    "predict run/mlp bare.h5": "bare.h5: features are 2 wide",
    "predict run/mlp run/synthetic.h5 -o bare.h5": "bare.h5: already exists",
    "predict run/mlp run/synthetic.h5 -o absent/s.json": "the folder absent does not exist",
    "evaluate absent.json": "absent.json: no such file",
    "evaluate bare.h5": "bare.h5: not valid JSON",
    "evaluate leak.json": "leak.json: train_keys is not a video",
    "evaluate leak.json --recipe x": "error: unknown recipe 'x'",
    "compare run/mlp absent": "absent: no such folder",
    "compare . .": ".: not a run folder",
    "audit absent.h5": "absent.h5: no such file",
    "audit notes.txt": "notes.txt: not a readable HDF5 file",
    "audit nan.h5 --folds 1": "folds must be",
    "audit --out query": "query: is in use",
    "train-query absent.zip": "absent.zip: no such file",
    "train-query bare.h5": "bare.h5: has no concept scores",
    "train-query --method x": "unknown method 'x'",
    "train-query --out query": "query: holds another run",
    "summarize absent.mp4": "absent.mp4: no such file",
    "summarize notes.txt": "notes.txt: not a video file",
    "summarize a.mp4 --length 5": "length '5'",
    "summarize a.mp4 -o a.mp4": "a.mp4: already exists",
    "summarize a.mp4 --model query --encoder notes.txt": "notes.txt: not torchvision's",
    "extract absent.mp4 -o new.h5": "absent.mp4: no such file",
    "extract notes.txt -o new.h5": "notes.txt: not a video file",
    "extract a.mp4 -o new.h5 --labels b.csv": "a.mp4: has no labels in b.csv",
    "extract a.mp4 -o new.h5 --max-shot 0": "must be at least 0.5",
    "extract a.mp4 -o bare.h5": "extract did not write it",
    "extract a.mp4 -o a.mp4": "extract did not write it",
    "data info absent.zip": "absent.zip: no such file",
    "data info bare.h5 --splits absent.json": "absent.json: no such file",
    "data import bare.h5 absent.mat -o new.h5": "absent.mat: no such file",
    "data import notes.txt b.csv -o new.h5": "notes.txt: not a readable HDF5 file",
    "data import bare.h5 b.csv -o new.h5": "no labels in b.csv have the name video_1;",
    "data import bare.h5 b.csv -o nan.h5": "nan.h5: already exists",
    "data get x": "unknown dataset 'x'",
    "data get qfvs --mirror x": "the mirror must start with",
    "data get qfvs -o notes.txt/data": "notes.txt: is not a folder",
}
# One new interpreter runs every line. A heavy import is blamed on the first line to make it.
SCRIPT = """
import contextlib, io, json, pathlib, sys
heavy = {"jax", "flax", "optax", "matplotlib", "scipy", "huggingface_hub", "pooch"}
from jaxsum.cli.app import main
def files():
    return {path: path.is_file() and path.read_bytes() for path in pathlib.Path().rglob("*")}
answers = {}
for line in sys.argv[1:]:
    before, (out, err) = files(), (io.TextIOWrapper(io.BytesIO()) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(line.split())
        except SystemExit as stop:
            code = stop.code
    out.seek(0), err.seek(0)
    loaded, heavy = sorted(heavy & sys.modules.keys()), heavy - sys.modules.keys()
    answers[line] = code, out.read(), err.read(), loaded, files() == before
print(json.dumps(answers))
"""
LINES = [*(f"{command} --help" for command in HELP), *ERRORS]


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("errors")
    shutil.copytree(TESTS / "train/format1", folder / "run")
    shutil.copytree(TESTS / "query/format1", folder / "query")
    for name, value in (("nan.h5", np.nan), ("bare.h5", 0)):
        with h5py.File(folder / name, "w") as file:
            file["video_1/features"] = np.full((3, 2), value)
    (folder / "leak.json").write_text('{"train_keys": ["video_1"], "test_keys": ["video_1"]}')
    (folder / "notes.txt").write_text("Neither a video nor a dataset.")
    (folder / "b.csv").write_text("start,end\n1,2\n")
    clips.write(folder / "a.mp4", np.zeros((4, 48, 64, 3), np.uint8), fps=4)
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *LINES],
        cwd=folder,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize("line", LINES)
def test_the_answer_is_quick_and_clean(answers, line):
    code, out, err, heavy, is_untouched = answers[line]
    assert not heavy and is_untouched
    if line in ERRORS:
        assert (code, out, err.count("\n")) == (1, "", 1)
        assert err.startswith("jaxsum: error: ") and ERRORS[line] in err
    else:
        assert (code, err) == (0, "") and out.startswith("Usage: jaxsum")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_inside_a_collection_callback_still_stops_the_command(number):
    script = f"""
import gc, signal, time
from jaxsum.cli import app

@app.app.command()
def wait():
    gc.callbacks.append(lambda *_: (gc.callbacks.clear(), signal.raise_signal({int(number)})))
    gc.collect()
    for _ in range(500):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
app.main(["wait"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (128 + number, "")
