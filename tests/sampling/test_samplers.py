import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from splitaudit.studies.sampling.samplers import (
    NEGATIVE,
    POSITIVE,
    WEIGHTS,
    SamplerSetting,
    SamplerTrial,
    popularity_ranks,
    why_unusable,
)
from tests.sampling.plain import exposure, keys

FIRST_DRAW = {
    "random": [0.25, 0, 0.25, 0.25, 0.25],
    "popularity": [0.3245, 0, 0.2650, 0.2052, 0.2052],
    "positivity": [0.5714, 0, 0.2857, 0, 0.1429],
    "skew": [0.5, 0, 0.25, 0.125, 0.125],
    "wtdh": [0.0909, 0, 0.1818, 0.3636, 0.3636],
    "wtd": [0.0345, 0, 0.1379, 0.4138, 0.4138],
}
USERS = 40_000


def five_items(users=1, random_counts=(1, 1, 2, 3, 3)):
    """Every user's only positive is the second item."""
    return exposure(
        np.tile(np.array([0, POSITIVE, 0, 0, 0], dtype=np.int8), (users, 1)),
        items=np.ones(5, dtype=bool),
        counts=np.array([8, 4, 4, 2, 2]),
        positives=np.array([4, 1, 2, 0, 1]),
        random_counts=np.array(random_counts),
        random_rows=sum(random_counts),
    )


def lists(log, users, sampler, n=None, seed=0, seen=None):
    trial = SamplerTrial(keys(users), keys(len(log.counts), 10**6), seed, seen)
    batches = trial.lists(np.arange(users), log, SamplerSetting(sampler, n))
    return [row[row < len(log.counts)].tolist() for _, batch in batches for row in batch]


@pytest.mark.parametrize("sampler", FIRST_DRAW)
def test_the_weights_give_the_known_first_draw(sampler):
    weights = WEIGHTS[sampler](five_items()) * [1, 0, 1, 1, 1]

    assert weights / weights.sum() == pytest.approx(FIRST_DRAW[sampler], abs=5e-5)


@pytest.mark.parametrize("sampler", FIRST_DRAW)
def test_the_first_two_draws_come_as_often_as_their_weights_say(sampler):
    chance = np.array(FIRST_DRAW[sampler])
    expected = np.outer(chance / (1 - chance), chance) * (1 - np.eye(5))
    trial = SamplerTrial(keys(USERS), keys(5, 10**6))

    [(_, drawn)] = trial.lists(np.arange(USERS), five_items(USERS), SamplerSetting(sampler, 2))

    found = np.bincount(drawn @ [5, 1], minlength=25).reshape(5, 5) / USERS
    assert (abs(found - expected) <= 4 * np.sqrt(expected / USERS)).all()


def test_an_item_outside_the_random_sample_keeps_a_small_weight():
    weights = WEIGHTS["wtd"](five_items(random_counts=(0, 1, 1, 1, 1)))

    assert weights[0] == pytest.approx(0.0001 / (8 / 20))


def test_equally_popular_items_share_a_rank():
    assert popularity_ranks(np.array([8, 4, 4, 2, 2])).tolist() == [1, 2, 2, 4, 4]


def test_a_sampler_without_its_input_says_what_it_needs():
    log = exposure(np.array([[POSITIVE, NEGATIVE]]))

    assert "--random-sample" in why_unusable("wtd", log)
    assert why_unusable("wtdh", log) is None


LABELS = arrays(
    np.int8, st.tuples(st.integers(1, 6), st.integers(1, 12)), elements=st.integers(0, 2)
)


@given(LABELS, st.sampled_from(sorted(WEIGHTS.keys() - {"wtd"})), st.integers(1, 14), st.data())
def test_a_draw_is_distinct_unbarred_weighted_items_and_begins_a_longer_one(
    labels, sampler, n, data
):
    log, seen = exposure(labels), data.draw(arrays(bool, labels.shape))
    allowed = (labels != POSITIVE) & ~seen & log.items & (WEIGHTS[sampler](log) > 0)

    short, long = (lists(log, len(labels), sampler, m, seen=seen.__getitem__) for m in (n, 50))

    for own, start, whole in zip(allowed, short, long, strict=True):
        assert sorted(whole) == np.flatnonzero(own).tolist()
        assert start == whole[:n]


@given(LABELS)
def test_the_samplers_without_an_n(labels):
    log = exposure(labels)

    drawn = (lists(log, len(labels), sampler) for sampler in ("full", "exposed", "random-e"))

    for own, full, exposed, as_many in zip(labels, *drawn, strict=True):
        assert full == np.flatnonzero(log.items & (own != POSITIVE)).tolist()
        assert exposed == np.flatnonzero(own == NEGATIVE).tolist()
        assert len(set(as_many)) == len(as_many) == len(exposed)
        assert set(as_many) <= set(full)


def test_a_users_draw_depends_on_the_ids_and_seed_but_on_no_position():
    log = exposure(np.full((9, 40), NEGATIVE, dtype=np.int8))

    def drawn(users, items, seed=0):
        [(_, batch)] = SamplerTrial(users, items, seed).lists(
            np.arange(len(users)), log, SamplerSetting("skew", 5)
        )
        return dict(zip(users.tolist(), items[batch].tolist(), strict=True))

    users, items = keys(9), keys(40, 100)
    assert drawn(users[:3:-1], items[::-1]).items() <= drawn(users, items).items()
    assert drawn(users, items, seed=1) != drawn(users, items)
