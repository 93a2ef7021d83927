"""The separator and the header of delimited text, from one look at its first lines."""

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from splitaudit.errors import InputError
from splitaudit.phrases import counted
from splitaudit.reading.delimited import Delimited, csv_rows, with_one_mark
from splitaudit.reading.heading import ROWS_SEEN, Heading, find_heading
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import TextFile
from splitaudit.reading.tables import Table

# Where two fit equally, the earlier wins: the later also occur inside cells.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")


def delimited_table(file: TextFile, beginning: str, options: DataOptions) -> Table:
    marks = [options.separator] if options.separator else [s for s in SEPARATORS if s in beginning]
    looks = [_Look.at(beginning, separator, options) for separator in marks or [","]]
    look = max(looks, key=lambda look: look.fit)
    heading, titles = look.heading, look.lines_before(look.heading.titles)
    if len(heading.columns) < 2:
        raise InputError(
            f"{file.name} has one column; it begins {beginning.strip()[:60]!r}. A log needs a "
            "user and an item in each row. If it has them, set data.separator or data.format."
        )
    header = tuple(look.rows[heading.titles]) if heading.header else ()
    skipped = look.lines_before(heading.skipped)
    reader = Delimited(file, look.separator, heading.columns, skipped, header=header)
    return Table(
        file.name,
        "recbole" if heading.recbole else "csv",
        heading.columns,
        reader.batches,
        file.lines_about(beginning),
        header=heading.header,
        found={"separator": look.separator, "header": heading.header},
        notes=(f"Skipped {counted(titles, 'line')} above the table.",) if titles else (),
        read_quickly=reader.batches,
    )


@dataclass(frozen=True)
class _Look:
    """The first rows as one separator would divide them."""

    separator: str
    rows: Sequence[Sequence[str]]
    ends: Sequence[int]
    heading: Heading

    @classmethod
    def at(cls, beginning: str, separator: str, options: DataOptions) -> "_Look":
        lines = "\n".join(beginning.split("\n", 4 * ROWS_SEEN)[: 4 * ROWS_SEEN])
        reader = csv_rows(with_one_mark(lines.encode(), separator).decode(), separator)
        rows, ends = [], [0]
        with suppress(csv.Error):
            for row in islice(reader, ROWS_SEEN):
                rows.append(row)
                ends.append(reader.line_num)
        return cls(separator, rows, ends, find_heading(rows, options))

    def lines_before(self, row: int) -> int:
        return self.ends[row]

    @property
    def fit(self) -> tuple[bool, bool, float]:
        """Better where it reveals the usual names, and then where more rows have one width."""
        widths = Counter(len(row) for row in self.rows if row)
        even = widths[len(self.heading.columns)] / max(widths.total(), 1)
        even *= len(self.heading.columns) > 1
        named = self.heading.recognised and (self.separator != " " or even > 0.5)
        return named, even > 0.5 and self.separator != " ", even
