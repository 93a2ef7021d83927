"""Random numbers and fingerprints that no library upgrade, thread or shard count can change."""

import zlib

import numpy as np
import polars as pl

from splitaudit.data.arrays import GOLDEN, Array

_FREE = 2**32 - 1
_BLOCK = 1 << 16


def splitmix64(values: Array) -> Array:
    """SplitMix64's output function (Steele, Lea and Flood, 2014), a bijection on 64 bits."""
    bits = values.astype(np.uint64)
    bits += GOLDEN
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


def random_keys(identities: Array, seed: int, purpose: str) -> Array:
    """A random 63-bit number for each row position or user key, independent between purposes."""
    salt = splitmix64(
        splitmix64(np.array([seed % 2**64], dtype=np.uint64)) + zlib.crc32(purpose.encode())
    )
    drawn = np.empty(len(identities), dtype=np.uint64)
    for block in blocks(len(drawn)):
        bits = splitmix64(identities[block].astype(np.uint64) * GOLDEN + salt)
        drawn[block] = bits >> np.uint64(1)
    return drawn.view(np.int64)


def blocks(size: int) -> list[slice]:
    """Slices that cover an array, short enough for temporary arrays to stay in the CPU's cache."""
    return [slice(start, start + _BLOCK) for start in range(0, size, _BLOCK)]


def as_integers(ids: pl.Series) -> pl.Series:
    """The ids that are integers as Python would print them; null for others, such as 007."""
    if ids.dtype.is_integer():
        return ids
    # A cast that fails is slow. An integer is short, and starts with a digit or a sign.
    if ids.dtype == pl.String and not ((ids < ":").any() and (ids.str.len_bytes() <= 20).any()):
        return pl.Series(ids.name, dtype=pl.Int64).clear(len(ids))
    numbers = ids.cast(pl.Int64, strict=False)
    if numbers.null_count() == len(ids):
        return numbers
    return pl.select(pl.when(numbers.cast(pl.String) == ids).then(numbers)).to_series()


def id_keys(ids: pl.Series) -> Array:
    """A 64-bit key for each id, the same for the integer 7 and the text 7."""
    numbers = as_integers(ids)
    keys = numbers.fill_null(0).to_numpy().astype(np.uint64)
    if numbers.has_nulls():
        keys = np.where(numbers.is_null().to_numpy(), _text_keys(ids.cast(pl.String)), keys)
    return splitmix64(keys)


def _text_keys(texts: pl.Series) -> Array:
    """A hash of each text: the sum of its bytes, each times a random number for its place."""
    texts = texts.fill_null("")
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64) + 1  # Each ends in a new line.
    joined = texts.implode().list.join("\n").cast(pl.Binary).item() + b"\n"
    data = np.frombuffer(joined, dtype=np.uint8)
    order = np.argsort(-lengths, kind="stable")  # Longest first, so that those left are a prefix.
    at, reach = (np.cumsum(lengths) - lengths).take(order), np.bincount(lengths)[::-1].cumsum()
    sums, keys = np.zeros(len(texts), dtype=np.uint64), np.empty(len(texts), dtype=np.uint64)
    for place, weight in enumerate(splitmix64(np.arange(lengths.max()))):
        left = reach[-2 - place]
        sums[:left] += weight * data[place:].take(at[:left])
    keys[order] = sums
    return keys


class Dictionary:
    """Numbers distinct ids of one type from 0, in the order in which they first come.

    It is a hash table with open addressing, probed for a whole batch at once. The waits for memory
    then overlap, which makes it several times as fast as Polars' categories. No id may be null.
    """

    def __init__(self) -> None:
        self.ids = pl.Series()
        self._table = np.zeros(0, dtype=np.uint32)

    def encode(self, ids: pl.Series) -> Array:
        """The index of each id among `self.ids`, which gain the new ones."""
        known = len(self.ids)
        both = (pl.concat([self.ids, ids]) if known else ids).rechunk()
        if (size := 1 << (3 * len(both) // 2).bit_length()) > len(self._table):
            self._table = np.full(size, _FREE, dtype=np.uint32)
            self._slots(both.head(known), both.head(known))
        slots = self._slots(both.slice(known), both)
        indices = np.arange(known, len(both), dtype=np.uint32)
        new = np.flatnonzero(self._table.take(slots) == indices)
        self._table[slots.take(new)] = indices[: len(new)]
        added = both[known + new]
        if known and ids.dtype == pl.String:
            added += ""  # A copy, since gathered texts would keep every batch's bytes alive.
        self.ids = pl.concat([self.ids, added]) if known else added
        return self._table.take(slots)

    def find(self, ids: pl.Series) -> Array:
        """As `encode`, for ids that are all known. Threads may call it at once."""
        return self._table.take(self._slots(ids, self.ids.rechunk()))

    def _slots(self, ids: pl.Series, indexed: pl.Series) -> Array:
        """Each id's slot in the table, which holds indices into `indexed`.

        An id that is not there takes a free slot. Such ids must be the last of `indexed`.
        """
        table, left, hashes = self._table, np.arange(len(ids)), ids.hash().to_numpy()
        found = slots = hashes.view(np.int64) & (len(table) - 1)
        while len(left):
            free = np.flatnonzero(table.take(slots) == _FREE)[::-1]  # The last write counts.
            table[slots.take(free)] = left.take(free) + (len(indexed) - len(found))
            other = (indexed[table.take(slots)] != ids).arg_true().to_numpy()
            left, ids, hashes = left.take(other), ids[other], splitmix64(hashes.take(other))
            found[left] = slots = hashes.view(np.int64) & (len(table) - 1)
        return found


def checksums(*columns: Array) -> Array:
    """A hash of each row. The sum over any rows is their fingerprint, whatever their order."""
    sums = np.empty(len(columns[0]), dtype=np.uint64)
    for block in blocks(len(sums)):
        bits, *others = (column[block] for column in columns)
        bits = bits.astype(np.uint64)
        for column in others:
            bits *= GOLDEN
            bits += column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)
        sums[block] = splitmix64(bits)
    return sums


def format_fingerprint(total: int) -> str:
    """A sum of checksums as 16 hexadecimal digits."""
    return f"{total % 2**64:016x}"
