"""Finds the columns that are features, and gives their cells the same type in every format."""

import re
from collections.abc import Collection, Sequence
from functools import partial

import polars as pl

from splitaudit.data.schema import narrowest_type
from splitaudit.errors import InputError
from splitaudit.reading.cells import null_where, plain_numbers, tidied
from splitaudit.reading.conversion import Convert
from splitaudit.reading.nested.lists import split_lists
from splitaudit.reading.options import MISSING, NONE, DataOptions
from splitaudit.reading.padding import as_lists, cells_of, widths_of
from splitaudit.reading.roles import find_column
from splitaudit.reading.tables import RawTable, key_of, negatives_column

MAX_FEATURES = 2_000
_FEW_TEXTS = 500
# What pandas, R, Polars and databases call a column that only numbers the rows.
_ROW_NUMBERS = r"unnamed\d+|indexlevel\d+|index|level0|row(nr|id)|id|column1"
_NO_NUMBER = ["None", "none", "?", "-", "#N/A", "<NA>"]
_TEXT = (pl.String, pl.Categorical, pl.Enum, pl.Null)
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d\S*)?$"
_THOUSANDS = r"^-?\d{1,3}(,\d{3})*(\.\d+)?$"
# Each item has a digit, so that a title is no list.
_JOINED = r"^[A-Za-z_-]*\d[\w.-]*([ ,|;^]+[A-Za-z_-]*\d[\w.-]*)*$"


def feature_columns(
    tables: Sequence[RawTable],
    used: Sequence[Collection[str]],
    labelled: bool,
    options: DataOptions,
) -> tuple[list[list[str]], list[str]]:
    """Each feature's column in every table, and a caution if only some tables have a column.

    `used` has the columns of each table that have a role.
    """
    if options.features is not None:
        return [[find_column(t, c, "data.features") for t in tables] for c in options.features], []
    if not labelled:
        return [], []
    free = [_free_columns(t, own, options) for t, own in zip(tables, used, strict=True)]
    shared = [key for key in free[0] if all(key in own for own in free)]
    if len(shared) > MAX_FEATURES:
        raise InputError(
            f"{tables[0].name} has {len(shared):,} features, above the limit of {MAX_FEATURES:,}. "
            "List some of them in data.features, or none with --set data.features=[]."
        )
    partial_ = {key: name for own in free for key, name in own.items() if key not in shared}
    names = ", ".join(map(repr, [*partial_.values()][:10])) + ", ..." * (len(partial_) > 10)
    caution = f"Only some files have {names}. Such columns were not checked as features."
    return [[own[key] for own in free] for key in shared], [caution] * bool(partial_)


def _free_columns(table: RawTable, used: Collection[str], options: DataOptions) -> dict[str, str]:
    """The columns that could be features, by a key that is the same in every table."""
    used = {*used, negatives_column(table) or ""}
    if options.subset not in (None, NONE):
        used.add(find_column(table, options.subset or "", "data.subset"))
    free = [column for column in table.columns if column not in used]
    named = [c for c in free if table.header and re.fullmatch(_ROW_NUMBERS, key_of(c))]
    free = [c for c in free if c not in named or table.first_rows([c]).is_duplicated().any()]
    keys = [key_of(column) for column in free]
    return dict(zip(keys if len(set(keys)) == len(keys) else free, free, strict=True))


def feature_reader(samples: Sequence[pl.Series], options: DataOptions) -> Convert:
    """The function that types a column's cells, given its first ones in each table."""
    # As in a column of ratings, `n/a` must not turn a column of numbers into text.
    missing = (*options.missing, *map(str.lower, options.missing))
    texts = [tidied(c, missing).drop_nulls() for c in samples if c.dtype in _TEXT]
    if any(c.dtype in (pl.List, pl.Array) for c in samples):
        parse: Convert | None = to_lists
    elif not texts:
        parse = None
    else:
        parse = _parser_of(pl.concat(texts).unique())
    return partial(_to_values, missing, parse)


def are_few_texts(samples: Sequence[pl.Series], convert: Convert) -> bool:
    """Whether a column begins with a few different texts, which stay text when converted."""
    kinds = (cells.unique() for cells in samples)
    return all(len(k) <= _FEW_TEXTS and k.dtype == convert(k).dtype == pl.String for k in kinds)


