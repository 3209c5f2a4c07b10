"""Tables 2 and 3 of Sharghi, Gong and Shah (2016), beside their UT Egocentric figures."""

from query_common import DPPS, Experiment

# ROUGE-SU F and hitting recall in percent, on VideoSET's sentences with SentiBank detectors.
PAPER = {
    ("patient", 2): {
        "uniform": (22.12, 23.61),
        "ranking": (20.66, 22.05),
        "submod": (20.98, 30.10),
        "quasi": (12.45, 14.95),
        "dpp": (15.70, 30.94),
        "seq-dpp": (18.85, 31.91),
        "sh-dpp": (21.27, 38.26),
    },
    ("impatient", 2): {
        "uniform": (25.44, 6.48),
        "ranking": (17.92, 4.40),
        "submod": (27.10, 8.05),
        "quasi": (11.52, 1.63),
        "dpp": (14.36, 12.54),
        "seq-dpp": (12.93, 12.68),
        "sh-dpp": (25.56, 22.91),
    },
    ("patient", 3): {"dpp": (20.70, 38.53), "seq-dpp": (18.03, 30.30), "sh-dpp": (24.54, 41.23)},
    ("impatient", 3): {"dpp": (14.77, 17.28), "seq-dpp": (19.40, 19.17), "sh-dpp": (29.59, 25.82)},
}
METRICS = (
    "rouge_su_f",
    "rouge_su_precision",
    "rouge_su_recall",
    "hitting_recall",
    "hitting_recall_z",
)

experiment, rows = Experiment(__doc__), []
for (user, concepts), paper in PAPER.items():
    methods = DPPS if concepts == 3 else [*paper, "best"]
    run = experiment.run(
        f"{user}-{concepts}", methods=methods, references=user, test_concepts=concepts
    )
    for name, ours in run.summary()["methods"].items():
        theirs = [x / 100 for x in paper[name]] if name in paper else [None, None]
        lengths = f"{ours['length']:.0f} of {ours['reference_length']:.0f}"
        rows.append([user, concepts, name, *(ours[key] for key in METRICS), lengths, *theirs])
headings = [
    "User",
    "Concepts",
    "Method",
    "F",
    "P",
    "R",
    "HR",
    "HR-Z",
    "Shots",
    "Paper F",
    "Paper HR",
]
experiment.table("tables", headings, rows)
