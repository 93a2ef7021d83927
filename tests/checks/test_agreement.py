"""The checks count what the naive rules count, in any split."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from splitaudit.errors import ConfigError
from splitaudit.pipeline.auditor import Auditor
from tests.naive import findings
from tests.naive.steps import prepare
from tests.samples import events_in, samples, some, splitters

CORE = {"step": "core", "users": 2, "items": 2}
NEED_TIMES = {
    *("coarse-timestamps", "one-day-users", "input-after-target", "item-leakage", "tied-cut"),
    *("future-training", "future-items", "time-overlap", "long-target-window", "stale-model"),
    *("gap-shift", "protocol-mismatch"),
}


def agree(found, on, expected, fold=None):
    results = {c.id: c for c in found.checks if (c.on, c.fold) == (on, fold)}
    untimed = found.check("no-timestamps").value
    for name, value in expected.items():
        result = results[name]
        if value is None or (untimed and name in NEED_TIMES):
            assert result.status == "skipped", name
        elif isinstance(value, tuple):
            assert (result.count, result.total) == value, name
        else:
            assert result.value == pytest.approx(value, rel=1e-8, abs=1e-12), name


@given(sample=samples())
def test_the_checks_of_a_log_count_what_the_naive_rules_count(sample):
    recipe = [{"step": "drop_heavy_users", "quantile": 0.7}]
    found = sample.audit(preprocess=recipe)
    raw, prepared = prepare(sample.events, recipe)
    assert found.check("no-timestamps").value == findings.has_one_time(raw)
    agree(found, "raw", findings.of_log(raw, raw))
    agree(found, "prepared", findings.of_log(prepared, raw))
    before, after = (len({event.user for event in stage}) for stage in (raw, prepared))
    if kind := found.check("filter-loss").details.get("event_type"):
        before, after = (sum(event.kind == kind for event in stage) for stage in (raw, prepared))
    agree(found, "prepared", {"filter-loss": (before - after, before)})


@settings(max_examples=settings().max_examples * 2)
@given(sample=samples(), recipe=some([], [CORE]), data=st.data())
def test_the_checks_of_a_split_count_what_the_naive_rules_count(sample, recipe, data):
    options = data.draw(st.one_of(*splitters(sample, with_random=True).values()))
    try:
        made = sample.study(preprocess=recipe, split=options)
        folds = list(made.splits())
    except ConfigError:  # The log is too small for the config.
        assume(False)
    found = Auditor().examine(made, iter(folds)).audit
    prepared = events_in(made.prepared.log, sample.events)
    for fold in folds:
        subsets = {name: events_in(log, sample.events) for name, log in fold.subsets.items()}
        for name in fold.intent.holdouts:
            expected = findings.of_holdout(
                subsets,
                name,
                prepared,
                successive=options.get("target") == "successive",
                core=(2, 2) if recipe else None,
            )
            if sample.ids == "mixed":  # The ids that are left may all be numbers, or not.
                expected.pop("next-id-targets", None)
            agree(found, name, expected, fold.fold)
