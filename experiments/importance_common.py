"""What the scripts on importance models share: options, folds and output."""

import argparse
from pathlib import Path

import jaxsum


def make_parser(description, quick):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="?", help="an eccv16 file; by default, the synthetic sample")
    parser.add_argument("--splits", nargs="+", help="by default, 3 generated partitions of 5 folds")
    parser.add_argument("--repeats", type=int, help="partitions to generate, without --splits")
    parser.add_argument("--quick", action="store_true", help=quick)
    parser.add_argument("--out", type=Path, default=Path("runs/experiments"))
    return parser


def prepare(name, options):
    """Return the data, the output folder, and the options that give `cross_validate` its folds."""
    data = jaxsum.load_dataset(options.data) if options.data else jaxsum.sample_dataset()
    out = options.out / f"{name}-{Path(data.name).stem}{'-quick' * options.quick}"
    count, repeats = (1, 1) if options.quick else (None, options.repeats)
    return data, out, {"splits": options.splits[:count]} if options.splits else {"repeats": repeats}


def difference(run, other):
    if run is other:
        return ""
    paired = jaxsum.compare(run, other)["kendall"]
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(paired["difference"], *paired["interval"])
