"""Figures 1 and 3 of the temporal perturbations paper: do steps that look alike score alike?"""

import numpy as np
from matplotlib.figure import Figure
from order_common import MODELS, Study, cell
from scipy.stats import spearmanr

from jaxsum.arrays import unit_rows

study = Study(__doc__)
taus = {model: study.ordered(model)["val"] for model in MODELS}
videos = [study.data[key] for key in taus["mlp"]]


def heatmaps(video):
    rows = unit_rows(video.features)
    return rows @ rows.T, abs(video.gtscore[:, None] - video.gtscore)


def agreement(video, apart=1):
    """Return rho between likeness and closeness of scores, over pairs at least `apart` steps."""
    pairs = np.triu_indices(video.steps, min(apart, video.steps // 2))
    likeness, difference = heatmaps(video)
    return spearmanr(likeness[pairs], -difference[pairs]).statistic


near = {video.key: agreement(video) for video in videos}
# Neighbours in time agree in both anyway, so distant pairs are the sharper test.
far = {video.key: agreement(video, apart=20) for video in videos}
by_tau = sorted(videos, key=lambda video: taus["mlp"][video.key])
papers = [study.data[k] for k in ("video_5", "video_32") if study.paper == "TVSum" and k in near]
shown = list(dict.fromkeys([*papers, by_tau[-1], by_tau[0]]))

rows = [[v.key, *(f"{column[v.key]:.3f}" for column in (near, far, *taus.values()))] for v in shown]
rows.append(["Mean of all videos", *map(cell, (near, far, *taus.values()))])
links = [spearmanr(list(near.values()), [own[key] for key in near]) for own in taus.values()]
links = [f"{link.statistic:+.2f} (p = {link.pvalue:.2g})" for link in links]
rows.append(["Rho of tau with agreement", "", "", *links])
study.table("heatmaps", ["Video", "Agreement", "20 steps apart", *MODELS], rows)

figure = Figure(figsize=(3.6 * len(shown), 6.4), layout="constrained")
for video, column in zip(shown, figure.subplots(2, len(shown), squeeze=False).T, strict=True):
    kinds = ("cosine similarity", "viridis"), ("score difference", "viridis_r")
    for axes, values, (label, colours) in zip(column, heatmaps(video), kinds, strict=True):
        figure.colorbar(axes.imshow(values, cmap=colours), label=label, shrink=0.8)
    column[0].set_title(f"{video.key}: mlp's tau {taus['mlp'][video.key]:.2f}", parse_math=False)
study.save("heatmaps", figure, "Pairs of steps, bright where alike")
