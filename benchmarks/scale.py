"""Time and peak memory of training from disk, on synthetic files up to Mr.HiSum's size.

    python benchmarks/scale.py FOLDER

It writes each file into FOLDER, unless it is there: 26 GB for the largest.
"""

import argparse
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
from commands import timed

WIDTH = 1024


def write(path, videos):
    """Write Mr.HiSum's layout and split sizes. One direction of the features sets the scores."""
    rng = np.random.default_rng(0)
    # Rows are drawn from a pool, since making 6 billion normal numbers would take minutes.
    pool = rng.standard_normal((50_000, WIDTH), np.float32)
    worth = pool @ rng.standard_normal(WIDTH, np.float32) / WIDTH**0.5
    with h5py.File(path, "w") as file:
        file.attrs["synthetic"] = True
        for number in range(1, videos + 1):
            rows = rng.integers(len(pool), size=rng.integers(120, 281))
            scores = 1 / (1 + np.exp(-worth[rows] - rng.standard_normal(len(rows))))
            starts = np.arange(0, len(rows), 5)
            group = file.create_group(f"video_{number}")
            group["features"], group["gtscore"] = pool[rows], scores
            group["change_points"] = np.c_[starts, np.r_[starts[1:], len(rows)] - 1]
            group["gt_summary"] = scores > np.quantile(scores, 0.85)
    keys, held = [f"video_{n}" for n in range(1, videos + 1)], round(videos * 2000 / 31_892)
    sides = keys[2 * held :], keys[held : 2 * held], keys[:held]
    split = dict(zip(("train_keys", "val_keys", "test_keys"), sides, strict=True))
    path.with_suffix(".json").write_text(json.dumps(split))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--videos", type=int, nargs="+", default=[3_189, 31_892])
    parser.add_argument(
        "--options",
        nargs="+",
        default=["--model vasnet-pe --hidden 128 --batch-size 8 --epochs 1", "--model ridge"],
    )
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print("| Videos | File | `train` | Time (compiling), peak memory | Tau |\n" + "|---" * 5 + "|")
    for videos in options.videos:
        path = folder / f"{videos}.h5"
        if not path.with_suffix(".json").exists():
            write(path, videos)
        for words in options.options:
            shutil.rmtree(folder / "run", ignore_errors=True)
            cost = timed(
                f"train {videos}.h5 --splits {videos}.json {words} --out run --json", folder
            )
            tau = json.loads((folder / "run" / "results.json").read_text())["kendall"]
            size = f"{path.stat().st_size / 1e9:.1f} GB"
            print(f"| {videos:,} | {size} | `{words}` | {cost} | {tau:.3f} |", flush=True)


if __name__ == "__main__":
    main()
