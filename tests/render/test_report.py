import re
from datetime import UTC, datetime
from html import unescape
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitaudit
from splitaudit.audit.gate import Gate
from splitaudit.render.ci import render_markdown
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.charts import Series, histograms_view
from splitaudit.render.html.page import prose
from splitaudit.render.protocol import methods
from splitaudit.render.report.page import render_report
from splitaudit.render.terminal import gate_lines
from tests.logs import audit, log, tie_heavy_logs
from tests.pages import CORE, KINDS, LOO, charts_of, long_log, sample, shop, text_of

MEGABYTES = 1_000_000


def markup_of(html):
    return html.partition('<script type="application/json" id="specs">')[0]


def assert_is_whole(html):
    markup, text = markup_of(html), text_of(html)
    ids = re.findall(r' id="([^"]+)"', markup)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', markup)) <= set(ids)
    assert not re.search(r"\b(None|nan|inf)\b", text)


@pytest.mark.parametrize("kind", KINDS)
def test_anchors_are_distinct_and_every_link_has_one(kind):
    assert_is_whole(render_report(sample(kind)))


@settings(max_examples=25)
@given(
    tie_heavy_logs().filter(lambda events: len(events) > 1),
    st.sampled_from([None, LOO, {"strategy": "k_fold", "folds": 2}]),
)
def test_any_small_log_has_a_report(events, split):
    assert_is_whole(render_report(audit(events, split=split)))


def test_the_page_opens_with_the_verdict_the_data_and_the_alerts():
    events = log(ann="tea@1 jam@2 pie@3", bob="jam@10 pie@11 tea@12")
    first_screen = text_of(render_report(audit(events, split=LOO))).partition("Finding")[0]

    assert re.search(
        r"Fails: the model trains on the future of 50% of the test targets\. "
        r"table · 6 events · 2 users · 3 items · 16 Nov 2023 to 27 Nov 2023 · dates only "
        r"Protocol: leave_one_out\. We .*"
        r"\d+ checks skipped .* too sparse to tell what traffic is usual\. logging-gaps.*"
        r"Train and the test overlap in time .* Error .*1 of 2 test targets .* global_time",
        first_screen,
    )


@pytest.mark.parametrize("kind", ["sound", "no split", "no times"])
def test_skipped_checks_are_folded_under_their_count_and_their_reasons(kind):
    skipped = sample(kind).reach.skipped
    html = render_report(sample(kind))
    folded = re.search(r'<details class="reach" id="skipped">(.*?)</details>', html, re.S)[1]
    groups = re.findall(r"<dt>(.*?)</dt>\s*<dd>(.*?)</dd>", folded)

    assert f"<summary>{len(skipped)} checks skipped</summary>" in folded
    assert len(groups) == len(set(skipped.values()))
    assert {
        id: unescape(re.sub("</?code>", "`", why)) for why, ids in groups for id in ids.split(", ")
    } == skipped


@pytest.mark.parametrize(
    ("kind", "reason"), [("no split", "is no split"), ("no times", "are no times")]
)
def test_text_lists_every_skipped_check_and_says_which_lack_a_split_or_times(kind, reason):
    gate = Gate(sample(kind))
    for text in (render_markdown(gate), "\n".join(gate_lines(gate))):
        lists = dict(re.findall(r"((?:Other c|C)hecks skipped[^:]*): ([^.]*)\.", text))

        assert list(lists) == [f"Checks skipped, as there {reason}", "Other checks skipped"]
        assert "future-training" in lists[f"Checks skipped, as there {reason}"]
        assert "changed-export" not in text  # It does not apply.
        named = gate.audit.reach.skipped
        if counted := re.search(r"future-training and the (\d+) others", text):
            named = [id for id, why in named.items() if why != "No split was given."]
            assert 1 + int(counted[1]) + len(named) == len(gate.audit.reach.skipped)
            del lists[f"Checks skipped, as there {reason}"]
        assert sorted(", ".join(lists.values()).split(", ")) == sorted(named)


