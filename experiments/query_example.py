"""Figure 4 of Sharghi, Gong and Shah (2016): one held-out summary, by layer."""

import numpy as np
from matplotlib.figure import Figure
from query_common import Experiment

experiment = Experiment(__doc__)
video, concepts = experiment.data.videos[0], np.array(experiment.data.concepts)
run = experiment.run("segment10-rank10", methods="sh-dpp")
asked, reference = min(video.references.items())
summary = run.model("sh-dpp", held_out=video.key).summarize(video, concepts[list(asked)])

relevant, rows = np.flatnonzero(video.relevant(asked)), []
for shot in summary.shots:
    text = video.sentences[shot] if video.sentences else ", ".join(concepts[video.shows[shot]])
    marks = ["yes" if shot in own else "" for own in (relevant, reference)]
    rows.append([shot + 1, "Z" if shot in summary.query_shots else "Y", text, *marks])
experiment.table("example", ["Shot", "Layer", "Shows", "Relevant", "In the reference"], rows)

lanes = {
    "shows the query": relevant,
    "reference": reference,
    "Y-layer": np.setdiff1d(summary.shots, summary.query_shots),
    "Z-layer": summary.query_shots,
}
figure = Figure(figsize=(9, 2.6), layout="constrained")
axes = figure.subplots()
axes.eventplot(list(lanes.values()), colors=["0.6", "k", "C0", "C3"], linelengths=0.7)
axes.set(xlabel="shot", yticks=range(len(lanes)), yticklabels=list(lanes))
title = f"{video.key}, {' + '.join(concepts[list(asked)])}; {experiment.label}"
axes.set_title(title, fontsize=9, parse_math=False)
figure.savefig(experiment.out / "example.png", dpi=120)
