"""The adapter for workbooks. A sheet holds about a million rows at most, so it is read whole."""

import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from splitaudit.errors import ChoiceError, InputError, did_you_mean
from splitaudit.phrases import counted
from splitaudit.reading.formats.dialect import ROWS_SEEN, find_heading
from splitaudit.reading.options import DataOptions
from splitaudit.reading.streams import DAMAGE, DataFile
from splitaudit.reading.tables import RawTable, frame_table

MAX_UNPACKED_BYTES = 1 << 30


def is_workbook(file: DataFile) -> bool:
    """Whether the file is an old Excel workbook, or a zip with the parts of .xlsx or .ods."""
    if file.magic.startswith(b"PK\3\4"):
        with suppress(*DAMAGE), zipfile.ZipFile(file.path) as archive:
            return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))
    return file.magic.startswith(b"\xd0\xcf\x11\xe0")


def sheet_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens the sheet that `data.sheet` names, or the only one that could be the log."""
    path, name = file.path, file.name
    sheets = {title: cells for title, cells in _load(path, name, options).items() if cells.height}
    first_rows = {title: cells.head(ROWS_SEEN).fill_null("") for title, cells in sheets.items()}
    headings = {title: find_heading(cells.rows(), options) for title, cells in first_rows.items()}
    titles = [title for title in sheets if headings[title].recognised] or list(sheets)
    if not titles:
        raise InputError(f"{name} is empty. Give a sheet with one event a row.")
    if len(titles) > 1:
        raise ChoiceError(
            f"{name} has {len(titles)} sheets that could be the log. Say which:",
            [["--set", f"data.sheet={title}"] for title in titles],
        )
    title, heading = titles[0], headings[titles[0]]
    rows = sheets[title].slice(heading.skipped)[:, : len(heading.columns)]
    rows = rows.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
    rows = pl.DataFrame(dict(zip(heading.columns, map(_mend_decimals, rows), strict=True)))
    above = f", below {counted(heading.titles, 'row')} of titles" if heading.titles else ""
    return replace(
        frame_table(name, rows.lazy(), "xlsx"),
        header=heading.header,
        found={"sheet": title, "header": heading.header},
        notes=(f"The log is on the sheet {title!r}{above}.",),
    )


def _load(path: Path, name: str, options: DataOptions) -> dict[str, pl.DataFrame]:
    """The sheets by title, with every cell as text, since a column may mix numbers and words."""
    import fastexcel

    try:
        _refuse_huge(path, name)
        book = fastexcel.read_excel(path)
        titles = _matching_titles(book.sheet_names, name, options.sheet)
        return {title: _text(book, title) for title in titles}
    except (fastexcel.FastExcelError, *DAMAGE) as error:
        raise InputError(
            f"{name} cannot be read as a workbook: it is damaged, cut short or locked by a "
            "password. Save it again as .xlsx or CSV."
        ) from error


def _refuse_huge(path: Path, name: str) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB. "
                    "Save the log as CSV or Parquet."
                )


def _matching_titles(titles: list[str], name: str, sheet: int | str | None) -> list[str]:
    """The titles that match a sheet's name or number; all of them if none is given."""
    if sheet is None:
        return titles
    if alike := [title for title in titles if title.casefold() == str(sheet).casefold()]:
        return alike
    if isinstance(sheet, int) and sheet <= len(titles):
        return [titles[sheet - 1]]
    raise InputError(f"{name} has no sheet {sheet!r}. {did_you_mean(str(sheet), titles)}")


def _mend_decimals(cells: pl.Series) -> pl.Series:
    """Restores decimals as they were typed: the library gives 1700000000.277 as ...0.27699995."""
    long = cells.str.contains(r"^\d{7,}\.\d{5,9}$").arg_true()
    shortest = [repr(float(c)) if f"{float(c):.9f}".rstrip("0") == c else c for c in cells[long]]
    return cells.scatter(long, shortest) if shortest else cells


def _text(book: Any, title: str) -> pl.DataFrame:
    """A sheet's cells as text. Long numbers get `.0`, so that they cannot pass for exact ids."""
    cells = pl.DataFrame(book.load_sheet(title, header_row=None, dtypes="string"))
    long = [column.str.contains(r"^\d{16,}$") for column in cells]
    if not any(mask.any() for mask in long):
        return cells
    # Numbers can be read as true or false, and text cannot.
    numbers = pl.DataFrame(book.load_sheet(title, header_row=None, dtypes="boolean"))
    return pl.DataFrame(
        (column + ".0").zip_with(mask & numbers[column.name].is_not_null(), column)
        for column, mask in zip(cells, long, strict=True)
    )
