"""A selection from a shard knows its users, and passes over a log find exact times."""

import random
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitaudit.data.arrays import GOLDEN
from splitaudit.data.events import Events, same_event, same_item
from splitaudit.data.log import TimeCounts
from splitaudit.engines.local import Local
from tests.logs import audit
from tests.samples import rows, rows_in, samples, some

SHARES = some(0.5, 0.9, 0.05, 1, 0)


def selection(events, seed, share):
    draw = random.Random(seed)
    return events.where(np.array([draw.random() < share for _ in range(len(events))]))


def in_one_shard(sample):
    return sample.study(Local(threads=1)).everything


@given(sample=samples(), share=SHARES)
def test_a_selection_knows_its_users_whether_dense_or_sparse(sample, share):
    log = in_one_shard(sample)
    [everything] = log.each(lambda events: events)
    chosen = selection(everything, sample.seed, share)
    [stored] = log.keep(lambda events: selection(events, sample.seed, share)).each(lambda e: e)
    own = [sample.events[row] for row in stored.row]
    assert stored.row.tolist() == chosen.row.tolist()

    ids, lengths = map(str, stored.shard["user_id"]), Counter(event.user for event in own)
    assert stored.lengths.tolist() == [lengths[user] for user in ids]
    assert stored.repeats.tolist() == [
        e.pair in {o.pair for o in own[:i]} for i, e in enumerate(own)
    ]
    assert sorted([*(everything - stored).row, *stored.row]) == list(range(sample.size))


@given(sample=samples(), share=SHARES, other_share=SHARES)
def test_events_are_matched_within_their_user(sample, share, other_share):
    [everything] = in_one_shard(sample).each(lambda events: events)
    events, others = selection(everything, 1, share), selection(everything, 2, other_share)
    own, theirs = ([sample.events[row] for row in side.row] for side in (events, others))
    assert same_item(events, others).tolist() == [e.pair in {o.pair for o in theirs} for e in own]
    assert same_event(events, others).tolist() == [
        event.identity in {other.identity for other in theirs} for event in own
    ]


@pytest.mark.parametrize("share", [1, 0.7, 0.02])
@pytest.mark.parametrize(("users", "longest"), [(1500, 4), (12, 600)])
@pytest.mark.parametrize(("items", "start"), [(9, 0), (2**24, 2**32 - 300), (2**32, -300)])
def test_no_figure_depends_on_how_many_bits_the_items_and_times_need(
    share, users, longest, items, start
):
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(users), rng.integers(1, longest, users))
    time = np.sort(user * 1000 + rng.integers(0, 1000, len(user))) % 1000 + start
    item = rng.choice(rng.integers(0, items, 9, dtype=np.uint32), len(user))
    shard = {"bounds": np.searchsorted(user, np.arange(users + 1)), "item": item, "time": time}
    chosen = rng.random(len(user)) < share
    events = Events(shard).where(chosen)
    user, item, time = user[chosen], item[chosen], time[chosen]

    pairs = sorted(zip(user.tolist(), item.tolist(), strict=True))
    assert events.sorted_items.tolist() == [item for _, item in pairs]
    distinct = np.bincount([user for user, _ in set(pairs)], minlength=users)
    assert (events.repeats_per_user == np.bincount(user, minlength=users) - distinct).all()
    assert events.gaps.tolist() == np.diff(time)[np.diff(user) == 0].tolist()
    for grain in (60, 2**40):
        span, grains = TimeCounts.of(events, grain)
        assert (span.first, span.last) == (time.min(), time.max())
        assert dict(zip(grains.values, grains.counts, strict=True)) == Counter(time // grain)
    is_early = time <= start + 500
    early, late = events.between(None, start + 500), events.between(start + 500, None)
    assert (early.lengths == np.bincount(user[is_early], minlength=users)).all()
    assert ((events - early).lengths == late.lengths).all()
    assert ((early | late).lengths == (early | events).lengths).all()


@given(sample=samples(), data=st.data())
def test_the_time_at_any_rank_is_exact(sample, data):
    log = sample.study().everything
    times = sorted(event.time * log.clock.per_second // 10**9 for event in sample.events)
    ranks = data.draw(st.lists(st.integers(0, sample.size - 1), min_size=1, max_size=3))
    assert log.times_at(ranks) == [times[rank] for rank in ranks]
    for moment in (times[rank] + step for rank in ranks for step in (0, -1, 1)):
        assert log.events_until(moment) == sum(time <= moment for time in times)


@pytest.mark.parametrize("middle", [-(2**31), 0, 2**31, 2**32])
def test_an_audit_is_the_same_where_only_some_shards_times_fit_32_bits(middle):
    random = np.random.default_rng(0)
    user = random.integers(0, 60, 2000)
    time = (user % 4 - 2) * 300 + random.integers(0, 400, len(user))
    columns = {"user": user, "item": random.integers(0, 40, len(user))}
    config = {"data": {"time_unit": "counter"}, "split": {"strategy": "global_time"}}

    def figures(offset):
        table = pl.DataFrame(columns | {"time": time + offset})
        found = audit(table, engine=Local(threads=1, shard_events=100), **config)
        sizes = {name: (own.events, own.collisions) for name, own in found.stats.items()}
        return sizes, found.split.cuts["test"] - offset, [(c.id, c.count) for c in found.checks]

    assert figures(middle) == figures(2**40)


def test_only_true_copies_are_duplicate_candidates_though_their_hashes_collide():
    # The second tie's hash is the first's plus the factor, and its items are less by as much.
    factor = int(GOLDEN) % 2**32
    item = np.array([factor + 5, factor + 6, 5, 7, 7], dtype=np.uint32)
    shard = {"bounds": np.array([0, 5]), "item": item, "time": np.array([1, 1, 2, 2, 2])}
    bits = np.unpackbits(Events(shard).find_duplicate_candidates(), count=5)
    assert bits.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("shard_events", [1, 7, 1000])
@given(sample=samples(sizes=[20]))
def test_every_user_is_whole_in_one_shard(shard_events, sample):
    log = sample.study(Local(threads=2, shard_events=shard_events)).everything
    assert sum(log.each(lambda events: len(events.users))) == len(rows(sample.events))
    assert rows_in(log) == rows(sample.events)
