"""Adapters for files that hold one value, and are loaded whole: JSON, .npy, .npz and pickles."""

import gc
import io
import json
import re
import struct
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl

from splitaudit.errors import InputError, NoEventsError
from splitaudit.reading.formats import values
from splitaudit.reading.formats.shapes.reader import ShapeReader
from splitaudit.reading.formats.values import Allowance, ContainerError, ShapeError
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.streams import DAMAGE, DataFile, refuse_expansion
from splitaudit.reading.tables import RawTable, frame_table

# Protocols 2 to 5 say which they are. The others begin with a container or a class, and memoize it.
_PICKLE = re.compile(
    rb"(?s)\x80[\2-\5]|(?:\((?:K.|M..|J....|[IL]-?\d+L?\n)*)*"
    rb"(?:[\]}t]q[\0\1]|[ldt]p[01]\n|c[\w.]+\n\w+\n(?:p[01]\n|q[\0\1]))"
)
_NPY = b"\x93NUMPY"
# What reading arbitrary bytes as nested values can raise.
_MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError, TokenError),
    *(struct.error, MemoryError, Warning, pl.exceptions.PolarsError, *DAMAGE),
)


def is_pickle(file: DataFile) -> bool:
    return bool(_PICKLE.match(file.head))


def is_npy(file: DataFile) -> bool:
    return file.head.startswith(_NPY)


def is_npz(file: DataFile) -> bool:
    """Whether the file is a zip archive of nothing but .npy files."""
    if file.magic.startswith(b"PK\3\4"):
        with suppress(*_MALFORMED), zipfile.ZipFile(file.path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    return False


def is_json(file: DataFile) -> bool:
    """Whether the text begins as one JSON value, and not as JSON Lines, even a single one."""
    text = file.head.decode(file.encoding, "ignore").lstrip("\ufeff \t\r\n")
    text = re.sub(r"\A(//|```).*\s*", "", text)  # So that it is refused as the JSON that it is.
    if re.match(r"\[\s*[\[{]", text) or (text[:1] == "[" and ".json" in file.path.suffixes):
        return True
    if not re.match(r'\{\s*"', text) or re.search(r"\}\s*\n\s*\{", text):
        return False
    with suppress(ValueError, RecursionError):
        first = json.loads(text.partition("\n")[0])
        ids = [first[key] for role in ("user", "item") for key in candidates(role, [*first])]
        return all(isinstance(value, list | dict) for value in ids or first.values()) or (
            not ids and ".json" in file.path.suffixes
        )
    return not {".jsonl", ".ndjson"} & set(file.path.suffixes)


def json_table(file: DataFile, options: DataOptions) -> RawTable:
    def load(data: bytes, allowance: Allowance) -> Any:
        try:
            return json.loads(data.decode(file.encoding).removeprefix("\ufeff"))
        except UnicodeError:
            raise file.text.undecodable() from None
        except json.JSONDecodeError as error:
            lines = " If it has one object a line, set data.format: jsonl."
            raise InputError(
                f"{file.name}, line {error.lineno:,}, column {error.colno:,}: this is not valid "
                f"JSON ({error.msg}). Mend it there, or copy the file again."
                + lines
                * (error.msg == "Extra data")
            ) from None

    return _table(file, options, "json", file.text.whole(), load)


def pickle_table(file: DataFile, options: DataOptions) -> RawTable:
    return _table(file, options, "pickle", file.text.whole(), _load_pickle)


def npy_table(file: DataFile, options: DataOptions) -> RawTable:
    return _table(file, options, "npy", file.text.whole(), _load_npy)


def npz_table(file: DataFile, options: DataOptions) -> RawTable:
    """Opens a matrix that SciPy saved, or else the archive's arrays by their names."""
    size = file.path.stat().st_size

    def load(_: bytes, allowance: Allowance) -> Any:
        with zipfile.ZipFile(file.path) as archive:
            members = archive.infolist()
            refuse_expansion(file.name, size, unpacked := sum(m.file_size for m in members))
            allowance.allow_for(unpacked)
            arrays = {}
            for member in members:
                with archive.open(member) as stream:  # It may hold more than it declares.
                    data = stream.read(member.file_size + 1)
                arrays[member.filename.removesuffix(".npy")] = _load_npy(data, allowance)
        if not {"format", "shape", "data"} <= arrays.keys():
            unnamed = all(re.fullmatch(r"arr_\d+", name) for name in arrays)
            return (
                arrays
                if not unnamed
                else (*arrays.values(),)
                if len(arrays) > 1
                else arrays["arr_0"]
            )
        format = (
            arrays["format"].decode() if isinstance(arrays["format"], bytes) else arrays["format"]
        )
        if format not in ("coo", "csr", "csc"):
            raise ContainerError("holds a matrix that is not coo, csr or csc. Save its tocsr().")
        return values.SparseMatrix.of(format, arrays["shape"], arrays)

    return _table(file, options, "npz", b"", load)


def _table(
    file: DataFile,
    options: DataOptions,
    format: str,
    data: bytes,
    load: Callable[[bytes, Allowance], Any],
) -> RawTable:
    """Loads the file's value and reads its events, turning every failure into an `InputError`."""
    from pickle import UnpicklingError

    allowance, collecting = Allowance(len(data)), gc.isenabled()
    gc.disable()  # It would go through millions of new lists again and again, and free none.
    try:
        with warnings.catch_warnings(action="ignore"):  # Of Python 2's spellings.
            shape = ShapeReader(allowance, options).read(load(data, allowance), file.path.name)
    except ShapeError as error:
        raise NoEventsError(
            f"{file.name} holds {error}, and so no events. Name a file with rows of a user and an "
            "item, a list of items for each user, or a matrix of users by items. Several subsets "
            "in one file need a map with keys such as train and test."
        ) from None
    except ContainerError as error:
        raise InputError(f"{file.name} {error}") from None
    except RecursionError:
        raise InputError(f"{file.name} {values.TOO_DEEP}") from None
    except (*_MALFORMED, UnpicklingError) as error:
        raise InputError(
            f"{file.name} is cut short or damaged, or is no {format} file ({str(error)[:100]!r}). "
            "Copy or save it again."
        ) from error
    finally:
        if collecting:
            gc.enable()
    table = frame_table(file.name, shape.rows.lazy(), format)
    return replace(table, header=shape.header, usual=shape.usual, notes=shape.notes)


def _load_pickle(data: bytes, allowance: Allowance) -> Any:
    from splitaudit.reading.formats.pickles import load_pickle

    return load_pickle(data, allowance)


def _load_npy(data: bytes, allowance: Allowance) -> Any:
    """The array of a .npy file, whose declared shape must be that of the bytes that follow."""
    stream, npy = io.BytesIO(data), np.lib.format
    first = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        return values.plain(_load_pickle(stream.read(), allowance))
    if min(shape, default=0) < 0:
        raise ValueError("an array has no valid shape")
    allowance.spend(values.cells_in(shape) // 4)
    array = np.frombuffer(data, dtype, offset=stream.tell())
    return values.checked(array.reshape(shape, order="F" if fortran else "C"))
