"""An export loses nothing that was there."""

import subprocess
import sys
from pathlib import Path

import pytest

import splitaudit
from splitaudit.errors import AuditError
from splitaudit.exporting import export
from tests.logs import log

LOO = {"split": {"strategy": "leave_one_out"}}
FOLDS = {"split": {"strategy": "k_fold", "folds": 2}}
SMALL = log(ann="tea@1 jam@2 pie@3 tea@4", bob="jam@1 pie@2 tea@3")
KILLED = """
import os, splitaudit
from splitaudit.exporting.export import Destination
Destination.superseded = lambda *_: os._exit(9)
splitaudit.split("log.csv", {"split": {"strategy": "random"}}, out="out", format="csv", force=True)
"""


def contents(folder="out"):
    return {p.as_posix(): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def assert_refused(message, data=SMALL, config=LOO, out="out", **options):
    before = contents(".")
    with pytest.raises(AuditError, match=message):
        splitaudit.split(data, config, out=out, **options)
    assert contents(".") == before


def test_the_same_split_is_written_again_and_a_different_one_refused():
    splitaudit.split(SMALL, LOO, out="out")
    before = contents()
    splitaudit.split(SMALL, LOO, out="out")

    assert contents() == before
    assert_refused("different split.*--force", config=FOLDS)
    assert_refused("different split", SMALL.head(6))
    assert_refused("different split", SMALL.with_columns(price=1))
    assert_refused("different split", format="csv")
    assert_refused("different split", encode_ids=True)
    assert not Path("out/1").exists()


def test_an_edited_file_is_not_replaced():
    splitaudit.split(SMALL, LOO, out="out", format="csv")
    Path("out/train.csv").write_text("mine")

    assert_refused("train.csv was changed", format="csv")


@pytest.mark.parametrize("name", ["notes.txt", "train.parquet", "manifest.json"])
def test_a_folder_with_other_things_is_refused(name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")

    assert_refused(f"holds {name}")


def test_force_removes_only_the_earlier_exports_files():
    splitaudit.split(SMALL, FOLDS, out="out", format="recbole")
    Path("out/1/model.pt").write_text("mine")
    written = splitaudit.split(SMALL, LOO, out="out", force=True)

    kept = {"1/model.pt", "manifest.json", *written.manifest.files}
    assert set(contents()) == {f"out/{path}" for path in kept}
    assert not Path("out/2").exists()


def test_not_even_force_harms_an_input():
    splitaudit.split(SMALL, LOO, out="out", format="csv")
    given = Path("out/test_input.csv").read_bytes()

    assert_refused("an input of this run", "out/test_input.csv")
    assert_refused("an input of this run", "out/test_input.csv", format="csv", force=True)
    splitaudit.split("out/test_input.csv", LOO, out="out", force=True)
    assert Path("out/test_input.csv").read_bytes() == given


def test_a_folder_inside_the_log_is_refused():
    Path("parts").mkdir()
    SMALL.write_csv("parts/a.csv")

    assert_refused("lies inside", "parts", out="parts/out")


def test_a_full_disk_leaves_the_earlier_export(monkeypatch):
    splitaudit.split(SMALL, LOO, out="out")
    write = export.write_tables

    def full(*arguments):
        write(*arguments)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(export, "write_tables", full)
    assert_refused("No space left", config=FOLDS, force=True)


@pytest.mark.slow
def test_a_killed_export_looks_unfinished_and_harms_no_earlier_one():
    SMALL.write_csv("log.csv")
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    assert all(path.name.startswith(".") for path in Path("out").iterdir())

    splitaudit.split(SMALL, LOO, out="out", format="csv")
    before = contents()
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9

    assert len(before) == 6
    assert before.items() <= contents().items()
