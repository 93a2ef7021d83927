"""Raw cells as ids and numbers. Each function takes a whole batch of one column."""

from collections.abc import Sequence

import polars as pl

from splitaudit.errors import ChoiceError, InputError

_WHOLE = r"^(0|-?[1-9]\d*)\.0+$"
_DECIMAL = r"^-?\d+\.\d*[1-9]\d*($|[^\deE])"
_SCIENTIFIC = r"^-?\d(?:[.,]\d+[eE]\+?|[eE]\+)\d\d?$"  # Not 1e5, which may be hexadecimal.
_ROUNDED = r"^\d(?:[.,]\d{1,5})?E\+\d\d$"  # What a spreadsheet leaves of a long number.
_TRUTHS = {"true": "1", "yes": "1", "t": "1", "y": "1", "false": "0", "no": "0", "f": "0", "n": "0"}
_GROUP = r"[ '\u{a0}\u{202f}]"


class BadCellError(Exception):
    """A cell of a batch that cannot be used; the reader adds the file and the row number."""

    def __init__(self, bad: pl.Series, problem: str, choices: Sequence[Sequence[str]] = ()) -> None:
        self.index: int = bad.arg_true()[0]
        self.problem, self.choices = problem, choices

    def at(self, cell: str) -> InputError:
        """The error for the user, given the cell's place and value."""
        message = f"{cell} {self.problem}"
        return ChoiceError(message, self.choices) if self.choices else InputError(message)


def tidied(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """The cells without the spaces around them, and null where they mark a missing value."""
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Null):
        cells = cells.cast(pl.String)
    elif cells.dtype == pl.Binary:
        cells = pl.Series(cells.name, [_text_or_hex(cell or b"") for cell in cells], pl.String)
    if cells.dtype == pl.String:
        if len(cells) > 10_000 and cells.head(1000).n_unique() < 500:  # Such as countries.
            kinds = cells.gather(cells.hash().arg_unique()).head(10_000)
            if len(kinds) < 10_000 and tidied(kinds, missing).equals(kinds):
                return cells
        cells = cells.str.strip_chars()
        return _without(cells, pl.Series([*missing, ""]))
    if cells.dtype.is_float() and cells.is_nan().any():
        cells = cells.fill_nan(None)
    if cells.dtype.is_numeric() and (marks := [m for m in missing if m[-1:].isdigit()]):
        return _without(cells, pl.Series(marks).cast(cells.dtype, strict=False))
    return cells


