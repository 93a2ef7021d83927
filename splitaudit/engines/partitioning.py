"""Hash-partitions batches of rows by user, and sorts each partition into a shard."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from splitaudit.data.arrays import GOLDEN, Array, changes, run_bounds, stable_order
from splitaudit.data.clock import Clock
from splitaudit.data.dataset import Catalogue
from splitaudit.data.events import Events
from splitaudit.data.hashing import Dictionary, as_integers, blocks, checksums, id_keys, splitmix64
from splitaudit.data.memory import bytes_of
from splitaudit.data.schema import (
    REQUIRED,
    Role,
    Schema,
    is_carried,
    is_declared,
    order_key,
    verbatim_key,
)
from splitaudit.data.shards import Shard
from splitaudit.data.summaries import Divisor, Least, Span
from splitaudit.structs import struct

BATCH_ROWS = 1 << 20
BATCH_BYTES = 1 << 26
_LARGE_PIECE_ROWS = 1 << 14
_KEYS = (*REQUIRED, "row")
_GROUPS = (Role.SESSION, Role.BASKET)
_OTHER_TIMES = (Role.LABEL_TIME, Role.FEATURE_TIME)


def _time_unit(times: Array, clock: Clock) -> Divisor:
    """The coarsest unit that holds all times: a power of 1000 ticks, up to a second."""
    ticks = clock.per_second
    while ticks > 1 and not all(_divides(ticks, some) for some in (times[:99], times)):
        ticks //= 1000
    return Divisor(ticks)


def _divides(divisor: int, values: Array) -> bool:
    return bool((values // divisor * divisor == values).all())


class BatchSummary(NamedTuple):
    """The range and unit of a batch's times, and the rows that it had to leave out.

    `unusable` counts those by the first column that they lack; `unusable_rows` are the first few.
    `types` has the type of the requests and of each declared column, by its key.
    """

    span: Span | None
    unit: Divisor
    unusable: dict[str, int]
    unusable_rows: Least
    types: dict[str, list[pl.DataType]]


def usable_rows(
    batch: pl.DataFrame, first_row: int, clock: Clock, schema: Schema
) -> tuple[pl.DataFrame, BatchSummary]:
    """The rows that lack no user, item, time or label, numbered from `first_row`; and a summary."""
    end = first_row + len(batch)
    rows = np.arange(first_row, end, dtype=np.uint32 if end < 2**32 else np.int64)
    batch = batch.with_columns(row=rows)
    if "time" not in batch:
        batch = batch.with_columns(time=rows.astype(np.int64) * (clock.kind != "none"))
    if "user" not in batch:
        batch = batch.with_columns(user=_stand_in_users(batch))
    if "item" not in batch:
        batch = batch.with_columns(item=pl.lit(0, pl.Int64))
    unusable: dict[str, int] = {}
    examples: list[int] = []
    for name in (*REQUIRED, *[Role.LABEL] * schema.has_labels):
        if count := batch[name].null_count():
            unusable[str(name)] = count
            examples += batch["row"].filter(batch[name].is_null()).head(5).to_list()
            batch = batch.drop_nulls(name)
    batch = batch.with_columns(_compact(batch[name]) for name in REQUIRED)
    times = batch["time"].to_numpy()
    lost = Least(sorted(examples)[:5], 5)
    types = {c.name: [c.dtype] for c in batch if is_declared(c.name) or c.name == Role.REQUEST}
    return batch, BatchSummary(Span.of(times), _time_unit(times, clock), unusable, lost, types)


def _compact(column: pl.Series) -> pl.Series:
    """Ids or times in one chunk, since each is read often, and in 32 bits if they fit.

    All pieces are held until the last batch is read, so their width sets the peak of memory.
    """
    if column.dtype not in (pl.Int32, pl.Int64) or column.is_empty():
        return column.rechunk()
    least, greatest = cast(tuple[int, int], (column.min(), column.max()))
    dtype = np.int32 if least >= -(2**31) and greatest < 2**31 else np.int64
    return pl.Series(column.name, _in_one_array([column], dtype))


def _in_one_array(columns: Iterable[pl.Series], dtype: DTypeLike | None = None) -> Array:
    """Columns of integers, end to end. NumPy reuses its memory, where Polars would touch new."""
    chunks = [chunk.to_numpy() for column in columns for chunk in column.get_chunks()]
    return np.concatenate(chunks, dtype=dtype)


def _stand_in_users(batch: pl.DataFrame) -> pl.Expr:
    """For a table without users: each row's request, so that a shard holds it whole, or the row."""
    if Role.REQUEST not in batch:
        return pl.col("row").cast(pl.Int64)
    if batch[Role.REQUEST].has_nulls():
        return pl.coalesce(pl.col(Role.REQUEST).cast(pl.String), pl.format("row {}", "row"))
    return pl.col(Role.REQUEST)


