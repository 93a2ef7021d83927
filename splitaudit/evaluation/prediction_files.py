"""Reads ranked lists in the forms in which users keep them, as a row for each listed item."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array
from splitaudit.data.clock import Clock
from splitaudit.errors import InputError
from splitaudit.reading import cells
from splitaudit.reading.features import are_lists
from splitaudit.reading.nested.lists import split_lists
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.padding import exploded
from splitaudit.reading.roles import candidates
from splitaudit.reading.sources import open_log
from splitaudit.reading.tables import RawTable, key_of

FORM = "Give a header, and a row for each user and item: user_id, item_id, and rank or score."

_NAMES = {
    "rank": ["rank", "ranks", "ranking", "rnk", "position", "pos"],
    "score": [  # Beside a probability, a prediction is the class that was decided on.
        *("score", "scores", "probability", "prob", "proba", "pctr", "predictedscore", "predscore"),
        *("prediction", "pred", "predicted", "predictedrating", "predrating", "ypred", "yhat"),
        *("est", "similarity", "relevance", "rating"),
    ],
    "fold": ["fold", "foldid", "isplit"],
    "step": ["step"],
    "basket": ["basketid", "basket", "orderid"],
    "run": ["model", "algorithm", "seed", "run"],
}
_LIST_NAME = r"(item|product|movie|article)(id)?(s|list)|recs|recommend.*|top\w*items|topk|list"
_NUMBERED = r"(?P<stem>\D*)(?P<number>\d+)"
_TREC = ("user_id", "Q0", "item_id", "ignored rank", "score", "run")


def open_predictions(data: Any, options: DataOptions, name: str = "table") -> list[RawTable]:
    """The tables of a file, a frame, or a dict from each user to a list or to scores by item.

    What is in memory has no name of its own, and gets `name`.
    """
    if isinstance(data, Mapping):
        lists = [dict(own) if _are_pairs(own) else own for own in data.values()]
        columns = {"user_id": pl.Series([str(user) for user in data], dtype=pl.String)}
        columns["item_id"] = pl.Series(
            [[*map(str, own)] for own in lists], dtype=pl.List(pl.String)
        )
        if all(isinstance(own, Mapping) or not len(own) for own in lists):
            scores = [[*map(float, dict(own).values())] for own in lists]
            columns["score"] = pl.Series(scores, dtype=pl.List(pl.Float64))
        data = pl.DataFrame(columns)
    tables = open_tables([data], DataOptions(encoding=options.encoding))[0]
    return [table if table.format else replace(table, name=name) for table in tables]


def _are_pairs(items: Any) -> bool:
    """Whether a user's list holds pairs of an item and its score."""
    return not isinstance(items, Mapping) and isinstance(next(iter(items), None), list | tuple)


def named_columns(columns: Sequence[str], options: DataOptions) -> dict[str, str]:
    """The column of each role: named as in the log, or else by a usual name."""
    by_key, found = {key_of(column): column for column in reversed(columns)}, {}
    for role in ("user", "item", "time", "request", "basket"):
        in_log = by_key.get(key_of(str(getattr(options, role))))
        if len(usual := [in_log] if in_log else candidates(role, columns)) == 1:
            found[role] = usual[0]
    for role, names in _NAMES.items():
        if name := next((name for name in names if name in by_key), None):
            found.setdefault(role, by_key[name])
    return found


def whole_table(table: RawTable, options: DataOptions) -> pl.DataFrame:
    """All of a table's cells, without the index that pandas writes. Refuses one without rows."""
    columns = table.columns
    is_plain = table.read_quickly and table.header
    ids = [c for r, c in named_columns(columns, options).items() if r in ("user", "item", "rank")]
    reading = (
        table.read_quickly(columns, ids) if is_plain and table.read_quickly else table.read(columns)
    )
    if not (batches := [batch for batch in reading if len(batch)]):
        raise InputError(f"{table.name} has no rows. {FORM}")
    return pl.concat(batches, how="vertical_relaxed")


def list_rows(table: RawTable, options: DataOptions) -> pl.DataFrame:
    """The table as `user`, `item` and those of `rank`, `score`, `fold`, `time`, `step` and
    `basket` that it has. Without a rank or a score, each list's rows run from its best item."""
    frame = whole_table(table, options)
    frame = frame if table.header else _with_header(frame, table)
    frame = _long(frame, options)
    roles = named_columns(frame.columns, options)
    for role in ("user", "item"):
        if role not in roles:
            raise InputError(f"Cannot tell which column of {table.name} has the {role}s. {FORM}")
    others = [c for c in frame.columns if c not in roles.values() and is_named(c)]
    if others and not {"rank", "score"} & set(roles):
        raise InputError(f"{table.name} has {others[0]!r}, but neither rank nor score. {FORM}")
    refuse_several_runs(frame, roles, table.name)
    kept = {
        role: frame[c].alias(role) for role, c in roles.items() if role not in ("run", "request")
    }
    numbers = {r: as_floats(kept[r], table.name, options) for r in ("rank", "score") if r in kept}
    return pl.DataFrame(kept | numbers)


