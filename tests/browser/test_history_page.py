import pytest

from tests.render.test_history import ERROR, OK, SKIPPED, compared, night, restless

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("runs", [3, 40])
def test_a_history_draws_and_fits_a_phone(opened, runs):
    few = [night(1, OK), night(2, SKIPPED), night(3, ERROR)]
    html = compared(*(few if runs == 3 else restless(runs))).html()
    page = opened(html, viewport={"width": 360, "height": 740})

    assert page.evaluate("document.documentElement.scrollWidth") == 360
    wide = "[...document.querySelectorAll('.scroll')].some((s) => s.scrollWidth > s.clientWidth)"
    assert not page.evaluate(wide)
    assert "2025-01" in page.locator("#runs .plot").inner_text()
