"""What is known of a log as a whole, whichever of its events one looks at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from splitaudit.log.catalogue import Catalogue
from splitaudit.log.clock import Clock
from splitaudit.log.summaries import Span
from splitaudit.results import InputFile


@dataclass(frozen=True)
class Dataset:
    """`unusable` counts the rows left out, by what they lack; `unusable_rows` are the first."""

    catalogue: Catalogue
    clock: Clock
    span: Span
    files: Sequence[InputFile]
    columns: frozenset[str]
    unusable: dict[str, int]
    unusable_rows: Sequence[int]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def rows_of(self, number: int) -> range:
        """The positions of a file's rows."""
        start = sum(file.rows for file in self.files[:number])
        return range(start, start + self.files[number].rows)

    @property
    def full_log_rows(self) -> range:
        """The positions of the full log given beside a supplied split, whose files come first."""
        return range(sum(file.rows for file in self.files if file.subset == "raw"))

    def locate(self, row: int) -> tuple[str, int]:
        """The file of a position, and the row in it from 1."""
        ends = np.cumsum([file.rows for file in self.files])
        number = int(np.searchsorted(ends, row, side="right"))
        return self.files[number].path, row - self.rows_of(number).start + 1

    @property
    def grain(self) -> int:
        """The ticks in which events are counted over time."""
        if not self.clock.dated:
            return self.span.length // 1000 + 1
        if self.span.length <= self.clock.ticks(2 * 86_400):
            return self.clock.ticks(60)
        # Some zones are a quarter of an hour off the hour.
        return self.clock.ticks(3600 if self.clock.zone == "UTC" else 900)
