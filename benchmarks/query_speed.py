"""Time SH-DPP's loss, inference, ROUGE-SU and oracle building beside their peers.

    python benchmarks/query_speed.py [ute.zip] [--only loss inference rouge oracle stream]

Without data it uses synthetic videos of the same length. Missing concept scores are simulated.
"""

import argparse
import resource

import jax
import numpy as np
import query_peers as peers
from racing import level_the_field, race, timed

from jaxsum import metrics, query
from jaxsum.query.calibrate import calibrate
from jaxsum.query.dpp_model import DppModel
from jaxsum.query.features import feature_scales
from jaxsum.query.fit import Fitter
from jaxsum.query.objective import log_likelihood
from jaxsum.query.references import Annotated, make_task
from jaxsum.query.terms import layer_picks
from jaxsum.text import words

LAYERS = ("z", "y")


def prepare(dataset, kind):
    """Fit SH-DPP without the first video, so that the timed work is that of a real model."""
    sources = [Annotated(video, dataset.concepts) for video in dataset.videos]
    tasks = [make_task(source, kind, range(2, 3), 45, 0) for source in sources][1:]
    fitter = Fitter(LAYERS, tasks, query.Settings(penalties=[0.1], restarts=1))
    fitted = [fitter.fit(layer, [frozenset()], lambda: None)[0] for layer in LAYERS]
    weights, jitter, *_ = map(np.array, zip(*fitted, strict=True))
    arrays = {"weights": weights, "jitter": jitter, "segment": np.array(10), "beam": np.array(1)}
    return tasks, fitter, calibrate(DppModel("sh-dpp", dataset.concepts, arrays), tasks)


def loss(tasks, fitter, model):
    params = list(zip(model.arrays["weights"], model.arrays["jitter"], strict=True))
    parts = [fitter.parts(layer, range(len(tasks))) for layer in LAYERS]
    program = jax.jit(jax.value_and_grad(log_likelihood, (0, 1)))

    def ours():
        layers = [program(*p, fitter.terms, own) for p, own in zip(params, parts, strict=True)]
        return sum(value for value, _ in layers), [g for _, own in layers for g in own]

    videos = [
        (
            t.source.features,
            feature_scales("z", t.queries, len(model.concepts)),
            *layer_picks("y", t)[::-1],
        )
        for t in tasks
    ]
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    others = {
        f"PyTorch {how}": peers.torch_loss(videos, params, 10, how, device)
        for how in ("slogdet", "cholesky")
    }

    def agree(a, b):
        # At the optimum the gradient is a small difference of sums as large as the value.
        close = [
            np.allclose(x, y, 0.05, 1e-3 * abs(b[0]))
            for x, y in zip(a[1][::2], b[1][::2], strict=True)
        ]
        return np.isclose(a[0], b[0], rtol=1e-3) and all(close)

    return f"{sum(len(t.queries) for t in tasks)} queries", ours, others, agree


def inference(tasks, fitter, model, count=16):
    task = max(tasks, key=lambda own: len(own.video)).thinned(count)
    peer = peers.numpy_online(task.source.features, *model.parameters(task.queries), 10)
    picked = model.pick(task.video, task.queries).sum() / count
    return (
        f"{count} × {len(task.video):,} shots, {picked:.0f} picked",
        lambda: model.pick(task.video, task.queries),
        {"NumPy": peer},
        lambda a, b: (a != b).sum() <= 0.02 * b.sum(),
    )


def tokenized(source):
    names = np.array(source.concepts)
    return [
        words(text)
        for text in source.video.sentences or map(" ".join, (names[r] for r in source.video.tags))
    ]


def rouge(tasks, *_):
    task, score = tasks[0], peers.rouge_f()
    sentences, text = tokenized(task.source), task.source.sentences.text
    summaries = [np.flatnonzero(task.reference(q)) for q in task.queries]
    pairs = list(zip(summaries, summaries[::-1], strict=True))
    return (
        f"{len(pairs)} pairs",
        lambda: [metrics.rouge_su(text(a), text(b)).f for a, b in pairs],
        {"rouge-metric": lambda: [score(*([sentences[n] for n in s] for s in p)) for p in pairs]},
        np.allclose,
    )


def oracle(tasks, *_, shots=600):
    """The peer would need minutes for a whole video, so both sides get its start."""
    source = tasks[0].source
    summaries = [own[own < shots] for own in source.video.summaries]
    table, sentences = metrics.Sentences(source.sentences.table[:shots]), tokenized(source)[:shots]
    return (
        f"{shots} shots",
        lambda: metrics.oracle_summary(table, summaries),
        {"rouge-metric": lambda: peers.greedy_oracle(sentences, summaries)},
        np.array_equal,
    )


def stream(model, video):
    state, size = model.init(model.concepts[:2]), model.segment
    for millions in (0.1, 0.9):

        def run(state=state, steps=int(millions * 1e6) // size):
            for step in range(steps):
                own = slice(first := step * size % (len(video) - size), first + size)
                state, _ = model.step(state, video.scores[own], video.context[own])
            return state

        seconds, state = timed(run)
        with open("/proc/self/statm") as file:  # noqa: PTH123
            memory = int(file.read().split()[1]) * resource.getpagesize() / 1e6
        print(
            f"Streamed {millions * 1e6:,.0f} more shots in {seconds:.1f} s; holding {memory:.0f} MB"
        )


WORK = {"loss": loss, "inference": inference, "rouge": rouge, "oracle": oracle}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--references", default="oracle")
    parser.add_argument("--only", nargs="+", default=[*WORK, "stream"], choices=[*WORK, "stream"])
    options = parser.parse_args()
    level_the_field()
    dataset = (
        query.load_dataset(options.data) if options.data else query.sample_dataset(4, 3000, 45)
    )
    if dataset.videos[0].scores is None:
        dataset = query.simulate_detectors(dataset)
    tasks, fitter, model = prepare(dataset, options.references)
    labels = ", synthetic" * dataset.synthetic + ", simulated detectors" * dataset.simulated
    print(f"{dataset.name}{labels}, on {jax.devices()[0].device_kind}")
    print("\n| Work | Size | jaxsum | Peers | Over the fastest |\n" + "|---" * 5 + "|")
    for name in (name for name in WORK if name in options.only):
        size, *sides = WORK[name](tasks, fitter, model)
        _, times = race(*sides)
        ours = times.pop("jaxsum")
        others = ", ".join(f"{peer} {1000 * seconds:,.0f} ms" for peer, seconds in times.items())
        ratio = min(times.values()) / ours
        print(f"| {name} | {size} | {1000 * ours:.1f} ms | {others} | {ratio:.1f}× |", flush=True)
    if "stream" in options.only:
        stream(model, dataset.videos[0])


if __name__ == "__main__":
    main()
