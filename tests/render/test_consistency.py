"""What a page says must agree with what it shows."""

import re
import shlex
from functools import cache
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitaudit
from splitaudit.audit.gate import same_rows
from splitaudit.phrases import decimals_to_show, fixed
from splitaudit.render.changes import possible_causes
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.checks import ResultIndex, ShareSeries, share_over_time
from splitaudit.render.outcome import verdict_sentence
from splitaudit.render.report.page import render_report
from splitaudit.studies.compare.text import comparison_lines
from splitaudit.studies.impact import text as words
from splitaudit.studies.impact.effects import Contrast, effects
from splitaudit.studies.impact.page import render_impact
from splitaudit.studies.impact.trials import Scores
from splitaudit.studies.sampling.text import sampling_lines, unjudged_opening
from tests.commands import run
from tests.logs import DAY, START, audit
from tests.pages import LOO, charts_of, sample, shop, text_of

SESSIONS = {"preprocess": [{"step": "sessionize", "gap": "1d"}], "split": LOO}
MODELS = ["popularity", "markov", "random"]


@cache
def impact_on_sessions():
    return splitaudit.impact(
        shop(), SESSIONS | {"impact": {"models": MODELS, "choices": []}}
    ).impact


def random_impact(seed):
    """A result whose effects are of any size, sign and precision."""
    rng = np.random.default_rng(seed)

    def contrast(choice):
        users = np.arange(rng.choice([20, 60, 400]))
        before = rng.random((len(users), 3))
        after = before + rng.normal(rng.normal(0, 0.06, 3), rng.choice([0.05, 1]), before.shape)
        scores = [Scores(users, values, True) for values in (before, after)]
        return Contrast(choice, choice, f"Try {choice}", "", scores[0], scores[1:])

    tried = map(contrast, ["ties", "repeats", "cold", "core", "leakage", "order"])
    found = effects([*tried], MODELS, rng.random(3) / 50, seed)
    return impact_on_sessions().model_copy(update={"effects": found})


@pytest.mark.parametrize("seed", range(12))
def test_the_sentences_of_impact_follow_from_the_rows_drawn(seed):
    impact = random_impact(seed)

    html = render_impact(impact)

    text, charts = text_of(html), charts_of(html)
    rows = charts["effects-chart"]["views"][""]["data"]["rows"]
    drawn = list(zip(rows["label"], rows["value"], rows["low"], rows["high"], strict=True))[:-1]
    clear = [(abs(v), name) for name, v, low, high in drawn if low and not low <= 0 <= high]
    assert [row[1] for row in drawn] == [effect.lead.change.value for effect in impact.changes]
    assert f"Of 4 changes tried, {len(clear)} ha" in text
    assert len(clear) == sum(effect.lead.clear for effect in impact.changes)
    assert len(charts["controls-chart"]["views"][""]["data"]["rows"]["label"]) == 2
    assert ("The winner changes" in text) == ("clearly new" in text.split("Controls probe")[0])
    if unsure := re.search(r"For (\d) of 4 changes tried", text):
        marked = re.findall("(?:new|unchanged), too few", text.split("Controls probe")[0])
        assert len(marked) == int(unsure[1])
    if clear:
        size, name = max(clear)
        first = words.opening(impact)[0]
        assert first.startswith(name.partition(" ·")[0])
        assert ("matters most" in first) == (size == max(abs(row[1]) for row in drawn))


def test_a_target_before_its_input_has_a_bin_of_its_own():
    result = splitaudit.compare(shop(), {"loo": "loo", "random": {"split": {"strategy": "random"}}})
    loo, random = result.comparison.splits

    html = result.html()

    gaps, early = random.on_test("gap-shift").details, random.on_test("input-after-target")
    assert gaps["edges"][0] < gaps["edges"][1] == 0 <= loo.on_test("gap-shift").details["edges"][0]
    assert gaps["reference"][0] == 0 < gaps["targets"][0] <= early.count
    tip = charts_of(html)["chart-gap-shift"]["views"][""]["data"]["tips"]["tip"][0]
    assert tip.startswith("Negative")
    assert f"random: {gaps['targets'][0]:,} of" in tip
    for text in (text_of(html), " ".join(comparison_lines(result.comparison))):
        assert "counts alerts by cause" in text
        assert "leave_one_out after" in text


