"""What is known of a log as a whole: its items, its clock, its files and their schema."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, lazy
from splitaudit.data.clock import Clock
from splitaudit.data.hashing import Dictionary, as_integers, id_keys
from splitaudit.data.schema import Role, Schema
from splitaudit.data.summaries import Span, ValueCounts
from splitaudit.results import InputFile, Subset
from splitaudit.structs import struct


class Catalogue:
    """Distinct item ids in ascending order, as numbers if all are. An item's code is its index."""

    def __init__(self, ids: pl.Series) -> None:
        if not (integers := as_integers(ids)).has_nulls():
            ids = integers
        self.ids = ids.sort()
        if self.ids.dtype == pl.String:
            numbers = self.ids.cast(pl.Float64, strict=False)
            if not numbers.has_nulls():
                self.ids = self.ids.gather(np.argsort(numbers.to_numpy(), kind="stable"))

        # Now, since every thread needs them for its first shard and each would make its own.
        self.keys, self._table = id_keys(self.ids), self._make_table()

    def __len__(self) -> int:
        return len(self.ids)

    @lazy
    def precedes_next(self) -> Array:
        """Per item, whether the next item's id is its own plus one."""
        numbers = self._numbers
        return ((numbers.shift(-1) - numbers) == 1).fill_null(False).to_numpy()

    @lazy
    def numeric(self) -> bool:
        """Whether every id is an integer, with leading zeros or not."""
        return not self._numbers.has_nulls()

    @property
    def _numbers(self) -> pl.Series:
        return self.ids if self.ids.dtype.is_integer() else self.ids.cast(pl.Int128, strict=False)

    def _make_table(self) -> Array | None:
        """A lookup table from id to code, if the ids are integers in a narrow enough range."""
        if self.ids.dtype == pl.String or self.ids[-1] - self.ids[0] > (1 << 22) + 8 * len(self):
            return None
        table = np.zeros(self.ids[-1] - self.ids[0] + 1, dtype=np.uint32)
        table[self.ids.to_numpy() - self.ids[0]] = np.arange(len(self), dtype=np.uint32)
        return table

    @lazy
    def _dictionary(self) -> Dictionary:
        dictionary = Dictionary()
        dictionary.encode(self.ids)
        return dictionary

    def encode(self, ids: pl.Series) -> Array:
        """The code of each id. All must be in the catalogue."""
        if self._table is None:
            return self._dictionary.find(ids.cast(self.ids.dtype))
        numbers = ids if ids.dtype.is_integer() else ids.cast(self.ids.dtype)
        places: Array = np.subtract(numbers.to_numpy(), self.ids[0], dtype=np.int64)
        return self._table.take(places)


class ItemsSeen:
    """Collects item ids while a log streams by, and holds each text only once."""

    def __init__(self) -> None:
        self._texts, self._numbers = Dictionary(), ValueCounts.of(np.zeros(0, dtype=np.int64))
        self._lock = threading.Lock()

    def shorten(self, ids: pl.Series) -> pl.Series:
        """Integer ids as they are, and text ids as provisional UInt32 codes."""
        if ids.dtype == pl.String:
            with self._lock:
                return pl.Series(ids.name, self._texts.encode(ids))
        counted = ValueCounts.of(ids.to_numpy())
        with self._lock:
            self._numbers.merge(counted)
        return ids

    def finish(self) -> tuple[Catalogue, Callable[[pl.Series], Array]]:
        """The catalogue, and a function from shortened ids to its codes."""
        numbers = pl.Series(self._numbers.values)
        if self._texts.ids.is_empty():
            catalogue = Catalogue(numbers)
            return catalogue, catalogue.encode
        if len(numbers):
            self._texts.encode(numbers.cast(pl.String))
        catalogue = Catalogue(self._texts.ids)
        codes = np.empty(len(catalogue), dtype=np.uint32)
        codes[self._texts.find(catalogue.ids.cast(pl.String))] = np.arange(len(catalogue))

        def encode(short: pl.Series) -> Array:
            is_text = short.dtype == pl.UInt32
            return codes.take(short.to_numpy()) if is_text else catalogue.encode(short)

        return catalogue, encode


class Dating(NamedTuple):
    """What came of dating a supplied split from the full log. The masks are by row position.

    `undated` rows have a stand-in for a time, and `absent` ones are certainly not in the log. The
    prepared log has too few events for the `surplus` rows, so nothing limits their times.
    `events_used` counts, by fold, the prepared log's events that some subset has. With
    `renumbered`, the log has other ids for the users, the items or both. `rows_used` marks, for
    each fold that leaves some of the log out, the log's rows that each subset has.
    """

    undated: Mask
    absent: Mask
    surplus: Mask
    events_used: Mapping[int | None, int]
    renumbered: bool
    rows_used: Mapping[int | None, Mapping[Subset, Mask]]


@struct
class Dataset:
    """The facts that all subsets of a loaded log share.

    A row's position counts from 0 through all the files. `unusable` counts the rows that were left
    out, by what they lack, and `unusable_rows` are the positions of the first few.
    """

    catalogue: Catalogue
    clock: Clock
    span: Span
    files: Sequence[InputFile]
    schema: Schema
    unusable: dict[str, int]
    unusable_rows: Sequence[int]
    dating: Dating | None = None

    @property
    def rows(self) -> int:
        """How many rows all files have, usable or not."""
        return sum(file.rows for file in self.files)

    def rows_of(self, number: int) -> range:
        """The positions of a file's rows."""
        start = sum(file.rows for file in self.files[:number])
        return range(start, start + self.files[number].rows)

    @property
    def full_log_rows(self) -> range:
        """The positions of the full log given beside a supplied split, whose files come first."""
        return range(sum(file.rows for file in self.files if file.subset == "raw"))

    def supplied_rows(self, fold: int | None, subset: Subset | None = None) -> range:
        """The positions of a supplied fold's files, or of those of one of its subsets."""
        own = [
            self.rows_of(number)
            for number, file in enumerate(self.files)
            if file.fold == fold and file.subset != "raw" and subset in (None, file.subset)
        ]
        return range(own[0].start, own[-1].stop)

    def locate(self, row: int) -> tuple[str, int]:
        """The file of a position, and the row in it from 1."""
        ends = np.cumsum([file.rows for file in self.files])
        number = int(np.searchsorted(ends, row, side="right"))
        return self.files[number].path, row - self.rows_of(number).start + 1

    @property
    def longest_request(self) -> int:
        """How far from a cut, in ticks, a request's rows are kept together; 0 without requests."""
        if Role.REQUEST not in self.schema.roles:
            return 0
        return self.clock.ticks(3600) if self.clock.dated else self.span.length // 100 + 1

    @property
    def grain(self) -> int:
        """The width, in ticks, of the bins in which events are counted over time."""
        if not self.clock.dated:
            return self.span.length // 1000 + 1
        if self.span.length <= self.clock.ticks(2 * 86_400):
            return self.clock.ticks(60)
        # Some zones are a quarter of an hour off the hour.
        return self.clock.ticks(3600 if self.clock.zone == "UTC" else 900)
