"""Time each public function, on synthetic input of the usual size and of ten times that.

    python benchmarks/functions.py [GROUP ...]

`main` names the groups. First calls include compiling, with no cache on disk.
`commands.py` times the functions that a command calls, and `video_speed.py` those for video.
"""

import os
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import jax
import numpy as np
from racing import timed

import jaxsum
from jaxsum import data, dpp, metrics, models, perturb, query, shots

KEY = jax.random.key(0)


def dense(scale, rng):
    n = 200 * scale
    x = rng.standard_normal((n, n), np.float32)
    L, subset = jax.numpy.asarray(x @ x.T * 20 / n**2), np.arange(n) < 10
    ready = jax.block_until_ready(dpp.decompose(L))
    return f"{n:,} items", {
        "check_kernel": partial(dpp.check_kernel, L),
        "sample, decomposed": partial(dpp.sample, KEY, ready),
        **kernel_calls(L, subset, rng),
    }


def low_rank(scale, rng):
    n = 5000 * scale
    L = dpp.LowRank(jax.numpy.asarray(rng.standard_normal((n, 64), np.float32) / n**0.5))
    logits = rng.standard_normal(n, np.float32)
    return f"{n:,} items, rank 64", {
        "check_kernel": partial(dpp.check_kernel, L),
        "relaxed_subset": partial(dpp.relaxed_subset, KEY, logits, 20),
        **kernel_calls(L, np.arange(n) < 10, rng),
    }


def kernel_calls(L, subset, rng):
    chances = rng.random(len(subset), np.float32)
    return {
        "quality_similarity": partial(dpp.quality_similarity, chances, L),
        "log_prob": partial(dpp.log_prob, L, subset),
        "log_prob, k = 10": partial(dpp.log_prob, L, subset, k=10),
        "log_normalizer": partial(dpp.log_normalizer, L),
        "condition": partial(dpp.condition, L, subset),
        "marginal_kernel": partial(dpp.marginal_kernel, L),
        "marginals": partial(dpp.marginals, L),
        "expected_size": partial(dpp.expected_size, L),
        "greedy_map": partial(dpp.greedy_map, L, 20),
        "decompose": partial(dpp.decompose, L),
        "sample": partial(dpp.sample, KEY, L),
        "softmax_extension": partial(dpp.softmax_extension, L, chances),
        "expected_reward": partial(dpp.expected_reward, KEY, L, jax.numpy.sum),
    }


