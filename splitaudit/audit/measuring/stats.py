"""What a report shows of the subsets: their statistics, and a few users' events."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from splitaudit.audit.measuring.histograms import COUNTS, SECONDS, duration_marks, histogram
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.traffic import Calendar
from splitaudit.data.arrays import Array, KeySet, compress
from splitaudit.data.draws import random_user_keys
from splitaudit.data.events import Events
from splitaudit.data.shards import Shard
from splitaudit.data.split import Split
from splitaudit.data.summaries import Distribution, Least, Sketch, ValueCounts
from splitaudit.results import SampledUser, Spread, Stats, Subset

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
_WITH_MEAN_AND_MEDIAN = (
    "user_events",
    "item_events",
    "gap_s",
    "user_lifetime_s",
    "item_lifetime_s",
)
# The figures that need each id.
_NEEDS = {
    "user": r".*user.*|(mean_|median_)?gap_s|collisions|density",
    "item": r".*item.*|user_repeats|density",
}


def stats(profile: Profile, calendar: Calendar) -> Stats:
    """The statistics of one subset, as `alerts.json` has them."""
    found, absent = _all_stats(profile, calendar), profile.dataset.schema.absent_ids
    if not absent:
        return found
    unknown = re.compile("|".join(_NEEDS[role] for role in absent))
    spreads = {name: s for name, s in found.distributions.items() if not unknown.fullmatch(name)}
    nulls = dict.fromkeys(filter(unknown.fullmatch, Stats.model_fields))
    return found.model_copy(update={**nulls, "distributions": spreads})


def _all_stats(profile: Profile, calendar: Calendar) -> Stats:
    """The statistics, as if the stand-ins of a table without users or items were such."""
    profile.survey()
    size = profile.log.size
    if not size.events:
        return Stats(events=0, users=0, items=0, positives=profile.log.positives)
    counts = {
        "user_events": profile.user_events,
        "item_events": profile.item_events,
        "user_repeats": profile.user_repeats,
    }
    spreads = {
        name: _spread(Distribution(Sketch.of_value_counts(value_counts, COUNTS)), COUNTS, 1)
        for name, value_counts in counts.items()
    }
    figures: dict[str, Any] = {}
    clock, (span, grains) = profile.clock, profile.log.time_counts
    if clock.ordered and span:
        figures |= {
            "first_time": clock.instant(span.first),
            "last_time": clock.instant(span.last),
            "collisions": profile.gaps.zeros,
            **calendar.counts(grains),
        }
    if clock.dated and span:
        durations = _durations(profile).items()
        spreads |= {n: _spread(d, SECONDS, clock.per_second) for n, d in durations if d.count}
        figures["timeframe_s"] = span.length / clock.per_second
    for name in spreads.keys() & _WITH_MEAN_AND_MEDIAN:
        spread = spreads[name]
        figures |= {f"mean_{name}": spread.mean, f"median_{name}": spread.quantiles["50"]}
    return Stats(
        **dict(size),
        positives=profile.log.positives,
        density=size.events / (size.users * size.items),
        user_gini=gini(profile.user_events),
        item_gini=gini(profile.item_events),
        distributions=spreads,
        by_event=profile.kinds("event"),
        by_rating=profile.kinds("rating"),
        **figures,
    )


def gini(counts: ValueCounts) -> float:
    """The Gini coefficient: the mean difference between two values, over twice their mean."""
    size, values = counts.total, counts.values * counts.counts
    ranks = 2 * np.cumsum(counts.counts) - counts.counts - size
    return int(values.astype(object) @ ranks.astype(object)) / (size * int(values.sum()))


def _durations(profile: Profile) -> dict[str, Distribution]:
    """The distributions of gaps and lifetimes, of users and of items."""
    items, marks = profile.items, duration_marks(profile.clock)
    lifetimes = profile.item_last_times - profile.item_first_times
    steps = profile.log.item_counts.take(items) - 1
    again = np.flatnonzero(steps > 0)
    return {
        "gap_s": profile.gaps,
        "user_lifetime_s": profile.lifetimes,
        "item_lifetime_s": Distribution.of(lifetimes, marks),
        "item_gap_s": Distribution.of(lifetimes.take(again) / steps.take(again), marks),
    }


def _spread(values: Distribution, edges: Array, unit: int) -> Spread:
    """A distribution's moments, quantiles and histogram, with its values divided by `unit`."""
    assert values.span
    quantiles = values.quantiles([percentile / 100 for percentile in PERCENTILES])
    return Spread(
        count=values.count,
        mean=values.mean / unit,
        std=None if values.std is None else values.std / unit,
        min=values.span.first / unit,
        max=values.span.last / unit,
        quantiles={str(p): value / unit for p, value in zip(PERCENTILES, quantiles, strict=True)},
        histogram=histogram(edges, values.below_marks),
    )


_TEST_USERS, _OTHER_USERS, _MOST_EVENTS = 14, 6, 60


def sample_users(split: Split, seed: int) -> list[SampledUser]:
    """A seeded sample of users with their events, for the picture of the split.

    Most have a test target. They come in the order of their first events.
    """
    names, clock = list(split.subsets), split.train.clock

    def draw(shard: Shard) -> tuple[Least, Least]:
        subsets = [Events.named(shard, name) for name in names]
        random_keys = random_user_keys(subsets[0], seed, "sample")
        tested = subsets[-1].present
        others = np.logical_or.reduce([subset.present for subset in subsets]) & ~tested
        return (
            _lowest(compress(random_keys, tested), _TEST_USERS),
            _lowest(compress(random_keys, others), _OTHER_USERS),
        )

    keys = [key for least in split.train.shards.summarise(draw) for key in least.entries]
    drawn = KeySet(np.array(keys, dtype=np.int64))

    def fetch(shard: Shard) -> list[tuple[int, int, str, int, list[int], list[list[Subset]]]]:
        random_keys = random_user_keys(Events(shard), seed, "sample")
        users = np.flatnonzero(drawn.holds(random_keys)).tolist()
        masks = {name: Events.named(shard, name).mask for name in names} if users else {}
        found = []
        for user in users:
            at, total = _events_to_draw(np.arange(*shard["bounds"][user : user + 2]), masks)
            times = shard["time"][at].tolist() if clock.ordered else list(range(1, len(at) + 1))
            held = [[name for name in names if masks[name][index]] for index in at]
            found.append(
                (times[0], int(random_keys[user]), str(shard["user_id"][user]), total, times, held)
            )
        return found

    return [
        SampledUser(user=user, events=total, times=list(map(clock.instant, times)), subsets=held)
        for _, _, user, total, times, held in sorted(split.train.shards.summarise(fetch))
    ]


def _lowest(random_keys: Array, count: int) -> Least:
    """The smallest few random keys, as a summary that merges."""
    few = np.partition(random_keys, count)[:count] if len(random_keys) > count else random_keys
    return Least(sorted(few.tolist()), count)


def _events_to_draw(at: Array, masks: Mapping[Subset, Array]) -> tuple[Array, int]:
    """Which of a user's events to draw, and how many the subsets hold in all.

    They are evenly spaced, and include the ends of every subset, so that no target is missed.
    """
    own = [at[mask[at]] for mask in masks.values()]
    used = np.unique(np.concatenate(own))
    ends = [subset[end] for subset in own if len(subset) for end in (0, -1)]
    spaced = np.linspace(0, len(used) - 1, _MOST_EVENTS - 10).astype(np.int64)
    return (used if len(used) <= _MOST_EVENTS else np.union1d(used[spaced], ends)), len(used)
