"""Reads a stranger's pickle without importing or calling anything that it names.

Each class or function that a pickle names is looked up in `_READERS`, and gets an inert stand-in
that only keeps its data. Arrays, matrices and frames are rebuilt from that data once it is checked.
Any other name is refused.
"""

import io
import math
import pickle
import pickletools
import re
import struct
from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from splitaudit.reading.formats.values import (
    Allowance,
    ContainerError,
    NamedColumns,
    SparseMatrix,
    StandIn,
    cells_in,
    checked,
    plain,
    to_series,
)

_KEYS = {int, str, bytes, float, bool, type(None)}
_LARGEST_INTEGER = 1 << 71
# Opcodes that need no check, by what follows them. `_screened` looks at all others in Python.
_HARMLESS = [
    rb"M..M..M..M..|M..|K.|[\x94(\]ea}N\x88\x89)Rb\x81\x93l012]|[Jj]....|[hq\x80].|G.{8}",
    rb"[IL]-?\d{1,20}L?\n|[FVSg][^\n]*\n",
    rb"[\x8cCU](?:%s)" % b"|".join(rb"\x%02x.{%d}" % (n, n) for n in range(66)),
    rb"X(?:%s)" % b"|".join(rb"\x%02x\0\0\0.{%d}" % (n, n) for n in range(66)),
    rb"\x8a(?:%s)" % b"|".join(rb"\x%02x.{%d}" % (n, n) for n in range(9)),
]
_TUPLES, _FILLS = b"t\x85\x86\x87io", b"sud"
# Whole NumPy scalars and rows of integers are passed over more quickly in one piece.
_WITH_TUPLES = [
    rb"h.h.C\x08.{8}\x94\x86\x94R\x94|(?:M..|K.)(?:M..|K.)(?:J....\x87|\x86)\x94",
    rb"[t\x85-\x87]\x94?",
]
_NEVER = b"PQ\x82\x83\x84\x97\x98"  # Objects that are kept outside the pickle.
# Sets become lists, and frames, which only help buffering, are dropped.
_ALWAYS_REWRITTEN = {b"\x8f": b"]", b"\x90": b"e", b"\x91": b"l", b"\x95": b""}
# Each gives the mapping and its keys and values to `persistent_load`, in place of filling it.
_CHECKED_FILLS = {b"s": b"\x86\x86Q", b"u": b"t\x86Q", b"d": b"t}\x86Q"}
_REWRITTEN = _ALWAYS_REWRITTEN | _CHECKED_FILLS


def load_pickle(data: bytes, allowance: Allowance) -> Any:
    """The pickle's value, in which `plain` turns each stand-in into its data."""
    stream = io.BytesIO(_screened(data))
    value = _InertUnpickler(stream, allowance).load()
    if stream.read().strip():
        raise ContainerError(
            "goes on after its pickle, as when several were dumped in turn, and nothing says which "
            "is which. Save them as one dict with the keys train and test, or in a file each."
        )
    return value


def _screened(data: bytes) -> bytes:
    """The pickle, rewritten so that Python's unpickler can come to no harm by it.

    That unpickler allocates whatever memo index or length it is told, and hashes any key, which
    for tuples within tuples can overflow the stack or take years. So numbers are checked here, and
    once there is a tuple, `_fill` checks the keys. A pattern passes over all that is harmless.
    """
    puts = rb"r..[\0-\x%02x]\0|p\d{1,%d}\n" % (min(len(data) >> 16, 255), len(str(len(data))))
    before, after = (
        re.compile(rb"(?s)(?:%s){0,4096}" % b"|".join([*own, *_HARMLESS, puts]))
        for own in ([b"[%s]" % _FILLS], _WITH_TUPLES)
    )
    skip, stream, copied, at = before.match, io.BytesIO(data), 0, 0
    pieces: list[bytes] = []
    while (passed := skip(data, at)) and (code := data[(at := passed.end()) : at + 1]) != b".":
        end = at + 1
        if code not in _CHECKED_FILLS:
            stream.seek(end)
            if not _is_sound(code, stream, len(data)):
                # The unpickler stops here, unless it meets a class to refuse on the way.
                return b"".join([*pieces, data[copied:at]])
            end, skip = stream.tell(), after.match if code in _TUPLES else skip
        if code in _ALWAYS_REWRITTEN or (code in _REWRITTEN and skip != before.match):
            pieces += data[copied:at], _REWRITTEN[code]
            copied = end
        at = end
    return b"".join([*pieces, data[copied:]])


