import pytest

from splitaudit.studies.evaluate.page import render_evaluation
from tests.evaluate.splits import evaluate, impressions, lists

pytestmark = pytest.mark.browser


def test_the_charts_say_what_the_headline_does_and_keep_names_as_text(opened):
    name = "</script><b>mine"
    record = evaluate(
        {name: [lists(0.5, seed) for seed in range(3)], "old": lists()}, baselines=None
    )

    page = opened(render_evaluation(record), viewport={"width": 360, "height": 740})

    assert page.inner_text("#verdict").startswith(f"Clear winner: {name} clearly has the best")
    assert page.text_content("#differences .plot").count(", clear") >= len(record.models) - 1
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_scores_of_labels_have_their_calibration_drawn(opened):
    page = opened(render_evaluation(evaluate(None, *impressions(), scores="chance")))

    assert "Mean score of chance" in page.text_content("#calibration")
