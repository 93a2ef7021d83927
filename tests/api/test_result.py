import html
import pickle
import re
from datetime import UTC, datetime

import polars as pl
import pytest

import splitaudit
from splitaudit import AuditError, Report, report
from splitaudit.api.demo import faulty_log
from tests.commands import checks_restored, run
from tests.logs import log
from tests.workspace import alerts, contents, shop, write


def test_every_export_resolves():
    assert all(getattr(splitaudit, name).__name__ == name for name in splitaudit.__all__)
    assert not hasattr(splitaudit, "reprot")


def test_paths_and_tables_of_three_libraries_give_one_audit_and_write_nothing(workspace):
    before = contents()
    sources = ["log.csv", workspace / "log.csv", shop(), shop().to_pandas(), shop().to_arrow()]

    first, *others = (report(data, "gts") for data in sources)

    for other in others:
        assert other.stats == first.stats
        assert [c.value for c in other.audit.checks] == [c.value for c in first.audit.checks]
    assert contents() == before


def test_a_saved_or_pickled_result_has_the_same_figures_but_no_rows():
    result = report("log.csv", "replay")
    result.save("out")

    for copy in (Report.load("out"), pickle.loads(pickle.dumps(result))):
        assert copy.audit.model_dump(mode="json") == result.audit.model_dump(mode="json")
        assert copy.html() == result.html()
        with pytest.raises(AuditError, match="no rows"):
            copy.targets()


def test_a_notebook_gets_the_page_in_a_sandbox():
    result = report("log.csv", "loo")

    frame = re.fullmatch(r'<iframe srcdoc="([^"<>]*)" ([^<>]*)></iframe>', result._repr_html_())

    assert re.sub("<base .*?>", "", html.unescape(frame[1]), count=1) == result.html()
    assert re.search(r'sandbox="(?!.*same-origin)', frame[2])
    assert repr(result).startswith("<Report Fails: the model trains on the future")


def test_targets_have_ids_times_rows_and_flags():
    events = log(bob="jam@10 tea@11", ann="tea@1 pie@2")

    targets = report(
        events, {"split": {"strategy": "leave_one_out", "validation": "none"}}
    ).targets()

    assert targets.select(
        "user", "item", "time", "row", "future-training", "cold-items"
    ).rows() == [
        ("ann", "pie", datetime(2023, 11, 17, tzinfo=UTC), 4, True, True),
        ("bob", "tea", datetime(2023, 11, 26, tzinfo=UTC), 2, False, False),
    ]


@pytest.mark.parametrize("strategy", ["leave_one_out", "random", "global_time"])
def test_each_flag_adds_up_to_its_checks_count(strategy):
    result = report(faulty_log().head(8000), {"split": {"strategy": strategy}})

    for on in ("validation", "test"):
        sums = result.targets(on).select(pl.col(pl.Boolean).sum()).row(0, named=True)
        assert {"future-training", "cold-items", "tied-targets"} <= sums.keys()
        assert sums == {id: result.check(id, on).count for id in sums}


def test_each_subsets_rows_lead_back_to_their_files():
    parts = {"a.csv": shop().head(2000), "b.csv": shop().slice(2000)}
    for name, part in parts.items():
        part.write_csv(name)
    files = pl.concat(
        p.with_row_index("row", 1).with_columns(file=pl.lit(n)) for n, p in parts.items()
    )

    result = report(list(parts), "gts", overrides={"data.time_zone": "Asia/Tokyo"})

    for subset, stats in result.stats.items():
        rows = result.table(subset).join(files.cast({"row": pl.Int64}), on=["file", "row"])
        assert rows.height == stats.events
        assert rows["user"].equals(rows["user_id"])
        assert rows["item"].equals(rows["item_id"])
        assert rows["time"].dt.epoch("s").equals(rows["timestamp"])
        assert rows["time"].dtype.time_zone == "Asia/Tokyo"


def test_rows_that_do_not_exist_are_explained():
    with pytest.raises(AuditError, match="Give the config a split"):
        report("log.csv").targets()
    with pytest.raises(AuditError, match="Did you mean 'train'"):
        report("log.csv", "gts").table("trian")


OWN = '''\
from splitaudit import Above, Holdout, Share, check


@check(error=Above(0.5))
def long_histories(holdout: Holdout) -> Share:
    """Targets after more than two events.

    ## Why it matters
    We serve newcomers.

    ## How to fix
    Test on newcomers.
    """
    return holdout.share_of_targets(lambda targets: targets.position > 3)
'''


def test_a_check_of_ones_own_is_judged_and_flags_rows():
    events = log(ann="a@1 b@2 c@3 d@4", bob="a@1 b@2 c@3")
    config = {"split": {"strategy": "leave_one_out"}, "checks": {"long-histories": {"error": 0.4}}}
    with checks_restored():
        exec(OWN, {"__name__": "own"})
        result = report(events, config)

        assert result.check("long-histories").status == "error"
        assert result.targets()["long-histories"].to_list() == [True, False]
    assert "long-histories" in result.html()


def test_the_command_runs_own_checks_only_when_asked():
    write("own.py", OWN)

    assert run("report log.csv -c gts").exit_code == 0
    assert run("report log.csv -c gts --checks own.py").exit_code == 1
    assert alerts()["alerts"][0]["id"] == "long-histories"
    assert "We serve newcomers." in run("explain long-histories --checks own.py").stdout


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (OWN.replace("position", "postion"), "own.py, line 14: AttributeError"),
        (OWN.replace("## How", "How"), "own.py, line 4: TypeError"),
        (OWN.replace("long_histories", "cold_items"), "already a check"),
        (OWN.replace("return holdout", "return 0.5  #"), "long-histories"),
        ("def broken(", "own.py, line 1: SyntaxError"),
        ("raise SystemExit(0)", "own.py, line 1"),
        ("", "adds no check"),
    ],
    ids=["crash", "docstring", "name", "result", "syntax", "exit", "empty"],
)
def test_a_broken_check_is_exit_2_at_its_line(text, says):
    result = run(f"report log.csv -c gts --checks {write('own.py', text)}")

    assert result.exit_code == 2
    assert says in result.stderr