def test_a_figure_of_too_few_cases_is_marked_and_is_no_price():
    result = splitaudit.compare(shop(60), ["loo", "gts"])
    gap = result.comparison.splits[1].on_test("gap-shift")

    lines = comparison_lines(result.comparison)

    assert gap.status == "skipped"
    assert any(f"{gap.value:.2f} (skipped)" in line for line in lines)
    assert "gap shift" not in result.advice.cost


def test_folds_that_fail_alike_are_counted_and_the_worst_is_marked():
    found = audit(shop(), split={"strategy": "k_fold"})
    worst = found.problems[0].lead.fold

    text = text_of(render_report(found))

    headline = f"Fails: in all 5 folds. In the worst, fold {worst}, "
    assert headline in text
    assert verdict_sentence(found).startswith(headline)
    assert f"Fold {worst}, the worst" in text
    assert not re.search(r"Fold \d:", text.partition("Passed (")[2].partition("Skipped (")[0])
    table = ResultIndex(found).table("id", "", "cold start", "leakage", "shift")
    values = {(c.id, c.on): c.value for c in found.checks if c.fold == worst}
    assert table.title.endswith(f"(fold {worst})")
    assert all(row[-2].value == values[row[0].note, "test"] for row in table.rows)


def test_compare_names_the_fold_that_a_line_is_of():
    folds = {"split": {"strategy": "k_fold", "folds": 2}}
    html = splitaudit.compare(shop(), {"loo": "loo", "folded": folds}).html()

    assert re.search(r"Bars are the reference of folded, fold [12]\.", text_of(html))


def test_aliases_have_no_digits_and_the_page_says_how_to_see_the_ids():
    found = sample("faulty")
    names = {example.user for check in found.checks for example in check.examples if example.user}

    assert len(names) > 26
    assert all(re.fullmatch("alias [A-Z]+", name) for name in names)
    assert "--set report.show_ids=true" in text_of(render_report(found))


def test_sessions_are_not_counted_as_users():
    found = audit(shop(), **SESSIONS)
    sampled = splitaudit.sampling(shop(), SESSIONS | {"sampling": {"models": MODELS}})
    impact = impact_on_sessions()

    report = text_of(render_report(found))

    assert "sessions, from here on" in report
    assert not re.search(r"\d (test|validation) users", report)
    for text, count in [
        (text_of(render_impact(impact)), impact.protocol.users),
        (" ".join(words.impact_lines(impact)), impact.protocol.users),
        (text_of(sampled.html()), sampled.audit.setup.users),
        (" ".join(sampling_lines(sampled.audit)), sampled.audit.setup.users),
    ]:
        assert set(re.findall(f"{count:,} (?:test )?(user|session)s", text)) == {"session"}


@given(st.lists(st.sampled_from([1, 2, 60, 400, 500]), min_size=2, max_size=30))
def test_no_point_rests_on_far_fewer_targets_than_the_others(totals):
    found = sample("sound")
    starts = [START + 7 * DAY * n for n in range(len(totals))]
    series = {"starts": starts, "width": 7 * DAY, "counts": totals, "totals": totals}
    result = found.checks[0].model_copy(update={"details": {"over_time": series}, "count": 1})

    chart = share_over_time("cold-items", [ShareSeries("Test", "", result, Axis(found))])

    tips = chart.views[""].data["points"]["tip"]
    drawn = [int(re.search(r"of ([\d,]+) \(", tip)[1].replace(",", "")) for tip in tips]
    assert sum(drawn) == sum(totals)
    assert min(drawn) >= np.median(totals) / 2 or np.mean(totals) < 40


def test_another_sampler_is_never_headed_as_passed():
    found = splitaudit.sampling(shop(), {"split": LOO, "sampling": {"models": MODELS}}).audit
    full = found.scenario("full")
    reverse = {model: -score for model, score in full.ndcg.items()}
    own = found.scenario("popularity", 100)

    kept, lost = (
        unjudged_opening(found.answer, own.model_copy(update={"ndcg": ndcg}), full)
        for ndcg in (full.ndcg, reverse)
    )

    assert kept[:2] == ("info", "Not judged:")
    assert "no pair of models changes places" in kept[2]
    assert lost[0] == "warning"
    assert f"but {found.answer.winner} wins on all items" in lost[2]


