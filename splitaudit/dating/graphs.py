"""Rows as a graph of users and items, and a matching of a split's graph with the log's."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask, changes, lazy, stable_order
from splitaudit.data.hashing import splitmix64

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UNMATCHED = -1
Hashes = tuple[Array, Array]
"""A hash of each user, and one of each item."""


class Graph:
    """Distinct (user, item) pairs in ascending order, of users and items that count from 0."""

    def __init__(self, user: Array, item: Array, shape: tuple[int, int]) -> None:
        self.user, self.item, self.shape = user, item, shape

    @staticmethod
    def of(user: Array, item: Array, shape: tuple[int, int]) -> "tuple[Graph, Mask]":
        """The graph of rows that are sorted by user and item, and which row opens each pair."""
        opens = changes(user, item)
        return Graph(*((user, item) if opens.all() else (user[opens], item[opens])), shape), opens

    def __len__(self) -> int:
        return len(self.user)

    @lazy
    def degrees(self) -> tuple[Array, Array]:
        """How many items each user has, and how many users each item."""
        return np.diff(self._bounds), np.bincount(self.item, minlength=self.shape[1])

    @lazy
    def _bounds(self) -> Array:
        return np.searchsorted(self.user, np.arange(self.shape[0] + 1, dtype=self.user.dtype))

    @lazy
    def matrices(self) -> "tuple[csr_array, csr_array]":
        """Each user's items, and each item's users, as the rows of a sparse matrix."""
        from scipy.sparse import csr_array

        by_user = csr_array((np.ones(len(self), np.int32), self.item, self._bounds), self.shape)
        return by_user, by_user.T.tocsr()

    @lazy
    def _keys(self) -> Array:
        return pair_keys(self.user, self.item)

    def find(self, user: Array, item: Array) -> Array:
        """The index of each of these pairs, or `UNMATCHED` where the graph lacks it."""
        keys, found = pair_keys(user, item), np.empty(len(user), dtype=np.int64)
        order = stable_order(user, item)  # Searching for sorted keys is several times faster.
        keys = keys.take(order)
        at = np.searchsorted(self._keys, keys)
        found[order] = np.where(self._keys.take(at, mode="clip") == keys, at, UNMATCHED)
        return found

    def first_hashes(self) -> Hashes:
        users, items = self.degrees
        return splitmix64(users), splitmix64(items)

    def refined(self, hashes: Hashes) -> Hashes:
        """One round of colour refinement: users hash their items' hashes, then items their users'.

        No id enters a hash, so renumbering changes none.
        """
        users, items = (own.copy() for own in hashes)
        present = np.flatnonzero(self.degrees[0])
        users[present] += np.add.reduceat(items.take(self.item), self._bounds.take(present)) << 1
        users = splitmix64(users)
        np.add.at(items, self.item, np.repeat(users << 1, self.degrees[0]))
        return users, splitmix64(items)


def pair_keys(user: Array, item: Array) -> Array:
    """One number for each pair, which is negative if the user or the item is `UNMATCHED`."""
    return np.asarray(user.astype(np.int64) << 32 | item)


class Matching(NamedTuple):
    """For each user and each item of the split, the log's, or `UNMATCHED` if none is certain.

    `pairs` has the same for each pair. Where the two graphs are alike, `hashes` has the split's and
    the log's. They are equal for twins, the users or items that the structure cannot tell apart.
    """

    users: Array
    items: Array
    pairs: Array
    hashes: tuple[Hashes, Hashes] | None = None

    @staticmethod
    def of(split: Graph, log: Graph, users: Array, items: Array) -> "Matching":
        return Matching(users, items, log.find(users.take(split.user), items.take(split.item)))

    @property
    def sides(self) -> tuple[Array, Array]:
        return self.users, self.items

    @property
    def share(self) -> float:
        """The share of the split's pairs that the log is known to have."""
        return 1.0 if self.hashes else float(np.mean(self.pairs != UNMATCHED))