def refuse_several_runs(frame: pl.DataFrame, roles: Mapping[str, str], name: str) -> None:
    """Refuses a table with several models or seeds in it, whose predictions would be mixed."""
    if "run" in roles and (count := frame[roles["run"]].drop_nulls().n_unique()) > 1:
        raise InputError(
            f"{name} has {count} values of {roles['run']!r}. Give each model and each seed a file "
            "of its own, and all seeds of a model the same name."
        )


def is_named(column: str) -> bool:
    """False for pandas' index, and for what a trailing separator leaves."""
    return not key_of(column).startswith(("column", "unnamed", "index"))


def _with_header(frame: pl.DataFrame, table: RawTable) -> pl.DataFrame:
    """Names the columns of a table that seemed to have no header, where its cells tell."""
    frame, first = frame.cast(pl.String), [str(cell or "") for cell in frame.row(0)]
    if frame.width > 2 and (not first[0] or candidates("user", first[:1])):  # As in user,0,1,2.
        names = ["user_id", *first[1:]]
        return (
            frame[1:].rename(dict(zip(frame.columns, names, strict=True)))
            if len({*names}) == len(names)
            else frame
        )
    users = frame[:, 0]
    if frame.width == len(_TREC) and (first[1].upper() == "Q0" or users.is_duplicated().any()):
        return frame.select(pl.nth(n).alias(_TREC[n]) for n in (0, 2, 4, 5))  # As trec_eval does.
    third = cells.numbers(frame[:, 2]) if frame.width == 3 else None
    if frame.width == 2:
        names = ["user_id", "item_id"]
    elif third is not None and cells.has_decimals(third):
        names = ["user_id", "item_id", "score"]
    elif not users.is_duplicated().any():
        names = ["user_id", *map(str, range(frame.width - 1))]
    else:  # Whole numbers could be ranks, which rise, or scores, which fall.
        raise InputError(f"Cannot tell what the columns of {table.name} are. {FORM}")
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _long(frame: pl.DataFrame, options: DataOptions) -> pl.DataFrame:
    """A row for each item of a table that has a row for each list, in one column or in many."""
    roles = named_columns(frame.columns, options)
    keys = [c for role, c in roles.items() if role not in ("item", "rank", "score")]
    if "item" not in roles and (wide := _numbered(frame.columns)):
        return _unpivoted(frame, keys, wide)
    free = [roles["item"]] if "item" in roles else [c for c in frame.columns if c not in keys]
    named = [c for c in free if re.fullmatch(_LIST_NAME, key_of(c))]
    listed = [c for c in named or free if are_lists(frame[c].head(1000))]
    if listed and "item" in roles and _are_single_ids(frame, roles):
        return frame
    if len(items := listed or named) != 1:
        return frame
    beside = [roles[r] for r in ("rank", "score") if roles.get(r, items[0]) != items[0]]
    lists = [_as_list(frame[column]) for column in (*items, *beside)]
    if any((one.list.len() != lists[0].list.len()).any() for one in lists):
        return frame.select(*keys)
    frame = exploded(frame.select(*keys, lists[0].alias("item_id"), *lists[1:]), "item_id", *beside)
    return frame.unnest("item_id") if frame["item_id"].dtype == pl.Struct else frame


def _are_single_ids(frame: pl.DataFrame, roles: Mapping[str, str]) -> bool:
    """Whether items such as `12|3` are ids and no lists: users repeat, or each has one rank."""
    first = frame.head(1000)
    items = first[roles["item"]]
    if items.dtype != pl.String or items.str.starts_with("[").all():
        return False
    keys = [column for role, column in roles.items() if role not in ("item", "rank", "score")]
    numbers = (first[roles[role]] for role in ("rank", "score") if role in roles)
    return any(map(cells.are_numbers, numbers)) or first.select(keys).is_duplicated().any()


