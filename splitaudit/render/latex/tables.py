"""booktabs tables that fit the page, and the file around them.

Without graphicx nothing can be scaled, so a wide table continues in blocks of columns.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from splitaudit.about import __version__
from splitaudit.render.latex.escaping import escape

# Widths in points: of a page of the article class, of one of two columns, and of a small digit.
_PAGE, _COLUMN, _CHARACTER, _PADDING = 345, 235, 4.8, 4
_LONGEST_NAME, _MOST_LINES = 28, 36


class Entry(NamedTuple):
    """A cell as plain text. A `mark` is LaTeX for a superscript, and a `spread` follows ±."""

    text: str
    bold: bool = False
    mark: str = ""
    spread: str = ""


Row = Sequence[str | Entry]


def table(label: str, caption: str, head: Sequence[str], groups: Iterable[Sequence[Row]]) -> str:
    """A float, or several if need be, with a rule between groups of rows.

    All is plain text. The first column names the rows, and a line break in the head stacks it.
    """
    rows = [
        _Line(number, [Entry(cell) if isinstance(cell, str) else cell for cell in row])
        for number, group in enumerate(groups)
        for row in group
    ]
    names, *columns = (_Column(name, [row.cells[n] for row in rows]) for n, name in enumerate(head))
    blocks = _blocks(names, columns)
    height = 1 + int(names.characters / _LONGEST_NAME)
    most = max(1, _MOST_LINES // height)
    tabulars = [
        _tabular(names, block, [row.group for row in rows], range(len(rows))[first : first + most])
        for first in range(0, len(rows), most)
        for block in blocks
    ]
    together = max(1, _MOST_LINES // (len(rows) * height + 3))
    star = "*" * (names.name_width + sum(column.width for column in blocks[0]) > _COLUMN)
    key = "-".join(["tab:splitaudit", *re.findall(r"[a-z0-9]+", label.lower())])
    floats = []
    for first in range(0, len(tabulars), together):
        title = rf"Table~\ref{{{key}}}, continued." if first else escape(caption)
        lines = [
            rf"\begin{{table{star}}}[tp]",
            r"\centering",
            _wrapped(rf"\caption{{{title}}}"),
            *([] if first else [rf"\label{{{key}}}"]),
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
    cells: list[Entry]


class _Column(NamedTuple):
    head: str
    cells: list[Entry]

    @property
    def characters(self) -> float:
        own = (
            _length(cell.text) * (1 + cell.bold / 7)
            + 0.8 * (len(cell.spread) + 2 * bool(cell.spread))
            for cell in self.cells
        )
        marked = any(cell.mark for cell in self.cells)
        heads = (_length(line) for line in self.head.split("\n"))
        return max(*heads, max(own, default=0) + marked)

    @property
    def width(self) -> float:
        return self.characters * _CHARACTER + 2 * _PADDING

    @property
    def name_width(self) -> float:
        """Its width as the first column, where long names wrap."""
        return min(self.width, _LONGEST_NAME * _CHARACTER + 2 * _PADDING)


def _length(text: str) -> float:
    """About how many digits are as wide as the text."""
    return sum(
        1.5 if sign.isupper() or sign in "@%mw" else 9 if "U+" in escape(sign) else 1
        for sign in text
    )


def _blocks(names: _Column, rest: list[_Column]) -> list[list[_Column]]:
    """The columns after the first, in the fewest blocks of even size that each fit the page."""
    for count in range(1, len(rest) + 1):
        size = -(-len(rest) // count)
        blocks = [rest[first : first + size] for first in range(0, len(rest), size)]
        if all(names.name_width + sum(c.width for c in block) <= _PAGE for block in blocks):
            break
    return blocks


def _tabular(names: _Column, block: list[_Column], groups: list[int], rows: range) -> str:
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


def _cell(cell: Entry, column: _Column) -> str:
    """The cell, padded to the column's spreads and marks, so that its digits stay in line."""
    text = rf"\textbf{{{escape(cell.text)}}}" if cell.bold else escape(cell.text)
    if widest := max((other.spread for other in column.cells), key=len):
        spread = rf"\scriptsize\,$\pm$\,{escape(cell.spread or widest)}"
        text += f"{{{spread}}}" if cell.spread else rf"\hphantom{{{spread}}}"
    if any(other.mark for other in column.cells):
        text += rf"\rlap{{$^{{{cell.mark}}}$}}" * bool(cell.mark) + r"\enspace"
    return text


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
