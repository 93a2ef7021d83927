import csv
import io
import re
from xml.etree import ElementTree

import polars as pl
import pytest

import splitaudit
from splitaudit.render.html.page import framed
from splitaudit.render.report.page import render_report
from tests.logs import audit
from tests.pages import KINDS, LOO, MARKUP, sample, shop

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 375, "height": 700}}


def report(kind):
    return render_report(sample(kind))


def redrawn(figure, action):
    """The texts of the chart after an action that must draw it again."""
    before = figure.get_attribute("data-drawn")
    action()
    figure.and_(figure.page.locator(f':not([data-drawn="{before}"])')).wait_for()
    return figure.locator("svg text").all_text_contents()


def saved(block, kind):
    """The file that a button saves. It is looked for, as Firefox's event gets lost on the way."""
    folder = block.page.downloads
    before = set(folder.iterdir())
    block.locator(f"[data-save={kind}]").click()
    for _ in range(400):
        block.page.wait_for_timeout(50)
        new = list(set(folder.iterdir()) - before)
        if len(new) == 1 and new[0].suffix in ("", f".{kind}") and (content := new[0].read_bytes()):
            return content
    pytest.fail(f"No {kind} was saved.")


def csv_rows(block):
    return list(csv.reader(io.StringIO(saved(block, "csv").decode("utf-8-sig"))))


# test_every_page.py draws the three that are left out.
@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"faulty", "no split", "folds"}))
def test_every_chart_draws_and_the_page_fits_a_phone(opened, kind):
    page = opened(report(kind), **PHONE)

    assert page.locator("figure.chart").count() == page.locator(".plot svg").count() > 0
    assert page.evaluate("() => document.documentElement.scrollWidth") == 375


def test_the_first_screen_has_the_verdict_the_picture_and_the_fix(opened):
    page = opened(report("faulty"), draw=False, viewport={"width": 1280, "height": 720})
    page.wait_for_selector("#overview[data-drawn]")
    fix = page.locator(".brief .fix").first

    assert page.inner_text("h1").startswith("Fails: the model trains on the future")
    assert "global_time" in fix.inner_text()
    assert fix.bounding_box()["y"] + fix.bounding_box()["height"] < 720
    assert page.locator("#chart-sample svg").count() == 0


def test_without_javascript_all_but_the_charts_is_there(opened):
    page = opened(report("faulty"), java_script_enabled=False)
    page.click("#alert-future-training summary")

    assert page.inner_text("h1").startswith("Fails")
    assert page.locator("#alert-future-training tbody tr:visible").count() == 5
    assert f"{sample('faulty').stats['train'].events:,}" in page.inner_text("#statistics")
    assert page.locator("figure:visible, button:visible, select:visible").count() == 0


def test_period_and_zoom_work_by_keyboard_and_by_dragging(opened):
    page = opened(report("sound"), draw=False)
    figure = page.locator("#chart-timeline")
    whole = redrawn(figure, figure.scroll_into_view_if_needed)

    def press(name):
        return redrawn(figure, lambda: figure.locator(f"[data-zoom={name}]").press("Enter"))

    def drag():
        box = figure.locator(".plot").bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.45, box["y"] + 99)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.55, box["y"] + 99)
        page.mouse.up()

    assert {"Mar 2024", "Nov 2024"} <= set(whole)
    assert {"Mar 2024", "Jul 2024", "Nov 2024"} & set(press("in")) == {"Jul 2024"}
    assert press("reset") == whole
    assert {text[-8:] for text in redrawn(figure, drag) if text[0].isdigit()} == {
        "Jun 2024",
        "Jul 2024",
    }
    by_month = redrawn(figure, lambda: figure.locator("select").select_option("month"))
    assert any(text.endswith("a month") for text in by_month)


def test_a_log_of_dates_has_no_hours_on_its_axes(opened):
    page = opened(report("three rows"))
    labels = page.locator(".plot .role-axis-label text").all_text_contents()

    assert "17 Nov 2023" in labels
    assert not [label for label in labels if ":" in label]


def test_a_histogram_follows_the_choice_of_subset_and_has_tooltips(opened):
    page = opened(report("sound"), draw=False)
    figure = page.locator("#chart-user-events")
    redrawn(figure, figure.scroll_into_view_if_needed)
    redrawn(figure, lambda: figure.locator("select").select_option("Train"))
    figure.locator(".plot").hover()
    users = sample("sound").stats["train"].users

    assert f"Share of {users} users" in figure.locator(".note").inner_text()
    assert re.search(rf"Train: \d+ of {users} \(", page.inner_text("#tip"))


