"""Timing jaxsum and its peers in turn, in one process."""

import os
import statistics
import sys
import time

import jax

# Large buffers are reused rather than faulted in anew on each call, for every side alike.
ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
    "MALLOC_ARENA_MAX": "1",
}


def level_the_field():
    """Start again with that allocator, and without any limit on the peers' BLAS."""
    if os.environ.get("MALLOC_MMAP_MAX_") is None:
        kept = {name: value for name, value in os.environ.items() if "OPENBLAS_" not in name}
        os.execve(sys.executable, [sys.executable, *sys.argv], kept | ENVIRONMENT)


def timed(function):
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - began, result


def race(ours, others, agree):
    """Return our first call's time, and each side's median over rounds taken in turn."""
    first, answer = timed(ours)
    times = {"jaxsum": []}
    for name, function in others.items():
        seconds, theirs = timed(function)
        if not agree(answer, theirs):
            raise AssertionError(f"{name} gives another answer")
        times[name] = [seconds] if seconds > 1 else []
    slow = {name for name in others if times[name]}
    for _ in range(3):
        for name, function in {"jaxsum": ours, **others}.items():
            # The last side's threads spin for a while, and would slow this one.
            time.sleep(0.15)
            end = time.perf_counter() + 0.2
            while name not in slow and time.perf_counter() < end:
                times[name].append(timed(function)[0])
    return first, {name: statistics.median(found) for name, found in times.items()}
