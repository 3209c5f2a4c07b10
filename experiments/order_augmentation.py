"""Figure 2 of the temporal perturbations paper: flips and segment shuffles, each by chance."""

from order_common import Study, against_order

study = Study(__doc__, chances=[0.3, 0.7, 1])
augmented = {f"p={p:g}": [f"flip:{p}", f"fixed-segments:{p}"] for p in study.given.chances}
# The paper's figure shows a gain for both models on both datasets; its text gives no values.
against_order(study, "augmentation", augmented, paper={})
