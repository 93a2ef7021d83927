"""Matches a split that lacks some of the log's pairs, or has a few that the log lacks.

A user of the split is a user of the log who has all their matched items. If the log has only one
such user, apart from those already taken, the match is certain. The same holds for items, so
matches spread from a few seeds. Each turn starts afresh, so that a wrong seed does not last.

One code serves both directions: a *row* is a user and its *neighbours* are its items, or the
reverse. One row *contains* another if it has all of the other's matched neighbours.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from splitaudit.data.arrays import Array, KeySet, Mask, changes, lazy, places_in_runs, stable_order
from splitaudit.dating.graphs import UNMATCHED, Graph, Matching, blocks, in_threads, pair_keys

_MOST_TURNS = 20
_NEGLIGIBLE = 0.01  # A turn that adds no more than this share is the last.
_FEW_ITEMS = 0.001  # So is one that confirms all matched items, and adds no more than this share.
_SCREENS = 16  # So many of a row's neighbours screen its candidates before the exact comparison.
_PROBES = 10  # So many of a row's rarest neighbours nominate its candidates.
_MOST_CANDIDATES = 20
_LEAST_OVERLAP = 4  # With fewer common neighbours, no pair may be missing from the log.
# Limits on the multiplications in sparse products: at a time, and in all for each step.
_WORK_AT_ONCE, _WORK = 10**6, 10**8


class _LogRows:
    """The log's users with their items, or its items with their users, indexed for searching."""

    def __init__(self, rows: csr_array, by_neighbour: csr_array | None = None) -> None:
        self.rows = rows
        self.by_neighbour = rows.T.tocsr() if by_neighbour is None else by_neighbour

    @lazy
    def entries(self) -> KeySet:
        """The keys of all (row, neighbour) pairs."""
        return KeySet(pair_keys(*self.rows.tocoo(copy=False).coords))


class Deducer:
    """Deduces users from matched items, and items from matched users."""

    def __init__(self, split: Graph, log: Graph) -> None:
        self._split, self._log = split, log
        self._own, (by_user, by_item) = in_threads(lambda graph: graph.matrices, (split, log))
        self._theirs = _LogRows(by_user, by_item), _LogRows(by_item, by_user)

    def users(self, items: Array) -> Array:
        """The users that follow from these matches of items."""
        return _deduced(self._neighbours(0, items), self._theirs[0])

    def items(self, users: Array) -> Array:
        """The items that follow from these matches of users."""
        return _deduced(self._neighbours(1, users), self._theirs[1])

    def from_users(self, users: Array) -> Matching:
        return self.from_items(self.items(users))

    def from_items(self, items: Array) -> Matching:
        """Deduces users and items in turn, until that matches no more of them."""
        most = 0
        for _ in range(_MOST_TURNS):
            users = self.users(items)
            before, items = items, self.items(users)
            count = np.count_nonzero(users != UNMATCHED) + np.count_nonzero(items != UNMATCHED)
            changed = before[before != items]
            is_settled = (changed == UNMATCHED).all() and len(changed) <= _FEW_ITEMS * len(items)
            if count <= most * (1 + _NEGLIGIBLE) or is_settled:
                break
            most = int(count)
        return Matching.of(self._split, self._log, users, items)

    def improved(self, items: Array) -> Array:
        """Turns a few guesses for the items, some perhaps wrong, into more and better ones."""
        for _ in range(4):
            users = _most_similar(self._neighbours(0, items), self._theirs[0], items)
            items = _most_similar(self._neighbours(1, users), self._theirs[1], users)
        return items

    def _neighbours(self, side: int, matched: Array) -> csr_array:
        """A row for each user (side 0) or item of the split: its matched neighbours in the log."""
        own, shape = self._own[side], (self._split.shape[side], self._log.shape[1 - side])
        if (matched == UNMATCHED).all():
            return csr_array(shape, dtype=bool)
        theirs = matched.astype(np.int32)[own.indices]
        known = csr_array((theirs != UNMATCHED, theirs, own.indptr.copy()), shape)
        known.eliminate_zeros()
        return known