def to_codes(convert: Convert, cells: pl.Series) -> pl.Series:
    """The converted cells as categories. Most need no converting, which their few kinds show."""
    if cells.dtype in (pl.String, pl.Categorical) and cells.null_count() < len(cells):
        coded = cells.cast(pl.Categorical).rechunk()
        kinds = coded.unique().drop_nulls().cast(pl.String)
        if convert(kinds).equals(kinds, check_dtypes=True):
            return coded
    values = convert(cells)
    return values.cast(pl.Categorical) if values.dtype == pl.String else values


def are_lists(cells: pl.Series) -> bool:
    """Whether the cells are lists, or text such as `[1, 2]`, `N1 N2` or `1|2`."""
    if cells.dtype != pl.String:
        return cells.dtype in (pl.List, pl.Array)
    text = tidied(cells, MISSING).drop_nulls()
    if len(text) and text.str.contains(r"(?s)^\[.*\]$").all():
        return True
    return text.str.contains(_JOINED).all() and text.str.contains("[ ,|;^]").any()


def to_lists(cells: pl.Series) -> pl.Series:
    """The cells as lists. A single value is a list of one."""
    if cells.dtype == pl.Array:
        cells = cells.arr.to_list()
    if cells.dtype == pl.List(pl.Categorical) or cells.dtype == pl.List(pl.Enum):
        return cells.cast(pl.List(pl.String))
    if cells.dtype == pl.List:
        return cells
    text = tidied(cells, MISSING).cast(pl.String)
    kinds = text.unique()  # A user's history is often the same on many rows.
    lists = split_lists(kinds)
    lists = as_lists(cells_of(lists), widths_of(lists)).cast(
        pl.List(narrowest_type(cells_of(lists)))
    )
    rows = text.replace_strict(kinds, pl.int_range(len(kinds), eager=True))
    return lists.gather(null_where(rows, text.is_null())).alias(cells.name)


def _parser_of(text: pl.Series) -> Convert | None:
    """How to read a column that begins with these texts, or None if it stays text."""
    if _to_numbers(text).dtype != pl.String:
        return _to_numbers
    if text.str.to_lowercase().is_in(["true", "false"]).all():
        return _to_booleans
    if text.str.contains(_ISO_DATE).all():
        return _to_dates
    return to_lists if are_lists(text) and not text.str.contains(_THOUSANDS).all() else None


def _to_values(missing: Sequence[str], parse: Convert | None, cells: pl.Series) -> pl.Series:
    """The cells as numbers, text, booleans, dates or lists. Text that does not parse stays text."""
    cells = tidied(_simplified(cells), missing)
    if cells.null_count() == len(cells) and cells.dtype == pl.String:
        return cells.cast(pl.Null)
    if parse and (cells.dtype == pl.String or parse is to_lists):
        parsed = parse(cells)
        if parse is _to_numbers or parsed.null_count() == cells.null_count():
            return parsed
    return cells


def _simplified(cells: pl.Series) -> pl.Series:
    """Cells of a rare type in one that checks know: durations as seconds, records as text."""
    if isinstance(cells.dtype, pl.List) and cells.dtype.inner.is_nested():
        return cells.list.eval(pl.struct(cell=pl.element()).struct.json_encode())
    if cells.dtype == pl.List(pl.Duration):
        return cells.list.eval(pl.element().dt.total_microseconds() / 1e6)
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_decimal():
        return cells.cast(pl.Float64)
    if cells.dtype == pl.Struct:
        return null_where(cells.struct.json_encode(), cells.is_null())
    if cells.dtype == pl.Object:
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return cells.cast(pl.String) if cells.dtype == pl.Time else cells


def _to_numbers(text: pl.Series) -> pl.Series:
    """The text as numbers if all of it is, and else unchanged."""
    plain = plain_numbers(null_where(text, text.is_in(_NO_NUMBER)))
    if (dtype := narrowest_type(plain)) == pl.String:
        return text
    return plain.cast(dtype).fill_nan(None) if dtype.is_float() else plain.cast(dtype)


def _to_booleans(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)


def _to_dates(text: pl.Series) -> pl.Series:
    if (text.str.len_bytes() <= len("2024-03-01")).all():
        return text.str.to_date("%F", strict=False)
    zone = "%#z" if text.str.contains(r":.*[Z+-]").any() else ""
    return text.str.replace(" ", "T").str.to_datetime(f"%FT%T%.f{zone}", strict=False)
