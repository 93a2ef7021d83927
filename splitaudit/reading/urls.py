"""Parquet in an object store or on the web, which Polars fetches with the usual credentials."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.files import name_of_url
from splitaudit.reading.folders import subset_of
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import Reader, Table, frame_table

_FAILURES = (InputError, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_REMEDIES = {
    r"\b40[13] [A-Z]|[Cc]redentials?\b": "access is denied. Check the credentials and the region",
    r"\b404 [A-Z]|paths were empty": "nothing is there. Check the bucket and the path",
    r"PAR1|out of spec": "it is not Parquet, or it is damaged. Name only whole Parquet files",
    r"[Ee]rror sending request|timed out": "the store does not answer. Check the endpoint",
    "": "the store or Polars refused it. Check the URL, the endpoint and the credentials",
}


class Remote(NamedTuple):
    url: str

    @property
    def name(self) -> str:
        return name_of_url(self.url)

    @property
    def path(self) -> Path:
        """Without the host and a link's query, which may hold secrets. A key may have a `?`."""
        path = self.url.partition("://")[2].partition("/")[2]
        return Path("/", path.partition("?")[0] if self.url.startswith("http") else path)


def remote_files(url: str, options: DataOptions) -> list[Remote]:
    """The file, or those under a prefix or glob in name order, as they would be on a disk."""
    name = name_of_url(url)
    if options.format not in (None, "parquet") or re.search(r"\.([ct]sv|jsonl?)", name):
        raise InputError(f"Only Parquet is read from a URL. Download {name} first.")
    if url.startswith("http"):  # The web has no folders to list.
        return [Remote(url)]
    with _refusing(name):
        try:
            urls = _listed(url)
        except FileNotFoundError:  # A store knows a folder only by its closing slash.
            urls = _listed(url.rstrip("/") + "/")
    files = sorted(map(Remote, urls), key=lambda file: file.path)
    if not files:
        raise InputError(f"{name} cannot be read: nothing is there, or no rows. Check the path.")
    below = (file.path.parts[len(Remote(url).path.parts) :] for file in files)
    if {"train", "test_target"} <= {subset_of(Path(steps[0])) for steps in below if steps}:
        raise InputError(f"{name} holds a split. Name its subsets with --train and --test.")
    return files


def remote_table(url: str, name: str) -> Table:
    with _refusing(name):
        scan = pl.scan_parquet(url, glob=False, hive_partitioning=False)
        table = frame_table(name, scan, "parquet")
    read, first = (
        partial(_batches, name, read) for read in (table.read, table.read_first or table.read)
    )
    return replace(table, read=read, read_first=first)


def _listed(url: str) -> list[str]:
    """With no column to read, only the files' footers are fetched."""
    scan = pl.scan_parquet(
        url,
        schema={},
        extra_columns="ignore",
        hive_partitioning=False,
        hidden_file_prefix=[".", "_"],
        include_file_paths="file",
    )
    return scan.unique("file").collect()["file"].to_list()


def _batches(name: str, read: Reader, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    with _refusing(name):
        yield from read(columns)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    """A store's own words may quote keys and signatures, so not even --debug shows them."""
    try:
        yield
    except _FAILURES as error:
        words = str(error.__cause__ or error)
        remedy = next(text for pattern, text in _REMEDIES.items() if re.search(pattern, words))
        raise InputError(f"{name} cannot be read: {remedy}.") from None