def _partition_numbers(users: pl.Series, partitions: int, salt: int = 0) -> Array:
    """Which partition each row goes to. No result depends on it, so Polars' own hash will do."""
    numbers = as_integers(users)
    if numbers.null_count() == len(users):
        keys = users.hash(salt).to_numpy(writable=True)
    else:
        keys = numbers.fill_null(0).to_numpy().astype(np.uint64)
        keys *= GOLDEN
        if salt:
            keys = splitmix64(keys)
        if numbers.has_nulls():
            keys = np.where(numbers.is_null().to_numpy(), users.hash(salt).to_numpy(), keys)
    keys >>= np.uint64(32)
    keys *= np.uint64(partitions)
    keys >>= np.uint64(32)
    return np.asarray(keys.astype(np.min_scalar_type(partitions)))


def hash_partition(batch: pl.DataFrame, partitions: int, salt: int = 0) -> list[pl.DataFrame]:
    """The batch in a piece for each partition, all of a user's rows in one and still in order.

    Dividing a partition again takes another `salt`.
    """
    if partitions == 1:
        return [batch]
    users = batch[Role.REAL_USER if Role.REAL_USER in batch else Role.USER]
    partition = _partition_numbers(users, partitions, salt)
    order = np.argsort(partition, kind="stable")
    numbers = np.arange(partitions + 1, dtype=partition.dtype)
    bounds = np.searchsorted(partition, numbers, sorter=order).tolist()
    rows = [order[start:end] for start, end in pairwise(bounds)]
    # A slice keeps its whole batch, while a copy goes once its shard is made. But a copy takes more
    # calls, so small pieces copy only their features, which are most of a log unless coded.
    if len(batch) >= partitions * _LARGE_PIECE_ROWS:
        return _gather(batch, rows)
    features = [c.name for c in batch if is_declared(c.name) and c.dtype != pl.Categorical]
    [ordered] = _gather(batch.drop(features), [order])
    pieces = [ordered.slice(start, end - start) for start, end in pairwise(bounds)]
    return _beside(pieces, batch[features], rows) if features else pieces


def _gather(batch: pl.DataFrame, rows: Sequence[Array]) -> list[pl.DataFrame]:
    """A copy of the batch's rows for each array of positions."""
    # A shard reuses the memory of a piece that has gone, if NumPy made both. Taken column by
    # column, each stays in the CPU's cache.
    keys = {c.name: c.to_numpy() for c in batch if c.name in _KEYS and c.dtype.is_integer()}
    columns = [[pl.Series(name, values.take(at)) for at in rows] for name, values in keys.items()]
    pieces = [pl.DataFrame(own) for own in zip(*columns, strict=True)]
    return _beside(pieces, batch.drop(keys), rows) if len(keys) < batch.width else pieces


def _beside(
    pieces: Sequence[pl.DataFrame], others: pl.DataFrame, rows: Sequence[Array]
) -> list[pl.DataFrame]:
    """Each piece with further columns: those of `others`, at the piece's positions in `rows`."""
    others = others.rechunk()  # Gathering is ten times slower from many chunks.
    return [piece.hstack(others[at]) for piece, at in zip(pieces, rows, strict=True)]


