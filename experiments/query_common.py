"""What the scripts for the query-focused paper share: options, resumable runs, and output."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from jaxsum import query

DPPS = ["dpp", "seq-dpp", "sh-dpp"]


class Experiment:
    def __init__(self, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("data", nargs="?", help="by default, the synthetic sample")
        parser.add_argument("--out", type=Path, default=Path("runs/experiments"))
        parser.add_argument("--quick", action="store_true", help="4 queries a video, no tuning")
        parser.add_argument("--detector-strength", type=float, default=1.5)
        options = parser.parse_args()
        self.data = query.load_dataset(options.data) if options.data else query.sample_dataset()
        self.options = {"detector_strength": options.detector_strength}
        if options.quick:
            self.options |= {"queries": 4, "penalties": [0.1], "restarts": 1}
        setting = f"query-{options.detector_strength:g}{'-quick' * options.quick}"
        self.out = options.out / setting
        self.label = self.data.name + " (synthetic)" * self.data.synthetic
        if self.data.videos[0].scores is None:
            self.label += f", simulated detectors of strength {options.detector_strength:g}"
            self.data = query.simulate_detectors(self.data, options.detector_strength)

    def run(self, name, **options):
        """Train, or open what an earlier call stored under this name."""
        return query.train_query(self.data, out=self.out / name, **self.options | options)

    def table(self, name, headings, rows):
        def line(cells):
            shown = ("–" if x is None else f"{x:.3f}" if isinstance(x, float) else x for x in cells)
            return "| " + " | ".join(map(str, shown)) + " |"

        lines = [self.label, "", line(headings), "|---" * len(headings) + "|", *map(line, rows)]
        (self.out / f"{name}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
        print(*lines, "", sep="\n")

    def figure(self, name, curves, xlabel, ylabel="ROUGE-SU F"):
        """`curves` maps each name to its (x, y) points."""
        figure = Figure(figsize=(6, 4), layout="constrained")
        axes = figure.subplots()
        for label, points in curves.items():
            axes.plot(*zip(*points, strict=True), "o-", label=label)
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.set_title(self.label, fontsize=9, parse_math=False)
        axes.legend()
        figure.savefig(self.out / f"{name}.png", dpi=120)
