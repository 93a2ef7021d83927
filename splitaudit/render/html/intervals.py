"""A chart of estimates with their intervals, each on a row under its label."""

from collections.abc import Sequence
from typing import NamedTuple

from splitaudit.render.html.parts import View, columns

ROW_HEIGHT = 40


class IntervalRow(NamedTuple):
    """An estimate to draw, with the ends of its interval if it has any."""

    label: str
    value: float | None
    low: float | None
    high: float | None
    colour: str
    tip: str


def intervals_view(
    rows: Sequence[IntervalRow], title: str, zero: bool = False, note: str = ""
) -> View:
    """The data of a chart with the spec "intervals". `title` is the axis', and `zero` marks 0."""
    drawn = columns(row._asdict() | {"row": n} for n, row in enumerate(rows))
    data = {"rows": drawn, "titles": {"title": [title]}}
    return View(data, {"count": len(rows), "zero": zero}, note)
