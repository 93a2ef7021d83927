"""A few users' events with the subsets that hold them, to draw what the split does."""

from collections.abc import Mapping

import numpy as np

from splitaudit.log.arrays import Array
from splitaudit.log.events import Events
from splitaudit.log.lottery import user_lots
from splitaudit.log.shards import Shard
from splitaudit.log.split import Split
from splitaudit.log.summaries import Least
from splitaudit.results import SampledUser, Subset

TESTED, OTHERS, EVENTS = 14, 6, 60


def sample_users(split: Split, seed: int) -> list[SampledUser]:
    """Mostly users with a test target, in the order of their first events."""
    names, clock = list(split.subsets), split.train.clock

    def draw(shard: Shard) -> tuple[Least, Least]:
        subsets = [Events.named(shard, name) for name in names]
        lots = user_lots(subsets[0], seed, "sample")
        tested = subsets[-1].present
        others = np.logical_or.reduce([subset.present for subset in subsets]) & ~tested
        return _lowest(lots[tested], TESTED), _lowest(lots[others], OTHERS)

    drawn = [lot for least in split.train.shards.summarise(draw) for lot in least.entries]

    def fetch(shard: Shard) -> list[tuple[int, int, str, int, list[int], list[list[Subset]]]]:
        lots = user_lots(Events(shard), seed, "sample")
        users = np.flatnonzero(np.isin(lots, drawn)).tolist()
        masks = {name: Events.named(shard, name).mask for name in names} if users else {}
        found = []
        for user in users:
            at, total = _shown(np.arange(*shard["bounds"][user : user + 2]), masks)
            times = shard["time"][at].tolist() if clock.ordered else list(range(1, len(at) + 1))
            held = [[name for name in names if masks[name][index]] for index in at]
            found.append(
                (times[0], int(lots[user]), str(shard["user_id"][user]), total, times, held)
            )
        return found

    return [
        SampledUser(user=user, events=total, times=list(map(clock.instant, times)), subsets=held)
        for _, _, user, total, times, held in sorted(split.train.shards.summarise(fetch))
    ]


def _lowest(lots: Array, count: int) -> Least:
    return Least(np.sort(lots)[:count].tolist(), count)


def _shown(at: Array, masks: Mapping[Subset, Array]) -> tuple[Array, int]:
    """Evenly spaced events, and the ends of every subset, so that no target is missed."""
    own = [at[mask[at]] for mask in masks.values()]
    used = np.unique(np.concatenate(own))
    ends = [subset[end] for subset in own if len(subset) for end in (0, -1)]
    spaced = np.linspace(0, len(used) - 1, EVENTS - 10).astype(np.int64)
    return (used if len(used) <= EVENTS else np.union1d(used[spaced], ends)), len(used)
