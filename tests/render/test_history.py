"""`compare` on archived runs."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import splitaudit
from splitaudit import AuditError, Report
from splitaudit.config.json_schema import schema_of
from splitaudit.render.json_text import record_text
from tests.commands import ROOT, run
from tests.pages import MARKUP, charts_of, text_of
from tests.workspace import shop, workspace  # noqa: F401

OK, WARNING, ERROR, SKIPPED = ("ok", 0.01), ("warning", 0.2), ("error", 0.6), ("skipped", 0.9)


@cache
def audited():
    return splitaudit.report(shop(), "gts").audit


def night(day, *results, **fields):
    """A run on a day of 2025 whose check of cold items has these statuses and values."""
    check = audited().check("cold-items")
    checks = [c for c in audited().checks if c.id == "future-training"] + [
        check.model_copy(update={"status": status, "value": value, **dict(more)})
        for status, value, *more in results
    ]
    started = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=day - 1)
    own = audited().run.model_copy(update={"started": started.isoformat()})
    return audited().model_copy(update={"checks": checks, "run": own} | fields)


def store(name, audit):
    path = Path("archive", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(record_text(audit), "utf-8")
    return path


def compared(*audits):
    return splitaudit.compare([*map(Report, audits)])


def trend(result, name="cold-items"):
    return next(t for t in result.history.figures if (t.name, t.on) == (name, "test"))


def spans(result):
    return [(e.name, e.status, e.began, e.ended, e.after) for e in result.history.episodes]


def test_runs_are_found_under_any_name_and_ordered_by_their_start():
    store("2025/01/z/alerts.json", night(1, OK))
    store("b.json.old", night(2, WARNING))
    store("latest/alerts.json", night(2, WARNING))
    text = json.dumps(json.loads(record_text(night(3, ERROR))), sort_keys=True)
    Path("archive/a.json.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    Path("archive/metrics.json").write_text('{"schema_version": 7, "auc": 0.7}')
    Path("archive/log.json").write_text('{"user": 1}\n{"user": 2}\n')

    for _ in range(2):  # The second finds the first one's compare.json.
        done = run("compare archive -o archive/out")
        written = json.loads(Path("archive/out/compare.json").read_text("utf-8"))
        history = written["history"]
        assert (done.exit_code, written["verdict"], history["unread"]) == (1, "error", [])
        assert [one["verdict"] for one in history["runs"]] == ["ok", "warning", "error"]
        assert history["copies"] == ["archive/latest/alerts.json"]
    Draft202012Validator(schema_of("compare")).validate(written)
    assert "since 2025-01-03" in done.stdout


def test_a_check_that_did_not_run_is_a_gap_and_ends_no_alert():
    nights = [[], [WARNING], [SKIPPED], [WARNING], [OK], [ERROR], []]
    result = compared(*(night(day, *own) for day, own in enumerate(nights, 1)))

    assert trend(result).values == [None, 0.2, None, 0.2, 0.01, 0.6, None]
    assert spans(result) == [
        ("cold-items", "warning", 1, 4, "ok"),
        ("cold-items", "error", 5, None, None),
    ]
    page = result.html()
    assert "did not check for 1 earlier one" in text_of(page)
    assert "By 2025-01-02 not checked in the run before" in text_of(page)
    drawn = charts_of(page)["chart-cold-items-test"]["views"][""]["params"]
    assert (drawn["ys"], drawn["signs"]) == (trend(result).values, "    eb")


def test_a_figure_is_the_worst_judged_fold_and_a_column_has_its_own_alerts():
    a, b = ("column", "a"), ("column", MARKUP)
    result = compared(
        night(1, OK, ("ok", 0.03), SKIPPED), night(2, (*WARNING, a)), night(3, (*ERROR, b))
    )

    assert trend(result).values == [0.03, 0.2, 0.6]
    assert trend(result, "cold-items[a]").values == [None, 0.2, None]
    assert spans(result) == [
        ("cold-items[a]", "warning", 1, 2, "ok"),
        (f"cold-items[{MARKUP}]", "error", 2, None, None),
    ]
    assert "<img" not in result.html().partition("<!--")[0]


def test_a_column_that_is_no_longer_read_has_not_recovered():
    config = audited().config | {"data": {"segments": ["a"]}}
    result = compared(night(1, (*WARNING, ("column", "a")), config=config), night(2, OK))

    assert trend(result, "cold-items[a]").statuses == ["warning", "skipped"]


def test_changes_of_config_data_and_release_are_told_without_ids():
    def having(version, fingerprint, ids):
        file = (
            audited().inputs[0].model_copy(update={"version": version, "fingerprint": fingerprint})
        )
        step = {"step": "filter", "column": "user", "not_in": ids}
        return {"inputs": [file], "config": audited().config | {"preprocess": [step]}}

    old = night(1, OK, schema_version=1, **having(3, "0" * 16, ["ann-17"]))
    new = night(2, ERROR, **having(4, "1" * 16, ["ann-17", "bob-18"]))
    result = compared(new, old)

    changes = [(change.area, change.what) for change in result.history.runs[1].changes]
    assert changes == [
        ("data", "log"),
        ("data", "version of table"),
        ("config", "preprocess.0.not_in.ids_hidden"),
        ("release", "splitaudit"),
    ]
    assert "ann-17" not in "".join(result.files("out").values())


def test_a_file_of_the_first_release_joins_the_history():
    old = ROOT / "tests/stored/alerts.json"
    result = splitaudit.compare([old, Report(audited())])

    assert trend(result, "future-training").statuses == ["waived", "ok"]
    assert trend(result, "disliked-targets").statuses == ["skipped", "ok"]
    assert "data.label" not in [change.what for change in result.history.runs[1].changes]


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda text: text[:500], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "<h1>Bad gateway</h1>", "is damaged"),
        (lambda text: text.replace('"verdict": "error"', '"verdict": "ok"'), "is damaged"),
        (lambda text: text.replace('"schema_version": 2', '"schema_version": 9'), "is newer"),
    ],
)
@pytest.mark.parametrize(("day", "status"), [(2, 0), (4, 3)])
def test_a_file_that_cannot_be_read_is_told_and_never_passes_as_the_newest(
    spoil, told, day, status
):
    for good in (1, 3):
        store(f"{good}.json", night(good, OK))
    path = store(f"{day}.json", night(day, ERROR))
    path.write_text(spoil(path.read_text("utf-8")), "utf-8")

    result = splitaudit.compare("archive")
    assert [(f.file, told in f.reason) for f in result.history.unread] == [(path.as_posix(), True)]
    assert result.verdict == ("unverified" if status else "ok")
    with pytest.raises(AuditError, match=told):
        splitaudit.compare([path, "archive/1.json", "archive/3.json"])


def test_the_newest_run_sets_the_status_unless_its_baseline_knew_the_alert():
    first, second = Report(night(1, ERROR)), Report(night(2, ERROR))
    store("1.json", first.audit)
    store("2.json", second.audit)
    assert run("compare archive/*.json --fail-on never").exit_code == 0

    store("2.json", second.gate(baseline=first).audit)
    result = run("compare archive")
    assert result.exit_code == 0
    assert "Known from its baseline" in result.output


def test_what_is_no_history_is_refused_with_the_reason():
    store("1.json", night(1, OK))
    store("2.json", night(1, OK))

    assert "found 1 run. archive/2.json repeats" in run("compare archive").stderr
    assert "Leave out the configs" in run("compare archive/1.json archive/2.json -c gts").stderr
    assert "log.csv is no alerts.json" in run("compare archive log.csv").stderr


def test_what_a_shell_pattern_also_matches_is_named_and_left_out():
    paths = [store("1.json", night(1, OK)), store("2/alerts.json", night(2, OK)).parent]
    Path("archive/3").mkdir()
    Path("archive/scores.json").write_text('{"auc": 0.7}')

    result = splitaudit.compare([*paths, "archive/3", "archive/scores.json"])
    assert result.history.without_runs == ["archive/3", "archive/scores.json"]


def test_splits_with_an_alerts_json_inside_stay_splits():
    for name in ("a", "b"):
        store(f"{name}/alerts.json", night(1, OK))
        shop()[:-200].write_csv(f"archive/{name}/train.csv")
        shop()[-200:].write_csv(f"archive/{name}/test.csv")

    result = splitaudit.compare(["archive/a", "archive/b"])
    assert (result.history, [*result.reports]) == (None, ["a", "b"])


def restless(runs):
    """Runs in which every figure moves, alerts come and go, and the config keeps changing."""
    for day in range(runs):
        checks = [
            c.model_copy(
                update={
                    "value": (day * 37 + n) % 997 / 99_991,
                    "status": "warning" if (day + n) % 7 == 0 else "ok",
                }
            )
            for n, c in enumerate(audited().checks)
        ]
        yield night(day, checks=checks, config=audited().config | {"seed": day})


@pytest.mark.slow
def test_the_page_of_400_restless_runs_is_at_most_2_mb():
    result = compared(*restless(400))

    assert len(result.history.runs) == 400
    assert len(result.html().encode()) <= 2_000_000


def test_the_headline_counts_the_alerts_that_are_listed():
    two = night(2, WARNING, ("warning", 0.3, ("id", "cold-users"), ("cause", None)))

    assert "has a warning, raised since" in compared(night(1, OK), night(2, WARNING)).html()
    assert "has 2 alerts, with a warning raised since" in compared(night(1, OK), two).html()


def test_a_report_leads_with_the_warning_that_its_baseline_lacks():
    users = ("warning", 0.3, ("id", "cold-users"), ("cause", None), ("headline", "users are cold"))
    items = (*WARNING, ("headline", "items are cold"))

    for known, new in ((users, items), (items, users)):
        gated = Report(night(2, items, users)).gate(baseline=Report(night(1, known)))

        assert f"Passes with 2 warnings: {dict(new[2:])['headline']}." in " ".join(
            text_of(Report(gated.audit).html()).split()
        )
