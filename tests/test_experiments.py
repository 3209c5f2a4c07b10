"""The scripts for the temporal perturbations paper run, and tabulate what the library measures."""

import runpy
import sys
from pathlib import Path

import pytest

import jaxsum

SCRIPTS = Path(__file__).parent.parent / "experiments"


def test_tables_and_figures_come_from_the_stored_runs(small, tmp_path, monkeypatch):
    jaxsum.data.save_dataset(small, tmp_path / "small.h5")
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(sys, "argv", ["", f"{tmp_path}/small.h5", "--quick", f"--out={tmp_path}"])
    # One cheap model stands for all four, which have tests of their own.
    monkeypatch.setattr("order_common.MODELS", ("mlp",))
    monkeypatch.setattr("order_common.ORDER_AWARE", ("mlp", "mlp"))
    out = tmp_path / "order-small-quick"
    for name in ("shuffles", "augmentation", "baselines", "share", "levenshtein", "heatmaps"):
        runpy.run_path(f"{SCRIPTS}/order_{name}.py")
        assert "small.h5 (synthetic)" in (out / f"{name}.md").read_text(encoding="utf-8")
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")

    videos = jaxsum.load_run(out / "mlp/ordered-val").videos.values()
    row = (out / "baselines.md").read_text(encoding="utf-8").partition("| mlp | ")[2]
    mean = sum(video["kendall"] for video in videos) / len(videos)
    assert float(row.split()[0]) == pytest.approx(mean, abs=5e-4)