def integers_or_tidied(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """The cells as Int64 if all are plain integers (7, but not 007), and else as `tidied`."""
    whole = _integers(cells)
    if whole is not None:
        return tidied(whole, missing)
    return _as_integers(tidied(cells, missing))


def ids(cells: pl.Series, missing: Sequence[str], *, decimals: bool = False) -> pl.Series:
    """The cells as ids: Int64 if all are plain integers, and text otherwise.

    17850.0 is 17850, unless the column has `decimals` such as 1.5 among its ids.
    """
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise BadCellError(pl.Series([True]), "is not one id. Give one event a row.")
    if cells.dtype == pl.String and not _starts_with_integers(cells) and _are_plain(cells):
        return _as_integers(_without(cells, pl.Series([*missing, ""])))
    labels = integers_or_tidied(cells, missing)
    if labels.dtype.is_float():
        labels = _exact_floats(labels)
        if not decimals and (labels == labels.floor()).all():
            return labels.cast(pl.Int64)
    if labels.dtype == pl.Int64:
        return labels
    labels = labels.cast(pl.String)
    if not labels.str.contains_any([".", "+"]).any():
        return labels
    if not cells.dtype.is_decimal():
        labels = _without_exponents(labels)
    return labels if decimals else integers_or_tidied(labels.str.replace(_WHOLE, "$1"), missing)


def has_decimals(cells: pl.Series) -> bool:
    """Whether any cell is a number with a fraction, such as 1.5."""
    plain = cells.dtype == pl.String or cells.dtype.is_float() or cells.dtype.is_decimal()
    return plain and bool(cells.cast(pl.String).str.strip_chars().str.contains(_DECIMAL).any())


def refuse_rounded(text: pl.Series) -> None:
    """Refuses a number such as 1.23E+15, which a spreadsheet has rounded."""
    if (rounded := text.str.contains(_ROUNDED)).any():
        raise BadCellError(
            rounded,
            "was rounded by a spreadsheet, and its digits are lost. Export the column as text.",
        )


def plain_numbers(text: pl.Series) -> pl.Series:
    """1,700,000.5 and 1.700.000,5 as 1700000.5. What could be either, as 1,234, stays as it is."""
    if not text.str.contains(f",|{_GROUP}|\\..*\\.").any():
        return text
    cell = pl.first()
    return text.to_frame().select(
        pl.when(cell.str.contains(r"^-?\d{1,3}((,\d{3}){2,}(\.\d+)?|,\d{3}\.\d+)$"))
        .then(cell.str.replace_all(",", ""))
        .when(cell.str.contains(r"^-?\d{1,3}((\.\d{3}){2,}(,\d+)?|\.\d{3},\d+)$"))
        .then(cell.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(cell.str.contains(rf"^-?\d{{1,3}}({_GROUP}\d{{3}})+([.,]\d+)?$"))
        .then(cell.str.replace_all(_GROUP, "").str.replace(",", "."))
        .when(cell.str.contains(r"^-?\d+,\d+$") & ~cell.str.contains(r"^-?[1-9]\d{0,2},\d{3}$"))
        .then(cell.str.replace(",", "."))
        .otherwise(cell)
    )[:, 0]


def numbers(cells: pl.Series) -> pl.Series:
    """Tidied cells as Float64; null where they are no finite number."""
    if not (cells.dtype == pl.String or cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        return pl.Series(cells.name, [None] * len(cells), pl.Float64)
    floats = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and floats.null_count() > cells.null_count():
        floats = plain_numbers(cells).cast(pl.Float64, strict=False)
    return null_where(floats, ~floats.is_finite())


def flags(cells: pl.Series) -> pl.Series:
    """The cells as numbers, with 1 for true or yes and 0 for false or no."""
    floats = numbers(cells)
    if cells.dtype == pl.String and floats.null_count() > cells.null_count():
        return numbers(cells.str.to_lowercase().replace(_TRUTHS))
    return floats


def mostly(fits: pl.Series) -> bool:
    """Whether there are any values, and at least half of them are true."""
    return bool(fits.sum() * 2 >= len(fits) > 0)


def are_numbers(cells: pl.Series) -> bool:
    """Whether there are any cells, and at least half of them are numbers."""
    return mostly(numbers(cells).is_not_null())


def are_flags(cells: pl.Series) -> bool:
    """Whether all cells are true or false, or 1, 0 or -1."""
    return flags(cells).is_in([-1.0, 0.0, 1.0]).fill_null(False).all()


def null_where(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return cells.set(mask.fill_null(False), None) if mask.any() else cells


def _without(cells: pl.Series, marks: pl.Series) -> pl.Series:
    """The cells with null in place of any of the `marks`."""
    return null_where(cells, cells.is_in(marks.implode()))


def _are_plain(text: pl.Series) -> bool:
    """Whether the text is ASCII with no space, point or plus, and so needs no tidying.

    One search of all the text is quicker than one a cell.
    """
    joined: str = text.implode().list.join("").item()  # `str.join` can panic in Polars 1.35.
    return joined.isascii() and not any(mark in joined for mark in " \t\n\r\v\f.+")


def _starts_with_integers(text: pl.Series) -> bool:
    """Whether the first few cells are integers, which is a quick test before casting all."""
    first = text.head(8)
    return first.cast(pl.Int64, strict=False).null_count() == first.null_count()


def _as_integers(cells: pl.Series) -> pl.Series:
    """The cells as Int64 if all are plain integers, or else unchanged."""
    whole = _integers(cells)
    return cells if whole is None else whole


def _integers(cells: pl.Series) -> pl.Series | None:
    """The cells as Int64, if each is an integer as Python would print it."""
    if not (
        cells.dtype.is_integer() or (cells.dtype == pl.String and _starts_with_integers(cells))
    ):
        return None
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() > cells.null_count():
        return None
    if cells.dtype == pl.String and (odd := cells < "1").any():  # A sign or a zero comes first.
        return whole if (whole.filter(odd).cast(pl.String) == cells.filter(odd)).all() else None
    return whole


def _exact_floats(floats: pl.Series) -> pl.Series:
    """The floats, refusing any that is too large for its type to hold an integer exactly."""
    limit = 2.0 ** (53 if floats.dtype == pl.Float64 else 24 if floats.dtype == pl.Float32 else 11)
    if (rounded := floats.abs() >= limit).any():
        raise BadCellError(
            rounded,
            "is too large to be exact as a float, so different ids may have merged. "
            "Save the column as integers or text.",
        )
    return floats


def _without_exponents(text: pl.Series) -> pl.Series:
    """1e+05 as 100000. Refuses ids that were written as floats and may have lost digits."""
    refuse_rounded(text)
    scientific = text.str.contains(_SCIENTIFIC)
    written = null_where(text, ~(scientific | text.str.contains(_WHOLE)))
    floats = _exact_floats(written.str.replace(",", ".").cast(pl.Float64))
    if not scientific.any():
        return text
    whole = null_where(floats, ~scientific | (floats != floats.floor())).cast(pl.Int64)
    # printf keeps six digits or so, and writes a plus. A few digits, as in 1.5e+07, are exact.
    decimals = text.str.extract(r"[.,](\d{4,})[eE]\+").str.len_bytes()
    if (rounded := decimals + 1 < whole.abs().cast(pl.String).str.len_bytes()).any():
        raise BadCellError(
            rounded, "was rounded as a float, and its digits are lost. Save the column as text."
        )
    return whole.cast(pl.String).fill_null(text)


def _text_or_hex(cell: bytes) -> str:
    """Bytes as the text that older Parquet writers store so; others, such as UUIDs, as hex."""
    text = cell.decode(errors="surrogateescape")
    # Read as text, the numbers 9 and 10 would be a tab and a new line, which are both trimmed.
    return text if text.isprintable() else cell.hex()
