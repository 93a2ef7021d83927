import json
from functools import cache

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitaudit import AuditError, Report, report
from splitaudit.api.demo import DAY, START
from splitaudit.render.ci import render_markdown
from splitaudit.render.json_text import record_text
from tests.commands import run
from tests.workspace import contents, shop, write


@cache
def audited():
    return report(shop(), "loo")


def having(*results):
    """The audit with only these (status, value) results of one check, a fold each."""
    check = audited().check("cold-items")
    checks = [
        check.model_copy(update={"status": s, "value": v, "fold": fold, **dict(more)})
        for fold, (s, v, *more) in enumerate(results, 1)
    ]
    return Report(audited().audit.model_copy(update={"checks": checks}))


BELOW, OUTSIDE = ("direction", "below"), ("direction", "outside")


@pytest.mark.parametrize(
    ("before", "now", "standing"),
    [
        ([("warning", 0.2)], ("warning", 0.1), "known"),
        ([("warning", 0.2)], ("warning", 0.22), "known"),
        ([("warning", 0.2)], ("warning", 0.2201), "worse"),
        ([("warning", 0.2)], ("error", 0.2), "worse"),
        ([("error", 0.2)], ("warning", 0.2), "known"),
        ([("ok", 0.2)], ("warning", 0.2), "new"),
        ([("waived", 0.2)], ("warning", 0.2), "new"),
        ([("skipped", None)], ("warning", 0.2), "new"),
        ([("warning", 0.2, ("on", "validation"))], ("warning", 0.2), "new"),
        ([("warning", 500, BELOW)], ("warning", 450, BELOW), "known"),
        ([("warning", 500, BELOW)], ("warning", 449, BELOW), "worse"),
        ([("warning", 0.8, OUTSIDE)], ("warning", 0.01, OUTSIDE), "worse"),
        ([("ok", 0.0), ("warning", 0.3), ("warning", 0.1)], ("warning", 0.3), "known"),
    ],
)
def test_only_what_is_new_or_worse_fails(before, now, standing):
    gate = having(now).gate("warning", baseline=having(*before))

    assert gate.audit.checks[0].baseline == standing
    assert gate.passed == (standing == "known")


def test_the_tolerance_and_the_level_are_the_users():
    before, now = having(("warning", 0.2)), having(("warning", 0.29))

    assert now.gate("warning", baseline=before, tolerance=0.5).passed
    assert now.gate("error", baseline=before).passed
    for wrong in ({"tolerance": float("nan")}, {"fail_on": "warnings"}):
        with pytest.raises(AuditError):
            now.gate(**wrong)


def days(first, last, log=None):
    day = (pl.col("timestamp") - START) // DAY
    return (shop() if log is None else log).filter(day.is_between(first, last))


def test_one_folds_known_error_does_not_excuse_another_fold():
    def replayed(log, *dates):
        split = {"strategy": "replay", "dates": dates, "test_period": "7d", "validation": "none"}
        return report(log, {"split": split})

    before = replayed(days(0, 340), "2024-06-01", "2024-12-01", "2024-12-20")
    moved_on = replayed(days(0, 340), "2024-12-01", "2024-12-20")
    emptied = replayed(days(0, 330), "2024-06-01", "2024-12-01", "2024-12-20")

    assert (before.verdict, moved_on.gate(baseline=before).passed) == ("error", True)
    assert [(a.id, a.fold) for a in emptied.gate(baseline=before).failing] == [("empty-subset", 2)]


RELATED = {
    "grown by a day": lambda: (days(0, 299), days(0, 300)),
    "grown from hours to days": lambda: (days(0, 20), days(0, 363)),
    "a moving window": lambda: (days(0, 90), days(30, 120)),
    "deleted users": lambda: (days(0, 299), days(0, 310).filter(pl.col("user_id") % 25 != 0)),
    "no times": lambda: (days(0, 299).drop("timestamp"), days(0, 305).drop("timestamp")),
}
UNRELATED = {
    "another shop": lambda: (shop(), shop(seed=1)),
    "a far larger shop": lambda: (shop(), shop(users=4000)),
    "another time": lambda: (days(0, 99), days(200, 299)),
    "no times": lambda: (days(0, 99).drop("timestamp"), shop().drop("timestamp")),
    "times against none": lambda: (shop(), shop().drop("timestamp")),
}


def audits(logs):
    return [report(log, {} if "timestamp" in log else {"data": {"time": "none"}}) for log in logs]


@pytest.mark.parametrize("case", RELATED)
def test_a_log_that_has_moved_on_keeps_its_baseline(case):
    before, now = audits(RELATED[case]())

    gate = now.gate(baseline=before)

    assert gate.baseline.changes[0].what == "log"


@pytest.mark.parametrize("case", UNRELATED)
def test_a_baseline_of_other_data_is_refused_unless_trusted(case):
    before, now = audits(UNRELATED[case]())

    with pytest.raises(AuditError, match=r"other data.*--trust-baseline"):
        now.gate(baseline=before)
    assert now.gate(baseline=before, trust_baseline=True).baseline


