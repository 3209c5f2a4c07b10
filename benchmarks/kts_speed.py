"""Time KTS beside ruptures' KernelCPD on synthetic shots, and check that the cuts agree.

    python benchmarks/kts_speed.py [--steps 4000] [--width 768] [--cuts 400] [--long 50000]

Each time is a first call: nothing is compiled or cached. Then it times the automatic mode on a
long video, which ruptures cannot hold in memory or time.
"""

import argparse
import sys
import time
import tracemalloc

import numpy as np
import ruptures

from jaxsum.shots import kts


def shots(rng, steps, width):
    """Unit vectors in shots of about ten steps, drifting within each."""
    shot = (rng.random(steps) < 0.1).cumsum()
    x = rng.standard_normal((steps, width), np.float32) / 4
    for step in range(1, steps):
        x[step] += 0.7 * x[step - 1]
    x += rng.standard_normal((shot[-1] + 1, width), np.float32)[shot]
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def noise(rng, steps, width):
    return rng.standard_normal((steps, width), np.float32)


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def peer(x, cuts):
    return [0, *ruptures.KernelCPD("linear", min_size=1).fit(x).predict(cuts)[:-1]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"steps": 4000, "width": 768, "cuts": 400, "long": 50_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    rng = np.random.default_rng(0)

    print(f"{args.steps:,} × {args.width}, {args.cuts} cuts\n")
    print("| Features | jaxsum | ruptures | Ratio | Same cuts |\n|---|---|---|---|---|")
    agree = True
    for make in (shots, noise):
        x = make(rng, args.steps, args.width)
        ours, our_time = timed(kts, x, args.cuts)
        theirs, their_time = timed(peer, x, args.cuts)
        agree &= (same := ours.tolist() == theirs)
        times = f"{our_time:.2f} s | {their_time:.2f} s | {their_time / our_time:.1f}×"
        print(f"| {make.__name__} | {times} | {'yes' if same else 'NO'} |")

    print(f"\n{args.long:,} × {args.width}, automatic\n")
    print("| Features | Shots | Time | Working memory |\n|---|---|---|---|")
    for make in (shots, noise):
        x = make(rng, args.long, args.width)
        starts, seconds = timed(kts, x)
        tracemalloc.start()  # in a run of its own, since tracing is slow
        kts(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {make.__name__} | {len(starts):,} | {seconds:.1f} s | {peak / 1e6:.0f} MB |")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
