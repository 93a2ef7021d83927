import pytest

import splitaudit
from tests.evaluation.planted import planted
from tests.evaluation.test_impact import Counting

pytestmark = pytest.mark.browser


def test_the_report_opens_with_the_chart_and_keeps_names_as_text(opened):
    name = "</script><b>mine"
    config = {"split": {"strategy": "leave_one_out"}, "impact": {"choices": ["ties", "order"]}}
    result = splitaudit.impact(planted(chain=0.7, tied=True), config, models={name: Counting})

    page = opened(result.html())

    assert page.inner_text("#verdict").startswith("Shuffling ties matters most")
    assert "Shuffling ties · markov −" in page.text_content("#effects-chart")
    assert name in page.inner_text("#leaderboard")
