"""Adapters for text that is not one event a line: Netflix blocks, adjacency lists and matrices."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.formats.delimited import Delimited
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import DataFile, TextFile
from splitaudit.reading.tables import RawTable

_NETFLIX_COLUMNS = ("user_id", "rating", "date")


def is_netflix(file: DataFile, options: DataOptions) -> bool:
    """Whether the first line is a movie's number and a colon."""
    return bool(re.match(r"\s*\d+:\s*(\n|$)", file.beginning))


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
    """Whether the lines are integers, and vary more in length than a table with empty cells."""
    if options.user is not None or not re.fullmatch(r"[0-9 \r\n]+", file.beginning):
        return False
    widths = {len(line.split()) for line in file.beginning.splitlines()} - {0}
    return len(widths) > 2 and max(widths) > 4


def adjacency_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens lines that each hold a user and then their items, as LightGCN's do."""
    rows = file.estimated_lines * len(file.beginning.split()) // (file.beginning.count("\n") + 1)
    note = "Each line is a user and then their items."
    read = partial(_adjacency_rows, file.text)
    return RawTable(file.name, "adjacency", ("user_id", "item_id"), read, rows, notes=(note,))


def _adjacency_rows(file: TextFile, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    cells = pl.col("cells").list
    for lines in _split_lines(file):
        users = lines.filter(cells.len() > 1).select(user_id=cells.first(), item_id=cells.slice(1))
        yield users.explode("item_id").select(columns)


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
        cells = lines.select(user_id="line", rating="cells").explode("rating")
        cells = cells.with_columns(item_id=pl.int_range(pl.len()) % (width or 1))
        rated = pl.col("rating").cast(pl.Float64, strict=False).ne_missing(0)
        yield cells.filter(rated).select(columns)


def _split_lines(file: TextFile) -> Iterator[pl.DataFrame]:
    """The cells of each line that has any, beside the number of the line among those, from 0."""
    before = 0
    for block in file.blocks():
        lines = pl.DataFrame({"cells": file.decode(block).split("\n")})
        lines = lines.select(pl.col("cells").str.extract_all(r"[^\s,;]+"))
        lines = lines.filter(pl.col("cells").list.len() > 0).with_row_index("line", before)
        before += lines.height
        yield lines
