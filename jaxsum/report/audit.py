"""`jaxsum.audit`: check the input, run the audit and write its report."""

from functools import partial
from pathlib import Path
from typing import Any

from jaxsum import hosts
from jaxsum.data.eccv16 import DatasetLike
from jaxsum.data.files import PathLike
from jaxsum.options import check_devices
from jaxsum.train.audit import folder
from jaxsum.train.audit.plan import make_plan
from jaxsum.train.audit.run import Progress, run_audit

REPORT = "report.html"


def audit(
    dataset: DatasetLike,
    *,
    out: PathLike | None = None,
    folds: int = 5,
    repeats: int = 2,
    epochs: int | None = None,
    hidden: int = 32,
    perturbations: bool = True,
    recipe: str = "auto",
    seed: int = 0,
    devices: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure whether the order of steps helps to predict a dataset's labels.

    Args:
      dataset: a `Dataset`, or the paths of h5 files.
      out: a folder for the results and `report.html`. If it holds this same audit, finished arms
        are kept.
      folds: the parts of each partition of the videos.
      repeats: how many partitions to draw.
      epochs: by default enough for 640 updates, within 5 to 60.
      hidden: the model's width.
      perturbations: whether to try the paper's five. The verdict does not depend on them.
      recipe: "tvsum", "summe" or "gtscore"; by default each video's labels decide.
      devices: how many of each host's devices share the folds; all by default.
      progress: called with the finished and the total epochs, summed over arms and folds.

    Returns:
      What `jaxsum audit --json` prints: `order_matters` (True, False, or None if undecided),
      `effect`, `interval`, and the rest that docs/audit.md lists.

    Raises:
      InputError: before any training, if the data, options or folder are wrong; or after it,
        if every fold diverged.
    """
    check_devices(devices)
    plan = hosts.together(
        partial(make_plan, dataset, folds, repeats, epochs, hidden, perturbations, recipe, seed)
    )
    if devices is not None:
        from jaxsum.mapping import Devices

        Devices.first(devices)  # refuses too many, before the folder is made
    out = None if out is None else Path(out)
    with folder.resumed(out, plan) as (records, writable):
        summary = run_audit(plan, records, writable, devices, progress) | {"out": out and str(out)}
        if writable is not None:
            from jaxsum.report.audit_page import write_report

            folder.save_results(writable, summary)
            hosts.on_first(partial(write_report, writable / REPORT, summary, plan.dataset))
    return summary
