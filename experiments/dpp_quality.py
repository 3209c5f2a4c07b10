"""VASNet as the quality term of a DPP, trained by its likelihood, beside two other losses.

The logistic loss is the same likelihood with no similarity, so it shows what diversity adds.
"""

import jax
import numpy as np
from importance_common import difference, make_parser, prepare

import jaxsum
from jaxsum import dpp, models

options = make_parser(__doc__, quick="one partition, 10 epochs, 128 wide").parse_args()
data, out, folds = prepare("dpp-quality", options)
size = {"epochs": 10, "hidden": 128, "learning_rate": 2e-4} if options.quick else {}


@jax.jit
def padded_marginals(scores, features, where):
    return dpp.marginals(models.quality_kernel(scores, features, where=where), where=where)


def marginals(scores, features):
    """Return each step's chance of being in the DPP's summary."""
    steps, more = len(scores), -len(scores) % 512
    padded = np.pad(scores, (0, more)), np.pad(features, [(0, more), (0, 0)])
    return np.asarray(padded_marginals(*padded, np.arange(steps + more) < steps))[:steps]


runs = {
    loss: jaxsum.cross_validate(
        "vasnet", data, loss=loss, batching="video", out=out / loss, **folds, **size
    )
    for loss in ("mse", "logistic", "dpp")
}
lines = [data.name + " (synthetic)" * data.synthetic, ""]
lines += ["| Loss | Tau ± s.d. | Minus mse | Minus logistic | Marginals' tau |", "|---" * 5 + "|"]
for loss, run in runs.items():
    chances = [{k: marginals(s, data[k].features) for k, s in f.scores.items()} for f in run.runs]
    taus = [jaxsum.evaluate(each, data)["kendall"] for each in chances]
    cells = [
        loss,
        f"{run.kendall:.3f} ± {run.summary()['std']['kendall'] or 0:.3f}",
        difference(run, runs["mse"]),
        difference(run, runs["logistic"]),
        f"{np.mean(taus):.3f} ± {np.std(taus, ddof=1):.3f}",
    ]
    lines.append(f"| {' | '.join(cells)} |")
(out / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
print(*lines, sep="\n")
