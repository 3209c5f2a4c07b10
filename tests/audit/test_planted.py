"""A quick version of the table in docs/audit.md: the two arms of the verdict, on fewer folds."""

import pytest

import jaxsum
from jaxsum.train.audit.arms import Arms
from jaxsum.train.audit.plan import make_plan
from jaxsum.train.audit.verdict import contrast


@pytest.fixture(scope="module")
def measure():
    compiled = {}

    def measure(kind):
        # One length gives every kind the same shapes, so that they can share the programs.
        dataset = jaxsum.planted_dataset(kind, videos=36, steps=(64, 64), width=8)
        arms = Arms(make_plan(dataset, 3, 1, 25, 16, False, "auto", 0))
        arms._compiled = compiled
        arms._trainer(True).source = arms.source
        ordered, shuffled = (arms.run(arm, lambda _: None)["taus"] for arm in arms.plan.orders)
        return {
            "effect": contrast(ordered["ordered"][0], shuffled["shuffled"][0], 0),
            "beyond": contrast(ordered["ordered"][0], shuffled["smoothed"][0], 0),
            "shuffled": shuffled["shuffled"].mean(),
        }

    return measure


@pytest.mark.parametrize(
    "kind", ["position", "previous-step", "previous-shot", "change", "direction"]
)
def test_planted_order_is_found_and_is_more_than_smoothing(measure, kind):
    found = measure(kind)
    assert found["effect"]["matters"] and found["beyond"]["matters"]


@pytest.mark.parametrize("kind", ["frame", "frame-nonlinear", "shot"])
def test_none_is_found_where_the_frame_decides(measure, kind):
    found = measure(kind)
    assert found["effect"]["matters"] is False and found["shuffled"] > 0.4


def test_averaging_heavy_noise_is_told_apart(measure):
    found = measure("noisy-shot")
    assert found["effect"]["matters"] and not found["beyond"]["matters"]
