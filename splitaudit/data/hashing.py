"""Random numbers and fingerprints that no library upgrade, thread or shard count can change."""

import zlib

import numpy as np
import polars as pl

from splitaudit.data.arrays import GOLDEN, Array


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
    for block in _blocks(len(drawn)):
        bits = splitmix64(identities[block].astype(np.uint64) * GOLDEN + salt)
        drawn[block] = bits >> np.uint64(1)
    return drawn.view(np.int64)


def _blocks(size: int) -> list[slice]:
    """Slices that cover an array, short enough for temporary arrays to stay in the CPU's cache."""
    return [slice(start, start + (1 << 15)) for start in range(0, size, 1 << 15)]


def as_integers(ids: pl.Series) -> pl.Series:
    """The ids that are integers as Python would print them; null for others, such as 007."""
    if ids.dtype.is_integer():
        return ids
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
    texts = texts.fill_null("") + "\n"  # No text is empty, so each has a first byte.
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    data = np.frombuffer(texts.str.join().cast(pl.Binary).item(), dtype=np.uint8)
    order = np.argsort(-lengths, kind="stable")  # Longest first, so that those left are a prefix.
    at, reach = (np.cumsum(lengths) - lengths).take(order), np.bincount(lengths)[::-1].cumsum()
    sums, keys = np.zeros(len(texts), dtype=np.uint64), np.empty(len(texts), dtype=np.uint64)
    for place, weight in enumerate(splitmix64(np.arange(lengths.max()))):
        left = reach[-2 - place]
        sums[:left] += weight * data[place:].take(at[:left])
    keys[order] = sums
    return keys


def checksums(*columns: Array) -> Array:
    """A hash of each row. The sum over any rows is their fingerprint, whatever their order."""
    sums = np.empty(len(columns[0]), dtype=np.uint64)
    for block in _blocks(len(sums)):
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
