import pytest

import jaxsum


def test_a_scorer_learns_as_the_quality_of_a_dpp(small, tmp_path):
    options = {"folds": 2, "repeats": 1, "epochs": 30, "hidden": 16, "learning_rate": 0.01}
    result = jaxsum.cross_validate("mlp", small, loss="dpp", select="last", out=tmp_path, **options)
    assert result.kendall > 0.1 and not result.settings.has_custom_parts
    assert (result.settings.loss, result.settings.batching) == ("dpp", "video")
    assert all(fold.curves["loss"][-1] < fold.curves["loss"][0] for fold in result.runs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"loss": "dpp", "batching": "steps"}, "whole videos"), ({"loss": "dp"}, "did you mean dpp")],
)
def test_bad_losses_are_refused(small, options, cause):
    with pytest.raises(jaxsum.InputError, match=cause):
        jaxsum.cross_validate("mlp", small, **options)
