"""Figure 3 of Sharghi, Gong and Shah (2016): uniform sampling at other lengths."""

from query_common import Experiment

experiment, rows, curves = Experiment(__doc__), [], {}
for user in ("patient", "impatient"):

    def uniform(length, user=user):
        run = experiment.run(
            f"length-{user}-{length}", methods="uniform", references=user, length=length
        )
        return run.summary()["methods"]["uniform"]

    told = uniform("reference")
    curves[user] = [
        (share, uniform(max(round(share * told["length"]), 1))["rouge_su_f"])
        for share in (0.25, 0.5, 1, 2, 4)
    ]
    rows.append([user, told["rouge_su_f"], *(score for _, score in curves[user])])
experiment.table(
    "length", ["User", "Each reference's", *(f"{x}× the mean" for x, _ in curves[user])], rows
)
experiment.figure("length", curves, "length, over the references' mean")
