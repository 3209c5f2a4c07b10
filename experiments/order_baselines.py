"""Tables 2 and 3 of the temporal perturbations paper: order-blind models beside the others."""

import numpy as np
from matplotlib.figure import Figure
from order_common import MODELS, SELECTIONS, Study, cell, interval

import jaxsum

# Tau on TVSum and on SumMe, as the paper gives it.
PAPER = {
    "mlp": (0.171, 0.065),
    "vasnet": (0.180, 0.054),
    "vasnet-pe": (0.147, 0.082),
    "pgl-sum": (0.174, 0.033),
    "Annotator pairs": (0.177, None),
    "A2Summ": (0.137, 0.108),
    "MAAM": (0.179, None),
    "MAAM (ViT)": (0.207, 0.227),
    "SSPVS": (0.181, 0.192),
    "VHJMT": (0.097, 0.106),
    "CLIP-It": (0.108, None),
    "SumGraph": (0.094, None),
    "PGL-SUM, as published": (0.150, None),
    "MSVA": (0.190, 0.200),
}

study = Study(__doc__)
paper = {name: pair[study.paper == "SumMe"] for name, pair in PAPER.items()}
taus = {model: study.ordered(model) for model in MODELS}
human = jaxsum.load_run(study.out / "mlp" / "ordered-val").baselines["human_pairwise"]["kendall"]

ours = {
    model: [text for s in SELECTIONS for text in (cell(own[s]), cell(own[s], taus["mlp"][s]))]
    for model, own in taus.items()
}
if human is not None:
    ours["Annotator pairs"] = [f"{human:.3f}", "", f"{human:.3f}", ""]
headings = ["Model", "Validation", "Minus mlp", "Test (optimistic)", "Minus mlp"]
rows = [
    [name, *ours.get(name, [""] * 4), "" if theirs is None else f"{theirs:.3f}"]
    for name, theirs in paper.items()
    if theirs is not None or name in ours
]
study.table("baselines", [*headings, f"Paper, {study.paper}"], rows)

figure = Figure(figsize=(8, 4), layout="constrained")
axes, places = figure.subplots(), np.arange(len(MODELS))
for shift, (select, label) in zip((-0.15, 0), SELECTIONS.items(), strict=True):
    means, margins = np.transpose([interval(taus[model][select]) for model in MODELS])
    axes.errorbar(places + shift, means, margins, fmt="o", label=label)
axes.plot(places + 0.15, [paper[m] for m in MODELS], "kx", label=f"the paper, on {study.paper}")
if human is not None:
    axes.axhline(human, color="0.5", linestyle="--", linewidth=1, label="annotator pairs")
axes.set_xticks(places, MODELS)
axes.set(ylabel="tau, with 95% interval")
figure.legend(loc="outside lower center", ncols=2)
study.save("baselines", figure, "Order-blind and order-aware models")
