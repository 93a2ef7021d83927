import pytest

from splitaudit import report
from tests.workspace import shop

pytestmark = pytest.mark.browser


def test_a_result_draws_inside_a_notebook_and_leaves_it_alone(opened):
    cell = report(shop(), "loo")._repr_html_()

    page = opened(f"<!doctype html><p>Another cell</p>{cell}", draw=False)

    frame = page.frame_locator("iframe")
    frame.locator("figure.chart").first.scroll_into_view_if_needed()
    frame.locator("figure.chart[data-drawn] .role-mark").first.wait_for(state="attached")
    assert "Fails" in frame.locator("h1").inner_text()
    assert page.evaluate("typeof vega") == "undefined"

    link = frame.locator("nav a").last
    section = link.get_attribute("href")
    link.click()
    page.frames[1].wait_for_function(f"() => location.hash === '{section}'")
    assert frame.locator(section).count() == 1
