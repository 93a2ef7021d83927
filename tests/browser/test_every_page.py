"""What every kind of page must do, in both browsers."""

import math
import re
from functools import cache
from xml.etree import ElementTree

import polars as pl
import pytest
import yaml

import splitaudit
from benchmarks.bandits import Bandit, table
from splitaudit.api.demo_impressions import sound_impressions
from splitaudit.render.report.page import render_report
from splitaudit.studies import STUDIES
from splitaudit.studies.evaluate.page import render_evaluation
from tests.browser.test_report_page import csv_rows, redrawn, report, saved
from tests.evaluate.splits import evaluate, lists
from tests.evaluation.planted import planted
from tests.evaluation.test_impact import Counting
from tests.pages import LOO, sample, shop
from tests.render.test_history import compared, restless

pytestmark = [
    pytest.mark.browser,
    pytest.mark.parametrize("browser", ["chromium", "firefox-esr"], indirect=True),
]

PHONE = {"viewport": {"width": 360, "height": 740}}
LONG = "two_towers_with_hard_negatives_2024_06_final"


def _impressions():
    rows = sound_impressions(6000).with_columns(pl.col("price").alias(LONG), copy="clicked")
    return splitaudit.report(train=rows[:5000], test=rows[5000:]).html()


def _segments():
    device = pl.when(pl.col("timestamp").rank() % 3 == 0).then(pl.lit(LONG)).otherwise(pl.lit("tv"))
    long = {name: pl.format("{}{}", pl.lit(LONG), name) for name in ("user_id", "event")}
    settings = {"data.segments": ["device"], "report.show_ids": True}
    events = shop().with_columns(device=device, **long)
    return splitaudit.report(events, "gts", overrides=settings).html()


def _compare():
    return splitaudit.compare(shop(), {2 * LONG: "loo", "gts": "gts", "random": "random"}).html()


def _impact():
    config = {"split": LOO, "impact": {"choices": ["ties", "order"]}}
    return splitaudit.impact(planted(chain=0.7, tied=True), config, models={LONG: Counting}).html()


def _sampling():
    models = {"sampling.models": ["popularity", "sar-cosine", "random"]}
    return splitaudit.sampling(shop(250), "loo", overrides=models).html()


def _counterfactual():
    world = Bandit.softmax()
    policies = {LONG: table(world.new), "column": "new"}
    return splitaudit.counterfactual(world.log(5000, positions=2), policies=policies).html()


PAGES = {
    "log": lambda: report("no split"),
    "split": lambda: report("faulty"),
    "folds": lambda: report("folds"),
    "impressions": _impressions,
    "segments": _segments,
    "history": lambda: compared(*restless(40)).html(),
    "compare": _compare,
    "impact": _impact,
    "sampling": _sampling,
    "evaluate": lambda: render_evaluation(evaluate({LONG: lists(0.5), "old": lists()})),
    "counterfactual": _counterfactual,
}
# Text that is shortened, or lies outside the screen or a box that hides or scrolls what overflows.
CLIPPED = """() => {
    document.querySelectorAll("details").forEach((details) => (details.open = true));
    dispatchEvent(new Event("toggle"));
    const clipped = [], range = new Range();
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode, parent = text.parentElement;
        if (!text.data.trim() || !parent.checkVisibility({ opacityProperty: true })) continue;
        range.selectNode(text);
        const label = parent.closest("svg text"), box = (label ?? range).getBoundingClientRect();
        const beyond = (left, right) => box.left < left - 1 || box.right > right + 1;
        let cut = beyond(0, document.documentElement.clientWidth);
        cut ||= label && text.data.endsWith("…");
        for (let around = parent; around !== document.body; around = around.parentElement) {
            const { overflowX, overflowY } = getComputedStyle(around);
            if (overflowX === "visible" || around.matches("svg *")) continue;
            const { left, right, top, bottom } = around.getBoundingClientRect();
            const hides = ["hidden", "clip"].includes(overflowY);
            cut ||= beyond(left, right);
            cut ||= hides && (box.top < top - 1 || box.bottom > bottom + 1);
        }
        if (cut && box.width) clipped.push(`${parent.closest("[id]").id}: ${text.data}`);
    }
    return clipped;
}"""
IN_SIGHT = """(part) => {
    const { left, right, top, bottom } = part.getBoundingClientRect();
    const seen = document.elementFromPoint((left + right) / 2, top + 4);
    return left >= 0 && right <= innerWidth && bottom <= innerHeight && part.contains(seen);
}"""
UNTITLED = """() => [...document.querySelectorAll("figure.chart")].filter((figure) => {
    const { axes, views } = JSON.parse(figure.querySelector("script").textContent);
    const own = figure.querySelector(".role-axis-title") || Object.values(views)[0].data.titles;
    return !axes[0] && !own;
}).map((figure) => figure.id)"""


@cache
def html(kind):
    return PAGES[kind]()


def drawn(page, id):
    figure = page.locator(f"#{id}")
    figure.evaluate("figure => figure.scrollIntoView({block: 'center'})")
    page.wait_for_selector(f"#{id}[data-drawn]")
    return figure


def texts_of(svg):
    return " ".join("".join(ElementTree.fromstring(svg).itertext()).split())


@pytest.mark.parametrize("kind", dict.fromkeys([*PAGES, *(study.name for study in STUDIES)]))
def test_no_text_is_clipped_on_a_phone_and_every_chart_names_its_axis(opened, kind):
    page = opened(html(kind), **PHONE)
    page.click(".masthead button")

    assert page.evaluate(CLIPPED) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate(UNTITLED) == []