def _is_sound(code: bytes, stream: io.BytesIO, size: int) -> bool:
    """Reads an opcode's argument, and says whether it is whole and in proportion to the file."""
    opcode = pickletools.code2op.get(code.decode("latin-1"))  # type: ignore[attr-defined]
    if opcode is None or code in _NEVER:
        return False
    try:
        argument = opcode.arg and opcode.arg.reader(stream)
    except (ValueError, OverflowError, DeprecationWarning):
        return False
    if opcode.name.endswith("PUT"):
        return bool(argument <= size)
    if isinstance(argument, int) and abs(argument) >= _LARGEST_INTEGER:
        raise ContainerError("holds an integer of over 71 bits. Save such ids as text.")
    return True


class _InertUnpickler(pickle.Unpickler):
    """Gives a stand-in for each known name. Python 2's strings are Latin-1, which keeps bytes."""

    def __init__(self, stream: io.BytesIO, allowance: Allowance) -> None:
        super().__init__(stream, encoding="latin-1")
        self._allowance, self._made = allowance, dict[str, type]()

    def find_class(self, module: str, name: str) -> type:
        package = module.partition(".")[0]
        key = f"{_PYTHON_2.get(package, package)}.{name}"
        if key not in _READERS and key not in _AT_ONCE:
            shown = re.sub(r"[^\w.]", "?", f"{module}.{name}"[:100])
            raise ContainerError(
                f"holds a {shown}, and only plain containers, NumPy arrays, SciPy matrices and "
                "plain pandas frames are read from a pickle. If you trust it, load it in Python "
                "and save the events as Parquet or CSV."
            )
        if key not in self._made:
            own = {"name": key, "allowance": self._allowance}
            base = (
                _Scalar if key == "numpy.scalar" else _RecordedCall if key in _AT_ONCE else _Object
            )
            self._made[key] = type(name, (base,), own)
        return self._made[key]

    def persistent_load(self, pair: Any) -> Any:
        mapping, items = pair if type(pair[1]) is tuple else pair[::-1]
        return _fill(mapping, items[::2], items[1::2])


def _fill(mapping: Any, keys: Any, values: Any) -> Any:
    """Adds to a mapping, if the keys are plain values or a matrix's pairs of indices."""
    if not _KEYS.issuperset(map(type, keys)) and not all(
        type(key) is tuple and len(key) == 2 and all(type(n) is int and 0 <= n < 2**32 for n in key)
        for key in keys
    ):
        raise ContainerError(
            "has keys that are neither ids nor pairs of numbers. Save the events as Parquet or CSV."
        )
    own = mapping.items if isinstance(mapping, _Object) else mapping
    dict.update(own, zip(keys, values, strict=True))
    return mapping


class _Object(StandIn):
    """Keeps the arguments, state and items that a pickle gives an object, and does nothing else."""

    name: ClassVar[str]
    allowance: ClassVar[Allowance]
    arguments: tuple[Any, ...]
    state: Any = None
    unpack: Callable[[bytes], tuple[int]] | None = None

    def __new__(cls, *arguments: Any) -> Any:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    @cached_property
    def items(self) -> dict[Any, Any]:
        return {}

    @cached_property
    def value(self) -> Any:
        return _READERS[self.name](self)


class _RecordedCall(_Object):
    """Gives plain data at once, for what may be a key or is filled later in the pickle."""

    def __new__(cls, *arguments: Any) -> Any:
        return _AT_ONCE[cls.name](cls.allowance, *arguments)


class _Scalar(_RecordedCall):
    """A NumPy scalar as Python's. Lists of millions are common, so integers take a short cut."""

    def __new__(cls, dtype: _Object, data: Any) -> Any:
        if dtype.unpack and type(data) is bytes:
            return dtype.unpack(data)[0]
        return _scalar(cls.allowance, dtype, data)


# Python's own


def _bytes(allowance: Allowance, text: Any = b"", encoding: Any = None) -> bytes:
    """Bytes, which older protocols and Python 2 give as Latin-1 text."""
    if isinstance(text, bytes):
        return text
    allowance.spend(len(text))
    return text.encode("latin-1") if isinstance(text, str) else bytes(memoryview(text))


def _ordered_dict(allowance: Allowance, pairs: Any = ()) -> Any:
    allowance.spend(len(pairs))
    return _fill({}, [key for key, _ in pairs], [value for _, value in pairs])


def _reconstructed(allowance: Allowance, kind: Any, base: Any = None, items: Any = None) -> Any:
    """An empty stand-in of a class, as protocols 0 and 1 and compiled classes ask for it."""
    if not issubclass(kind, _Object) or issubclass(kind, _RecordedCall):
        raise TypeError("it builds an object from something that is no class")
    made = kind()
    if isinstance(items, dict):
        made.items = items
    return made


# NumPy


