"""What a page is made of: sections of text, tables and charts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from splitaudit.results import Status, Subset

Columns = Mapping[str, Sequence[Any]]

SUBSETS: dict[Subset, str] = {
    "raw": "Raw",
    "prepared": "Prepared",
    "train": "Train",
    "validation_input": "Validation input",
    "validation_target": "Validation targets",
    "test_input": "Test input",
    "test_target": "Test targets",
}


def colour(name: str) -> str:
    """A colour of the style sheet, such as a subset's or a status's. It follows dark mode."""
    return f"var(--{name})"


def series_colour(index: int) -> str:
    """For things that are not subsets, such as models or compared splits."""
    return colour(f"series{index % 8}")


def columns(rows: Iterable[Mapping[str, Any]]) -> Columns:
    """Rows with the same keys, in the form in which a page holds them."""
    rows = list(rows)
    return {name: [row[name] for row in rows] for name in rows[0]} if rows else {}


class View(NamedTuple):
    """What a chart draws: its named datasets, and the values of its params."""

    data: Mapping[str, Columns] = {}
    params: Mapping[str, Any] = {}
    note: str = ""


class Key(NamedTuple):
    label: str
    colour: str
    symbol: str = "■"


@dataclass(frozen=True)
class Chart:
    """`spec` names one in `specs.py`, or is a single or layered Altair chart's `to_dict()`.

    With several `views`, the reader chooses one by name under the label `choice`, starting from
    `chosen`. `zoom` is the widest range of a spec whose x axis follows the param `span`.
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

    @property
    def drawing(self) -> dict[str, Any]:
        """What the page's script needs."""
        views = {name: view._asdict() for name, view in self.views.items()}
        return {"spec": self.spec, "views": views, "height": self.height, "zoom": self.zoom}


class Cell(NamedTuple):
    """`value` is the exact figure, for CSV. `bar` is a share to draw, `tone` colours the text."""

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


def count_cell(count: int, note: str = "") -> Cell:
    return Cell(f"{count:,}", count, note)


def sentences(*parts: str) -> str:
    """A note, of those sentences that apply."""
    return " ".join(filter(None, parts))


Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    """The first cell of a row heads it. Columns are aligned as figures, but for `words`."""

    id: str
    title: str
    head: Row
    rows: Sequence[Row]
    note: str = ""
    words: Sequence[int] = (0,)
    folded: bool = False


Block = Chart | Table | str | None


@dataclass(frozen=True)
class Section:
    """Text among the `blocks` is a paragraph, with backticks around code. None is left out."""

    id: str
    title: str
    blocks: Sequence[Block]
