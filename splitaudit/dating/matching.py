"""Finds out which of the log's users and items a split's are, whatever their ids.

It takes the cheapest way that fits:

1. By ids, if they give the log's pairs.
2. By hashes of the structure, if the split has all the log's pairs.
3. Otherwise by deduction from a few likely matches, which `deduction` does.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from splitaudit.data.arrays import Array, changes, distinct, positions
from splitaudit.data.hashing import splitmix64
from splitaudit.dating.graphs import UNMATCHED, Graph, Hashes, Matching, in_threads

Ids = tuple[Array, Array]
"""For each user and each item of the split, the log's that has the same id, or `UNMATCHED`."""

_NEARLY_ALL = 0.9
_MOST_ROUNDS = 30
_SAMPLE = 10_000
_SCARCE = 0.01  # Seeds are scarce if they have under this share of the pairs.
_POPULAR_SEEDS = (30, 10, 100)


def match(split: Graph, log: Graph, ids: Ids, may_be_new: Sequence[bool]) -> Matching:
    """The matching that finds most of the split's pairs in the log.

    `may_be_new` says of the users' ids, and of the items', whether they look like an encoder's.
    """
    users, items, pairs = (
        np.full(size, UNMATCHED, np.int32) for size in (*split.shape, len(split))
    )
    best = Matching(users, items, pairs)
    for found in _attempts(split, log, ids, may_be_new):
        best = max(best, found, key=lambda matching: matching.share)
        if best.share >= _NEARLY_ALL:
            break
    return _with_kept_ids(best, split, log, ids)


def keeps_ids(matched: Array, same_id: Array) -> bool:
    """Whether the matched users, or items, all have the same id on both sides."""
    known = matched != UNMATCHED
    return bool(known.any() and (matched == same_id)[known].all())


def _attempts(split: Graph, log: Graph, ids: Ids, may_be_new: Sequence[bool]) -> Iterator[Matching]:
    """Possible matchings, the quickest to find first."""
    by_ids = Matching.of(split, log, *ids) if _ids_fit(split, log, ids, may_be_new) else None
    if by_ids and by_ids.share == 1:
        yield by_ids
    if whole := _by_hashes(split, log):
        yield whole
    if by_ids:
        yield _without_accidents(by_ids, split, log)
    yield from (found for found in _deduced(split, log, ids) if _is_no_accident(found, split, log))


