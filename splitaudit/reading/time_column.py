"""One file's column of times, and how it seems to be spelt."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading import dates
from splitaudit.reading.cells import BadCellError, mostly, numbers, tidied
from splitaudit.reading.dates import Spelt, Stamps
from splitaudit.reading.epochs import WORDS, Epochs, SheetDays, Sizes, Steps, are_recent
from splitaudit.reading.options import DataOptions
from splitaudit.reading.spellings import Order, format_of
from splitaudit.reading.tables import FIRST_ROWS, NO_DAY, Table
from splitaudit.reading.ticks import MICRO, NANO

Spelling = Stamps | Spelt | Epochs | Steps | SheetDays

_HOUR = rf"(?i)^({NO_DAY})?\d\d?:\d\d[\d:.,]*( ?[ap]m)?(Z|[+-]\d\d:?\d\d)?$"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True)
class TimeColumn:
    table: Table
    name: str
    options: DataOptions

    def __str__(self) -> str:
        return f"{self.table.name}, column {self.name!r}"

    def batches(self) -> Iterator[pl.Series]:
        """The times that are present, in batches that are not empty."""
        present = (
            tidied(c, self.options.missing).drop_nulls() for c in self.table.cells(self.name)
        )
        return filter(len, present)

    def sample(self) -> pl.Series:
        first = tidied(self.table.first_rows([self.name])[:, 0], self.options.missing).drop_nulls()
        return (first if len(first) else next(self.batches(), first)).head(FIRST_ROWS)

    def spelling(self, order: Order | None) -> Spelling | Sizes | None:
        """None without any time; only the sizes of a counter, which all files decide together."""
        sample = self.sample()
        if sample.is_empty():
            return None
        if sample.dtype in (pl.Date, pl.Datetime):
            return Stamps.of(sample.dtype, self._zone)
        if are_times_of_day(sample):
            raise InputError(
                f"{self} holds times of day, such as {_shown(sample)}. Name the column of dates "
                "too, as in --time 'DATE + TIME'."
            )
        if not (sample.dtype == pl.String or sample.dtype.is_numeric()):
            raise InputError(
                f"{self} holds {sample.dtype}, not dates or numbers. Name another with --time."
            )
        try:
            return self._written(sample, order)
        except BadCellError as bad:
            raise InputError(f"{self}: {_shown(sample, bad.index)} {bad.problem}") from None

    @property
    def _zone(self) -> str:
        return self.options.time_zone or "UTC"

    def _written(self, sample: pl.Series, order: Order | None) -> Spelling | Sizes:
        format = self.options.time_format
        if not (format and dates.fits(sample, format).any()):
            if mostly(numbers(sample).is_not_null()):
                return self._numbers(sample)
            formats = (format_of(" ".join(cell.split()), order) for cell in sample.cast(pl.String))
            format = next(filter(None, formats), format or "%Y-%m-%d")
        fine = sample.dtype == pl.String and dates.nanoseconds(sample) is not None
        return Spelt(format, order, NANO if fine else MICRO, self._zone, not self.options.time_zone)

    def _numbers(self, sample: pl.Series) -> Spelling | Sizes:
        given, format = self.options.time_unit, self.options.time_format
        if given == "excel":
            return SheetDays(self._zone)
        if not given and (compact := compact_format(sample)) and format in (None, compact):
            return Spelt(compact, None, MICRO, self._zone)
        sizes = Sizes.of([sample])
        if given == "counter" or (not given and sizes.unit not in WORDS):
            sizes = Sizes.of(self.batches())
        if format and not given and (sizes.unit not in WORDS or dates.digits_in(format)):
            raise InputError(f"{self}: {_shown(sample)} does not fit data.time_format {format!r}.")
        if (unit := given or sizes.unit) == "counter":
            return sizes
        if unit is None:
            raise InputError(
                f"{self}: numbers such as {_shown(sample)} are no dates in any unit since 1970. "
                "Set data.time_format if they spell dates, or else data.time_unit: counter."
            )
        if sizes.unit in WORDS and unit != sizes.unit:
            raise InputError(
                f"{self}: as {WORDS[unit]}, times such as {_shown(sample)} are absurd dates. "
                f"They look like {WORDS[sizes.unit]}: set data.time_unit: {sizes.unit}."
            )
        return Epochs.of(unit, sample, whole=sample.dtype.is_integer())


def looks_like_times(cells: pl.Series) -> bool:
    """Whether tidied cells are dates in some spelling, or numbers of the size of epochs."""
    cells = cells.drop_nulls().head(100)
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    if mostly(numbers(cells).is_not_null()):
        return mostly(are_recent(numbers(cells))) or compact_format(cells) is not None
    return cells.dtype == pl.String and mostly(
        pl.Series([format_of(cell, "mdy") is not None for cell in cells], dtype=pl.Boolean)
    )


def are_times_of_day(cells: pl.Series) -> bool:
    return cells.dtype == pl.Time or (
        cells.dtype == pl.String and mostly(cells.drop_nulls().str.contains(_HOUR))
    )


def compact_format(sample: pl.Series) -> str | None:
    """Digits such as 20240301. As epochs they would lie in the 1970s or after 2030."""
    sizes = numbers(sample)
    whole = sizes.filter(sizes.is_between(1, 1e15) & (sizes == sizes.floor())).cast(pl.Int64)
    digits = whole.sort().cast(pl.String)
    if digits.is_empty() or not (format := _COMPACT.get(len(digits[len(digits) // 2]))):
        return None
    modern = digits.str.contains("^(19|20)")
    return format if mostly(modern) and mostly(dates.fits(digits, format) & modern) else None


def _shown(sample: pl.Series, index: int = 0) -> str:
    return repr(str(sample[index])[:80])
