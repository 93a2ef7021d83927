import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo import sound_log
from tests.sampling.plain import kuairec

pytestmark = pytest.mark.browser

MODELS = {"sampling.models": ["popularity", "sar-cosine", "random"]}


def test_the_whole_grid_fits_the_page_and_each_log_can_be_chosen(opened, tmp_path):
    html = splitaudit.sampling(kuairec(tmp_path), "kuairec", overrides=MODELS).html()

    page = opened(html)
    figure = page.locator("#robustness")
    before = figure.locator(".plot").inner_html()
    figure.locator("select").select_option("positivity logger, 95% sparse")
    page.wait_for_selector('#robustness[data-drawn="2"]')

    assert len(html.encode()) < 2_000_000
    assert page.locator("figure.chart").count() == 9
    assert figure.locator("option").count() == 24
    assert figure.locator(".plot").inner_html() != before


def test_the_headline_follows_the_chosen_sampler(opened):
    page = opened(splitaudit.sampling(sound_log(250), "gts", overrides=MODELS).html())
    first = page.inner_html("h1")

    page.select_option("#places select", "popularity")
    assert page.inner_text("h1").startswith("Not judged:")
    assert "100 popularity negatives" in page.inner_text("h1")
    assert page.locator("h1 .ok").count() == 0

    page.select_option("#places select", "random")
    assert page.inner_html("h1") == first


def test_supplied_lists_fit_a_phone(opened):
    log = sound_log(250)
    lists = splitaudit.sampling(log, "loo", overrides=MODELS).negatives()
    result = splitaudit.sampling(log, "loo", overrides=MODELS, negatives=lists)

    page = opened(result.html(), viewport={"width": 390, "height": 800})

    assert "the supplied negatives" in page.inner_text("h1")
    assert page.locator("#negatives-by-popularity").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("script", [True, False])
def test_the_answer_reads_without_script_and_names_stay_text(opened, script):
    name = "<img src=x onerror=alert(1)>"
    ranks = pl.DataFrame({"steady": [200] * 200, name: [1, 9000] * 100})
    result = splitaudit.sampling(ranks=ranks, items=10_000, overrides={"sampling.n": 20})

    page = opened(result.html(), java_script_enabled=script)

    assert f"but {name} wins on all items" in page.inner_text("h1")
    assert name in page.inner_text("#scores")