def test_the_first_screen_names_the_protocol():
    found = sample("sound")

    first_screen = text_of(render_report(found).partition('<section id="alerts"')[0])

    assert f"Protocol: global_time after core. We {found.split.description}." in first_screen


@pytest.mark.parametrize("column", ["kind", "user_id"])
def test_a_command_with_a_filter_runs_when_pasted_or_says_why_not(column, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    marked = (pl.when(pl.int_range(pl.len()) % 3 > 0).then(pl.lit("it's")).alias(column),)
    shop(40).with_columns(*marked).fill_null("other").write_csv("log.csv")
    words = ["report", "log.csv", "--set", f"preprocess=[{{step: filter, column: {column}, "]
    words[-1] += 'in: ["it\'s"]}]'

    def printed(arguments):
        run(shlex.join(arguments))
        html = Path("splitaudit-report/report.html").read_text("utf-8")
        return unescape(re.search(r">((#[^<]*\n)?splitaudit report [^<]*)<", html)[1])

    command = printed(words)

    if column == "user_id":
        assert command.startswith("# Ids were hidden, so this will not run as it stands.")
        assert "it'" not in command
    else:
        first = splitaudit.Report.load("splitaudit-report/alerts.json").audit
        assert printed(shlex.split(command)[1:]) == command
        assert splitaudit.Report.load("splitaudit-report/alerts.json").audit.stats == first.stats


def test_after_a_count_of_alerts_the_folds_are_those_of_one():
    found = splitaudit.report(shop(), {"split": {"strategy": "k_fold"}}).audit
    checks = [
        c.model_copy(update={"status": "warning"}) if c.status == "error" else c
        for c in found.checks
    ]
    fields = {name: getattr(found, name) for name in type(found).model_fields}

    text = text_of(render_report(type(found)(**fields | {"checks": checks})))

    assert re.search(r"Passes with \d+ warnings: one is in all 5 folds\. In the worst", text)


def test_a_change_of_strategy_tells_the_keys_that_only_one_has():
    by_time = audit(shop(60), split={"strategy": "global_time", "quantile": 0.8})
    loo = audit(shop(60), split=LOO)

    gone, come = (
        {change.what: change for change in possible_causes(*pair)}["split.strategy"]
        for pair in ((by_time, loo), (loo, by_time))
    )

    assert "quantile 0.8" in come.after
    assert gone.before == come.after


def test_the_production_sample_is_a_file_read_but_no_part_of_the_log(tmp_path):
    shop(30).write_csv(live := tmp_path / "live.csv")

    plain, found = (splitaudit.report(shop(60), "gts", production=p) for p in (None, live))

    assert "live.csv production sample" in text_of(found.html()).partition("Files read")[2]
    assert found.audit.inputs == plain.audit.inputs
    assert same_rows(plain.audit, found.audit)


def test_rows_that_count_sessions_say_so():
    table = ResultIndex(audit(shop(), **SESSIONS)).table("id", "", "cold start")

    labels = {row[0].note: row[0].text for row in table.rows}

    assert labels["no-history"] == "Target sessions with no input"
    assert labels["cold-users"].startswith("Target users")  # It counts the real ones.


@pytest.mark.parametrize(("gap", "shown"), [(0.25, "0.2500"), (3e-5, "0.00003"), (0, "0.0000")])
def test_a_small_lead_does_not_look_like_none(gap, shown):
    assert fixed(gap, decimals_to_show(gap)) == shown


def test_a_logs_first_days_do_not_set_the_usual_share_of_new_users():
    rng, rows = np.random.default_rng(0), 12_000
    ids = {"user": rng.integers(1500, size=rows), "item": rng.integers(50, size=rows)}
    log = pl.DataFrame(ids | {"time": START + rng.integers(30 * DAY, size=rows)})

    users = next(one for one in audit(log).newest if one.title.endswith("new user"))

    assert users.observed[0] > 0.3
    assert max(usual for usual in users.usual if usual is not None) < 0.2


def test_evaluate_names_the_strategy_of_an_exported_split(tmp_path):
    shop(60).write_csv(log := tmp_path / "log.csv")
    run(f"split {log} --config loo -o {tmp_path / 'out'}")
    users, items = (shop(60).to_series(n).unique().sort().to_list() for n in (0, 1))

    found = splitaudit.evaluate(tmp_path / "out", predictions={"a": dict.fromkeys(users, items)})

    assert "Protocol: leave_one_out." in text_of(found.html())
