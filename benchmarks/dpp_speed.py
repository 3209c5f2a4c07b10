"""Time jaxsum.dpp beside its peers on synthetic kernels, print a table, and draw time against size.

    python benchmarks/dpp_speed.py [--only exact likelihood low-rank greedy sampling scale]

It uses the GPU if JAX has one; then so does PyTorch. Peers come from the `benchmark` extra.
"""

import argparse
import resource
from functools import partial
from importlib.util import find_spec

import dpp_peers as peers
import jax
import numpy as np
from matplotlib.figure import Figure
from racing import level_the_field, race, timed

from jaxsum import dpp

rng = np.random.default_rng(0)
TORCH_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def kernels(count, n, scale=1.0):
    features = normal(count, n, n) * np.exp(0.05 * normal(count, n, 1)) * (scale / n) ** 0.5
    return features @ features.mT


def on_device(function, *args):
    return partial(function, *jax.device_put(args))


def exact():
    for n in (4, 7, 10, 13, 16):
        L = kernels(200 if n == 16 else 360, n, scale=2.0)
        others = {"NumPy": peers.numpy_exact_map(L)}
        yield n, len(L), "kernels", on_device(dpp.exact_map, L), others, same_choices


def likelihoods(sizes, low_rank):
    form = dpp.LowRank if low_rank else lambda x: x
    ours = jax.jit(jax.value_and_grad(lambda x, subset: dpp.log_prob(form(x), subset).sum()))
    for count, n in sizes:
        x = normal(count, n, 64) / 8 if low_rank else kernels(count, n)
        subsets = rng.random((count, n)) < (20 / n if low_rank else 0.3)
        others = {
            f"PyTorch {how}": peers.torch_likelihood(x, subsets, low_rank, how, TORCH_DEVICE)
            for how in ("slogdet", "cholesky")
        }
        yield n, count, "kernels", on_device(ours, x, subsets), others, same_gradient


def greedy():
    cases = (
        (256, 500, 20, False),
        (1, 2000, 200, False),
        (1, 5000, 1000, False),
        (1, 5000, 1000, True),
    )
    for count, n, k, even in cases:
        L = kernels(count, n, scale=2.0)
        if even:
            # Near-equal qualities make the next picks hard to foresee: jaxsum's worst case.
            quality = np.exp(0.01 * normal(count, n) + 0.2) / np.linalg.diagonal(L) ** 0.5
            L *= quality[..., None] * quality[..., None, :]
        others = {
            "NumPy float64": peers.numpy_greedy(L.astype(float), k),
            "NumPy float32": peers.numpy_greedy(L, k),
        }
        # It has no release for Python 3.14, and so is not in the extra.
        if find_spec("submodlib"):
            others["submodlib"] = peers.submodlib_greedy(L, k)
        ours = on_device(partial(dpp.greedy_map, k=k), L if count > 1 else L[0])
        yield (
            n,
            count,
            f"at k = {k}" + ", even qualities" * even,
            ours,
            others,
            partial(same_volume, L),
        )


def sampling():
    for n, width in ((100, 0.04), (500, 0.03), (2000, 0.03)):
        points = rng.random(n)
        L = np.exp(-(((points[:, None] - points) / width) ** 2))
        ready = dpp.decompose(L)
        note = f"samples of about {dpp.expected_size(L):.0f}"
        ours = partial(dpp.sample, jax.random.key(0), ready, draws=1000)
        yield n, 1000, note, ours, {"DPPy": peers.dppy_samples(L, 1000)}, same_frequencies


def same_choices(ours, theirs):
    return (np.asarray(ours) == theirs).all(axis=-1).mean() > 0.99


def same_gradient(ours, theirs):
    return np.allclose(ours[0], theirs[0], rtol=1e-4) and np.allclose(
        ours[1], theirs[1].cpu(), 1e-2, 1e-3
    )


def same_volume(L, ours, theirs):
    # Rounding decides near-ties, after which the picks differ while their determinant does not.
    a, b = (np.linalg.slogdet(L[0][np.ix_(p, p)])[1] for p in (np.atleast_2d(ours)[0], theirs[0]))
    return np.isclose(a, b, rtol=1e-3)


def same_frequencies(ours, theirs):
    a, b = np.asarray(ours).mean(axis=0), theirs.mean(axis=0)
    return (abs(a - b) < 5 * np.sqrt((a + b) / len(theirs)) + 1e-3).all()


def scale():
    print("\n| Items | Likelihood, gradient | Greedy, k = 64 | Decompose, 10 samples | Peak |")
    print("|---" * 5 + "|")
    gradient = jax.jit(jax.value_and_grad(lambda x, subset: dpp.log_prob(dpp.LowRank(x), subset)))
    for n in (10_000, 100_000, 1_000_000):
        L = dpp.LowRank(jax.device_put(normal(n, 64) / n**0.5))
        jobs = [
            partial(gradient, L.features, np.arange(n) < 30),
            partial(dpp.greedy_map, L, 64),
            partial(dpp.sample, jax.random.key(0), L, draws=10),
        ]
        cells = [f"{1000 * min(timed(job)[0] for _ in range(3)):.1f} ms" for job in jobs]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"| {n:,} |", " | ".join(cells), f"| {peak:.1f} GB |", flush=True)


WORK = {
    "exact": exact,
    "likelihood": partial(likelihoods, [(4096, 10), (4096, 20), (1024, 32), (512, 64)], False),
    "low-rank": partial(likelihoods, [(16, 1000), (16, 5000)], True),
    "greedy": greedy,
    "sampling": sampling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=["scale", *WORK], choices=["scale", *WORK])
    parser.add_argument("--figure", default="dpp_speed.png")
    options = parser.parse_args()
    level_the_field()
    print(f"Synthetic kernels on {jax.devices()[0].device_kind}; jaxsum in float32.")
    # First, so that the peak memory is its own.
    if "scale" in options.only:
        scale()
    chosen = [name for name in WORK if name in options.only]
    if not chosen:
        return

    print(
        "\n| Work | n | Batch | First call | jaxsum | Peers | Over the fastest |\n"
        + "|---" * 7
        + "|"
    )
    figure = Figure(figsize=(3.6 * len(chosen), 3.6), layout="constrained")
    figure.suptitle("Time for each synthetic kernel or sample")
    for axes, work in zip(figure.subplots(1, len(chosen), squeeze=False)[0], chosen, strict=True):
        curves = {}
        for n, count, note, *sides in WORK[work]():
            first, times = race(*sides)
            for name, seconds in times.items():
                curves.setdefault(name, []).append((n, seconds / count))
            ours = times.pop("jaxsum")
            others = ", ".join(f"{name} {1000 * seconds:.1f} ms" for name, seconds in times.items())
            cells = work, n, f"{count:,} {note}", f"{first:.1f} s", f"{1000 * ours:.2f} ms", others
            print(
                "|",
                " | ".join(map(str, cells)),
                f"| {min(times.values()) / ours:.1f}× |",
                flush=True,
            )
        for name, points in curves.items():
            axes.semilogy(*zip(*points, strict=True), "o-", label=name)
        axes.set(title=work, xlabel="items", ylabel="seconds")
        axes.legend(fontsize=8)
    figure.savefig(options.figure, dpi=100)


if __name__ == "__main__":
    main()
