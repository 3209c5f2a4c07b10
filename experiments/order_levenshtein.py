"""Tables 5 and 6 of the temporal perturbations paper: how far each shuffle moves a video."""

import jax
import numpy as np
from matplotlib.figure import Figure
from order_common import Study, interval

from jaxsum import metrics, perturb

# Similarity on TVSum and on SumMe, as the paper gives it.
PAPER = {
    "flip": (0.15, 0.19),
    "intra-shot": (100.00, 100.00),
    "fixed-segments": (11.03, 18.79),
    "neighbour-shots": (58.15, 59.71),
    "any-shot": (6.43, 13.22),
}

study, rows = Study(__doc__), []
draws, longest = 3 if study.quick else 20, max(video.steps for video in study.data)
figure = Figure(figsize=(12, 3), layout="constrained")
for (name, paper), axes in zip(PAPER.items(), figure.subplots(1, 5, sharey=True), strict=True):
    shuffle, similarities = getattr(perturb, name.replace("-", "_")), {}
    for seed, video in enumerate(study.data):
        shots, where = np.resize(video.shot_ids, longest), np.arange(longest) < video.steps
        orders = np.asarray(shuffle(jax.random.key(seed), np.tile(shots, (draws, 1)), where=where))
        each = [metrics.levenshtein_similarity(order, where=where) for order in orders]
        similarities[video.key] = np.mean(each)
        if seed == 0:
            axes.plot(orders[0, where], ".", markersize=2)
            axes.set(title=name, xlabel="new place", ylabel="old place")
            axes.label_outer()
    theirs = paper[study.paper == "SumMe"]
    rows.append([name, "{:.2f} ± {:.2f}".format(*interval(similarities)), f"{theirs:.2f}"])
study.table("levenshtein", ["Shuffle", "Levenshtein similarity", f"Paper, {study.paper}"], rows)
study.save("levenshtein", figure, f"One draw of each shuffle, on {study.data.videos[0].key}")