def test_the_command_shows_what_changed_in_data_config_and_figures():
    days(0, 349).write_csv("yesterday.csv")
    run("report yesterday.csv -c gts -o old")

    result = run("report log.csv -c gts --set split.strategy=leave_one_out --baseline old")

    assert result.exit_code == 1
    for text in (
        "New since the baseline",
        "data    log: yesterday.csv",
        "config  split.strategy: global_time (target last, min_train_events 1, quantile 0.9) ->",
        "-> leave_one_out (n 1)",
        "figures future-training on test: 0% (ok) -> ",
        "fails on what is new or worse since the baseline: future-training.",
    ):
        assert text in result.stdout


def test_a_known_error_passes_and_a_check_that_is_gone_is_shown():
    run("report log.csv -c loo -o old")

    same = run("report log.csv -c loo --baseline old/alerts.json")
    muted = run("report log.csv -c loo --baseline old --set checks.future-training=off")

    assert same.exit_code == 0
    assert "Nothing has changed since the baseline." in same.stdout
    assert "(error) -> not checked" in muted.stdout


@cache
def stored():
    return record_text(report(shop(40)).audit)


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda text: text[: len(text) // 2], "not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "{}", "no schema_version"),
        (lambda text: text.replace('"schema_version": 2', '"schema_version": 3'), "newer"),
        (lambda text: text.replace('"status": "ok"', '"status": "fine"'), "damaged at checks"),
        (lambda text: text.replace('"status": "ok"', '"status": "error"'), "verdict"),
        (lambda text: text, "other data"),
    ],
)
def test_a_baseline_that_cannot_serve_is_never_a_pass(damage, says):
    write("old.json", damage(stored()))
    before = contents()

    result = run("report log.csv --baseline old.json --fail-on never")

    assert (result.exit_code, contents()) == (2, before)
    assert says in result.stderr


def test_a_missing_baseline_is_never_a_pass():
    assert run("report log.csv --baseline nowhere.json").exit_code == 2


@cache
def current():
    return report(shop(41))


@given(st.data())
def test_a_baseline_damaged_anywhere_is_used_or_refused(data):
    whole = node = json.loads(stored())
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 5))):
            break
        node = node[key]
    node[key] = data.draw(
        st.sampled_from([None, -1, 0, 1e300, 10**400, "", "x", [], {}, [1], True])
    )

    try:
        baseline = Report.load(write("old.json", json.dumps(whole)))
        text = render_markdown(current().gate(baseline=baseline))
    except AuditError as error:
        text = str(error)
    assert "baseline" in text or "old.json" in text


def counting(status, count, total, **more):
    """The audit with one result of a share, whose limit is 5%."""
    fields = {"count": count, "total": total, "limits": {"warning": 0.05}} | more
    return having((status, count / total, *fields.items()))


def moved_on(earlier, **config):
    """The same results, as those of a later night."""
    audit = earlier.audit
    inputs = [file.model_copy(update={"fingerprint": "1" * 16}) for file in audit.inputs]
    return Report(audit.model_copy(update={"inputs": inputs, "config": audit.config | config}))


@pytest.mark.parametrize(
    ("before", "now", "more", "standing"),
    [
        (("ok", 45, 1000), ("warning", 55, 1000), {}, "known"),  # By chance.
        (("ok", 49_000, 10**6), ("warning", 51_000, 10**6), {}, "known"),  # By the tolerance.
        (("ok", 45_000, 10**6), ("warning", 55_000, 10**6), {}, "new"),
        (("ok", 45, 1000), ("warning", 80, 1000), {}, "new"),
        (("warning", 1, 9), ("warning", 2, 8), {}, "known"),
        (("warning", 100, 900), ("warning", 200, 800), {}, "worse"),
        (("ok", 45, 1000), ("error", 55, 1000), {}, "new"),
        (("error", 100, 1000), ("error", 115, 1000), {}, "worse"),
        (("waived", 55, 1000), ("warning", 55, 1000), {}, "new"),
        (("ok", 45, 1000), ("warning", 55, 1000), {"on": "prepared"}, "new"),
        (("ok", 0, 1000), ("warning", 1, 1000), {"limits": {"warning": 0}}, "new"),
    ],
)
def test_a_warning_that_wavers_on_newer_data_is_known(before, now, more, standing):
    gate = moved_on(counting(*now, **more)).gate("warning", baseline=counting(*before, **more))

    assert gate.audit.checks[0].baseline == standing


def test_chance_excuses_nothing_that_the_config_did():
    before, now = counting("ok", 49, 1000), counting("warning", 51, 1000)
    stricter = counting("warning", 49, 1000, limits={"warning": 0.04})

    for changed in now, moved_on(now, split={"strategy": "random"}), moved_on(stricter):
        assert not changed.gate("warning", baseline=before).passed
    assert "within chance" in render_markdown(moved_on(now).gate("warning", baseline=before))