@struct
class ShardMaker:
    """Sorts some users' rows into a shard, once the facts about the whole log are known.

    `first_rows` has the position of each file's first row; `unit` divides every time. `types` are
    those that the declared columns were found to have. `subset_starts`
    has the position at which each subset of a supplied split begins; a log has only 0.
    """

    catalogue: Catalogue
    encode: Callable[[pl.Series], Array]
    clock: Clock
    unit: int
    first_rows: Array
    schema: Schema
    types: Mapping[str, pl.DataType]
    subset_starts: Array

    def __call__(self, pieces: Sequence[pl.DataFrame]) -> tuple[Shard, Array]:
        """The shard, and its share of each file's fingerprint."""
        item = self._items(pieces)
        typed = [self._typed(piece.drop("item")) for piece in pieces]
        rows = pl.concat(typed, how="diagonal_relaxed")
        time, row = (_in_one_array([rows.drop_in_place(name)]) for name in ("time", "row"))
        time = time.astype(np.int64) // self.unit if self.unit > 1 else time
        rows = rows.with_columns(_compact(rows["user"])).rechunk()
        user = _id_codes(rows["user"])
        ties = [_ranks(rows[order_key(index)]) for index in range(len(self.schema.order_by))]
        in_order = not ties and (time[1:] >= time[:-1]).all()
        order = stable_order(user) if in_order else stable_order(user, time, *ties)

        bounds = run_bounds(user.take(order))
        ids = rows["user"].gather(order.take(bounds[:-1]))
        shard: dict[str, Any] = {
            "bounds": bounds,
            "user_id": ids.cast(pl.Int64) if ids.dtype.is_integer() else ids,
            "user_key": id_keys(ids),
            "item": item.take(order),
            "time": _narrowed(time).take(order),
            "row": row.take(order),
        }
        shard["duplicate_candidates"] = Events(shard).find_duplicate_candidates()
        shard |= {c.name: c[order] for c in rows if is_carried(c.name)}
        for role in (role for role in _OTHER_TIMES if role in shard):
            shard[role] //= self.unit
        if self.schema.declared:
            shard |= {c.name: c for c in rows if is_declared(c.name)}
            shard["slot"] = order.astype(np.uint32)
        if roles := [shard[role] for role in ("event", "label") if role in shard]:
            shard["kind"] = _kinds(roles)
        if ties:
            steps = changes(*(ranks.take(order) for ranks in ties))
            shard["tiebreak"] = np.cumsum(steps, dtype=np.uint32)
        shard |= {role: shard[role].cast(pl.String) for role in _GROUPS if role in shard}
        fingerprints = self._fingerprints(shard)
        return self._by_basket(shard) if Role.BASKET in shard else shard, fingerprints

    def _typed(self, piece: pl.DataFrame) -> pl.DataFrame:
        """The piece with the types that its columns have in the whole log."""
        own = piece.schema
        other = {key: dtype for key, dtype in self.types.items() if own[key] != dtype}
        return piece.with_columns(piece[key].cast(dtype) for key, dtype in other.items())

    def _by_basket(self, shard: Shard) -> Shard:
        """The shard with each basket's rows together, at the place and time of the first.

        A row that names no basket is one of its own. In a supplied split a basket's rows are joined
        within each subset only, so that no subset lends another its times.
        """
        events, ids = Events(shard), shard[Role.BASKET]
        named, index = ids.is_not_null().to_numpy(), np.arange(len(ids))
        code = np.where(named, _first_alike(events.user, _id_codes(ids.fill_null(""))), index)
        first = _first_alike(code, np.searchsorted(self.subset_starts, events.row, "right"))
        kinds = events.kind.astype(np.int64)
        changed = {
            "basket_code": code.astype(np.uint32),
            "kind": kinds + (kinds.max() + 1) * (code + 1) * named,
            "time": events.narrow_time.take(first),
        }
        if self.clock.dated:
            changed["backdated"] = events.time - changed["time"] > self.clock.ticks(86_400)
        if (cells := verbatim_key(self.schema.roles.get(Role.TIME, ""))) in shard:
            changed[cells] = shard[cells].gather(first)
        shard = {**shard, **Events({**shard, **changed}).rearranged(stable_order(first))}
        return shard | {"duplicate_candidates": Events(shard).find_duplicate_candidates()}

    def _items(self, pieces: Sequence[pl.DataFrame]) -> Array:
        """The catalogue's code for each row's item."""
        items = [piece["item"] for piece in pieces]
        if len({ids.dtype for ids in items}) == 1 and not items[0].dtype.is_integer():
            items = [pl.concat(items)]
        return np.concatenate([self.encode(ids) for ids in items])

    def _fingerprints(self, shard: Shard) -> Array:
        """For each file, the sum of the checksums of its rows in this shard."""
        # What checks declare is left out, so that adding a check changes no fingerprint.
        further = sorted(key for key in shard if is_carried(key) and key != Role.REAL_USER)
        cells = [_cell_hashes(shard[name]) for name in further]
        users = np.repeat(shard["user_key"], np.diff(shard["bounds"]))
        starts = self.first_rows.astype(shard["row"].dtype)
        totals = np.zeros(len(starts), dtype=np.uint64)
        for block in blocks(len(users)):
            row = shard["row"][block]
            part = np.searchsorted(starts, row, "right") - 1 if len(starts) > 1 else 0
            sums = checksums(
                users[block],
                self.catalogue.keys.take(shard["item"][block]),
                np.multiply(shard["time"][block], 10**9 // self.clock.per_second, dtype=np.int64),
                row - starts[part],
                *(hashes[block] for hashes in cells),
            )
            np.add.at(totals, part, sums if len(starts) > 1 else sums.sum())
        return totals


def _narrowed(times: Array) -> Array:
    """The times in 32 unsigned bits if they hold them all, and otherwise in 64."""
    span = Span.of(times)
    return times.astype(np.uint32 if span and span.is_narrow else np.int64, copy=False)


def _id_codes(ids: pl.Series) -> Array:
    """Integers that are equal where the ids are."""
    return Dictionary().encode(ids) if ids.dtype == pl.String else ids.to_numpy()


def _first_alike(*keys: Array) -> Array:
    """For each entry, the index of the first that has the same keys."""
    order = stable_order(*keys)
    opens = changes(*(key.take(order) for key in keys))
    first = np.empty_like(order)
    first[order] = order[opens].take(np.cumsum(opens) - 1)
    return first


def _kinds(columns: Sequence[pl.Series]) -> Array:
    """Small integers that are equal where all the columns are, in any letter case."""
    kinds = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        values = column.unique()
        ranks = values.cast(pl.String).str.to_lowercase().rank("dense").fill_null(0)
        kinds *= len(values) + 1
        kinds += column.replace_strict(values, ranks).to_numpy()
    return kinds.astype(np.min_scalar_type(kinds.max()))


def _ranks(column: pl.Series) -> Array:
    """Integers in the column's order, missing values last."""
    if column.dtype.is_integer() and not column.has_nulls():
        return column.to_numpy()
    return column.rank("dense").fill_null(len(column) + 1).to_numpy()


def _cell_hashes(column: pl.Series) -> Array:
    """A 64-bit value for each cell, to go into its row's checksum. Nested cells do not count."""
    if column.dtype.is_float():
        return column.cast(pl.Float64).fill_null(float("inf")).to_numpy()
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return np.zeros(len(column), dtype=np.uint64)
    if column.dtype.is_integer() or column.dtype.is_temporal():
        return id_keys(column.to_physical().cast(pl.Int64, strict=False))
    if len(column) < 50_000:  # So few are quicker to hash than to compare.
        return id_keys(column.cast(pl.String).fill_null(""))
    dictionary = Dictionary()
    codes = dictionary.encode(column.cast(pl.String).fill_null(""))
    return id_keys(dictionary.ids).take(codes)


def pack(rows: pl.DataFrame) -> bytes:
    """Rows as bytes in Arrow's stream format, at the level that holds text in the fewest."""
    return rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def unpack(data: bytes | memoryview) -> pl.DataFrame:
    return pl.read_ipc_stream(bytes(data))


def joined(pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Neighbouring pieces of the same types, joined up to `BATCH_ROWS` or `BATCH_BYTES`."""
    run: list[pl.DataFrame] = []
    rows, size, kinds = 0, 0, None
    for piece in pieces:
        own = piece.columns, piece.dtypes
        if run and (own != kinds or rows >= BATCH_ROWS or size >= BATCH_BYTES):
            yield pl.concat(run)
            run, rows, size = [], 0, 0
        run.append(piece)
        rows, size, kinds = rows + len(piece), size + bytes_of(piece), own
    if run:
        yield pl.concat(run)
