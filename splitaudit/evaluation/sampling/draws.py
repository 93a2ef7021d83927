"""Weighted draws without replacement, for many users at once.

Every cell (user, item) gets the key Exp(1) / weight, and the smallest keys are the draw. The first
n of a longer draw are therefore a draw of n, and one sort serves every n.

A *list* array has a row of column numbers per user, padded with the number of columns.
"""

import numpy as np

from splitaudit.log.arrays import Array, Mask
from splitaudit.log.mixing import lots, mix

_NEVER = np.float64(np.inf).view(np.int64)


def uniforms(users: Array, items: Array, seed: int, purpose: str) -> Array:
    """A number in (0, 1) per cell that depends on the two ids' keys, not on any position."""
    bits = mix(lots(users, seed, purpose).view(np.uint64)[:, None] + items)
    bits >>= np.uint64(12)
    return np.asarray((bits.view(np.int64) + 0.5) * 2.0**-52)


def exponentials(users: Array, items: Array, seed: int, purpose: str) -> Array:
    values = uniforms(users, items, seed, purpose)
    return np.negative(np.log(values, out=values), out=values)


def race(noise: Array, weights: Array) -> Array:
    """Each cell's key. That of a zero weight is infinite."""
    with np.errstate(divide="ignore"):
        return np.asarray(noise * (1.0 / weights))


def draw(noise: Array, weights: Array, barred: Mask, n: int) -> Array:
    """Lists of up to n columns in the order drawn, with no barred cell and no zero weight."""
    keys = race(noise, weights)
    np.putmask(keys, barred, np.inf)
    columns = keys.shape[1]
    # Positive floats sort as their bits do, and the last bits can carry the column along.
    low = (1 << columns.bit_length()) - 1
    words = keys.view(np.int64)
    words &= ~low
    words |= np.arange(columns)
    words = smallest(words, n)
    return np.asarray(np.where(words >= _NEVER, columns, words & low))


def smallest(rows: Array, n: int) -> Array:
    """The n least along the last axis, in order. It reorders `rows`."""
    if 0 < 2 * n < rows.shape[-1]:
        rows.partition(n - 1, axis=-1)
        rows = rows[..., :n]
    rows.sort(axis=-1)
    return rows[..., :n]


def listed(cells: Mask) -> Array:
    """The marked cells as lists."""
    return padded(*np.divmod(np.flatnonzero(cells), cells.shape[1]), cells.shape)


def padded(rows: Array, columns: Array, shape: tuple[int, ...]) -> Array:
    """Cells, given in the order of their rows, as lists."""
    lengths = np.bincount(rows, minlength=shape[0])
    lists = np.full((shape[0], lengths.max(initial=0)), shape[1])
    lists[np.arange(lists.shape[1]) < lengths[:, None]] = columns
    return lists
