"""Carries out a checked audit: trains the arms that its folder lacks, and draws the findings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxsum.train.audit import folder
from jaxsum.train.audit.plan import Plan

Progress = Callable[[int, int], None]


def run_audit(
    plan: Plan,
    records: folder.Records,
    out: Path | None,
    devices: int | None,
    progress: Progress | None,
) -> dict[str, Any]:
    """Add the missing arms to `records`, saving each in `out`, and return the findings."""
    from jaxsum.machine import compile_cache
    from jaxsum.train.audit.arms import Arms
    from jaxsum.train.audit.findings import findings
    from jaxsum.train.fit import counter

    with compile_cache():
        if todo := [arm for arm in plan.arms if arm not in records]:
            count = counter(progress, len(todo) * len(plan.splits) * plan.settings.epochs)
            arms = Arms(plan, devices)
            for arm in todo:
                records[arm] = arms.run(arm, count)
                if out is not None:
                    folder.save_arm(out, arm, records[arm])
        return findings(plan, records)
