"""Matches a split that lacks some of the log's pairs, or has a few that the log lacks.

A user of the split is a user of the log who has all their matched items. If the log has only one
such user, apart from those already taken, the match is certain. The same holds for items, so
matches spread from a few seeds. Each turn starts afresh, so that a wrong seed does not last.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from splitaudit.data.arrays import Array, Mask, changes, places_in_runs, stable_order
from splitaudit.dating.graphs import UNMATCHED, Graph, Matching

_MOST_TURNS = 20
_NEGLIGIBLE = 0.01  # A turn that adds no more than this share is the last.
_FEW_ITEMS = 0.001  # So is one that confirms all matched items, and adds no more than this share.
_PROBES = 10  # So many of a row's rarest neighbours nominate its candidates.
_MOST_CANDIDATES = 20
_LEAST_OVERLAP = 4  # With fewer common neighbours, no pair may be missing from the log.
# Limits on the multiplications in sparse products: at a time, and in all for each step.
_WORK_AT_ONCE, _WORK = 10**6, 10**8


class Deducer:
    """Deduces users from matched items, and items from matched users."""

    def __init__(self, split: Graph, log: Graph) -> None:
        self._split, self._log = split, log

    def users(self, items: Array) -> Array:
        return _deduced(self._neighbours(0, items), self._log.matrices[0])

    def items(self, users: Array) -> Array:
        return _deduced(self._neighbours(1, users), self._log.matrices[1])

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
        """More and better guesses for the items, from a few of which some may be wrong."""
        for _ in range(4):
            users = _most_similar(self._neighbours(0, items), self._log.matrices[0], items)
            items = _most_similar(self._neighbours(1, users), self._log.matrices[1], users)
        return items

    def _neighbours(self, side: int, matched: Array) -> csr_array:
        """A row for each user (side 0) or item of the split: its matched neighbours in the log."""
        known = np.flatnonzero(matched != UNMATCHED)
        shape = len(matched), self._log.shape[1 - side]
        renumbering = csr_array((np.ones(len(known), np.int32), (known, matched[known])), shape)
        return csr_array(self._split.matrices[side] @ renumbering)


def _deduced(own: csr_array, log: csr_array) -> Array:
    """For each row, the one row of the log that contains it, leaving out those that are taken."""
    own.sort_indices()
    matched = np.full(own.shape[0], UNMATCHED)
    waiting, free = np.flatnonzero(np.diff(own.indptr)), np.arange(log.shape[0])
    for _ in range(_MOST_TURNS):
        row, other = _only_containers(own[waiting], log[free])
        matched[waiting[row]] = free[other]
        waiting, free = np.delete(waiting, row), np.delete(free, other)
        if len(row) <= _NEGLIGIBLE * np.sum(matched != UNMATCHED) or not len(waiting):
            break
    return matched


def _only_containers(own: csr_array, log: csr_array) -> tuple[Array, Array]:
    """The rows that just one row of the log contains, and that row.

    If none contains it, as when a target is not in the log, one that lacks a little of it will do,
    provided that every other lacks far more.
    """
    row, other = _candidates(own, log)
    size = np.diff(own.indptr).take(row)
    overlap = np.zeros(len(row), dtype=np.int64)
    for part in _chunks(size + np.diff(log.indptr).take(other)):
        overlap[part] = own[row[part]].multiply(log[other[part]]).sum(axis=1)
    lacking = size - overlap
    close = (lacking == 0) | ((overlap >= _LEAST_OVERLAP) & (4 * lacking <= size))
    chosen = close & _leads(row, overlap, np.where(lacking, 2, 1))
    row, other = row[chosen], other[chosen]
    undisputed = _leads(other, overlap[chosen], 1)
    return row[undisputed], other[undisputed]


def _candidates(own: csr_array, log: csr_array) -> tuple[Array, Array]:
    """Pairs each row with the log's rows that have nearly all of its rarest neighbours.

    A row with too many such rows, or whose neighbours are too common to search, gets none.
    """
    having = log.T.tocsr()
    counts, row = np.diff(having.indptr), own.tocoo().row
    order = stable_order(row, counts.take(own.indices))
    rarest = order[places_in_runs(row) < _PROBES]
    probes = csr_array((own.data[rarest], (row[rarest], own.indices[rarest])), own.shape)
    sizes = np.diff(probes.indptr)
    needed = np.where(sizes > _LEAST_OVERLAP, sizes - np.maximum(sizes // 4, 1), sizes)
    found = [np.zeros((2, 0), dtype=np.int64)]
    for rows, votes in _products(probes, having, _WORK // 5 + 50 * log.nnz):
        short = np.repeat(sizes[rows], np.diff(votes.indptr)) - votes.data
        at = np.flatnonzero(short <= np.repeat((sizes - needed)[rows], np.diff(votes.indptr)))
        voter, short = np.searchsorted(votes.indptr, at, side="right") - 1, short[at]
        # Where some have all the probes, those that lack one are of no interest.
        kept = (short == 0) | ~np.isin(voter, voter[short == 0])
        kept &= np.bincount(voter[kept], minlength=len(rows)).take(voter) <= _MOST_CANDIDATES
        found.append(np.stack([rows[voter[kept]], votes.indices[at[kept]]]))
    row, other = np.concatenate(found, axis=1)
    return row, other


def _most_similar(own: csr_array, log: csr_array, matched: Array) -> Array:
    """For each row, the log's row with the highest Jaccard index over the matched neighbours."""
    known = np.zeros(log.shape[1], dtype=np.int32)
    known[matched[matched != UNMATCHED]] = 1
    own_sizes, log_sizes = np.diff(own.indptr), log @ known
    guesses, scores = np.full(own.shape[0], UNMATCHED), np.zeros(own.shape[0])
    for rows, common in _products(own, log.T.tocsr(), _WORK, first=own_sizes):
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
    """Some rows at a time, with their product with `having`, until the work is used up.

    The rows with the highest `first` go first, and by default the cheapest.
    """
    work = own @ np.diff(having.indptr).astype(np.int64)
    order = np.argsort(work if first is None else -first, kind="stable")
    order = order[work[order] > 0]
    order = order[np.cumsum(work[order]) <= most_work]
    for part in _chunks(work[order]):
        yield order[part], own[order[part]] @ having


def _chunks(work: Array) -> list[slice]:
    """Slices of about `_WORK_AT_ONCE` work each."""
    starts = np.flatnonzero(changes(np.cumsum(work) // _WORK_AT_ONCE))
    return [slice(*ends) for ends in pairwise([*starts, len(work)])]


def _leads(group: Array, score: Array, margin: Array | int) -> Mask:
    """The entries whose score is above all others of their group by at least the margin."""
    order = stable_order(group, -score)
    opens, ranked = changes(group.take(order)), score.take(order)
    alone, lead = np.roll(opens, -1), ranked - np.roll(ranked, -1)
    leads = np.empty(len(order), dtype=bool)
    leads[order] = opens & (alone | (lead >= np.broadcast_to(margin, len(order)).take(order)))
    return leads
