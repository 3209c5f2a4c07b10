"""Table 4 of the temporal perturbations paper: train on shuffled videos, test on ordered ones."""

from order_common import Study, against_order

SHUFFLES = ("fixed-segments", "flip", "intra-shot", "neighbour-shots", "any-shot")
PAPER = {
    ("pgl-sum", "TVSum"): (0.174, 0.189, 0.176, 0.174, 0.175, 0.190),
    ("pgl-sum", "SumMe"): (0.033, 0.085, 0.039, 0.067, 0.067, 0.090),
    ("vasnet-pe", "TVSum"): (0.147, 0.169, 0.128, 0.154, 0.164, 0.171),
    ("vasnet-pe", "SumMe"): (0.082, 0.138, 0.088, 0.091, 0.128, 0.125),
}

against_order(
    Study(__doc__),
    "shuffles",
    {name: name for name in SHUFFLES},
    {key: dict(zip(("ordered", *SHUFFLES), taus, strict=True)) for key, taus in PAPER.items()},
)