def _deduced(own: csr_array, log: _LogRows) -> Array:
    """For each row, the one row of the log that contains it, leaving out those that are taken."""
    matched = np.full(own.shape[0], UNMATCHED)
    waiting, free = np.arange(own.shape[0]), np.arange(log.rows.shape[0])
    for _ in range(_MOST_TURNS if own.nnz else 0):
        row, other = _certain_matches(own, log)
        matched[waiting[row]] = free[other]
        if len(row) <= _NEGLIGIBLE * np.sum(matched != UNMATCHED) or len(row) == len(waiting):
            break
        left, untaken = (
            np.delete(np.arange(len(a)), b) for a, b in ((waiting, row), (free, other))
        )
        waiting, free = waiting[left], free[untaken]
        own, log = own[left], _LogRows(log.rows[untaken])
    return matched


def _certain_matches(own: csr_array, log: _LogRows) -> tuple[Array, Array]:
    """The rows that just one row of the log contains, and that row.

    If none contains it, as when a target is not in the log, one that lacks a little of it will do,
    provided that every other lacks far more. Of two rows that claim the same, the larger gets it.
    """
    containers, only = _containers(own, log)
    sizes = np.diff(own.indptr)
    exact, rest = np.flatnonzero(containers == 1), np.flatnonzero((containers == 0) & (sizes > 0))
    row, other = _near_containers(own[rest], log)
    row = rest[row]
    overlap = _overlaps(own, row, log.rows, other)
    close = (overlap >= _LEAST_OVERLAP) & (4 * overlap >= 3 * sizes[row]) & _leads(row, overlap, 2)
    row, other = np.append(exact, row[close]), np.append(only[exact], other[close])
    undisputed = _leads(other, np.append(sizes[exact], overlap[close]), 1)
    return row[undisputed], other[undisputed]


