"""What the gate decided, as every output tells it, and the flat metrics."""

import json
import re
from pathlib import Path

import pytest

from splitaudit import AuditError, Report, report
from splitaudit.render.ci import render_junit, render_markdown
from splitaudit.render.outcome import gone_sentences, headline
from tests.commands import run
from tests.gate.test_baseline import audited, having
from tests.pages import text_of
from tests.workspace import shop

ERROR, WARNING, UNVERIFIED = ("error", 0.5), ("warning", 0.2), ("unverified", 0.5)
SECOND = ("id", "cold-users")


def test_a_run_under_a_baseline_says_that_it_passes_and_serves_as_a_baseline():
    run("report log.csv -c loo -o first")
    second = run("report log.csv -c loo -o second --baseline first")
    written = json.loads(Path("second/alerts.json").read_text("utf-8"))
    page = text_of(Path("second/report.html").read_text("utf-8"))

    assert (second.exit_code, written["verdict"], written["gate"]["passed"]) == (0, "error", True)
    assert {alert["baseline"] for alert in written["alerts"]} == {"known"}
    for text in (page, second.stdout):
        assert "Passes with 1 known error" in text
        assert "Known from the baseline" in text
        assert "Fails" not in text
    stored = Report.load("second")
    assert text_of(stored.html()) == page
    assert stored.gate(baseline="second").passed
    assert not stored.gate().passed
    assert stored.gate().audit.alerts[0].baseline is None


@pytest.mark.parametrize(
    ("before", "now", "fail_on", "opening", "status"),
    [
        (None, [ERROR], "never", "Allowed with 1 error", 0),
        (None, [UNVERIFIED], "never", "Allowed with 1 unverified check", 0),
        (None, [WARNING], "warning", "Fails", 1),
        (None, [UNVERIFIED, (*WARNING, SECOND)], "warning", "Fails", 1),
        ([WARNING], [WARNING], "warning", "Passes with 1 warning", 0),
        ([WARNING], [ERROR], "error", "Fails", 1),
        ([ERROR], [ERROR, (*UNVERIFIED, SECOND)], "error", "Unverified", 3),
    ],
)
def test_the_headline_agrees_with_the_exit_status(before, now, fail_on, opening, status):
    result = having(*now)
    gate = result.gate(fail_on, baseline=before and having(*before))

    assert gate.exit_status == gate.audit.gate.exit_status == status
    assert headline(gate).startswith(opening)
    assert render_markdown(gate).startswith(f"## {opening}")


@pytest.mark.parametrize(
    ("now", "told"),
    [("ok", "Gone"), ("skipped", "No longer checked"), ("info", "No longer held to a limit")],
)
def test_an_alert_is_gone_only_if_its_check_passed(now, told):
    gate = having((now, 0.0)).gate(baseline=having(ERROR))

    assert gone_sentences(gate) == [f"{told} since the baseline: cold-items on test."]
    assert "The baseline had an alert: cold-items" in render_junit(gate)


def test_the_ids_that_a_baseline_shows_are_not_recorded():
    step = {"step": "filter", "column": "user", "not_in": ["ann-17"]}
    config = audited().audit.config | {"preprocess": [step], "report": {"show_ids": True}}
    old = Report(audited().audit.model_copy(update={"config": config}))
    hidden = config | {"preprocess": [step | {"not_in": {"ids_hidden": 2}}], "report": {}}
    new = Report(audited().audit.model_copy(update={"config": hidden}))

    assert "ann-17" not in new.gate(baseline=old).audit.model_dump_json()


def test_a_report_takes_no_other_reports_gate():
    other = audited().audit.run.model_copy(update={"started": "2020-01-01T00:00:00+00:00"})
    with pytest.raises(AuditError, match="another report's"):
        audited().with_gate(Report(audited().audit.model_copy(update={"run": other})).gate())


def test_metrics_cover_the_worst_fold_and_the_log():
    result = report(shop(), "replay")
    metrics = result.metrics()
    folds = [c.value for c in result.audit.checks if (c.id, c.on) == ("small-sample", "test")]

    assert metrics["test.small-sample"] == min(folds) < max(folds)
    assert metrics["prepared.duplicate-events"] == result.check("duplicate-events").value
    assert {type(value) for value in metrics.values()} == {float}


def test_metrics_name_any_column_as_mlflow_allows_and_omit_what_was_skipped():
    names = ["price", "a b", "a/b", "../a", "€ [net]", "x" * 300, "x" * 301]
    faults = [("warning", 0.2 + n / 100, ("column", name)) for n, name in enumerate(names)]
    metrics = having(*faults, ("skipped", 0.9, SECOND)).metrics()
    own = [key for key in metrics if key.startswith("test.")]

    assert len(own) == len(names) + 1
    assert (metrics["test.cold-items"], metrics["test.cold-items.price"]) == (0.26, 0.2)
    assert all(re.fullmatch(r"[\w.-]{1,250}", key) for key in metrics)
