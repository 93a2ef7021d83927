"""A stranger's file runs nothing, and a small one cannot take much memory or time."""

import copyreg
import gzip
import io
import pickle
import sys
import time
import tracemalloc
import zipfile
from typing import ClassVar

import numpy as np
import pytest
import scipy.sparse

from splitaudit.errors import InputError
from tests.reading.test_containers import npy, saved


class Marker:
    """Notes every way in which an unpickler could use it."""

    uses: ClassVar[list[str]] = []

    def __init__(self, *_):
        self.uses.append("called")

    def __setstate__(self, _):
        self.uses.append("given a state")


MODULE = Marker.__module__.encode()
NAMING = {
    "global": b"c%s\nMarker\n)R." % MODULE,
    "from the stack": b"\x8c%c%s\x8c\x06Marker\x93)\x81}b." % (len(MODULE), MODULE),
    "instance": b"(i%s\nMarker\n." % MODULE,
    "factory": b"ccollections\ndefaultdict\nc%s\nMarker\n\x85R." % MODULE,
    "rebuilt": b"ccopyreg\n_reconstructor\n(c%s\nMarker\nNNtR." % MODULE,
}


@pytest.fixture
def resolved(monkeypatch):
    """The markers' uses, which must stay none. The module is importable, so that they could not."""
    monkeypatch.setitem(sys.modules, Marker.__module__, sys.modules.get(__name__) or Marker)
    monkeypatch.setattr(Marker, "uses", [])
    return Marker.uses


@pytest.mark.parametrize("way", NAMING)
def test_another_class_is_refused_by_name_and_never_used(read, resolved, way):
    data = b"\x80\x04" + NAMING[way]
    in_npy = npy({})[:128] + data
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("train.npy", in_npy)
    for each in data, gzip.compress(data), in_npy, archive.getvalue():
        with pytest.raises(InputError, match=r"holds a \S+\.Marker, and only plain containers"):
            read(each, "log.txt")
    assert not resolved


def test_no_module_is_imported(read, tmp_path, monkeypatch):
    (tmp_path / "marker_module.py").write_text("class Marker: ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"marker_module\.Marker"):
        read(b"\x80\x02cmarker_module\nMarker\n)R.", "log.pkl")
    assert "marker_module" not in sys.modules


def test_not_even_the_known_names_are_resolved(read, resolved, monkeypatch):
    data = pickle.dumps(scipy.sparse.coo_matrix([[0, 1]]))
    monkeypatch.setattr(sys.modules[scipy.sparse.coo_matrix.__module__], "coo_matrix", Marker)
    reconstruct, *_ = np.empty(0).__reduce__()
    monkeypatch.setattr(sys.modules[reconstruct.__module__], "_reconstruct", Marker)
    assert read(data, "log.pkl").events == [("0", "1", None)]
    assert not resolved


def test_a_class_is_not_reached_by_its_extension_code(read, resolved, monkeypatch):
    monkeypatch.setitem(copyreg._extension_cache, 240, Marker)
    with pytest.raises(InputError, match="damaged"):
        read(b"\x80\x02\x82\xf0)R.", "log.pkl")
    assert not resolved


def declaring(shape, descr="<i8"):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header)


def cyclic():
    value = [[1]]
    value.append(value)
    value[0] = value
    return {1: value}


def outside():
    matrix = scipy.sparse.csr_matrix([[0, 1], [1, 1]])
    matrix.indptr[1] = 2**30
    return matrix


DOUBLED = b")" + b"2\x86" * 80  # A tuple with 2^80 leaves.
BOMBS = {
    "shared lists": (pickle.dumps([[*range(30_000)]] * 30_000), "expands to over"),
    "shared twice": (pickle.dumps({1: [[[[1] * 900] * 900] * 900] * 900}), "expands to over"),
    "shared text": (pickle.dumps({1: ["x" * 60_000] * 60_000}), "expands to over"),
    "shared records": (pickle.dumps([{f"k{n}": n for n in range(900)}] * 90_000), "expands"),
    "shared arrays": (pickle.dumps([np.zeros((1, 30_000))] * 30_000), "expands to over"),
    "shared maps": (
        pickle.dumps(dict.fromkeys(range(9000), dict.fromkeys(range(9000)))),
        "expands",
    ),
    "cycle": (pickle.dumps(cyclic()), "nests its values over 5 deep"),
    "deep lists": (b"\x80\x02" + b"]" * 50_000 + b"a" * 49_999 + b".", "over 5 deep"),
    "deep JSON": (b"[" * 100_000 + b"]" * 100_000, "over 5 deep"),
    "deep key": (b"\x80\x02})" + b"\x85" * 500_000 + b"Ns.", "neither ids nor pairs"),
    "doubled key": (b"\x80\x02}(" + DOUBLED + b"Nu.", "neither ids nor pairs"),
    "doubled key at once": (b"\x80\x02(" + DOUBLED + b"Nd.", "neither ids nor pairs"),
    "doubled member": (b"\x80\x04\x8f(" + DOUBLED + b"\x90.", "over 5 deep|different kinds"),
    "doubled frozen member": (b"\x80\x04(" + DOUBLED + b"\x91.", "over 5 deep|different kinds"),
    "memo index": (b"\x80\x02]r\xff\xff\xff\x7f.", "damaged"),
    "memo index as text": (b"(lp0\n]p2000000000\n.", "damaged"),
    "length": (b"\x80\x04\x8e" + (1 << 40).to_bytes(8, "little") + b".", "damaged"),
    "bytes of a size": (b"\x80\x02cbuiltins\nbytearray\nJ\xff\xff\xff\x7f\x85R.", "damaged"),
    "long integer": (pickle.dumps({10**5000: [1]}), "over 71 bits"),
    "shape": (declaring((10**6, 10**6)), "expands to over"),
    "shape without cells": (declaring((10**12, 0)), "expands to over"),
    "index outside": (pickle.dumps(outside()), "index does not fit"),
    "two pickles": (pickle.dumps({1: [2]}) * 2, "several were dumped in turn"),
    "gzip": (gzip.compress(b"\x80\x02" + b"]" * (1 << 25)), "unpacks to over 200 times"),
    "zip": (saved(np.savez_compressed, np.zeros(1 << 22)), "unpacks to over 200 times"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_is_refused_before_it_grows(read, name):
    data, cause = BOMBS[name]
    began = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read(data, "log.bin")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert time.process_time() - began < 10


def test_a_huge_declared_matrix_costs_only_its_cells(read):
    matrix = scipy.sparse.coo_matrix(([1], ([10**11], [5])), (10**12, 10**12))
    assert read(pickle.dumps(matrix), "log.pkl").events == [(str(10**11), "5", None)]
