import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo_impressions import sound_impressions
from tests.browser.test_report_page import csv_rows, saved
from tests.pages import MARKUP

pytestmark = pytest.mark.browser

CLIPPED = """() => [...document.querySelectorAll("#features :is(th, td, h3, svg, svg text)")]
    .filter((part) => {
        const box = part.getBoundingClientRect();
        const overflows = part.matches("th, td") && part.scrollWidth > part.clientWidth + 1;
        return overflows || box.left < 0 || box.right > innerWidth;
    }).map((part) => part.textContent)"""


def test_a_phone_shows_every_figure_and_the_evidence_saves(opened):
    table = sound_impressions(6000).with_columns(pl.col("price").alias(MARKUP + "x" * 60))
    table = table.with_columns(copy=pl.col("clicked"))
    test = table[5000:].with_columns(pl.col("price", MARKUP + "x" * 60) * 100)
    result = splitaudit.report(train=table[:5000], test=test)
    page = opened(result.html(), viewport={"width": 360, "height": 700})
    head, *rows = csv_rows(page.locator("#feature-table"))
    price = dict(zip(head, next(row for row in rows if row[0] == "price"), strict=True))
    link = page.locator("article", has_text="feature-drift[price]").locator("a.more")
    chart = page.locator(link.get_attribute("href"))

    assert page.evaluate(CLIPPED) == []
    assert [row[head.index("Status")] for row in rows[:4]] == [
        "Error",
        "Warning",
        "Warning",
        "No alert",
    ]
    assert float(price["AUC in test"]) == result.features.filter(name="price")["auc_test"].item()
    assert "times larger" in chart.inner_text()
    assert b"Stretches of train" in saved(chart, "svg")
    assert b"What time and chance explain" in saved(chart, "svg")