def _as_list(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Array:
        return column.arr.to_list()
    return column if column.dtype == pl.List else split_lists(column.cast(pl.String))


def _numbered(columns: Sequence[str]) -> dict[bool, list[str]]:
    """Columns such as item_1, item_2 in their order, by whether they are named as scores."""
    found: dict[bool, dict[tuple[str, int], str]] = {}
    for column in filter(is_named, columns):
        if match := re.fullmatch(_NUMBERED, key_of(column)):
            place = match["stem"], int(match["number"])
            found.setdefault(match["stem"] in _NAMES["score"][:2], {})[place] = column
    ordered = {kind: [own[place] for place in sorted(own)] for kind, own in found.items()}
    return ordered if len({stem for stem, _ in found.get(False, {})}) == 1 else {}


def _unpivoted(frame: pl.DataFrame, keys: list[str], wide: dict[bool, list[str]]) -> pl.DataFrame:
    """The rows of a table with a column for each place, or a column of scores for each item."""
    if any(cells.has_decimals(frame[column].head(1000)) for column in wide[False][:10]):
        rows = frame.unpivot(wide[False], index=keys, variable_name="item_id", value_name="score")
        return rows.drop_nulls("score")
    lists = {"item_id": pl.concat_list(wide[False])}
    lists["rank"] = pl.int_ranges(0, lists["item_id"].list.len())
    if len(wide.get(True, ())) == len(wide[False]):
        lists["score"] = pl.concat_list(wide[True])
    rows = exploded(frame.select(*keys, **lists), *lists)
    return rows.filter(pl.col("item_id").is_not_null())


def as_floats(column: pl.Series, name: str, options: DataOptions) -> pl.Series:
    """A column of ranks or scores as numbers, null where one is missing or NaN. Refuses words."""
    if column.dtype.is_integer() or column.dtype.is_float():
        return cells.tidied(column, ())
    given = cells.tidied(
        column.cast(pl.String, strict=False), [*options.missing, "nan", "n/a", "None", "<NA>"]
    )
    numbers = given.cast(pl.Float64, strict=False)  # It keeps the -inf of a masked item.
    if numbers.null_count() > given.null_count():
        # A score of 1,234 has a decimal comma. As a rank it could be either, and is refused.
        dotted = given.str.replace(r"^(-?\d+),(\d+(?:[eE][-+]?\d+)?)$", "$1.$2")
        numbers = numbers.fill_null(cells.flags(dotted if column.name == "score" else given))
    if (bad := numbers.is_null() & given.is_not_null()).any():
        row = bad.arg_true()[0]
        raise InputError(
            f"{name}, row {row + 1:,}: the {column.name} is {given[row]!r}. Give a number."
        )
    return numbers.fill_nan(None)


def as_ids(column: pl.Series, name: str, options: DataOptions) -> pl.Series:
    """A column of ids, tidied as the log's are."""
    try:
        return cells.ids(column, options.missing, decimals=cells.has_decimals(column.head(1000)))
    except cells.BadCellError as error:
        raise InputError(f"{name}: an id among its {column.name}s {error.problem}") from error


def id_places(ids: pl.Series, known: pl.Series) -> Array:
    """The index of each id among the `known` ones, which are distinct, or -1.

    A library that reads 0123 as a number writes it as 123. So leading zeros are ignored, unless
    they tell two ids apart on either side.
    """
    if ids.dtype != known.dtype:
        is_text = pl.String in (ids.dtype, known.dtype)
        ids, known = (own.cast(pl.String if is_text else pl.Int128) for own in (ids, known))
    found = _places(ids, known)
    may_be_padded = ids.dtype == pl.String and (found < 0).any()
    if may_be_padded and any(own.str.starts_with("0").any() for own in (ids, known)):
        own, other = (s.str.replace(r"^0+(\d+)$", "$1") for s in (ids, known))
        if other.is_unique().all() and own.n_unique() == ids.n_unique():
            return _places(own, other)
    return found


def _places(values: pl.Series, known: pl.Series) -> Array:
    own, others = (
        s.to_frame("id").with_row_index(n) for s, n in ((values, "at"), (known, "place"))
    )
    pairs, found = own.join(others, on="id"), np.full(len(values), -1)
    found[pairs["at"].to_numpy()] = pairs["place"].to_numpy()
    return found


def as_ticks(times: pl.Series, name: str, options: DataOptions, clock: Clock) -> pl.Series:
    """A column of times in the ticks of the log's clock. They need not be written as the log's."""
    known = times.drop_nulls()
    rows = pl.DataFrame({"user": 0, "item": 0, "time": known})
    table = open_predictions(rows, options, name)[0]
    own = DataOptions(user="user", item="item", time="time", time_zone=options.time_zone)
    written = "time_unit" if cells.are_numbers(known) else "time_format"
    try:
        source = open_log(table, own.model_copy(update={written: getattr(options, written)}))
        ticks = pl.concat(source.parts[0].batches())["time"]
    except InputError:
        source = open_log(table, own)
        ticks = pl.concat(source.parts[0].batches())["time"]
    finer, coarser = (
        max(a // b, 1) for a, b in permutations([clock.per_second, source.clock.per_second])
    )
    at = pl.select(pl.when(times.is_not_null()).then(times.is_not_null().cum_sum() - 1))
    return (ticks * finer // coarser).gather(at.to_series())
