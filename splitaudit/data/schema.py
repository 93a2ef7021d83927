"""What a reader hands to the core: typed columns, as a stream of rows in file order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from splitaudit.data.clock import Clock
from splitaudit.results import Subset

ORDER = "order:"
EXTRA = "column:"
CARRIED = ("rating", "event", "label", "session", EXTRA)
"""How the names start of the columns that travel with events."""


@dataclass(frozen=True)
class Part:
    """One file or table.

    `batches()` gives its data rows in order, up to about a million at a time, as these columns:

    - `user`, `item`: Int64 where every id in the batch is an integer as Python would print it,
      else String. Batches may differ in this; the core treats 7 and "7" as one id.
    - `time`: Int64 ticks of the source's clock. Without it, the core uses the row's position,
      or 0 where the clock's kind is `none`.
    - `rating` and `label` (Float64), `event` (String), `session` (as ids), if the role is given.
    - `order:0`, `order:1`, ...: the `order_by` columns, of one sortable type in all batches.
    - `column:NAME`: further columns that were asked for, as the file holds them.

    A missing user, item or time is null: the core counts such rows and leaves them out.
    `rows` need only be an estimate. `subset` and `fold` place a file of a supplied split.
    """

    name: str
    bytes: int | None
    rows: int
    batches: Callable[[], Iterator[pl.DataFrame]]
    subset: Subset | None = None
    fold: int | None = None


@dataclass(frozen=True)
class Source:
    """Parts that share one clock. `resolved` is the `data` config with every guess filled in.

    `id_columns` hold user or session ids, among the columns asked for and the keys in folders'
    names. `cautions` are the notes that nobody should miss. `unread_files` lie beside the parts,
    and `unread_columns` in them, but were not read; both are named as outputs may show them.
    `export_changes` say how an export differs from its manifest.
    """

    parts: Sequence[Part]
    clock: Clock
    resolved: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    id_columns: Sequence[str] = ()
    cautions: Sequence[str] = ()
    export_changes: Sequence[str] | None = None
    unread_files: Sequence[str] = ()
    unread_columns: Sequence[str] = ()


def as_numbers(cells: pl.Series) -> pl.Series:
    """Null where a cell is no number. A 32-bit 0.1 becomes the 0.1 that a config means."""
    if cells.dtype == pl.Float32 or not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        cells = cells.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+),(\d\d?)$", "$1.$2")
    return cells.cast(pl.Float64, strict=False)


def is_among(cells: pl.Series, values: Sequence[str | int | float | bool]) -> pl.Series:
    """Text matches in any letter case, and the number 4 matches 4, 4.0 and "4"."""
    kinds = cells.unique().drop_nulls()
    texts = kinds.cast(pl.String).str.strip_chars().str.to_lowercase()
    wanted = texts.is_in([str(value).strip().lower() for value in values])
    # Beyond 2^53 floats blur neighbouring ids, and the text has already decided.
    numbers = [float(v) for v in values if not isinstance(v, str) and abs(v) < 2**53]
    if numbers:
        wanted |= as_numbers(kinds).is_in(numbers).fill_null(False)
    return cells.is_in(kinds.filter(wanted).implode()).fill_null(False)
