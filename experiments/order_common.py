"""What the scripts for the temporal perturbations paper share: runs, tables and figures."""

from pathlib import Path

import numpy as np
from importance_common import make_parser, prepare
from matplotlib.figure import Figure
from scipy import stats

import jaxsum

SELECTIONS = {"val": "epoch chosen on validation", "test": "chosen on test (optimistic)"}
ORDER_AWARE = ("pgl-sum", "vasnet-pe")
MODELS = ("mlp", "vasnet", "vasnet-pe", "pgl-sum")


class Study:
    """The scripts keep their runs in one folder, so each reuses what the others trained."""

    def __init__(self, description, **lists):
        """`lists` are the script's own options, with their default numbers."""
        parser = make_parser(description, quick="one partition, 3 epochs, and a width of 64")
        parser.add_argument("--epochs", type=int, default=50)
        parser.add_argument("--hidden", type=int, default=1024, help="the models' width")
        parser.add_argument("--learning-rate", type=float, default=5e-5)
        parser.add_argument("--seeds", type=int, default=1, help="seeds to average over")
        for name, default in lists.items():
            parser.add_argument(f"--{name}", type=float, nargs="+", default=default)
        self.given = options = parser.parse_args()
        self.data, self.out, self.options = prepare("order", options)
        epochs, hidden = (3, 64) if options.quick else (options.epochs, options.hidden)
        self.options |= {"epochs": epochs, "hidden": hidden, "learning_rate": options.learning_rate}
        self.quick, self.seeds = options.quick, range(options.seeds)
        self.label = Path(self.data.name).name + " (synthetic)" * self.data.synthetic
        # Which of the paper's two columns to show: only TVSum has each annotator's scores.
        self.paper = "TVSum" if self.data.videos[0].user_scores is not None else "SumMe"
        self.out.mkdir(parents=True, exist_ok=True)

    def column(self, model, perturbations):
        """Train all perturbations, selections, seeds and folds of a model as one program.

        Returns each video's tau, as a mean over the runs that tested it, by (name, selection).
        """

        def folder(name, select, seed):
            return f"{name}-{select}" + f"-seed{seed}" * (seed > 0)

        variants = {
            folder(name, select, seed): {"perturb": perturb, "select": select, "seed": seed}
            for select in SELECTIONS
            for name, perturb in perturbations.items()
            for seed in self.seeds
        }
        runs = jaxsum.sweep(model, self.data, variants, out=self.out / model, **self.options)
        return {
            (name, select): _taus([runs[folder(name, select, seed)] for seed in self.seeds])
            for name in perturbations
            for select in SELECTIONS
        }

    def ordered(self, model):
        """Return each video's tau after training on ordered videos, by selection."""
        return {select: taus for (_, select), taus in self.column(model, {"ordered": []}).items()}

    def table(self, name, headings, rows):
        lines = [headings, ["---"] * len(headings), *rows]
        text = f"{self.label}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
        (self.out / f"{name}.md").write_text(text, encoding="utf-8")
        print(text)

    def save(self, name, figure, title):
        figure.suptitle(f"{title}: {self.label}", parse_math=False, fontsize=11)
        figure.savefig(self.out / f"{name}.png", dpi=110)


def _taus(runs):
    each = [{key: own["kendall"] for key, own in run.videos.items()} for run in runs]
    return {
        key: np.mean([taus[key] for taus in each])
        for key in each[0]
        if all(taus.get(key) is not None for taus in each)
    }


def interval(taus, minus=None):
    """Return the mean over videos, or of paired differences, and its 95% margin."""
    values = [taus[k] - (minus[k] if minus else 0) for k in taus if not minus or k in minus]
    return np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def cell(taus, minus=None):
    if taus is minus:
        return ""
    return ("{:+.3f} ± {:.3f}" if minus else "{:.3f} ± {:.3f}").format(*interval(taus, minus))


def against_order(study, name, perturbations, paper):
    """Write the table and figure of each perturbation's tau, and its gain over ordered videos."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels, rows = figure.subplots(1, len(ORDER_AWARE), sharex=True, sharey=True), []
    for model, axes in zip(ORDER_AWARE, panels, strict=True):
        taus = study.column(model, {"ordered": [], **perturbations})
        theirs = paper.get((model, study.paper), {})
        for order in ("ordered", *perturbations):
            rows.append([model, order])
            for select in SELECTIONS:
                own = taus[order, select]
                rows[-1] += [cell(own), cell(own, taus["ordered", select])]
            rows[-1].append(f"{theirs[order]:.3f}" if order in theirs else "")
        places = np.arange(len(perturbations))
        for shift, (select, label) in zip((-0.15, 0), SELECTIONS.items(), strict=True):
            gains = [interval(taus[p, select], taus["ordered", select]) for p in perturbations]
            means, margins = np.transpose(gains)
            axes.errorbar(means, places + shift, xerr=margins, fmt="o", label=label)
        if theirs:
            gains = [theirs[order] - theirs["ordered"] for order in perturbations]
            axes.plot(gains, places + 0.15, "kx", label=f"the paper, on {study.paper}")
        axes.axvline(0, color="0.6", linewidth=1)
        axes.set(title=model, xlabel="tau minus that of ordered training, with 95% interval")
        axes.set_yticks(places, list(perturbations))
    panels[0].invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    study.save(name, figure, name.capitalize())
    headings = ["Model", "Training order", "Validation", "Gain", "Test (optimistic)", "Gain"]
    study.table(name, [*headings, f"Paper, {study.paper}"], rows)