@pytest.mark.parametrize(
    ("verdicts", "counts"),
    [
        ("ok warning ok", "none of the 3 fails."),
        ("ok unverified ok", "none of the 3 fails, but 1 is unverified."),
        ("error unverified unverified", "1 of the 3 fails, and 2 are unverified."),
        ("error error ok", "2 of the 3 fail."),
    ],
)
def test_the_folds_lede_counts_the_failing_and_the_unverified(verdicts, counts):
    found = audit(shop(), split={"strategy": "k_fold", "folds": 3})
    pairs = zip(found.folds, verdicts.split(), strict=True)
    folds = [fold.model_copy(update={"verdict": verdict}) for fold, verdict in pairs]

    assert counts in text_of(render_report(found.model_copy(update={"folds": folds})))


def test_one_cause_is_one_alert():
    found = sample("faulty")
    shown = re.findall(r'<article class="alert" id="alert-([^"]+)"', render_report(found))

    assert shown == list(dict.fromkeys(alert.cause or alert.id for alert in found.alerts))
    assert len(shown) < len(found.alerts)


@pytest.mark.parametrize(
    ("kind", "absent"),
    [
        ("sound", {"folds", "newest"}),
        ("no split", {"folds", "newest", "split", "leakage", "cold-start", "shift", "segments"}),
        ("supplied without times", {"folds", "time", "newest", "leakage", "segments"}),
        ("folds", set()),
    ],
)
def test_a_section_with_nothing_to_show_is_left_out(kind, absent):
    every = (
        "alerts folds data time newest repeats split leakage cold-start shift segments reproduce"
    )
    shown = re.findall(r'<section id="([^"]+)"', render_report(sample(kind)))

    assert shown == [id for id in every.split() if id not in absent]


@pytest.mark.parametrize("kind", ["sound", "counters", "dates", "one hour", "zone"])
def test_every_choice_of_period_counts_every_event(kind):
    found = sample(kind)
    for view in charts_of(render_report(found))["chart-timeline"]["views"].values():
        counts = pl.DataFrame(view["data"]["counts"], strict=False)
        totals = counts.group_by("series").agg(pl.sum("count")).sort("series")["count"]
        subsets = ("prepared", "train", "validation_target", "test_target")

        assert totals[-4:].to_list() == [found.stats[name].events for name in subsets]


@pytest.mark.parametrize("kind", ["sound", "dates"])
def test_a_sound_cut_is_never_drawn_as_an_overlap(kind):
    view = charts_of(render_report(sample(kind)))["overview"]["views"][""]
    bars = pl.DataFrame(view["data"]["counts"], strict=False)
    train, test = (bars.filter(series=number) for number in (0, 2))

    assert (train["at"] + train["length"]).max() <= test["at"].min()
    assert view["data"]["bands"] == {}


def test_weeks_start_on_monday_in_the_zone_of_the_log():
    found = sample("zone")
    weeks = Axis(found).periods["week"]
    for period, start in zip(found.timeline.periods, weeks.starts.tolist(), strict=True):
        day = datetime.fromtimestamp(period, ZoneInfo("Asia/Kolkata")).isocalendar()
        assert datetime.fromtimestamp(start / 1000, UTC).isocalendar() == (*day[:2], 1)


def test_durations_on_an_axis_are_words_and_empty_bins_are_one():
    edges = [0, 1, 60, 3600, 86_400, 31_557_600]
    view = histograms_view([Series("Train", "", [1, 0, 0, 0, 3], edges=edges)], True)

    assert view.params["labels"] == ["0", "1 s", "1 day", "1 year"]
    assert view.data["bars"]["amount"] == [0.25, 0, 0.75]
    assert view.data["tips"]["tip"][0] == "Under 1 second\nTrain: 1 of 4 (25%)"


def test_the_methods_give_filters_ties_cut_and_cold_shares():
    events = log(ann="tea@1 jam@1 pie@3", bob="jam@1 tea@2 egg@4", cy="tea@2")
    steps = [{"step": "core", "users": 2, "items": 1}]
    told = methods(audit(events, preprocess=steps, split=LOO | {"validation": "none"}))

    assert told.startswith("The log has 7 events by 3 users on 4 items. We kept only the")
    assert "That left 6 events by 2 users on 4 items." in told
    assert "17% have the same time as the user's previous one, and keep the order" in told
    assert "Train has 4 events and the test 2 targets of 2 users." in told
    assert "Every test user occurs in train. In the test, 100% of the targets are on items" in told


