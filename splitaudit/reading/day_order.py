"""Whether 01/02/2024 has the day or the month first."""

from collections.abc import Sequence

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading import dates
from splitaudit.reading.spellings import ORDERS, Order, format_of
from splitaudit.reading.time_column import TimeColumn

_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_DOUBTFUL = r"^([A-Za-z]+,? )?\d\d?[-/. ]+\d\d?[-/., ]+\d\d"


def day_order(columns: Sequence[TimeColumn]) -> Order | None:
    """Reads on, through all files, until the dates leave one order. None if no date cares."""
    evidence = _Evidence()
    doubtful = [column for column in columns if evidence.weigh(_unsettled(column))]
    batches = (batch for column in doubtful for batch in column.batches())
    while doubtful and len(evidence.orders) > 1:
        if (batch := next(batches, None)) is None:
            raise InputError(f"{doubtful[0]}: {evidence.doubt}")
        evidence.weigh(batch)
    if doubtful and not evidence.orders:
        raise InputError(
            f"{doubtful[0]}: {evidence.against['mdy']!r} cannot have the month first, and "
            f"{evidence.against['dmy']!r} cannot have the day first. Spell all dates one way, "
            "and name it in data.time_format."
        )
    return evidence.orders[0] if doubtful else None


def _unsettled(column: TimeColumn) -> pl.Series:
    sample, format = column.sample(), column.options.time_format
    if sample.dtype != pl.String:
        return pl.Series(dtype=pl.String)
    return sample.filter(~dates.fits(sample, format)) if format else sample


class _Evidence:
    def __init__(self) -> None:
        self.against: dict[Order, str] = {}
        self._example = ""

    @property
    def orders(self) -> list[Order]:
        return [order for order in ORDERS if order not in self.against]

    @property
    def doubt(self) -> str:
        example, orders = " ".join(self._example.split()), self.orders
        flags = (f"--set 'data.time_format={format_of(example, o)}' ({_WORDS[o]})" for o in orders)
        ways = " or ".join(_WORDS[order] for order in orders)
        return (
            f"every date, such as {example!r}, can be read {ways}. "
            f"Say which with {' or '.join(flags)}."
        )

    def weigh(self, text: pl.Series) -> bool:
        """Rules out the orders that some date does not fit. False if none is a date that cares."""
        doubtful = text.filter(text.str.contains(_DOUBTFUL)).unique(maintain_order=True)
        if doubtful.is_empty():
            return False
        fits = {order: dates.in_any_spelling(doubtful, order).is_not_null() for order in ORDERS}
        real = fits["dmy"] | fits["mdy"] | fits["ymd"]
        for order in self.orders:
            if len(misfits := doubtful.filter(real & ~fits[order])):
                self.against[order] = misfits[0]
        self._example = self._example or next(iter(doubtful.filter(real)), "")
        return real.any()
