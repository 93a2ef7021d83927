"""What a page is made of: sections of text, tables and charts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from splitaudit.phrases import fixed, grouped
from splitaudit.results import Status, Subset
from splitaudit.structs import struct

if TYPE_CHECKING:
    from splitaudit.evaluation.estimates import Estimate

SUBSETS: dict[Subset, str] = {
    "raw": "Raw",
    "prepared": "Prepared",
    "train": "Train",
    "validation_train": "Train for the validation",
    "validation_input": "Validation input",
    "validation_target": "Validation targets",
    "test_input": "Test input",
    "test_target": "Test targets",
}
Columns = Mapping[str, Sequence[Any]]


class View(NamedTuple):
    """What a chart draws: its named datasets, and the values of its params.

    When the reader chooses a view with a `headline`, the page's own becomes that: a status, the
    first words and the rest.
    """

    data: Mapping[str, Columns] = {}
    params: Mapping[str, Any] = {}
    note: str = ""
    headline: tuple[Status, str, str] | None = None


class Key(NamedTuple):
    """One entry in a chart's legend."""

    label: str
    colour: str
    symbol: str = "■"


@struct
class Chart:
    """A chart with its title, note and legend.

    `spec` names one in `specs.py`, or is a single or layered Altair chart's `to_dict()`.

    With several `views`, the reader chooses one by name under the label `choice`, starting from
    `chosen`. `zoom` is the widest range of a spec whose x axis follows the param `span`.
    `axes` has the titles that a saved picture gives the x and the y axis, if the spec draws none.
    """

    id: str
    title: str
    spec: str | Mapping[str, Any]
    views: Mapping[str, View] = field(default_factory=lambda: {"": View()})
    note: str = ""
    key: Sequence[Key] = ()
    height: int = 150
    width: Literal["full", "half", "third"] = "half"
    choice: str = "Show"
    chosen: str | None = None
    zoom: tuple[float, float] | None = None
    axes: tuple[str, str] = ("", "")

    @property
    def drawing(self) -> dict[str, Any]:
        """The JSON from which the page's script draws the chart."""
        views = {name: view._asdict() for name, view in self.views.items()}
        look = {"height": self.height, "zoom": self.zoom, "axes": self.axes}
        return {"spec": self.spec, "views": views} | look


class Cell(NamedTuple):
    """A table's cell, with `note` in small print below its text.

    `value` is the exact figure, for CSV. `status` adds a badge, `tone` colours the text, and
    `aside` mutes it. `bar` is a share to draw in `colour`, which is otherwise a swatch.
    `figures` has by name what the note or the bold type says, for columns of their own in CSV.
    """

    text: str
    value: float | None = None
    note: str = ""
    status: Status | None = None
    colour: str = ""
    link: str = ""
    anchor: str = ""
    bar: float | None = None
    strong: bool = False
    aside: bool = False
    tone: Status | None = None
    figures: Mapping[str, float | bool | None] = {}


Row = Sequence[str | Cell]


class Table(NamedTuple):
    """A table in which the first cell of a row heads it.

    Columns are aligned as figures, but for those numbered in `words`. A `folded` table shows only
    its title until it is opened.
    """

    id: str
    title: str
    head: Row
    rows: Sequence[Row]
    note: str = ""
    words: Sequence[int] = (0,)
    folded: bool = False


Block = Chart | Table | str | None


class Section(NamedTuple):
    """A titled part of a page, with a link in the navigation.

    Text among the `blocks` is a paragraph, with backticks around code. None is left out.
    """

    id: str
    title: str
    blocks: Sequence[Block]


def anchor(name: str) -> str:
    """A name from the data, such as a column's, as an id on the page. No two names share one."""
    return re.sub(r"[^A-Za-z0-9-]", lambda other: f"_{ord(other[0]):x}_", name)


def colour(name: str) -> str:
    """A colour of the style sheet, such as a subset's or a status's. It follows dark mode."""
    return f"var(--{name})"


def series_colour(index: int) -> str:
    """The n-th colour for things that are not subsets, such as models or compared splits."""
    return colour(f"series{index % 8}")


def columns(rows: Iterable[Mapping[str, Any]]) -> Columns:
    """Rows with the same keys as a list for each key, which takes less room in a page."""
    rows = list(rows)
    return {name: [row[name] for row in rows] for name in rows[0]} if rows else {}


def count_cell(count: int | None, note: str = "") -> Cell:
    return Cell(grouped(count), count, note)


def decimal_cell(value: float | None, decimals: int = 4, strong: bool = False) -> Cell:
    """A cell for a score or a correlation, with fixed decimals."""
    return Cell(fixed(value, decimals), value, strong=strong)


def estimate_cell(
    estimate: "Estimate[Any] | None", decimals: int = 4, strong: bool = False, to: str = " to "
) -> Cell:
    """An estimate with its interval in small print, or a dash if it is undefined."""
    if estimate is None or estimate.value is None:
        return Cell("–")
    interval = fixed(estimate.low, decimals) + to + fixed(estimate.high, decimals)
    ends = {"low": estimate.low, "high": estimate.high}
    return decimal_cell(estimate.value, decimals, strong)._replace(note=interval, figures=ends)


def sentences(*parts: str) -> str:
    """The sentences that are not empty, joined by spaces."""
    return " ".join(filter(None, parts))