def _dtype(own: _Object) -> np.dtype[Any]:
    code, order = own.arguments[0], own.state[1]
    if not re.fullmatch(r"[biufSUOVM]\d{1,6}", code) or order not in ("<", ">", "|", "="):
        raise ValueError("an array has a type that no event has")
    if code[0] == "V":
        fields = [own.state[4][name] for name in own.state[3][:100]]
        types = [_typed(field[0], np.dtype) for field in fields]
        if any(dtype.hasobject or dtype.names for dtype in types):
            raise ValueError("an array's records hold objects")
        layout = {"names": own.state[3], "formats": types, "offsets": [f[1] for f in fields]}
        return np.dtype({**layout, "itemsize": int(code[1:])})  # type: ignore[call-overload,no-any-return]
    if code[0] == "M":
        code += f"[{_bytes(own.allowance, own.state[8][1][0]).decode()}]"
    return np.dtype(object if code[0] == "O" else order + code)


def _typed(value: Any, kind: Any) -> Any:
    """The plain form of a value, which must be of this kind."""
    if not isinstance(found := plain(value), kind):
        raise TypeError("an object is made of the wrong parts")
    return found


def _array(allowance: Allowance, data: Any, dtype: Any, shape: Any, fortran: bool) -> Any:
    """An array of checked numbers or text. One of objects becomes lists, or its only value."""
    dtype = _typed(dtype, np.dtype)
    if len(shape) > 8 or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("an array has no valid shape")
    allowance.spend(cells_in(shape) // 4)
    if not dtype.hasobject:
        array = np.frombuffer(_bytes(allowance, data), dtype)
        allowance.spend(array.nbytes // 8)
        return checked(array.reshape(shape, order="F" if fortran else "C"))
    if len(_typed(data, list)) != math.prod(shape):
        raise ValueError("an array does not fit its shape")
    if len(shape) > 1:
        return np.fromiter(data, object, len(data)).reshape(shape).tolist()
    return data if shape else plain(data[0])


def _stored_array(own: _Object) -> Any:
    *_, shape, dtype, fortran, data = own.state
    return _array(own.allowance, data, dtype, shape, fortran)


def _buffered_array(own: _Object) -> Any:
    data, dtype, shape, order, *axes = own.arguments
    array = _array(own.allowance, data, dtype, shape, order == "F")
    return array.transpose(axes[0]) if order == "K" else array


def _scalar(allowance: Allowance, own: _Object, data: Any) -> Any:
    dtype, data = own.value, _bytes(allowance, data)
    if not isinstance(dtype, np.dtype) or dtype.kind in "OV" or len(data) != dtype.itemsize:
        raise ValueError("a number does not fit its type")
    if dtype.kind == "i" and dtype.itemsize in (4, 8):
        own.unpack = struct.Struct(dtype.str[0] + ("i" if dtype.itemsize == 4 else "q")).unpack
    allowance.spend(len(data) // 8)
    value = checked(np.frombuffer(data, dtype))[0] if data else np.str_()
    return str(value) if dtype.kind == "M" else value.item()


# SciPy


def _sparse_matrix(own: _Object) -> SparseMatrix:
    def numbers(values: Any) -> Any:
        return to_series(values, own.allowance).to_numpy()

    format = own.name.removeprefix("scipy.")[:3]
    own.allowance.spend(len(own.state))
    parts = {key: plain(value) for key, value in own.state.items()}
    if format == "dok":
        cells = parts.get("_dict", own.items)
        own.allowance.spend(len(cells))
        rows, columns = (numbers([key[axis] for key in cells]) for axis in (0, 1))
        parts |= {"row": rows, "col": columns, "data": numbers([*cells.values()])}
    elif format == "lil":
        lengths = [*map(len, parts["rows"])]
        if lengths != [*map(len, parts["data"])]:
            raise ValueError("a matrix has more or fewer indices than cells")
        own.allowance.spend(len(lengths) + sum(lengths))
        columns, cells = (numbers([*chain(*parts[key])]) for key in ("rows", "data"))
        parts |= {"row": np.repeat(np.arange(len(lengths)), lengths), "col": columns, "data": cells}
    own.allowance.spend(len(parts["data"]) + len(parts.get("indptr", ())))
    shape = parts.get("_shape") or parts["shape"]
    return SparseMatrix.of(format if format in ("csr", "csc") else "coo", shape, parts)


# pandas


def _frame(own: _Object) -> Any:
    """A frame's columns, and its index if that has a name. Numbered columns have no header."""
    manager = own.state.get("_mgr") or own.state["_data"]
    if manager.arguments:
        blocks, (names, index) = (
            [b.arguments[:2] for b in manager.arguments[0]],
            manager.arguments[1],
        )
    else:
        stored = manager.state[3]["0.14.1"]
        blocks = [(block["values"], block["mgr_locs"]) for block in stored["blocks"]]
        names, index = stored["axes"]
    names, placed = plain(names), dict[int, Any]()
    for stored, where in blocks:
        values, places = plain(stored), plain(where)
        places = range(len(names))[places] if isinstance(places, slice) else places
        own.allowance.spend(len(places) + 1)
        lone = isinstance(values, _Column) or getattr(values, "ndim", 2) == 1
        placed |= dict(zip(map(int, places), [values] if lone else values, strict=True))
    columns = [placed[place] for place in range(len(names))]
    columns = [[*column] if isinstance(column, _Column) else column for column in columns]
    if not all(isinstance(name, str) for name in names):
        return tuple(columns)
    frame = NamedColumns(zip(names, columns, strict=True))
    if isinstance(name := index.arguments[1].get("name"), str) and name not in frame:
        own.allowance.spend(len(plain(index)))
        frame[name] = values if isinstance(values := plain(index), np.ndarray) else [*values]
    return frame


class _Column(list[Any]):
    """The values of one column, where pandas otherwise stores several columns together."""


def _index(own: _Object) -> Any:
    parts = own.arguments[1]
    if "data" in parts:
        return _typed(parts["data"], list | np.ndarray)
    return range(parts["start"], parts["stop"], parts["step"])


def _backed_array(own: _Object) -> Any:
    """The dates, text or category codes that pandas wraps in an array of its own."""
    values = plain(own.state["_data"] if isinstance(own.state, dict) else own.state[1])
    if own.name == "pandas.Categorical":
        labels = plain(own.state[0].state["categories"])
        own.allowance.spend(len(labels) + len(values))
        labels = [*(labels.tolist() if isinstance(labels, np.ndarray) else labels), None]
        return _Column(labels[code] for code in values.tolist())
    own.allowance.spend(len(values))
    return _Column(values) if isinstance(values, list) else values


def _arrow_text(own: _Object) -> _Column:
    """The text of a column that pandas keeps in Arrow's buffers."""
    import pyarrow

    stored = own.state.get("_pa_array") or own.state["_data"]
    kind, length, _, offset, buffers, *_ = stored.arguments[0]
    kind = {"string": pyarrow.string(), "large_string": pyarrow.large_string()}[kind.arguments[0]]
    data = [buffer and _bytes(own.allowance, buffer.arguments[0]) for buffer in buffers[:3]]
    own.allowance.spend(len(data[2]))
    buffers = [None if each is None else pyarrow.py_buffer(each) for each in data]
    text = pyarrow.Array.from_buffers(kind, length, buffers, offset=offset)
    text.validate(full=True)
    own.allowance.spend(length)
    return _Column(text.to_pylist())


def _part_of_another(own: _Object) -> Any:
    raise ContainerError(
        f"holds a {own.name} where events should be. If you trust it, load it in Python and save "
        "the events as Parquet or CSV."
    )


_PYTHON_2 = {"__builtin__": "builtins", "copy_reg": "copyreg"}
# A name is known by its package alone, since libraries move their classes between modules.
_AT_ONCE: dict[str, Callable[..., Any]] = {
    "builtins.set": lambda _, items=(): _typed(items, list | tuple),
    "builtins.frozenset": lambda _, items=(): _typed(items, list | tuple),
    "builtins.bytes": _bytes,
    "builtins.bytearray": _bytes,
    "_codecs.encode": _bytes,
    "collections.defaultdict": lambda *_: {},
    "collections.OrderedDict": _ordered_dict,
    "copyreg._reconstructor": _reconstructed,
    "numpy.scalar": _scalar,
    "pandas.__pyx_unpickle_NDArrayBacked": _reconstructed,
}
_PARTS = {
    "builtins": "list dict int long float str object",
    "numpy": "ndarray matrix",
    "pandas": "BlockManager _unpickle_block Index Int64Index RangeIndex StringDtype "
    "CategoricalDtype NA",
    "pyarrow": "_restore_array type_for_alias py_buffer",
}
_READERS: dict[str, Callable[[_Object], Any]] = {
    **{f"{key}.{name}": _part_of_another for key in _PARTS for name in _PARTS[key].split()},
    **{
        f"scipy.{format}_{kind}": _sparse_matrix
        for format in ("coo", "csr", "csc", "dok", "lil")
        for kind in ("matrix", "array")
    },
    "builtins.slice": lambda own: slice(*own.arguments),
    "numpy.dtype": _dtype,
    "numpy._reconstruct": _stored_array,
    "numpy._frombuffer": _buffered_array,
    "pandas.DataFrame": _frame,
    "pandas._new_Index": _index,
    "pandas.ArrowStringArray": _arrow_text,
    "pandas.StringArray": _backed_array,
    "pandas.DatetimeArray": _backed_array,
    "pandas.Categorical": _backed_array,
}