def _is_no_accident(found: Matching, split: Graph, log: Graph) -> bool:
    """Whether the log has the matched users' and items' pairs far more often than by chance."""
    some = slice(None, None, len(split) // (10 * _SAMPLE) + 1)
    user, item = found.users.take(split.user[some]), found.items.take(split.item[some])
    both = np.flatnonzero((user != UNMATCHED) & (item != UNMATCHED))
    shuffled = log.find(user[both], np.roll(item[both], len(both) // 2))
    return bool(20 * np.sum(found.pairs[some][both] == UNMATCHED) < np.sum(shuffled == UNMATCHED))


def _deduced(split: Graph, log: Graph, ids: Ids) -> Iterator[Matching]:
    """What deduction gives from each kind of seed. Scarce seeds seldom spread, so they go last."""
    from splitaudit.dating.deduction import Deducer

    deducer, scarce = Deducer(split, log), []
    starts = deducer.from_users, deducer.from_items
    for side, seeds in _seeds(split, log, ids):
        if split.degrees[side] @ (seeds != UNMATCHED) >= _SCARCE * len(split):
            yield starts[side](seeds)
        else:
            scarce.append((side, seeds))
    yield from (starts[side](seeds) for side, seeds in scarce)
    for count in _POPULAR_SEEDS:
        yield deducer.from_items(deducer.improved(_by_popularity(split, log, count)))


def _seeds(split: Graph, log: Graph, ids: Ids) -> Iterator[tuple[int, Array]]:
    """Likely matches of users (side 0) or of items (side 1), for deduction to start from."""
    users, items = _likely(split, log)
    yield from ((1, items), (0, users))
    for side in (1, 0):
        if _degrees_fit(split.degrees[side], log.degrees[side], ids[side]):
            yield side, ids[side]
    yield 0, _by_popular_items(split, log, _POPULAR_SEEDS[0])


def _degrees_fit(own: Array, theirs: Array, same_id: Array) -> bool:
    """Whether the log has nearly all these ids, each with about as many pairs or more."""
    enough = 3 * (own - 1) <= 4 * theirs.take(same_id)
    return bool(np.mean(enough & (same_id != UNMATCHED)) >= _NEARLY_ALL)


def _ids_fit(split: Graph, log: Graph, ids: Ids, may_be_new: Sequence[bool]) -> bool:
    """Whether the split seems to have the log's ids, judged on a sample of its pairs.

    The log must have most of them. In a dense log any ids would do that, so ids that may be new
    are also shifted by one, which must then find far fewer.
    """
    some = slice(None, None, len(split) // _SAMPLE + 1)
    user, item = split.user[some], split.item[some]

    def missed(users: Array, items: Array) -> int:
        return int(np.count_nonzero(log.find(users.take(user), items.take(item)) == UNMATCHED))

    own, wrong = missed(*ids), [(np.roll(ids[0], 1), ids[1]), (ids[0], np.roll(ids[1], 1))]
    by_chance = (missed(*other) for other, new in zip(wrong, may_be_new, strict=True) if new)
    least = max(min(3 * own, 0.5 * (own + len(user))), min(10, len(user) / 4))
    return 2 * own < len(user) and all(count >= least for count in by_chance)


def _without_accidents(by_ids: Matching, split: Graph, log: Graph) -> Matching:
    """Unmatches the users and items for which the log has some pairs, but under half.

    Their ids probably belong to someone else there, and found those pairs by chance.
    """
    found, kept = by_ids.pairs != UNMATCHED, []
    for matched, node, degree in zip(
        by_ids.sides, (split.user, split.item), split.degrees, strict=True
    ):
        hits = np.bincount(node[found], minlength=len(matched))
        kept.append(np.where((hits > 0) & (2 * hits < degree), UNMATCHED, matched))
    return Matching.of(split, log, *kept)


def _by_hashes(split: Graph, log: Graph) -> Matching | None:
    """Matches the users and items whose hash is unique, or gives None if the graphs differ."""
    if len(split) != len(log):
        return None
    graphs, classes = (split, log), 0
    hashes = in_threads(Graph.first_hashes, graphs)
    for _ in range(_MOST_ROUNDS):
        own, theirs = in_threads(_sorted, graphs, hashes)
        if not np.array_equal(own, theirs):
            return None
        before, classes = classes, int(np.count_nonzero(changes(own)))
        if classes in (before, len(own)):
            break
        hashes = in_threads(Graph.refined, graphs, hashes)
    users, items = _unique_matches(split, log, hashes[0], hashes[1], least_degree=1)
    found = Matching.of(split, log, users, items)
    if (missed := np.flatnonzero(found.pairs == UNMATCHED)).size:
        ends = np.minimum(users.take(split.user[missed]), items.take(split.item[missed]))
        if (ends != UNMATCHED).any():
            return None
    return found._replace(hashes=(hashes[0], hashes[1]))


def _sorted(graph: Graph, hashes: Hashes) -> Array:
    """The hashes of the users that have a pair, and then those of the items, each in order."""
    both = zip(hashes, graph.degrees, strict=True)
    return np.concatenate([np.sort(own[degree > 0]) for own, degree in both])


def _unique_matches(
    split: Graph, log: Graph, own: Hashes, theirs: Hashes, least_degree: int
) -> Ids:
    """Pairs the users, and the items, whose hash occurs exactly once on each side."""

    def alone(hashes: Array, degree: Array) -> Array:
        at = np.flatnonzero(degree >= least_degree)
        at = at.take(np.argsort(hashes.take(at)))
        opens = changes(hashes.take(at))
        return np.asarray(at[opens & np.roll(opens, -1)])

    found = []
    for side in (0, 1):
        degrees = split.degrees[side], log.degrees[side]
        left, right = in_threads(alone, (own[side], theirs[side]), degrees)
        at = positions(own[side].take(left), theirs[side].take(right))
        found.append(np.full(split.shape[side], UNMATCHED))
        found[side][left[at >= 0]] = right.take(at[at >= 0])
    return found[0], found[1]


def _likely(split: Graph, log: Graph) -> Ids:
    """Guesses matches from the degrees of a user's items, and of an item's users.

    A missing row spoils only the hashes next to it, whereas more rounds would spread that to all.
    """

    def hashes(graph: Graph) -> Hashes:
        first = graph.first_hashes()
        items = first[1].copy()
        np.add.at(items, graph.item, first[0].take(graph.user) << 1)
        return graph.refined(first)[0], items

    own, theirs = in_threads(hashes, (split, log))
    return _unique_matches(split, log, own, theirs, least_degree=4)


def _by_popular_items(split: Graph, log: Graph, count: int) -> Array:
    """Matches users by their number of items, and by which of the most popular ones they have."""

    def hashes(graph: Graph) -> Hashes:
        users, items = graph.first_hashes()
        popular, items = _most_popular(graph, count), np.zeros_like(items)
        items[popular] = splitmix64(np.arange(1, len(popular) + 1))
        return graph.refined((users, items))

    own, theirs = in_threads(hashes, (split, log))
    return _unique_matches(split, log, own, theirs, least_degree=4)[0]


def _most_popular(graph: Graph, count: int) -> Array:
    return np.argsort(-graph.degrees[1], kind="stable")[:count]


def _by_popularity(split: Graph, log: Graph, count: int) -> Array:
    """Guesses that the most popular items have the same ranks on both sides."""
    own, theirs = _most_popular(split, count), _most_popular(log, count)
    items = np.full(split.shape[1], UNMATCHED)
    items[own[: len(theirs)]] = theirs[: len(own)]
    return items


def _with_kept_ids(found: Matching, split: Graph, log: Graph, ids: Ids) -> Matching:
    """Where only the users or only the items were renumbered, the others' ids tell twins apart."""
    kept = [
        keeps_ids(matched, same) and len(distinct(matched)) > 20
        for matched, same in zip(found.sides, ids, strict=True)
    ]
    if kept[0] == kept[1] or (found.pairs != UNMATCHED).all():
        return found

    from splitaudit.dating.deduction import Deducer

    deducer = Deducer(split, log)
    users = ids[0] if kept[0] else deducer.users(ids[1])
    better = Matching.of(split, log, users, ids[1] if kept[1] else deducer.items(ids[0]))
    gains = np.count_nonzero(better.pairs != UNMATCHED) > np.count_nonzero(found.pairs != UNMATCHED)
    return better._replace(hashes=found.hashes) if gains else found
