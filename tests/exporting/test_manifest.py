"""A manifest is believed only while it and its files are as they were written."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitaudit.errors import AuditError
from splitaudit.reading.layouts.exports import checksum, read_manifest
from tests.logs import audit

STORED = Path(__file__).parent / "version_1"
TEXT = (STORED / "manifest.json").read_bytes()


@pytest.fixture
def out():
    return Path(shutil.copytree(STORED, "out"))


def edit(path, change):
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, *change(rows)]) + "\n")


def sealed(content):
    content = {key: value for key, value in content.items() if key != "checksum"}
    return json.dumps(content | {"checksum": checksum(content)})


def test_a_manifest_is_written_with_the_names_of_version_1():
    [written], [stored] = (json.loads(own)["folds"] for own in (read_manifest(STORED).text(), TEXT))

    assert written["selections"] == stored["selections"]


def test_an_export_of_version_1_still_opens():
    audited = audit(STORED)

    assert audited.notes[0] == "The subsets match their fingerprints in manifest.json."
    assert audited.split.strategy == "leave_one_out"
    assert audited.check("target-in-input").status == "warning"
    assert audited.check("hindsight-filtering").status == "info"


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[1:],
        lambda rows: rows[::-1],
        lambda rows: [*rows, rows[0]],
        lambda rows: [row.replace("tea", "jam") for row in rows],
        lambda rows: [row.replace("2024", "2023") for row in rows],
        lambda rows: [row.replace(",5,", ",1,") for row in rows],
    ],
)
def test_a_changed_subset_is_named_and_audited_as_supplied(out, change):
    edit(out / "train.csv", change)
    audited = audit(out)

    assert audited.notes[0].startswith("out/train.csv no longer matches its fingerprint")
    assert audited.split.strategy == "supplied"
    assert audited.check("target-in-input").status == "error"


def test_a_change_to_another_column_is_told_but_the_split_stands(out):
    edit(out / "train.csv", lambda rows: [row.replace("web", "app") for row in rows])
    audited = audit(out)

    assert audited.notes[0].startswith("out/train.csv was changed after it was exported")
    assert audited.split.strategy == "leave_one_out"


@pytest.mark.parametrize("name", ["test_input", "validation_target"])
def test_a_missing_file_is_named(out, name):
    (out / f"{name}.csv").unlink()
    audited = audit(out)

    assert audited.notes[0].startswith(f"out/{name}.csv is missing")
    assert audited.split.strategy == "supplied"


def test_without_train_there_is_no_audit(out):
    (out / "train.csv").unlink()

    with pytest.raises(AuditError, match=r"out/train\.csv is missing"):
        audit(out)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:500], "is damaged: it is not whole JSON"),
        (b"[" * 100_000, "is damaged: it is not whole JSON"),
        (TEXT.replace(b'"successive": false', b'"successive": true'), "was changed"),
        (b'{"splitaudit_manifest": 2}', "version 2.*Upgrade"),
        (sealed(json.loads(TEXT) | {"files": {"../x": ""}}).encode(), "inside the folder"),
    ],
    ids=["cut", "nested", "edited", "newer", "outside"],
)
def test_a_bad_manifest_gets_a_message(out, text, message):
    (out / "manifest.json").write_bytes(text)

    with pytest.raises(AuditError, match=message):
        audit(out)


def test_other_line_ends_do_no_harm_and_another_programs_manifest_is_left_alone(out):
    (out / "manifest.json").write_bytes(b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"))
    assert read_manifest(out) == read_manifest(STORED)

    (out / "manifest.json").write_text('{"entries": []}')
    assert audit(out).split.strategy == "supplied"


@given(st.integers(0, len(TEXT)), st.integers(0, 20), st.binary(max_size=5))
def test_damaged_bytes_give_the_manifest_no_manifest_or_a_message(start, length, junk):
    with tempfile.TemporaryDirectory() as folder, suppress(AuditError):
        Path(folder, "manifest.json").write_bytes(TEXT[:start] + junk + TEXT[start + length :])

        assert read_manifest(Path(folder)) in (None, read_manifest(STORED))


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@pytest.mark.slow
@given(st.data(), st.sampled_from([None, 0, -1, 2**70, 0.5, "", "x", "a/b", [], {}, True, [1]]))
def test_any_value_under_a_right_checksum_gives_an_audit_or_a_message(data, value):
    content = json.loads(TEXT)
    believed = {key: content[key] for key in ("folds", "core", "data", "files")}
    parent, key = data.draw(st.sampled_from([(content, key) for key in content] + places(believed)))
    parent[key] = value
    with tempfile.TemporaryDirectory() as folder, suppress(AuditError):
        shutil.copytree(STORED, folder, dirs_exist_ok=True)
        Path(folder, "manifest.json").write_text(sealed(content))

        assert audit(folder).stats["train"].events