def test_planted_clips_are_found(opened):
    planted_clips = """
        <p id="wide" style="white-space: nowrap">{0}</p>
        <p id="dots" style="white-space: nowrap; overflow: hidden; width: 40px">a few words</p>
        <p id="low" style="overflow: hidden; height: 8px">a few words</p>
        <div id="scrolls" style="overflow: auto; width: 40px"><pre>a_few_words</pre></div>
        <svg id="edge" width="40"><text y="20">a few words</text></svg>
        <svg id="short"><text y="20">markov −4…</text></svg>
        <p id="sound">{0}</p>""".format("many words " * 20)
    page = opened(f"<!doctype html><meta charset=utf-8>{planted_clips}", **PHONE)

    found = [clip.partition(":")[0] for clip in page.evaluate(CLIPPED)]

    assert found == ["wide", "dots", "low", "scrolls", "edge", "short"]


@pytest.mark.parametrize("width", [360, 1280])
def test_an_alert_leads_to_its_number_and_back_with_the_navigation_in_reach(opened, width):
    page = opened(html("split"), draw=False, viewport={"width": width, "height": 740})
    alerts = page.locator("article.alert").all()
    assert len(alerts) > 3

    for alert in alerts[:3]:
        said = alert.locator("dd").first.inner_text().removesuffix("See the figures").strip()
        alert.get_by_text("See the figures").click()
        assert page.inner_text(".finding mark") == said
        assert page.locator(".finding").evaluate(IN_SIGHT)
        assert page.locator(".masthead").evaluate(IN_SIGHT)
        page.get_by_text("Back to the alert").click()
        assert alert.locator("h3").evaluate(IN_SIGHT)

    if width == 360:
        page.click(".masthead button")
    page.click("nav >> text=Reproduce")
    assert page.locator("#reproduce h2").evaluate(IN_SIGHT)


def test_zoom_keeps_the_middle_stays_in_the_log_and_every_date_is_whole(opened):
    figure = drawn(opened(html("log"), draw=False), "chart-timeline")

    def press(name):
        redrawn(figure, lambda: figure.locator(f"[data-zoom={name}]").dispatch_event("click"))
        labels = figure.locator(".role-axis-label text").all_text_contents()
        assert len(set(labels)) == len(labels) > 1
        assert all(re.search(r"20\d\d$", label) for label in labels)
        return figure.locator(".role-mark > *").first.evaluate(
            "mark => mark.__data__.mark.group.context.signals.span.value"
        )

    first, last = press("reset")
    for _ in range(6):
        assert math.isclose(sum(press("in")), first + last)
    press("reset")
    for name in ("in", "later", "in", "later", "later"):
        start, end = press(name)
    newest = sample("no split").stats["raw"].last_time * 1000
    assert 0 <= end - newest < (end - start) / 40


def test_a_tap_and_the_keyboard_read_a_chart(opened):
    page = opened(html("log"), draw=False, has_touch=True, **PHONE)
    plot, tip = drawn(page, "chart-user-events").locator(".plot"), page.locator("#tip")
    # Playwright cannot touch Firefox, where a click stands for the one that a tap ends in.
    plot.tap() if page.context.browser.browser_type.name == "chromium" else plot.click()
    box = tip.bounding_box()

    assert re.search(r"Prepared: \d+ of 400", tip.inner_text())
    assert 0 <= box["x"] < box["x"] + box["width"] <= 360
    page.keyboard.press("Tab")
    assert not tip.inner_text()
    page.keyboard.press("Shift+Tab")
    read = []
    for key in ("ArrowRight", "ArrowRight", "End", "Home", "Escape"):
        page.keyboard.press(key)
        read.append(tip.inner_text())
    assert len(set(read)) == 4
    assert read[3:] == [read[0], ""]


def test_the_config_and_the_command_can_be_copied_and_saved(opened):
    audit = sample("three rows")
    run = audit.run.model_copy(update={"command": "splitaudit report 'my log.csv'"})
    page = opened(render_report(audit.model_copy(update={"run": run})), draw=False)
    page.click(".config summary")
    command = page.locator("[data-name=command]")
    command.locator("[data-copy]").click()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.press("textarea", "Control+v")

    assert page.input_value("textarea").strip() == run.command
    assert saved(command, "sh").decode() == f"{run.command}\n"
    assert yaml.safe_load(saved(page.locator("[data-name=config]"), "yaml")) == audit.config


def test_a_saved_chart_says_what_it_shows(opened):
    timeline = texts_of(saved(drawn(opened(html("split"), draw=False), "overview"), "svg"))
    effects = drawn(opened(html("impact"), draw=False), "effects-chart")

    assert all(part in timeline for part in ("before the end of training", "Date", "Events"))
    assert all(part in texts_of(saved(effects, "svg")) for part in ("NDCG@10", "Clear effect"))
    assert saved(effects, "png").startswith(b"\x89PNG")


def test_a_saved_table_has_its_metric_and_plain_numbers(opened):
    page = opened(html("impact"), draw=False)

    def first_row(id):
        head, row, *_ = csv_rows(page.locator(id))
        return dict(zip(head, row, strict=True))

    scores, change = first_row("#metrics"), first_row("#changes")

    assert float(scores["NDCG@10 low"]) < float(scores["NDCG@10"]) < float(scores["NDCG@10 high"])
    assert "NDCG@10" in change["Table"]
    assert change["Difference clear"] == "true"
    assert float(change["Difference low"]) < float(change["Difference high"]) < 0
