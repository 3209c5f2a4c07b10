"""Figure 5 of Sharghi, Gong and Shah (2016), and their rank study: SH-DPP by segment size and rank.

The paper finds little change from 6 to 10 shots a segment, a small loss at 4 and 16, and no effect
of the rank.
"""

from query_common import Experiment

experiment = Experiment(__doc__)
for option, values in {"segment": range(4, 17, 2), "rank": (2, 5, 10, 20)}.items():
    rows = []
    for value in values:
        sizes = {"segment": 10, "rank": 10, option: value}
        run = experiment.run(
            "segment{segment}-rank{rank}".format(**sizes), methods="sh-dpp", **sizes
        )
        ours = run.summary()["methods"]["sh-dpp"]
        rows.append(
            [value, ours["rouge_su_f"], ours["f1"], ours["hitting_recall"], round(ours["length"])]
        )
    experiment.table(option, [option.capitalize(), "ROUGE-SU F", "F1", "HR", "Shots"], rows)
    experiment.figure(option, {"sh-dpp": [row[:2] for row in rows]}, option)