def sequences(scale, rng):
    n = 3000 * scale
    rows = rng.standard_normal((2, n, 10), np.float32) / 4
    layers = [dpp.LowRank(jax.numpy.asarray(x), np.full(n, 1e-3, np.float32)) for x in rows]
    picks = np.stack([np.arange(n) % 50 == first for first in (0, 25)])
    small = rows[0].reshape(-1, 10, 10)
    return f"{n:,} shots", {
        "exact_map, each segment": partial(dpp.exact_map, small @ small.mT),
        "sequence_log_prob": partial(dpp.sequence_log_prob, layers, picks),
        "sequence_map": partial(dpp.sequence_map, layers),
        "sequence_map, beam = 8": partial(dpp.sequence_map, layers, beam=8),
        "sequence_map, budget": partial(dpp.sequence_map, layers, budget=n // 50),
        "sequence_sample": partial(dpp.sequence_sample, KEY, layers),
    }


def one_video(scale, rng):
    steps = 500 * scale
    (video,) = data.sample_dataset(1, (steps, steps), 1024)
    x, scores, cuts = video.features, rng.random(steps, np.float32), video.change_points
    summary = shots.knapsack_summary(scores, video.picks, cuts)
    calls = {
        "kendall_tau": partial(metrics.kendall_tau, scores, video.user_scores),
        "spearman_rho": partial(metrics.spearman_rho, scores, video.user_scores),
        "f_score": partial(metrics.f_score, summary, video.user_summary),
        "levenshtein_similarity": partial(metrics.levenshtein_similarity, rng.permutation(steps)),
        "kts": partial(shots.kts, x),
        "steps_to_shots": partial(shots.steps_to_shots, video.picks, cuts),
        "knapsack_summary": partial(shots.knapsack_summary, scores, video.picks, cuts),
        "context_features": partial(query.context_features, x, video.shot_ids),
        "quality_kernel": partial(models.quality_kernel, scores, x),
        "dpp_loss": partial(models.dpp_loss, scores, video.gtscore, features=x),
    }
    for name in ("flip", "fixed_segments", "intra_shot", "neighbour_shots", "any_shot"):
        calls[name] = partial(getattr(perturb, name), KEY, video.shot_ids)
    for model in (models.MLP(), models.VASNet(), models.PGLSum()):
        weights = jax.jit(model.init)(KEY, x[:8])
        calls[f"{type(model).__name__}.apply"] = partial(jax.jit(model.apply), weights, x)
    return f"{steps:,} steps", calls


def queries(scale, rng):
    dataset = query.sample_dataset(2, 3000 * scale)
    (video, _), words = dataset.videos, np.array(list(dataset.concepts))
    sentences = metrics.Sentences.of(" ".join(words[row]) for row in video.tags)
    ours, theirs = (rng.random(len(video)) < 0.02 for _ in range(2))
    texts = [sentences.text(np.flatnonzero(own)) for own in (ours, theirs)]
    users = [np.flatnonzero(rng.random(len(video)) < 0.02) for _ in range(3)]
    methods = ["ranking", "submod", "quasi", "sh-dpp", "best"]
    run = query.train_query(query.sample_dataset(), methods=methods, penalties=[0.1], restarts=1)
    scored = query.simulate_detectors(dataset).videos[0]
    return f"{len(video):,} shots", {
        "simulate_detectors": partial(query.simulate_detectors, dataset),
        "tag_match": partial(metrics.tag_match, video.tags[ours], video.tags[theirs]),
        "rouge_su": partial(metrics.rouge_su, *texts),
        "hitting_recall": partial(metrics.hitting_recall, ours, theirs),
        "oracle_summary": partial(metrics.oracle_summary, sentences, users),
        **{f"{m}.summarize": partial(run.model(m).summarize, scored, "car, dog") for m in methods},
    }


def datasets(scale, rng):
    dataset, new = data.sample_dataset(50 * scale, (160, 780), 1024), count()
    file, scored, folder = (Path(f"{scale}{end}") for end in (".h5", ".json", "-run"))
    data.save_dataset(dataset, file)
    run = jaxsum.cross_validate("mlp", dataset, hidden=16, epochs=1, repeats=1, out=folder)
    scores = jaxsum.predict(run, dataset)
    data.write_scores(scores, scored)
    return f"{len(dataset)} videos", {
        "sample_dataset": partial(data.sample_dataset, len(dataset)),
        "planted_dataset": partial(jaxsum.planted_dataset, "change", len(dataset)),
        "save_dataset": lambda: data.save_dataset(dataset, f"{scale}-{next(new)}.h5"),
        "load_dataset": partial(data.load_dataset, file),
        "describe": partial(data.describe, file),
        "k_fold": partial(data.k_fold, dataset),
        "write_scores": lambda: data.write_scores(scores, f"{scale}-{next(new)}.json"),
        "read_scores": partial(data.read_scores, scored),
        "load_run": partial(jaxsum.load_run, folder),
        "predict": partial(jaxsum.predict, run, dataset),
        "evaluate": partial(jaxsum.evaluate, scores, dataset),
        "compare": partial(jaxsum.compare, run, run),
        "save_curves": lambda: jaxsum.save_curves(run, f"{scale}-{next(new)}.png"),
    }


def milliseconds(call):
    jax.clear_caches()
    first = timed(call)[0]
    return 1e3 * first, 1e3 * min(timed(call)[0] for _ in range(1 if first > 1 else 3))


def main():
    jax.config.update("jax_enable_compilation_cache", False)
    wanted = sys.argv[1:]
    for group in (dense, low_rank, sequences, one_video, queries, datasets):
        if wanted and group.__name__ not in wanted:
            continue
        sizes, calls = zip(*(group(s, np.random.default_rng(0)) for s in (1, 10)), strict=True)
        print(f"\n| ms | First, {sizes[0]} | Again | First, {sizes[1]} | Again | Growth |")
        print("|---" * 6 + "|")
        for name in calls[0]:
            cells = [value for own in calls for value in milliseconds(own[name])]
            shown = " | ".join(f"{value:,.{int(value < 10)}f}" for value in cells)
            print(f"| `{name}` | {shown} | {cells[3] / cells[1]:.0f}× |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        os.chdir(place)
        main()
