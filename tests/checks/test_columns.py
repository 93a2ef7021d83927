"""A check of several columns has an alert for each at fault, which every output keeps apart."""

from dataclasses import replace
from xml.etree.ElementTree import fromstring

import pytest

from splitaudit import Above, Finding, Holdout, Report, check
from splitaudit.audit import registry
from splitaudit.audit.gate import Gate
from splitaudit.errors import ConfigError
from splitaudit.render.ci import annotations, render_junit, render_markdown
from splitaudit.render.report.page import render_report
from splitaudit.render.terminal import gate_lines
from splitaudit.results import Audit
from tests.checks.twins import BY_TIME, crowd
from tests.logs import audit
from tests.pages import text_of

EVENTS = crowd(range(12))
FOLDS = []


@pytest.fixture(autouse=True)
def check_of_columns():
    @check(error=Above(0.5), on="test", remedies="Mend it.")
    def odd(holdout: Holdout) -> Finding:
        """Odd columns.

        ## Why it matters
        They are odd.
        """
        values = FOLDS.pop(0)
        found = {
            name: Finding(v, f"{name} is odd", f"{name} is odd.") for name, v in values.items()
        }
        return replace(Finding(0, "none is odd", "No column is odd."), by_column=found)

    yield
    del registry.REGISTRY[None, odd.id]


def audited(*folds, split=BY_TIME, **setting):
    """An audit in which the columns have these values, in one fold after another."""
    FOLDS[:] = folds
    return audit(EVENTS, split=split, checks={"odd": setting})


def odd_ones(results):
    return [(one.name, one.status) for one in results if one.id == "odd"]


def test_only_columns_at_fault_have_a_result():
    found = audited({"a": 0.6, "sound": 0.1, "b": 0.9})

    assert odd_ones(found.checks) == [("odd[b]", "error"), ("odd[a]", "error")]
    assert (found.check("odd").column, found.check("odd[a]").value) == ("b", 0.6)
    assert odd_ones(audited({"sound": 0.1}).checks) == [("odd", "ok")]
    assert Audit.model_validate_json(found.model_dump_json()) == found


def test_a_waiver_names_a_column():
    found = audited({"a": 0.6, "7": 0.9, "c": 0}, waive={7: "Known", "c": "Old"})

    assert odd_ones(found.checks) == [("odd[a]", "error"), ("odd[7]", "waived")]
    assert found.reach.waived == ["odd[7]"]
    assert Gate(found).idle_waivers == ["odd[c]"]
    assert not Gate(audited({"a": 0.6, "b": 0.9}, waive="All known")).idle_waivers


@pytest.mark.parametrize("waive", [{}, {"a": " "}])
def test_each_column_needs_a_reason(waive):
    with pytest.raises((ConfigError, ValueError), match="needs a reason"):
        audited({}, waive=waive)


def test_a_column_that_only_the_configs_limit_spares_is_told():
    assert audited({"a": 0.6, "b": 0.1}, error=0.7).reach.relaxed == ["odd[a]"]


def test_a_further_column_is_a_new_alert():
    old, new = audited({"a": 0.9}), audited({"a": 0.9, "b": 0.6})
    gate = Report(new).gate(baseline=Report(old))

    assert odd_ones(gate.failing) == [("odd[b]", "error")]
    assert "odd[b] on test: no alert -> 60% (error)" in "\n".join(gate_lines(gate))


def test_every_output_keeps_the_columns_apart():
    gate = Gate(audited({"a": 0.9, "b,c": 0.6}))
    failed = fromstring(render_junit(gate)).findall(".//testcase[failure]")
    page = text_of(render_report(gate.audit))

    assert {"odd[a]", "odd[b,c]"} <= {case.get("name") for case in failed}
    assert "`odd[b,c]`: b,c is odd." in render_markdown(gate)
    assert "::error title=splitaudit odd[b%2Cc]::b,c is odd." in "".join(annotations(gate))
    assert "A is odd" in page
    assert "B,c is odd" in page


def test_folds_count_each_column_alone():
    split = {"strategy": "k_fold", "folds": 3, "validation": "none"}
    found = audited({"a": 0.9, "b": 0.6}, {"b": 0.7}, {}, split=split)
    page = text_of(render_report(found))

    assert "Fold 1: a is odd. The limit is exceeded in 1 of 3 folds." in page
    assert "Fold 2: b is odd. The limit is exceeded in 2 of 3 folds." in page
    assert "No column is odd" not in page


@pytest.mark.parametrize("setting", [{}, {"waive": "They are meant to be"}])
def test_a_thousand_columns_do_not_flood_a_terminal_or_a_comment(setting):
    gate = Gate(audited({f"c{n}": 0.9 for n in range(1000)}, **setting))
    for text in ("\n".join(gate_lines(gate)), render_markdown(gate)):
        assert text.count(" is odd.") <= 13  # The verdict may repeat one.
        assert "`odd` flags 988 further columns" in text
    assert len(odd_ones(gate.audit.checks)) == 1000
