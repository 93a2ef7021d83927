"""Adapters for text that is not one event a line: Netflix blocks, lists of items, matrices."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.formats.delimited import Delimited
from splitaudit.reading.options import DataOptions
from splitaudit.reading.padding import exploded
from splitaudit.reading.streams import DataFile, TextFile
from splitaudit.reading.tables import RawTable, Reader, words_of

LIST_FORMATS = ("adjacency", "sessions", "counted")
_ID = r"\w*\d[\w-]*"
_USER_AND_COLON = r"^[ \t]*([^\s:,;]+)[ \t]*:"
_LINES_SEEN = 5000
_LAST_BYTES = 1 << 16
_NETFLIX_COLUMNS = ("user_id", "rating", "date")


def is_netflix(file: DataFile, options: DataOptions) -> bool:
    """Whether the first line is a movie's number and a colon."""
    return bool(re.match(r"\s*\d+:\s*(\n|$)", file.beginning)) and not _has_colons(file)


def netflix_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens the Netflix Prize's blocks: a line `N:` for a movie, then its user,rating,date rows."""
    columns = ("user_id", "movie_id", "rating", "date")
    return RawTable(
        file.name, "netflix", columns, partial(_netflix_rows, file.text), file.estimated_lines
    )


def _netflix_rows(file: TextFile, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yields the ratings, each with the movie of the last line `N:` above it."""
    movie = None
    for rows in Delimited(file, ",", _NETFLIX_COLUMNS, short_rows=True).batches(_NETFLIX_COLUMNS):
        first = pl.col("user_id").str.strip_chars()
        heads = (first.str.ends_with(":") & pl.col("rating").is_null()).fill_null(False)
        movies = pl.when(heads).then(first.str.strip_suffix(":")).forward_fill()
        rows = rows.with_columns(movie_id=movies.fill_null(pl.lit(movie, pl.String)))
        movie = rows["movie_id"][-1] if rows.height else movie
        rows = rows.filter(~heads)
        if (stray := rows.filter(pl.col("movie_id").is_null() | pl.col("date").is_null())).height:
            raise InputError(
                f"{file.name}: the line that begins {stray['user_id'][0]!r} is not "
                "user,rating,date below a line such as '1:'. Mend it, or copy the file again."
            )
        yield rows.select(columns)


def is_adjacency(file: DataFile, options: DataOptions) -> bool:
    """Whether the lines are lists of ids, each after its user. Other lists of ids are refused.

    A user has one line, or several in a row, so first cells that recur all over are no users.
    """
    if options.user is not None:
        return False
    if _has_colons(file):
        return True
    if not (lines := _uneven_lists(file)):
        return False
    if _first_cells_recur(lines):
        raise InputError(
            f"The lines of {file.name} are lists of ids, but the same ids begin many of them, so "
            "these may be users or items. Set data.format: adjacency if each line begins with its "
            "user, or sessions if it is one session with no id."
        )
    return True


def is_sessions(file: DataFile, options: DataOptions) -> bool:
    """Whether the lines are lists of items alone.

    The evidence is that a first cell comes again in its own line, as a revisited item does, far
    more often than in a distant line, which is all that a user's id would do.
    """
    lines = [] if options.user is not None or _has_colons(file) else _uneven_lists(file)
    distant = [*lines[len(lines) // 2 :], *lines[: len(lines) // 2]]
    own, chance = (
        sum(line[0] in other[1:] for line, other in zip(lines, others, strict=True))
        for others in (lines, distant)
    )
    return own > 5 * chance + 10 + len(lines) / 50 and _first_cells_recur(lines)


def is_counted(file: DataFile, options: DataOptions) -> bool:
    """Whether each line begins with the number of its items, in a file that is named for users.

    Only the name tells CiteULike's users.dat from items.dat, which has a line for each item.
    """
    words = words_of(file.path.name)
    named = "users" in words and "items" not in words and options.user is None
    return named and _count_their_cells([line.split() for line in _first_lines(file)], 0)


def counted_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens lines that each hold a count and as many items, of the user with the line's number."""
    line = "a count and then the items of one user, who is numbered by the line from 0"
    return _list_table(file, "counted", "user_id", partial(_counted_rows, file.text), line)


def adjacency_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens lines that each hold a user, perhaps a colon, and their items, as LightGCN's do."""
    read = partial(_adjacency_rows, file.text, _has_colons(file))
    return _list_table(file, "adjacency", "user_id", read, "a user and then their items")


def sessions_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens lines that each hold the items of one session, which is named by its file and line."""
    read = partial(_session_rows, file.text)
    return _list_table(file, "sessions", "session_id", read, "the items of a session of its own")


def _list_table(file: DataFile, format: str, user: str, read: Reader, line: str) -> RawTable:
    cells = len(file.beginning.replace(",", " ").split())
    rows = file.estimated_lines * cells // (file.beginning.count("\n") + 1)
    notes = (f"Each line is {line}.",)
    return RawTable(file.name, format, (user, "item_id"), read, rows, notes=notes)


def _first_lines(file: DataFile) -> list[str]:
    lines = file.beginning.split("\n", _LINES_SEEN)[:_LINES_SEEN]
    return [line.strip() for line in lines if line.strip()]


def _has_colons(file: DataFile) -> bool:
    """Whether the lines are `user:item item`. With commas, 12:30,7,8 may be a table's row."""
    if ":" not in file.beginning[:200]:
        return False
    lines = _first_lines(file)
    if not all(re.fullmatch(rf"{_USER_AND_COLON}[\w\s,-]*", line) for line in lines):
        return False
    commas = {line.count(",") for line in lines}
    return (commas == {0} or len(commas) > 2) and not all(line[-1] == ":" for line in lines)


def _uneven_lists(file: DataFile) -> list[list[str]]:
    """The first lines' cells, if they are ids and vary more in number than those of a table.

    Lines that count their own cells are refused, as CiteULike's users and items look alike.
    """
    listed = re.compile(
        rf"(?>{_ID})(?:(?:\t|,| +)(?>{_ID})(?:( +|\t|, ?)(?>{_ID})(?:\1(?>{_ID}))*+)?)?"
    )
    text = file.beginning
    if not re.fullmatch(r"[0-9 \r\n]+", text) and not all(
        map(listed.fullmatch, _first_lines(file))
    ):
        return []
    lines = [line.replace(",", " ").split() for line in _first_lines(file)]
    widths = set(map(len, lines))
    if len(widths) <= 2 or max(widths) <= 4:  # The lists may be sorted by length.
        widths |= _last_widths(file)
    if len(widths) <= 2 or max(widths) <= 4:
        return []
    if _count_their_cells(lines, 0):
        raise InputError(
            f"Each line of {file.name} begins with a count of the cells after it, so nothing says "
            "whose they are. If each line is a user's items, set data.format: counted. If it is an "
            "item's users, name the file that has a line for each user."
        )
    if _count_their_cells(lines, 1):
        raise InputError(
            f"Each line of {file.name} has in second place a count of the cells after it. "
            "Save it as a user and then their items on each line."
        )
    return lines


def _last_widths(file: DataFile) -> set[int]:
    """The numbers of cells in the last lines of a file, if those are integers between spaces."""
    with file.path.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
        whole_lines = stream.read().partition(b"\n")[2]
    if not re.fullmatch(rb"[0-9 \r\n]+", whole_lines):
        return set()
    return {len(line.split()) for line in whole_lines.splitlines()} - {0}


def _count_their_cells(lines: Sequence[list[str]], place: int) -> bool:
    """Whether each line has at this place the number of the cells after it."""
    return all(line[place:][:1] == [str(len(line) - place - 1)] for line in lines)


def _first_cells_recur(lines: Sequence[Sequence[str]]) -> bool:
    """Whether more than a stray line begins as an earlier one did, other than the one above."""
    firsts = [first for first, _ in groupby(line[0] for line in lines)]
    return len(firsts) - len(set(firsts)) > len(lines) / 100


def _adjacency_rows(file: TextFile, colons: bool, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    cells = pl.col("cells").list
    for lines in _split_lines(file, colons):
        users = lines.filter(cells.len() > 1).select(user_id=cells.first(), item_id=cells.slice(1))
        yield exploded(users, "item_id").select(columns)


def _counted_rows(file: TextFile, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    cells = pl.col("cells").list
    for lines in _split_lines(file):
        if (odd := lines.filter(cells.first() != (cells.len() - 1).cast(pl.String))).height:
            raise InputError(
                f"{file.name}, row {odd['line'][0] + 1:,}: the first cell is not the number of "
                "items after it. Mend it, or copy the file again."
            )
        users = lines.filter(cells.len() > 1).select(user_id="line", item_id=cells.slice(1))
        yield exploded(users, "item_id").select(columns)


def _session_rows(file: TextFile, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    session = pl.lit(f"{file.name}:") + (pl.col("line") + 1).cast(pl.String)
    for lines in _split_lines(file):
        yield exploded(lines.select(session_id=session, item_id="cells"), "item_id").select(columns)


def matrix_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens a dense matrix of ratings, with a line for each user and a column for each item."""
    rated = sum(bool(cell.strip("0.")) for cell in file.beginning.replace(",", " ").split())
    rows = file.estimated_lines * rated // (file.beginning.count("\n") + 1)
    note = "Lines are users and columns are items, both numbered from 0; 0 is no rating."
    columns = ("user_id", "item_id", "rating")
    return RawTable(
        file.name, "matrix", columns, partial(_matrix_rows, file.text), rows, notes=(note,)
    )


def _matrix_rows(file: TextFile, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yields a row for each cell that is not 0."""
    width = None
    for lines in _split_lines(file):
        widths = lines["cells"].list.len()
        width = width or next(iter(widths), None)
        if width and (uneven := lines.filter(widths != width)).height:
            raise InputError(
                f"{file.name}, row {uneven['line'][0] + 1:,}: there are "
                f"{len(uneven['cells'][0]):,} cells, but {width:,} in the first row. "
                "A matrix needs a cell for every item."
            )
        cells = exploded(lines.select(user_id="line", rating="cells"), "rating")
        cells = cells.with_columns(item_id=pl.int_range(pl.len()) % (width or 1))
        rated = pl.col("rating").cast(pl.Float64, strict=False).ne_missing(0)
        yield cells.filter(rated).select(columns)


def _split_lines(file: TextFile, colons: bool = False) -> Iterator[pl.DataFrame]:
    """The cells of each line that has any, beside the number of the line among those, from 0.

    With `colons`, a colon follows each line's first cell.
    """
    before = 0
    for block in file.blocks():
        text = pl.Series("cells", file.decode(block).split("\n"))
        if colons:
            fits = text.str.contains(rf"{_USER_AND_COLON}[^:]*$|^\s*$")
            if not fits.all():
                raise InputError(
                    f"{file.name}: the line {text.filter(~fits)[0][:40]!r} is not a user, a colon "
                    "and items, as the first lines are. Mend it, or copy the file again."
                )
            text = text.str.replace(":", " ", literal=True)
        lines = text.str.extract_all(r"[^\s,;]+").to_frame()
        lines = lines.filter(pl.col("cells").list.len() > 0).with_row_index("line", before)
        before += lines.height
        yield lines
