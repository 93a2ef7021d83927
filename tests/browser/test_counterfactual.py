import pytest

import splitaudit
from benchmarks.bandits import Bandit, table
from tests.browser.test_report_page import csv_rows, saved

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


@pytest.mark.parametrize(("rows", "is_doubted"), [(80, True), (20_000, False)])
def test_what_is_saved_from_an_unverified_page_says_so(opened, rows, is_doubted):
    result = splitaudit.counterfactual(Bandit.softmax().log(rows), policies={"new": "new"})
    page = opened(result.html())

    head, row, *_ = csv_rows(page.locator("#differences"))

    assert (b"Unverified:" in saved(page.locator("#values"), "svg")) == is_doubted
    assert dict(zip(head, row, strict=True)).get("Headline") == (
        page.inner_text("#verdict") if is_doubted else None
    )
