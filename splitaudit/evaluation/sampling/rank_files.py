"""Reads the true ranks that users' own models gave the targets."""

from typing import Any, NamedTuple

import polars as pl

from splitaudit.errors import InputError
from splitaudit.log.arrays import Array
from splitaudit.log.mixing import checksums, spell_fingerprint
from splitaudit.reading.cells import numbers, tidied
from splitaudit.reading.files import without_partition_values
from splitaudit.reading.formats import open_tables
from splitaudit.reading.names import candidates
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import Table, key_of
from splitaudit.results import InputFile

MOST_MODELS = 100
_FORMS = "Give the columns user_id, model and rank, or a column of ranks named for each model."


class TrueRanks(NamedTuple):
    """`ranks` is targets × models, from 1."""

    record: InputFile
    models: list[str]
    ranks: Array


def read_ranks(data: Any, items: int, options: DataOptions) -> TrueRanks:
    table, *others = open_tables([data], DataOptions(encoding=options.encoding))[0]
    if others or not table.header:
        raise InputError(f"{table.name} is not one table with a header. {_FORMS}")
    frame = pl.concat(table.read(table.columns), how="vertical_relaxed")
    frame = pl.DataFrame([tidied(column, options.missing) for column in frame])
    frame = frame.with_columns(_row=pl.int_range(1, pl.len() + 1))
    frame = frame.filter(pl.any_horizontal(pl.exclude("_row").is_not_null()))
    keys = [name for role in ("user", "item") for name in candidates(role, table.columns)[:1]]
    by_model = _by_model(frame, table, keys)
    if not frame.height or not 1 <= len(by_model) <= MOST_MODELS:
        raise InputError(f"{table.name} must hold ranks for 1 to {MOST_MODELS} models. {_FORMS}")
    (first, targets), *_ = by_model.items()
    for model, own in by_model.items():
        if own.height != targets.height or not own.select(keys).equals(targets.select(keys)):
            raise InputError(
                f"{table.name}: {model!r} and {first!r} are not ranked on the same targets "
                f"({own.height:,} and {targets.height:,} rows). Give every model every target."
            )
    ranks = {model: _checked(own, model, table.name, items) for model, own in by_model.items()}
    matrix = pl.DataFrame(ranks).to_numpy()
    fingerprint = spell_fingerprint(int(checksums(*matrix.T).sum()))
    record = InputFile(
        path=without_partition_values(table.name),
        bytes=table.bytes,
        rows=len(frame),
        fingerprint=fingerprint,
    )
    return TrueRanks(record, list(ranks), matrix)


def _by_model(frame: pl.DataFrame, table: Table, keys: list[str]) -> dict[str, pl.DataFrame]:
    named = {key_of(column): column for column in table.columns}
    if "model" not in named:
        # pandas writes its index as a first column without a name.
        skipped = [*keys, "column_1", named.get("unnamed0"), named.get("index")]
        models = [c for c in table.columns if c not in skipped and _holds_any(frame, c)]
        models = [named["rank"]] if "rank" in named else models
        return {model: frame.select(*keys, "_row", _rank=frame[model]) for model in models}
    if "rank" not in named:
        raise InputError(f"{table.name} has a column model, but no column rank. {_FORMS}")
    names = frame[named["model"]].cast(pl.String)
    if names.has_nulls():
        row = frame["_row"][names.is_null().arg_true()[0]]
        raise InputError(f"{table.name}, row {row:,}: the model is missing. Name it on every row.")
    frame = frame.select(*keys, "_row", _rank=frame[named["rank"]], _model=names)
    parts = frame.partition_by("_model", maintain_order=True)
    return {part["_model"][0]: part.sort(*keys, "_row") for part in parts}


def _holds_any(frame: pl.DataFrame, column: str) -> bool:
    """An empty column without a name is only what a trailing separator leaves."""
    return not column.startswith("column_") or frame[column].count() > 0


def _checked(own: pl.DataFrame, model: str, name: str, items: int) -> pl.Series:
    ranks = numbers(own["_rank"])
    good = (ranks.is_between(1, items) & (ranks == ranks.floor())).fill_null(False)
    if not good.all():
        row, cell = own.filter(~good).select("_row", "_rank").row(0)
        raise InputError(
            f"{name}, row {row:,}: the rank for {model!r} is "
            f"{'missing' if cell is None else repr(cell)}. Give a whole number from 1, the best, "
            f"to the {items:,} items that were ranked (--items)."
        )
    return ranks.cast(pl.Int64)
