"""The core's late rounds, which are worked out in memory, give what a pass for each would."""

import math
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitaudit
from splitaudit.data.log import Log
from splitaudit.engines.budget import Budget
from splitaudit.engines.local import Local
from splitaudit.preprocessing import core
from splitaudit.reading.options import DataOptions
from splitaudit.reading.sources import open_log
from tests.engines.cases import assert_a_chain_comes_apart
from tests.naive import steps as naive
from tests.samples import WITH_AND_WITHOUT, options, rows, rows_in, samples, some

CORES = options(
    {"users": some(3, 2, 4), "items": some(3, 2, 4)},
    drop_consecutive_repeats=st.booleans(),
    rounds=some(2, 3, 5),
    count=some("distinct", "events"),
)


def applied(log, step, early=core.EARLY_ROUNDS, most=core.MOST_COLLECTED):
    """The rows that the step keeps, and what it says of the others. Its sizes must be right."""
    with patch.multiple(core, EARLY_ROUNDS=early, MOST_COLLECTED=most):
        outcome = core.Core(**step).apply(log, 0)
    counted = Log(outcome.log.shards, log.dataset, outcome.log.name)
    assert outcome.log.size == counted.size
    assert outcome.log.item_counts.tolist() == counted.item_counts.tolist()
    return rows_in(outcome.log), outcome.lost, outcome.description


def loaded(table):
    return Local(threads=1, shard_events=200).load(open_log(table, DataOptions()))


@given(samples(sizes=[90, 60], baskets=WITH_AND_WITHOUT), CORES, some(0, 1), some(1000, 50, 25, 0))
def test_late_rounds_keep_the_naive_rows_however_much_is_collected(sample, step, early, most):
    log = sample.study().prepared.raw
    late = applied(log, step, early, most)
    assert late[0] == rows(naive.core(sorted(sample.events), **step))
    assert late == applied(log, step, early=math.inf)


@given(st.integers(0, 999), CORES, some(1000, 300, 150))
def test_late_rounds_agree_on_sparse_logs_with_negatives(seed, step, most):
    draw, size = np.random.default_rng(seed), 600
    user = draw.integers(0, 140, size)
    columns = {"user": user, "item": user + draw.integers(0, 4, size), "time": range(size)}
    log = loaded(pl.DataFrame(columns | {"label": draw.random(size) < 0.8}))
    assert applied(log, step, 0, most) == applied(log, step, early=math.inf)


@pytest.mark.parametrize("most", [10_000, 1500])
def test_a_chain_of_users_comes_apart_in_a_few_passes(most):
    with patch.object(core, "MOST_COLLECTED", most):
        assert_a_chain_comes_apart(Local(threads=1, shard_events=200))


def test_late_rounds_collect_no_more_than_the_cap_has_room_for(monkeypatch):
    collected, joined = [], core._joined
    monkeypatch.setattr(core, "_joined", lambda p: collected.append(joined(p)) or collected[-1])
    monkeypatch.setattr(Budget, "of", lambda cap: Budget(cap, held=10**8, working=160_000))
    chain = [(user, user + step) for user in range(20) for step in (0, 1, 0, 1, 0)]
    crowd = [(user, 1000 + item) for user in range(1000, 1200) for item in range(10)]
    rows = pl.DataFrame(chain + crowd, ["user", "item"], orient="row")
    config = {"preprocess": [{"step": "core", "users": 5, "items": 5}]}

    assert len(splitaudit.report(rows, config, memory="1GB").table("prepared")) == len(crowd)
    assert 0 < max(map(len, collected)) <= 1000