def test_a_waived_check_stays_in_sight_with_its_reason():
    checks = {"future-training": {"waive": "As in <the> paper"}}
    html = render_report(audit(shop(), split=LOO, checks=checks))

    assert re.search(r'<div class="table" id="checks-waived">', html)
    assert "Waived: As in <the> paper" in text_of(html)


def test_the_odd_fold_is_named_and_coloured():
    days = pl.col("timestamp").max() - pl.col("timestamp")
    odd = days.is_between(8 * 86_400, 13 * 86_400)
    events = shop(3000).with_columns(item_id=pl.col("item_id") + odd * 10_000)
    view = charts_of(render_report(splitaudit.report(events, "replay").audit))["folds-cold-items"]
    test = view["views"]["test"]

    assert "in fold 3" in test["note"]
    assert test["data"]["bars"]["colour"][:3] == ["var(--quiet)", "var(--quiet)", "var(--warning)"]


@pytest.mark.parametrize("show_ids", [False, True])
def test_users_are_named_only_on_request(show_ids):
    events = shop().with_columns(user_id=pl.format("secret{}", "user_id"))
    html = render_report(audit(events, split=LOO, report={"show_ids": show_ids}))

    assert ("secret" in markup_of(html)) == show_ids


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/Los_Angeles"])
def test_placeholder_dates_have_a_report_in_any_zone(zone):
    times = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", *["2024-03-01T00:00:00Z"] * 4]
    events = pl.DataFrame({"user": [1, 2] * 3, "item": range(6), "time": times})

    assert_is_whole(render_report(audit(events, data={"time_zone": zone}, split=LOO)))


def test_a_table_without_limits_has_no_column_for_them():
    def head(found):
        table = render_report(found).partition('id="shift-checks"')[2]
        return text_of(table.partition("<thead>")[2].partition("</thead>")[0])

    assert head(audit(shop(60), split=LOO)) == "Check Validation Test"
    assert head(audit(shop(), split=LOO)) == "Check Validation Test Limit"


def test_a_changed_export_is_told_before_the_picture(tmp_path):
    for name in ("kept", "changed"):
        splitaudit.split(shop(), "gts", out=tmp_path / name, format="csv")
    train = tmp_path / "changed/train.csv"
    train.write_bytes(b"".join(train.read_bytes().splitlines(keepends=True)[:-1]))

    def opening(result):
        return text_of(result.html().partition('<div class="blocks">')[0])

    told = "the export no longer matches its manifest"
    assert told in opening(splitaudit.report(tmp_path / "changed"))
    assert told in opening(splitaudit.compare([tmp_path / "kept", tmp_path / "changed"]))
    assert told not in opening(splitaudit.report(tmp_path / "kept"))


def test_prose_escapes_all_but_its_own_code():
    assert prose("<b> `a<c` and ` alone") == "&lt;b&gt; <code>a&lt;c</code> and ` alone"


@pytest.mark.slow
@pytest.mark.parametrize(
    "split",
    [
        {"strategy": "random"},
        {"strategy": "replay", "folds": 100, "test_period": "20d", "target": "all"},
    ],
    ids=["longest timeline", "most folds"],
)
def test_the_largest_reports_stay_under_two_megabytes(split):
    found = audit(long_log(each=40), preprocess=CORE, split=split)

    assert len(found.timeline.periods) == 5000
    assert len(render_report(found).encode()) < 2 * MEGABYTES


def test_beauty_fails_under_leave_one_out_and_passes_under_a_time_cut(data):
    loo, gts = (
        text_of(splitaudit.report(data / "beauty/log.csv", c).html()) for c in ("loo", "gts")
    )

    assert "Fails: the model trains on the future of 99.95% of the test targets." in loo
    assert (
        "198,502 events · 22,363 users · 12,101 items · June 2002 to July 2014 · dates only" in loo
    )
    assert "Passes with" in gts
    assert "Training ends before the test begins" in gts
