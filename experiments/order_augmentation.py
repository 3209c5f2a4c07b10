"""Figure 2 of the temporal perturbations paper: flips and segment shuffles, each by chance."""

from order_common import Study, against_order

augmented = {f"p={p}": [f"flip:{p}", f"fixed-segments:{p}"] for p in (0.3, 0.7, 1)}
# The paper's figure shows a gain for both models on both datasets; its text gives no values.
against_order(Study(__doc__), "augmentation", augmented, paper={})
