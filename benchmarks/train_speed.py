"""Seconds for each fold and epoch, with evaluation, beside plain and tuned PyTorch.

    python benchmarks/train_speed.py tvsum_i3d.h5
    python benchmarks/train_speed.py tvsum_i3d.h5 --device cuda --repeats 3 --epochs 10

Each side has its own process, and they take turns, so that a busy machine slows all alike.
Without a file, the data is synthetic and of TVSum's size.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import numpy as np

import jaxsum
from jaxsum.train.job import checked_job
from jaxsum.train.settings import NETWORKS

SIDES = ("plain", "tuned", "jaxsum")
# Without this glibc hands PyTorch's large buffers back after each step, and faults them in again.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
side = None


class JaxFolds:
    """The trainer as `cross_validate` builds it. Its time includes initialising the weights."""

    def __init__(self, name, dataset, splits, epochs):
        from jaxsum import machine
        from jaxsum.train import fit

        options = {"epochs": epochs, "select": "test", "precision": machine.fastest_precision()}
        job = checked_job(name, lambda: dataset, splits=splits, **options)
        self.runs = fit.runs_of(job, [job], dataset)
        self.trainer = fit.make_trainer([job], dataset, devices=1)

    def run(self, epochs):
        began = time.perf_counter()
        outcomes = self.trainer.fit(self.runs, lambda _: None)
        taus = [outcome.curves["test"][epochs - 1] for _, outcome in outcomes]
        return time.perf_counter() - began, float(np.mean(taus))


def load(options):
    path = options.data
    dataset = jaxsum.load_dataset(path) if path else jaxsum.sample_dataset(50, (160, 780), 1024)
    return dataset, jaxsum.data.k_fold(dataset, 5, options.repeats)


def prepare(which, name, options, bfloat16):
    global side
    began = time.perf_counter()
    if which == "jaxsum":
        side = JaxFolds(name, *load(options), options.epochs)
    else:
        from torch_training import TorchFolds

        dataset, splits = load(options)
        splits = splits[: options.peer_folds]
        side = TorchFolds(name, dataset, splits, which == "tuned", options.device, bfloat16)
    return time.perf_counter() - began


def run(epochs):
    return side.run(epochs)


def product_rate():
    """Return the precision in use, and the best FLOP/s of large products in it."""
    import jax
    import jax.numpy as jnp

    from jaxsum.machine import fastest_precision

    precision = fastest_precision()
    size = 1024 if jax.default_backend() == "cpu" else 8192
    x = jax.random.normal(jax.random.key(0), (size, size), precision)
    product = jax.jit(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32))
    times = []
    for _ in range(200):
        began = time.perf_counter()
        product(x, x).block_until_ready()
        times.append(time.perf_counter() - began)
    return precision, 2 * size**3 / min(times)


def product_flops(name, steps, width, train):
    """Count the matrix products' work on one unpadded sequence."""
    # In training a product also gives the gradient of each operand that needs one.
    first, later = (2, 3) if train else (1, 1)

    def attention(steps, inner):
        return steps * inner * ((3 * first + later) * width + 2 * later * steps)

    if name == "mlp":
        return 2 * first * steps * width * 1024
    if name == "pgl-sum":
        blocks = attention(steps, 1024) + 4 * attention(steps / 4, 256)
        return 2 * (blocks + later * steps * width * width)
    return 2 * (attention(steps, 1024) + later * steps * width * 1024)


def epoch_flops(name, dataset, split):
    train, test = ([dataset[key].steps for key in keys] for keys in (split.train, split.test))
    if NETWORKS[name] == "steps":
        train = [128] * (sum(train) // 128) + [sum(train) % 128]
    work = [(steps, True) for steps in train] + [(steps, False) for steps in test]
    return sum(product_flops(name, steps, dataset.width, mode) for steps, mode in work)


def worker(environment):
    before = dict(os.environ)
    os.environ.update(environment)
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    pool.submit(int).result()
    os.environ.clear()
    os.environ.update(before)
    return pool


def measure(name, options):
    dataset, splits = load(options)
    with ExitStack() as stack:
        pools = {
            s: stack.enter_context(worker({} if s == "jaxsum" else PEER_ENVIRONMENT)) for s in SIDES
        }
        precision, rate = pools["jaxsum"].submit(product_rate).result()
        ready = {
            s: pools[s].submit(prepare, s, name, options, precision == "bfloat16").result()
            for s in SIDES
        }
        rounds = [
            {s: pools[s].submit(run, options.epochs).result() for s in SIDES}
            for _ in range(options.rounds)
        ]
    folds = dict.fromkeys(SIDES, len(splits[: options.peer_folds])) | {"jaxsum": len(splits)}
    seconds = {
        s: statistics.median(r[s][0] for r in rounds) / (folds[s] * options.epochs) for s in SIDES
    }
    share = np.mean([epoch_flops(name, dataset, s) for s in splits]) / seconds["jaxsum"] / rate
    with_compile = seconds["jaxsum"] + ready["jaxsum"] / (15 * 50)
    cells = [
        name,
        *(f"{seconds[s]:.3g}" for s in SIDES),
        *(
            f"{seconds[s] / seconds['jaxsum']:.2f}× ({seconds[s] / with_compile:.2f}×)"
            for s in SIDES[:2]
        ),
        f"{share:.0%} of {rate / 1e9:.0f} GFLOP/s, {precision}",
        f"{ready['jaxsum']:.0f} s",
        " / ".join(f"{np.mean([r[s][1] for r in rounds]):.3f}" for s in SIDES),
    ]
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="an eccv16 file with user_scores")
    parser.add_argument("--models", nargs="+", default=list(NETWORKS), choices=list(NETWORKS))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-folds", type=int, help="time PyTorch on the first few folds only")
    options = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ |= {"JAX_PLATFORMS": options.device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    print(
        f"{options.data or 'Synthetic data'} on {options.device}: seconds for each fold and epoch."
    )
    print("In brackets: with a cold compile, spread over 15 folds of 50 epochs.\n")
    ratios = "Over plain | Over tuned | Product rate"
    print(f"| Model | Plain | Tuned | jaxsum | {ratios} | Compile | Taus |\n" + "|---" * 9 + "|")
    for name in options.models:
        measure(name, options)


if __name__ == "__main__":
    main()
