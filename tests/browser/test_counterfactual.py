import pytest

import splitaudit
from benchmarks.bandits import Bandit, table

pytestmark = pytest.mark.browser


def test_the_page_fits_a_phone_and_each_estimator_can_be_chosen(opened):
    world = Bandit.softmax()
    policies = {"new": table(world.new), "column": "new"}
    html = splitaudit.counterfactual(world.log(20_000, positions=2), policies=policies).html()

    page = opened(html, viewport={"width": 360, "height": 800})
    assert "column:" in page.inner_text("#values .plot")
    page.locator("#values select").select_option("Direct")
    page.wait_for_selector('#values[data-drawn="2"]')

    assert "column:" not in page.inner_text("#values .plot")
    assert "does not cover its bias" in page.inner_text("#values")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
