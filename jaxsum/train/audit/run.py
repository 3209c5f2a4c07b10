"""Carries out a checked audit: trains the arms that its folder lacks, and draws the findings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxsum.train.audit import folder
from jaxsum.train.audit.plan import Plan

Progress = Callable[[int, int], None]


def run_audit(plan: Plan, out: Path | None, progress: Progress | None) -> dict[str, Any]:
    records = {}
    if out is not None:
        folder.start(out, plan)
        records = {arm: found for arm in plan.arms if (found := folder.read_arm(out, arm, plan))}

    from jaxsum.machine import compile_cache
    from jaxsum.train.audit.arms import Arms
    from jaxsum.train.audit.findings import findings
    from jaxsum.train.fit import counter

    with compile_cache():
        if todo := [arm for arm in plan.arms if arm not in records]:
            count = counter(progress, len(todo) * len(plan.splits) * plan.settings.epochs)
            arms = Arms(plan)
            for arm in todo:
                records[arm] = arms.run(arm, count)
                if out is not None:
                    folder.save_arm(out, arm, records[arm])
        summary = findings(plan, records) | {"out": out and str(out)}
    if out is not None:
        folder.save_results(out, summary)
    return summary
