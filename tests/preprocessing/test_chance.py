"""The steps that make random choices."""

from collections import Counter

import pytest
from hypothesis import given
from scipy.stats import chisquare

from splitaudit.preprocessing import steps
from tests.logs import study, table
from tests.naive.events import histories, portion, users
from tests.samples import events_in, rows, rows_in, samples, some

SHUFFLE = [{"step": "shuffle_ties"}]


@given(sample=samples())
def test_a_shuffle_moves_events_only_among_their_ties(sample):
    shuffled = events_in(sample.study(preprocess=SHUFFLE).prepared.log, sample.events)
    assert sorted(shuffled) == sorted(sample.events)
    for user, history in histories(sample.events).items():
        assert [e.time for e in shuffled if e.user == user] == [e.time for e in history]


def test_every_order_of_a_tie_is_as_likely():
    log = table([(user, item, 0) for user in range(1200) for item in "abc"])
    frame = study(log, preprocess=SHUFFLE).prepared.log.frame()
    orders = Counter(map(tuple, frame.group_by("user").agg("item")["item"]))
    assert len(orders) == 6
    assert chisquare(list(orders.values())).pvalue > 0.001


def test_a_tie_is_ordered_by_its_whole_keys_where_their_first_bits_agree(monkeypatch):
    monkeypatch.setattr(steps, "random_event_keys", lambda events, *_: 9 - events.item)
    log = table([(1, item, 0) for item in "abc"])
    assert study(log, preprocess=SHUFFLE).prepared.log.frame()["item"].to_list() == [*"cba"]


@given(sample=samples(), size=some({"count": 2}, {"count": 50}, {"share": 0.5}, {"share": 0.01}))
def test_a_sample_has_exactly_so_many_whole_users(sample, size):
    kept = rows_in(sample.study(preprocess=[{"step": "sample_users", **size}]).prepared.log)
    everyone = len(users(sample.events))
    assert len(kept) == min(size.get("count") or portion(size["share"], everyone), everyone)
    assert kept.items() <= rows(sample.events).items()


def test_who_is_sampled_follows_from_the_ids_and_not_from_the_rows():
    log = table([(user, "tea", day) for user in range(50) for day in range(3)])
    recipe = [{"step": "sample_users", "share": 0.3}]
    drawn = [rows_in(study(t, preprocess=recipe).prepared.log) for t in (log, log.reverse())]
    assert drawn[0].keys() == drawn[1].keys()


@pytest.mark.parametrize("step", [*SHUFFLE, {"step": "sample_users", "share": 0.5}], ids=str)
def test_a_seed_repeats_and_another_differs(step):
    log = table([(user, item, 0) for user in range(30) for item in range(4)])
    a, again, b = (rows_in(study(log, preprocess=[step], seed=s).prepared.log) for s in (1, 1, 2))
    assert a == again != b