def _containers(own: csr_array, log: _LogRows) -> tuple[Array, Array]:
    """For each row, how many of the log's rows have all its neighbours, and one of those.

    Only the rows that have its rarest neighbour are tried, and a Bloom filter rules out most of
    them. The count is -1 for a row that is not searched: that neighbour is too common, or is its
    only one and is shared.
    """
    sizes, counts = np.diff(own.indptr), np.diff(log.by_neighbour.indptr)
    rows = np.flatnonzero(sizes)
    by_count = pair_keys(counts, np.arange(len(counts)))
    least = np.minimum.reduceat(by_count[own.indices], own.indptr.take(rows))
    work, rarest = np.divmod(least, 2**32)
    cheap = _affordable(work, _WORK // 5 + 10 * log.rows.nnz)
    searched = cheap & ((sizes.take(rows) > 1) | (work == 1))
    containers, only = np.zeros(len(sizes), np.int64), np.full(len(sizes), UNMATCHED)
    containers[rows[~searched & (work > 0)]] = -1
    rows, rarest, work, entries = rows[searched], rarest[searched], work[searched], log.entries

    def search(block: slice) -> None:
        row, other = np.repeat(rows[block], work[block]), log.by_neighbour[rarest[block]].indices
        for step in range(_SCREENS):
            neighbour = own.indices.take(own.indptr.take(row) + step % sizes.take(row))
            kept = entries.candidates(pair_keys(other, neighbour))
            row, other = row.take(kept), other.take(kept)
        whole = _overlaps(own, row, log.rows, other) == sizes.take(row)
        np.add.at(containers, row[whole], 1)
        only[row[whole]] = other[whole]

    in_threads(search, blocks(work + sizes.take(rows), _WORK_AT_ONCE))
    return containers, only


def _overlaps(own: csr_array, row: Array, log: csr_array, other: Array) -> Array:
    """How many neighbours each `row` of the split has in common with the `other` of the log."""
    work = own.indptr[row + 1] - own.indptr[row] + log.indptr[other + 1] - log.indptr[other]
    common = (own[row[block]] * log[other[block]] for block in blocks(work, _WORK_AT_ONCE))
    return np.concatenate([np.diff(part.indptr) for part in common])


def _affordable(work: Array, most: int) -> Mask:
    """The cheapest tasks, as far as their work adds up to no more than `most`."""
    ordered = np.sort(work)
    return np.asarray(work < ordered[np.cumsum(ordered) > most].min(initial=2**62))


def _near_containers(own: csr_array, log: _LogRows) -> tuple[Array, Array]:
    """Pairs each row with the log's rows that have nearly all of its rarest neighbours.

    A row with too many such rows, or whose neighbours are too common to search, gets none.
    """
    having = log.by_neighbour
    counts, row = np.diff(having.indptr), own.tocoo().row
    order = stable_order(row, counts.take(own.indices), own.indices)
    rarest = order[places_in_runs(row) < _PROBES]
    probes = csr_array((own.data[rarest], (row[rarest], own.indices[rarest])), own.shape)
    sizes = np.diff(probes.indptr)
    needed = np.where(sizes > _LEAST_OVERLAP, sizes - np.maximum(sizes // 4, 1), sizes)
    found = [np.zeros((2, 0), dtype=np.int64)]
    for rows, votes in _products(probes, having, _WORK // 5 + 50 * having.nnz):
        short = np.repeat(sizes[rows], np.diff(votes.indptr)) - votes.data
        at = np.flatnonzero(short <= np.repeat((sizes - needed)[rows], np.diff(votes.indptr)))
        voter, short = np.searchsorted(votes.indptr, at, side="right") - 1, short[at]
        # Where some have all the probes, those that lack one are of no interest.
        kept = (short == 0) | ~np.isin(voter, voter[short == 0])
        kept &= np.bincount(voter[kept], minlength=len(rows)).take(voter) <= _MOST_CANDIDATES
        found.append(np.stack([rows[voter[kept]], votes.indices[at[kept]]]))
    row, other = np.concatenate(found, axis=1)
    return row, other


def _most_similar(own: csr_array, log: _LogRows, matched: Array) -> Array:
    """For each row, the log's row with the highest Jaccard index over the matched neighbours."""
    known = np.zeros(own.shape[1], dtype=np.int32)
    known[matched[matched != UNMATCHED]] = 1
    own_sizes, log_sizes = np.diff(own.indptr), log.rows @ known
    guesses, scores = np.full(own.shape[0], UNMATCHED), np.zeros(own.shape[0])
    for rows, common in _products(own, log.by_neighbour, _WORK, first=own_sizes):
        lengths = np.diff(common.indptr)
        sizes = np.repeat(own_sizes[rows], lengths) + log_sizes.take(common.indices)
        index = common.data / (sizes - common.data)
        best = np.maximum.reduceat(index, common.indptr[:-1])
        at = np.flatnonzero(index == np.repeat(best, lengths))
        row = np.searchsorted(common.indptr, at, side="right") - 1
        alone = (np.bincount(row).take(row) == 1) & (common.data[at] >= 3)
        guesses[rows[row[alone]]] = common.indices[at[alone]]
        scores[rows] = best
    guessed = np.flatnonzero(guesses != UNMATCHED)
    wins = _leads(guesses[guessed], (scores[guessed] * 1e6).astype(np.int64), 1)
    guesses[guessed[~wins]] = UNMATCHED
    return guesses


def _products(
    own: csr_array, having: csr_array, most_work: int, first: Array | None = None
) -> Iterator[tuple[Array, csr_array]]:
    """Yields blocks of rows, and how many neighbours each shares with each row of the log.

    `having` lists the log's rows for each neighbour. It stops at `most_work` multiplications. The
    rows with the highest `first` go first, and by default the cheapest.
    """
    work = own @ np.diff(having.indptr).astype(np.int64)
    order = np.argsort(work if first is None else -first, kind="stable")
    order = order[work[order] > 0]
    order = order[np.cumsum(work[order]) <= most_work]
    if len(order):
        having = having.astype(np.int32)  # Booleans would not add up.
        for block in blocks(work[order], _WORK_AT_ONCE):
            yield order[block], own[order[block]] @ having


def _leads(group: Array, score: Array, margin: Array | int) -> Mask:
    """The entries whose score is above all others of their group by at least the margin."""
    order = stable_order(group, -score)
    opens, ranked = changes(group.take(order)), score.take(order)
    alone, lead = np.roll(opens, -1), ranked - np.roll(ranked, -1)
    leads = np.empty(len(order), dtype=bool)
    leads[order] = opens & (alone | (lead >= np.broadcast_to(margin, len(order)).take(order)))
    return leads
