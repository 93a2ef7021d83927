"""Rows as a graph of users and items, and a matching of a split's graph with the log's."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, changes, lazy, runs, stable_order
from splitaudit.data.hashing import splitmix64

if TYPE_CHECKING:
    from scipy.sparse import csr_array

T = TypeVar("T")

UNMATCHED = -1
BLOCK = 2**17  # Arrays of this length stay in the CPU's cache.
Hashes = tuple[Array, Array]
"""A hash of each user, and one of each item."""


def in_threads(function: Callable[..., T], *arguments: Iterable[object]) -> list[T]:
    """`map` on all cores."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return [*pool.map(function, *arguments)]


def blocks(work: Array, most: int) -> list[slice]:
    """Slices that cover a list of tasks, each with about `most` of their work. At least one."""
    total = np.cumsum(work)
    cuts = np.unique(np.searchsorted(total, np.arange(most, total.max(initial=0), most)))
    return [slice(*ends) for ends in pairwise([0, *cuts[cuts > 0], len(work)])]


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
        items = np.zeros(self.shape[1], dtype=np.int64)
        np.add.at(items, self.item, 1)  # `bincount` would copy the items to 64 bits.
        return np.diff(self._bounds).astype(np.int64), items

    @lazy
    def _bounds(self) -> Array:
        """Where each user's pairs start, and then their end."""
        users = np.arange(self.shape[0] + 1, dtype=self.user.dtype)
        return np.searchsorted(self.user, users).astype(np.int32)

    @lazy
    def matrices(self) -> "tuple[csr_array, csr_array]":
        """Each user's items, and each item's users, as the rows of a sparse matrix."""
        from scipy.sparse import csr_array

        by_user = csr_array((np.ones(len(self), bool), self.item, self._bounds), self.shape)
        return by_user, by_user.T.tocsr()

    def find(self, user: Array, item: Array) -> Array:
        """The index of each of these pairs, or `UNMATCHED` where the graph lacks it."""
        found = np.full(len(user), UNMATCHED, dtype=np.int32)
        at = np.flatnonzero((user != UNMATCHED) & (item != UNMATCHED))
        at = at.take(stable_order(user.take(at), item.take(at)))  # Sorted keys are found faster.
        user, keys = user.take(at), pair_keys(user.take(at), item.take(at))
        users = user[changes(user)]
        pairs = runs(self._bounds.take(users), self.degrees[0].take(users))
        if len(pairs):
            own = pair_keys(self.user.take(pairs), self.item.take(pairs))
            place = np.searchsorted(own, keys).clip(max=len(own) - 1)
            found[at] = np.where(own.take(place) == keys, pairs.take(place), UNMATCHED)
        return found

    def first_hashes(self) -> Hashes:
        """The start of colour refinement: a hash of each user's and each item's degree."""
        users, items = self.degrees
        return splitmix64(users), splitmix64(items)

    def refined(self, hashes: Hashes) -> Hashes:
        """One round of colour refinement: users hash their items' hashes, then items their users'.

        No id enters a hash, so renumbering changes none.
        """
        users, items = (own.copy() for own in hashes)
        for block in blocks(self.degrees[0], BLOCK):
            bounds = self._bounds[block.start : block.stop + 1]
            item = self.item[bounds[0] : bounds[-1]].astype(np.intp)
            sums = np.append(np.uint64(0), np.cumsum(hashes[1].take(item)))
            users[block] = splitmix64(users[block] + (np.diff(sums.take(bounds - bounds[0])) << 1))
            np.add.at(items, item, np.repeat(users[block] << 1, self.degrees[0][block]))
        return users, splitmix64(items)


def pair_keys(user: Array, item: Array) -> Array:
    """One number for each pair, which is negative if the user or the item is `UNMATCHED`."""
    return np.asarray(user.astype(np.int64) << 32 | item)


class Matching(NamedTuple):
    """The log's code for each user and item of the split, or `UNMATCHED` if none is certain.

    `pairs` gives the log's pair for each pair of the split. If the two graphs differ only in their
    ids, `hashes` has the split's and the log's. Twins, which the structure cannot tell apart, have
    equal hashes and stay unmatched.
    """

    users: Array
    items: Array
    pairs: Array
    hashes: tuple[Hashes, Hashes] | None = None

    @staticmethod
    def of(split: Graph, log: Graph, users: Array, items: Array) -> "Matching":
        """Completes a matching of users and items with that of their pairs."""

        def find(start: int) -> Array:
            block = slice(start, start + BLOCK)
            return log.find(users.take(split.user[block]), items.take(split.item[block]))

        return Matching(users, items, np.concatenate(in_threads(find, range(0, len(split), BLOCK))))

    @property
    def sides(self) -> tuple[Array, Array]:
        return self.users, self.items

    @property
    def share(self) -> float:
        """The share of the split's pairs that the log is known to have."""
        return 1.0 if self.hashes else float(np.mean(self.pairs != UNMATCHED))
