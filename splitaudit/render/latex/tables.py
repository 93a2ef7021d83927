"""booktabs tables that fit the page, and the file around them.

Without graphicx nothing can be scaled, so a wide table continues in blocks of columns.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from splitaudit.about import __version__
from splitaudit.render.latex.escaping import escape

# In points: the page of the article class, one of two columns, and the space beside a cell.
_PAGE, _COLUMN, _PADDING = 345, 235, 4
_WIDEST_NAME, _MOST_LINES = 100, 38
_WIDTHS = {
    "fijlrst": 3.3,
    " .,:;'!|": 2.9,
    "()[]-_": 3.6,
    "0123456789acegovxyz": 4.7,
    "bdhknpqu": 5.2,
}
_WIDTH = {sign: width for signs, width in _WIDTHS.items() for sign in signs}


class TableEntry(NamedTuple):
    """A cell as plain text. A `mark` is LaTeX for a superscript, and a `spread` follows ±."""

    text: str
    bold: bool = False
    mark: str = ""
    spread: str = ""


Row = Sequence[str | TableEntry]


def table(label: str, caption: str, head: Sequence[str], groups: Iterable[Sequence[Row]]) -> str:
    """A float, or several if need be, with a rule between groups of rows.

    All is plain text. The first column names the rows, and a line break in the head stacks it.
    """
    rows = [
        _Line(number, [TableEntry(cell) if isinstance(cell, str) else cell for cell in row])
        for number, group in enumerate(groups)
        for row in group
    ]
    names, *columns = (
        _TableColumn(name, [row.cells[n] for row in rows]) for n, name in enumerate(head)
    )
    blocks = _blocks(names, columns)
    lines_of_names = [1 + int(_width(name.text) / (0.9 * _WIDEST_NAME)) for name in names.cells]
    most = max(1, _MOST_LINES // max(lines_of_names))
    tabulars = [
        _tabular(names, block, [row.group for row in rows], range(len(rows))[first : first + most])
        for first in range(0, len(rows), most)
        for block in blocks
    ]
    together = max(1, _MOST_LINES // (sum(lines_of_names) + 3))
    star = "*" * (names.name_width + sum(column.width for column in blocks[0]) > _COLUMN)
    key = "-".join(["tab:splitaudit", *re.findall(r"[a-z0-9]+", label.lower())])
    floats = []
    for first in range(0, len(tabulars), together):
        opening = _wrapped(rf"\caption{{{escape(caption)}}}") + f"\n\\label{{{key}}}"
        lines = [
            rf"\begin{{table{star}}}[tp]",
            r"\centering",
            r"\addtocounter{table}{-1}\caption{(continued)}" if first else opening,
            rf"\smallskip\small\setlength{{\tabcolsep}}{{{_PADDING}pt}}",
            "\n\\par\\medskip\n".join(tabulars[first : first + together]),
            rf"\end{{table{star}}}",
        ]
        floats.append("\n".join(lines))
    return "\n\n".join(floats)


def paragraph(title: str, text: str) -> str:
    return _wrapped(rf"\paragraph{{{escape(title)}.}} {escape(text)}")


def document(parts: Iterable[str]) -> str:
    r"""The text of a file to paste from, or to `\input`."""
    comment = rf"% Written by splitaudit {__version__}. It needs \usepackage{{booktabs}}."
    return "\n\n".join([comment, *filter(None, parts)]) + "\n"


class _Line(NamedTuple):
    group: int
    cells: list[TableEntry]


class _TableColumn(NamedTuple):
    head: str
    cells: list[TableEntry]

    @property
    def width(self) -> float:
        """About how many points it takes, with its padding."""
        own = max(_width(cell.text) * (1.16 if cell.bold else 1) for cell in self.cells)
        own += 5 * any(cell.mark for cell in self.cells)
        own += max((10 + 0.87 * _width(c.spread) for c in self.cells if c.spread), default=0)
        return max(own, *map(_width, self.head.split("\n"))) + 2 * _PADDING

    @property
    def name_width(self) -> float:
        """Its width as the first column, where long names wrap."""
        return min(self.width, _WIDEST_NAME + 2 * _PADDING)


def _width(text: str) -> float:
    """About how many points the text takes in small type. It errs on the wide side."""
    letters = sum(_WIDTH.get(sign, 48 if "U+" in escape(sign) else 7.8) for sign in text)
    return letters + 7 * text.startswith(" ")


def _blocks(names: _TableColumn, rest: list[_TableColumn]) -> list[list[_TableColumn]]:
    """The columns after the first, in the fewest blocks of even size that each fit the page."""
    for count in range(1, len(rest) + 1):
        size = -(-len(rest) // count)
        blocks = [rest[first : first + size] for first in range(0, len(rest), size)]
        if all(names.name_width + sum(c.width for c in block) <= _PAGE for block in blocks):
            break
    return blocks


def _tabular(names: _TableColumn, block: list[_TableColumn], groups: list[int], rows: range) -> str:
    """Some rows of some columns. `groups` has the number of each row's group."""
    wraps = names.width > names.name_width
    first = f"p{{{names.name_width - 2 * _PADDING:.0f}pt}}" if wraps else "l"
    lines = [rf"\begin{{tabular}}{{{first}{'r' * len(block)}}}", r"\toprule"]
    lines.append(_line(_stacked(column.head) for column in (names, *block)))
    for row in rows:
        if row == rows[0] or groups[row] != groups[row - 1]:
            lines.append(r"\midrule")
        cells = (_cell(column.cells[row], column) for column in block)
        lines.append(_line([_name(names.cells[row].text, wraps), *cells]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _name(text: str, wraps: bool) -> str:
    """A row's name. Leading spaces indent it."""
    name = r"\quad " * text.startswith(" ") + escape(text.strip())
    return rf"\raggedright {name}" if wraps else name


def _stacked(head: str) -> str:
    lines = r"\\".join(map(escape, head.split("\n")))
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{lines}\end{{tabular}}" if "\n" in head else lines


def _cell(cell: TableEntry, column: _TableColumn) -> str:
    """The cell, padded to the column's spreads and marks, so that its digits stay in line."""
    text = rf"\textbf{{{escape(cell.text)}}}" if cell.bold else escape(cell.text)
    if any(other.mark for other in column.cells):
        text += rf"\rlap{{$^{{{cell.mark}}}$}}" * bool(cell.mark) + r"\enspace"
    if widest := max((other.spread for other in column.cells), key=len):
        spread = rf"\scriptsize\,$\pm$\,{escape(cell.spread or widest)}"
        text += f"{{{spread}}}" if cell.spread else rf"\hphantom{{{spread}}}"
    return text


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
