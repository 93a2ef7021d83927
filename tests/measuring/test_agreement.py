"""The statistics are the naive ones, however the log is sharded."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitaudit.data import summaries
from splitaudit.engines.local import Local
from tests.naive import figures
from tests.naive.strategies import split
from tests.samples import samples, some, splitters

SPLITS = some({"strategy": "leave_one_out"}, {"strategy": "global_time", "target": "all"})
STEPS = [
    {"step": "shuffle_ties"},
    {"step": "sample_users", "share": 0.8},
    {"step": "sessionize", "gap": "2d"},
    {"step": "core", "users": 1, "items": 2, "drop_consecutive_repeats": True},
]


def close(expected):
    return {
        name: value if value is None else pytest.approx(value, rel=1e-8, abs=1e-10)
        for name, value in expected.items()
    }


def agree(stats, events, periods):
    expected = figures.headline(events)
    assert stats.model_dump(include=set(expected)) == close(expected)
    if not events:
        return
    counts = figures.counts(events, periods)
    assert stats.model_dump(include=set(counts)) == counts
    distributions = figures.distributions(events)
    assert stats.distributions.keys() == distributions.keys()
    for name, values in distributions.items():
        spread = stats.distributions[name]
        moments = spread.model_dump(exclude={"quantiles", "histogram"})
        assert moments | spread.quantiles == close(figures.spread(values)), name
        bins = pairwise(spread.histogram.edges)
        assert spread.histogram.counts == [sum(a <= v < b for v in values) for a, b in bins], name
        assert sum(spread.histogram.counts) == len(values)


@settings(max_examples=settings().max_examples * 3 // 4)
@given(sample=samples(), options=SPLITS)
def test_every_subset_has_the_naive_statistics(sample, options):
    found = sample.audit(split=options)
    [subsets] = split(sample.events, options)
    for name, events in {"raw": sample.events, "prepared": sample.events, **subsets}.items():
        agree(found.stats[name], events, found.timeline.periods)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(sample=samples(sizes=[90, 60]), data=st.data())
def test_neither_shards_nor_threads_nor_a_second_pass_change_a_byte(sample, data):
    by_name = splitters(sample, with_random=True)
    by_name.pop("time_slices"), by_name.pop("replay")  # A short log has no room for them.
    config = {
        "preprocess": data.draw(st.lists(some(*STEPS), max_size=2)),
        "split": data.draw(st.one_of(*by_name.values()).filter(lambda s: s.get("by") != "users")),
        "report": {"show_ids": True},
    }

    def written(**engine):
        return sample.audit(Local(**engine), **config).model_dump_json(exclude={"run"})

    whole = written(threads=1, shard_events=1000)
    assert written(threads=3, shard_events=20) == whole
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summaries._CachedCounts, "merge", lambda *_: summaries._CachedCounts(None, 0))
        assert written(threads=1, shard_events=35) == whole
