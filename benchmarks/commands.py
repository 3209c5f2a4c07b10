"""Wall time and peak memory of each command, with an empty and a filled compile cache.

    python benchmarks/commands.py tvsum_i3d.h5

Training is short, so that the fixed costs show. The larger datasets are synthetic.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHORT = "--epochs 1 --folds 2 --repeats 1"
# In a process of its own: a child's peak memory would start from this one's.
WRITE_DATA = """
from jaxsum import data
data.save_dataset(data.sample_dataset(500, (160, 780), 1024), "many.h5")
data.save_dataset(data.sample_dataset(1, (20_000, 20_000), 1024), "long.h5")
"""


def timed(command, folder):
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "jaxsum", *command.split()],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if bool(status) != ("absent" in command):
        raise RuntimeError(f"jaxsum {command} failed")
    cell = f"{time.perf_counter() - began:.1f} s"
    if "--json" in command:
        cell += f" ({json.loads(output)['seconds']['compile']:.1f})"
    return f"{cell}, {usage.ru_maxrss / 1e6:.1f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="an eccv16 file with features 1024 wide")
    data = parser.parse_args().data.resolve()
    commands = [
        "--help",
        "train absent.h5",
        "train data.h5 --model absent",
        "train data.h5 --splits absent.json",
        "train-query absent.zip",
        "audit absent.h5",
        "predict absent data.h5",
        "summarize absent.mp4",
        "extract absent.mp4 -o new.h5",
        "data info data.h5",
        "data info many.h5",
        "train --json",
        f"train data.h5 --model mlp {SHORT} --json",
        f"train data.h5 --model pgl-sum --perturb any-shot {SHORT} --json",
        "predict runs/data-pgl-sum-1 data.h5 -o scores{n}.json",
        "evaluate scores0.json data.h5",
        "compare runs/data-pgl-sum-1 runs/data-mlp-1",
        f"audit data.h5 {SHORT} --no-perturbations --out audit{{n}}",
        f"audit many.h5 {SHORT} --no-perturbations --out audit-many{{n}}",
        f"train many.h5 --model mlp {SHORT} --json",
        "predict runs/data-mlp-1 many.h5 -o many{n}.json",
        "evaluate many0.json many.h5",
        "predict runs/data-pgl-sum-1 long.h5",
    ]
    print("In brackets: seconds spent compiling the trainer.\n")
    print("| `jaxsum` | Cold | Warm |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data.h5").symlink_to(data)
        subprocess.run([sys.executable, "-c", WRITE_DATA], cwd=folder, check=True)
        for command in commands:
            shutil.rmtree(folder / "cache", ignore_errors=True)
            cells = [timed(command.format(n=n), folder) for n in range(2)]
            print(f"| `{command.format(n='')}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
