"""The steps keep the rows that the naive rules keep."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitaudit.errors import ConfigError
from splitaudit.results import Size
from tests.naive.events import items, users
from tests.naive.steps import STEPS, prepare
from tests.samples import WITH_AND_WITHOUT, rows, rows_in, samples, steps


def size(events):
    return Size(events=len(events), users=len(users(events)), items=len(items(events)))


def agree(sample, recipe):
    stages = prepare(sample.events, recipe)
    if not stages[-1]:
        with pytest.raises(ConfigError, match=f"Step {stages.index([])} .* leaves nothing"):
            sample.study(preprocess=recipe)
        return
    prepared = sample.study(preprocess=recipe).prepared
    assert rows_in(prepared.raw) == rows(sample.events)
    assert rows_in(prepared.log) == rows(stages[-1])
    assert [entry.after for entry in prepared.ledger] == [size(stage) for stage in stages]
    for entry in prepared.ledger:
        assert entry.before.events - entry.after.events == sum(entry.lost.values())


@pytest.mark.parametrize("name", STEPS)
@settings(max_examples=settings().max_examples // 2)
@given(sample=samples(baskets=WITH_AND_WITHOUT), data=st.data())
def test_a_step_keeps_the_naive_rows(name, sample, data):
    agree(sample, [data.draw(steps(sample)[name])])


@given(sample=samples(sizes=[90, 60]), data=st.data())
def test_core_keeps_the_naive_rows_over_many_rounds(sample, data):
    agree(sample, [data.draw(steps(sample)["core"])])


@given(sample=samples(sizes=[90, 60]), data=st.data())
def test_steps_run_in_the_order_given(sample, data):
    agree(sample, data.draw(st.lists(st.one_of(*steps(sample).values()), min_size=2, max_size=4)))
