"""Parquet and versioned tables at a URL, which are fetched with the usual credentials."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import polars as pl

from splitaudit.errors import InputError
from splitaudit.reading.files import (
    ICEBERG_METADATA,
    name_of_url,
    natural_key,
    uncommitted,
    versioned_table,
)
from splitaudit.reading.formats.parquet import with_instants
from splitaudit.reading.formats.registry import format_with_suffix, open_versioned
from splitaudit.reading.layouts.folders import subsets_among
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import POLARS_FAILURES, RawTable, Reader, frame_table

_FAILURES = (InputError, *POLARS_FAILURES)
_TABLE_LOGS = {
    "Delta": "_delta_log/*.json",
    "Hudi": ".hoodie/hoodie.propertie[s]",
    "Iceberg": "metadata/[v0-9]*.metadata.json",
}
_SPARK_SCHEMA = "org.apache.spark.sql.parquet.row.metadata"
_NO_ANSWER = r"[Ee]rror sending request|timed out"
_ABSENT = r"\b404 [A-Z]|paths were empty"
_REMEDIES = {
    r"\b40[13] [A-Z]|[Cc]redentials?\b": "access is denied. Check the credentials and the region",
    _ABSENT: "nothing is there. Check the bucket and the path",
    r"PAR1|out of spec": "it is not Parquet, or it is damaged. Name only whole Parquet files",
    _NO_ANSWER: "the store does not answer. Check the endpoint",
    "": "the store or the reader refused it. Check the URL, the endpoint and the credentials",
}


class Remote(NamedTuple):
    """A Parquet file at a URL, or a versioned table of a `kind`."""

    url: str
    kind: str | None = None

    @property
    def name(self) -> str:
        return name_of_url(self.url)

    @property
    def path(self) -> Path:
        """The URL's path, without the host and a link's query, which may hold secrets.

        Only a link has a query: the key of an object in a store may itself have a `?`.
        """
        path = self.url.partition("://")[2].partition("/")[2]
        return Path("/", path.partition("?")[0] if self.url.startswith("http") else path)


def remote_files(url: str, options: DataOptions) -> list[Remote]:
    """The file, or those under a prefix or glob in the order that they would have on a disk."""
    name = name_of_url(url)
    if not url.startswith("http") and re.search(ICEBERG_METADATA, name):
        return [Remote(url, "Iceberg")]
    implied = [format.name for s in Path(name).suffixes if (format := format_with_suffix(s))]
    if {options.format, *implied[-1:]} - {None, "parquet", "delta", "iceberg"}:
        raise InputError(f"Only Parquet is read from a URL. Download {name} first.")
    if url.startswith("http"):  # The web has no folders to list.
        return [Remote(url)]
    with _refusing(name):
        table = _enclosing_table(url)
    if table and table.url == url.rstrip("/"):
        return [table]
    if table:
        raise versioned_table(table.name, str(table.kind))
    with _refusing(name):
        try:
            urls = _listed(url)
        except OSError as error:  # A store knows a folder only by its closing slash.
            if not re.search(_ABSENT, str(error)) and not isinstance(error, FileNotFoundError):
                raise
            urls = _listed(url.rstrip("/") + "/")
    files = sorted(map(Remote, _committed(urls)), key=lambda file: natural_key(file.path))
    if not files:
        raise InputError(f"{name} cannot be read: nothing is there, or no rows. Check the path.")
    if len(subsets_among([file.path for file in files])) > 1:
        raise InputError(f"{name} holds a split. Name its subsets with --train and --test.")
    return files


def remote_table(remote: Remote, name: str, options: DataOptions) -> RawTable:
    """Opens one Parquet file or versioned table at a URL."""
    url, kind = remote
    with _refusing(name):
        if kind:
            table = open_versioned(kind, url, name)
        else:
            scan = pl.scan_parquet(url, glob=False, hive_partitioning=False)
            scan = with_instants(scan, options, partial(_spark_instants, url))
            table = frame_table(name, scan, "parquet")
    return table.wrapped(partial(_batches, name))


def _enclosing_table(url: str) -> Remote | None:
    """The versioned table that the URL is or lies in, if it may be listed."""
    scheme, _, path = url.partition("://")
    steps = list(takewhile(lambda step: not re.search(r"[*[=]|\.parquet$", step), path.split("/")))
    for depth in range(len([*filter(None, steps)]), 0, -1):
        folder = f"{scheme}://{'/'.join(steps[:depth])}"
        for kind, log in _TABLE_LOGS.items():
            if _lines(f"{folder}/{log}", 1):
                return Remote(folder, kind)
    return None


def _listed(url: str) -> list[str]:
    """The URLs of the Parquet files under a prefix or glob. Only their footers are fetched."""
    scan = pl.scan_parquet(
        url,
        schema={},
        extra_columns="ignore",
        hive_partitioning=False,
        hidden_file_prefix=[".", "_"],
        include_file_paths="file",
    )
    return scan.unique("file").collect()["file"].to_list()


def _committed(urls: list[str]) -> list[str]:
    """The URLs without the files that a Databricks job replaced or never committed.

    Markers are fetched only where a file has `tid-` in its name, as all of Databricks' have.
    """
    names: dict[str, list[str]] = {}
    for folder, _, name in (url.rpartition("/") for url in urls):
        names.setdefault(folder, []).append(name)
    dropped = set()
    for folder, own in names.items():
        if any("tid-" in name for name in own):
            markers: dict[str, str] = defaultdict(str)
            for line, file in _lines(f"{folder}/_committed_*"):
                markers[file.rpartition("/")[2]] += line
            dropped |= {f"{folder}/{name}" for name in uncommitted(own, markers)}
    return [url for url in urls if url not in dropped]


def _lines(pattern: str, most: int | None = None) -> list[tuple[str, str]]:
    """The lines of the files that match and may be read, each with its file's URL."""
    try:
        lines = pl.scan_csv(
            pattern,
            has_header=False,
            separator="\0",
            quote_char=None,
            schema={"line": pl.String},
            raise_if_empty=False,
            n_rows=most,
            include_file_paths="file",
        )
        return lines.fill_null("").collect().rows()
    except _FAILURES as error:
        if re.search(_NO_ANSWER, str(error)):
            raise
        return []


def _spark_instants(url: str) -> list[str]:
    """The columns that Spark wrote as instants in UTC.

    Polars does not tell a column's physical type, but Spark stores its own in the footer.
    """
    schema = json.loads(pl.read_parquet_metadata(url).get(_SPARK_SCHEMA, "{}"))
    return [field["name"] for field in schema.get("fields", ()) if field["type"] == "timestamp"]


def _batches(name: str, read: Reader, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    with _refusing(name):
        yield from read(columns)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    """Turns a failure to fetch into an `InputError` with a cause and a remedy.

    A store's own words may quote keys and signatures, so not even --debug shows them.
    """
    try:
        yield
    except _FAILURES as error:
        if isinstance(error, InputError) and not error.__cause__:  # These are our own words.
            raise
        words = str(error.__cause__ or error)
        remedy = next(text for pattern, text in _REMEDIES.items() if re.search(pattern, words))
        raise InputError(f"{name} cannot be read: {remedy}.") from None
