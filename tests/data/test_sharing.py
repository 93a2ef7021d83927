"""Tasks that share passes get what they would get alone, from fewer passes."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitaudit
from splitaudit.data.arrays import lazy
from splitaudit.data.shards import DECLARED, Shards, declaring
from splitaudit.data.sharing import map_together
from splitaudit.data.summaries import merge_all
from splitaudit.engines.disk import StoredShards


class Numbers(Shards):
    """Three shards that are numbers. It records what was declared in each pass."""

    derive = each = None

    def __init__(self):
        self.passes = []

    def fold(self, function):
        self.passes.append(DECLARED.get())
        return merge_all(map(function, (1, 2, 3)))


def chain(shards, steps):
    """Makes a pass for each step, which needs the result of the one before."""
    value = 0
    for step in steps:
        value = shards.summarise(lambda n, known=value, step=step: n * step + known)
    return value


CHAINS = st.lists(st.lists(st.integers(0, 9), max_size=5), max_size=5)


@given(st.lists(CHAINS, max_size=4))
def test_nested_tasks_take_as_many_passes_as_the_longest(groups):
    shards = Numbers()
    found = map_together(lambda group: map_together(lambda own: chain(shards, own), group), groups)
    assert found == [[chain(Numbers(), own) for own in group] for group in groups]
    assert len(shards.passes) == max((len(own) for group in groups for own in group), default=0)


def test_only_passes_over_the_same_shards_and_columns_are_shared():
    first, second = Numbers(), Numbers()

    def total(task):
        shards, columns = task
        with declaring(columns):
            return chain(shards, [1]), len(DECLARED.get())

    tasks = [(first, []), (first, ["price"]), (second, []), (first, ["price"])]
    assert map_together(total, tasks) == [(6, 0), (6, 1), (6, 0), (6, 1)]
    assert [[*map(len, shards.passes)] for shards in (first, second)] == [[0, 1], [0]]


def test_a_lazy_value_is_measured_once_also_for_nested_tasks():
    begun = []

    class Facts:
        @lazy
        def total(self):
            begun.append(self)
            return chain(Numbers(), [1, 1])

    facts = Facts()
    found = map_together(lambda n: map_together(lambda _: facts.total, range(n)), [1, 2])
    assert (found, begun) == ([[24], [24, 24]], [facts])


def test_an_error_in_a_shared_pass_reaches_only_the_task_that_caused_it():
    shards = Numbers()

    def divided(divisor):
        try:
            return shards.summarise(lambda n: n // divisor)
        except ZeroDivisionError:
            return "refused"

    assert map_together(divided, [1, 0, 2]) == [6, "refused", 2]


def test_an_uncaught_error_unwinds_the_other_tasks():
    shards, ended = Numbers(), []

    def task(divisor):
        try:
            return chain(shards, [1]) // divisor + chain(shards, [1])
        finally:
            ended.append(divisor)

    with pytest.raises(ZeroDivisionError):
        map_together(task, [1, 0, 2])
    assert ended == [0, 1, 2]


def test_an_audit_takes_fewer_passes_than_half_its_checks(monkeypatch):
    passes, fold = [], StoredShards.fold
    monkeypatch.setattr(StoredShards, "fold", lambda *given: passes.append(1) or fold(*given))
    rows = pl.int_range(6000, eager=True)
    log = pl.DataFrame(
        {"user": rows % 97, "item": rows**2 % 89, "time": 1_700_000_000 + rows * 600}
    )
    checks = splitaudit.report(log, "gts").audit.checks
    ran = [check for check in checks if check.status != "skipped"]
    assert 0 < len(passes) < len(ran) / 2