def test_charts_save_as_pictures_and_tables_as_exact_figures(opened):
    page = opened(report("sound"), draw=False)
    figure = page.locator("#overview[data-drawn]")
    svg = saved(figure, "svg")
    head, events, *_ = csv_rows(page.locator("#statistics"))

    assert "Training ends before the test begins" in ElementTree.fromstring(svg).itertext()
    assert b"var(" not in svg
    assert saved(figure, "png").startswith(b"\x89PNG")
    assert events[head.index("Train")] == str(sample("sound").stats["train"].events)


def test_text_from_files_stays_text(opened, tmp_path):
    path = tmp_path / "<img src=x onerror=alert(1)><!--.csv"
    shop(60).with_columns(
        user_id=pl.format("{}{}", pl.lit(MARKUP), "user_id"),
        item_id=pl.format("=1+{}", "item_id"),
        event=pl.format("{}{}", pl.lit(MARKUP), "event"),
    ).write_csv(path)
    found = audit(path, data={"event": "event"}, split=LOO, report={"show_ids": True})
    page = opened(render_report(found))
    page.locator("#chart-by-event .plot").hover()
    tooltip = page.inner_text("#tip")
    page.click("#alert-future-training summary")
    _, (file, _, user, item, *_), *_ = csv_rows(page.locator("#alert-future-training-examples"))

    assert page.locator("img").count() == 0
    assert path.name in page.inner_text(".facts")
    assert MARKUP in tooltip
    assert "</script>" in page.text_content("#chart-sample svg")
    assert (file, user[: len(MARKUP)], item[:4]) == (path.name, MARKUP, "'=1+")


def test_the_policy_of_the_page_forbids_requests_and_foreign_scripts(opened):
    page = opened(report("one row"), draw=False)
    policy = page.get_attribute("meta[http-equiv]", "content")

    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert not re.search(r"http|\*|'self'|unsafe-eval|script-src[^;]*unsafe", policy)


def test_charts_follow_dark_mode_but_print_in_ink(opened):
    page = opened(report("three rows"), color_scheme="dark")
    label = page.locator("#overview svg text", has_text="Training ends")

    def lightness():
        return int(re.search(r"\d+", label.evaluate("text => getComputedStyle(text).fill"))[0])

    assert lightness() > 200
    page.emulate_media(media="print")
    assert lightness() < 50


def test_printing_draws_the_charts_that_were_never_scrolled_to(opened):
    page = opened(report("sound"), draw=False)
    page.evaluate(
        """() => addEventListener("afterprint", () => {
            window.missing = document.querySelectorAll("figure.chart:not([data-drawn])").length;
        })"""
    )
    assert page.locator("figure.chart:not([data-drawn])").count() > 10
    page.pdf()

    assert page.evaluate("() => window.missing") == 0


def test_skipped_checks_take_one_line_of_a_phone_but_are_all_printed(opened):
    phone = {"width": 390, "height": 844}
    page = opened(report("no times"), draw=False, viewport=phone)
    skipped = page.locator("#skipped")

    assert skipped.bounding_box()["height"] < 30
    assert "future-training" not in skipped.inner_text()
    page.emulate_media(media="print")
    assert "future-training" in skipped.inner_text()


def test_the_page_draws_inside_a_notebook(opened):
    page = opened(framed(report("three rows")), draw=False)

    assert "Training ends" in page.frame_locator("iframe").locator("#overview svg").text_content()


def test_a_comparison_makes_the_choice_plain_on_its_first_screen(opened):
    html = splitaudit.compare(shop(), {MARKUP: "loo", "gts": "gts"}).html()
    page = opened(html, viewport={"width": 1280, "height": 800})
    page.evaluate("() => scrollTo(0, 0)")
    table = page.locator("#summary table")

    assert page.inner_text("h1").startswith(f"Prefer gts: under {MARKUP}, the model trains")
    assert table.locator("tbody tr").first.locator("td strong").all_inner_texts() == [
        "Fails",
        "Passes",
    ]
    assert table.bounding_box()["y"] + table.bounding_box()["height"] < 800
    assert MARKUP in page.text_content("#timeline svg")
    assert opened(html, draw=False, **PHONE).evaluate("() => document.body.scrollWidth") == 375


def test_beauty_compared(opened, data):
    page = opened(splitaudit.compare(data / "beauty/log.csv", ["loo", "gts"]).html())

    assert page.inner_text("h1") == (
        "Prefer gts: under loo, the model trains on the future of 99.95% of the test targets."
    )
    assert "fewer test users (6,110, not 22,363)" in page.inner_text(".lede")
