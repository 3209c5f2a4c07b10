"""Section 6 of the temporal perturbations paper: the share of videos with tau of 0.15 or more."""

import numpy as np
from matplotlib.figure import Figure
from order_common import MODELS, SELECTIONS, Study
from scipy.stats import binomtest

THRESHOLD = 0.15
PAPER = {"TVSum": "26 of 50 (52%)", "SumMe": "5 of 25 (20%)"}

study, rows = Study(__doc__), []
figure = Figure(figsize=(9, 4), layout="constrained")
panels = dict(zip(SELECTIONS, figure.subplots(1, 2, sharey=True), strict=True))
for model in MODELS:
    rows.append([model])
    for select, own in study.ordered(model).items():
        taus = np.sort(list(own.values()))[::-1]
        test = binomtest(int((taus >= THRESHOLD).sum()), len(taus))
        low, high = test.proportion_ci()
        rows[-1].append(f"{test.k} of {test.n} ({test.statistic:.0%}; {low:.0%} to {high:.0%})")
        panels[select].plot(np.arange(1, len(taus) + 1), taus, ".-", label=model)
    rows[-1].append(PAPER[study.paper] if model == "mlp" else "")
study.table("share", ["Model", "Validation", "Test (optimistic)", f"Paper, {study.paper}"], rows)

for select, axes in panels.items():
    axes.axhline(THRESHOLD, color="0.5", linestyle="--", linewidth=1)
    axes.set(title=SELECTIONS[select], xlabel="videos, best first")
panels["val"].set(ylabel="tau")
panels["val"].legend()
study.save("share", figure, "Each video's tau")
