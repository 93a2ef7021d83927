"""What a reader hands to the core: a stream of typed rows, in file order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from splitaudit.log.clock import Clock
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
