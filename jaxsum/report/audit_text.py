"""An audit's findings in words and rows, for both the terminal and the report."""

from typing import Any

from rich.console import Group
from rich.text import Text

from jaxsum.data.recipes import DESCRIPTIONS
from jaxsum.report import tables
from jaxsum.train.audit.plan import VERDICT_ARMS

ANSWERS = {True: "yes", False: "no", None: "undecided"}
ARMS = {
    "ordered": "Order-aware model, ordered videos",
    "shuffled": "The same model, shuffled videos",
    "smoothed": "Its scores, put in order and smoothed",
    "blind": "Order-blind model",
    "position": "Position alone",
}
BASELINES = {name: label.capitalize() for name, label in tables.BASELINES.items()}
_FEW_VIDEOS = 20


def signed(value: float) -> str:
    """Round to three places, with no sign on a zero.

    >>> signed(0.0214), signed(-0.0001)
    ('+0.021', '0.000')
    """
    return f"{value:+.3f}" if round(value, 3) else "0.000"


def span(interval: list[float]) -> str:
    return " to ".join(map(signed, interval))


def headline(summary: dict[str, Any]) -> str:
    if not summary["above_chance"]:
        rider = ", but the model learned nothing above chance"
    elif summary["order_matters"] and not summary["beyond_smoothing"]["matters"]:
        rider = ", but mere smoothing may account for it"
    else:
        rider = ""
    return f"Does order matter? {ANSWERS[summary['order_matters']].capitalize()}{rider}."


def contrasts(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    main = {"effect": summary["effect"], "interval": summary["interval"]}
    return {
        "The effect: ordered − shuffled": main | {"matters": summary["order_matters"]},
        "By smoothing: smoothed − shuffled": summary["smoothing"],
        "Beyond smoothing: ordered − smoothed": summary["beyond_smoothing"],
        "Ordered − order-blind": summary["over_blind"],
    }


def notes(summary: dict[str, Any]) -> list[str]:
    """Return what a reader must know before trusting the verdict."""
    arms, videos = summary["arms"], len(summary["videos"])
    last = summary["settings"]["epochs"]
    late = [arms[arm]["epochs"].count(last) / len(arms[arm]["epochs"]) for arm in VERDICT_ARMS]
    diverged = ", ".join(f"{arm}: {len(folds)}" for arm, folds in summary["diverged"].items())
    remarks = {
        tables.SYNTHETIC: summary["synthetic"],
        "Neither the ordered nor the shuffled model scored above chance, so finding no effect "
        "means little: these features, or this many videos, may not predict the labels at all.": (
            not summary["above_chance"]
        ),
        "Position alone beats the ordered model, which may need more videos or --epochs.": (
            arms["position"]["interval"][0] > max(arms["ordered"]["kendall"], 0)
        ),
        "Most folds chose their last epoch, so more --epochs may change the result.": (
            max(late) > 0.5
        ),
        f"With only {videos} videos, bootstrap intervals tend to be too narrow.": (
            videos < _FEW_VIDEOS
        ),
        f"Videos left out because their labels are constant: {summary['left_out']}.": (
            summary["left_out"]
        ),
        f"Training diverged in some folds, which are left out ({diverged}).": diverged,
        "Not every video has 'change_points', so the shot perturbations are left out.": (
            summary["settings"]["perturbations"] and not summary["has_shots"]
        ),
    }
    return [remark for remark, applies in remarks.items() if applies]


def recipe_lines(summary: dict[str, Any]) -> list[str]:
    # An audit reports tau alone, so what a recipe says of rho and the F-score is dropped.
    return [
        f"Recipe {name}: {DESCRIPTIONS[name].rpartition(';')[0].replace(' and rho', '')}."
        for name in summary["recipes"]
    ]


def overview(summary: dict[str, Any], report: str) -> Group:
    """Return what the command prints."""
    table = tables.figures_table("", "tau", "95% interval")
    for label, row in contrasts(summary).items():
        table.add_row(label, signed(row["effect"]), span(row["interval"]))
    table.add_section()
    for name, label in ARMS.items():
        arm = summary["arms"][name]
        table.add_row(label, f"{arm['kendall']:.3f}", span(arm["interval"]))
    table.add_section()
    for name, label in BASELINES.items():
        value = summary["baselines"][name]
        table.add_row(label, "-" if value is None else f"{value:.3f}")
    inflation = signed(summary["arms"]["ordered"]["inflation"])
    lines = [
        f"Choosing the epoch on test videos would have changed the ordered tau by {inflation}.",
        *recipe_lines(summary),
        *notes(summary),
        f"The report is {report}",
    ]
    title = Text(f"{summary['data']}, {len(summary['videos'])} videos")
    return Group(title, Text(headline(summary), style="bold"), table, Text("\n".join(lines)))
