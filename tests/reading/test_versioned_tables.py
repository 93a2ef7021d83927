"""Delta and Iceberg tables, as their own libraries write them."""

import json
import shutil
import struct
import zlib

import polars as pl
import pytest

import splitaudit
from splitaudit.errors import InputError
from tests.lakes import Delta, Iceberg

pytestmark = pytest.mark.extras
T = 1_700_000_000


def events(*users):
    rows = pl.DataFrame({"user_id": users}, schema={"user_id": pl.Int64})
    user = pl.col("user_id")
    return rows.with_columns(item_id=user % 3, ts=T + user, event=pl.lit("a b/c")).to_arrow()


@pytest.fixture(params=[Delta, Iceberg])
def create(request, tmp_path):
    return lambda rows, name="log": request.param(tmp_path / name, rows)


def test_only_the_current_version_is_read_and_it_is_recorded(read, create):
    table = create(events(1, 2, 3))
    table.write(events(4, 5, 6), "overwrite")
    table.write(events(7))
    table.delete("user_id = 5")
    found, result = read(table.path), splitaudit.report(table.path)

    assert sorted(found["user"]) == ["4", "6", "7"]
    assert set(found["event"]) == {"a b/c"}
    assert [file.version for file in result.audit.inputs] == [table.version]
    assert f"version {table.version}" in result.html()
    assert not result.audit.reach.unread_files


def test_rows_come_in_the_order_of_their_commits(read, create, small_blocks):
    table = create(events(*range(30)))
    for user in range(30, 34):
        table.write(events(user))
    assert read(table.path)["user"] == [*map(str, range(34))]


def test_a_later_commit_leaves_an_open_table_alone(read, create, delivered):
    table = create(events(1))
    source = read(table.path).source
    table.write(events(2))
    assert delivered(source)["user"] == ["1"]


def test_a_new_column_is_missing_in_older_rows(read, create):
    table = create(events(1))
    table.widen(events(2).append_column("rating", [[4.5]]))
    assert read(table.path)["rating"] == [None, 4.5]


def test_a_table_may_be_moved(read, create, tmp_path):
    moved = create(events(1, 2)).path.rename(tmp_path / "moved here #1")
    assert read(moved)["user"] == ["1", "2"]


def test_tables_as_subsets_and_as_the_full_log(create, tmp_path):
    log = create(events(*range(30)))
    create(events(*range(20)), "split/train").delete("user_id >= 18")
    create(events(*range(20, 30)), "split/test")
    for data in (tmp_path / "split", [log.path, tmp_path / "split"]):
        result = splitaudit.report(data)
        assert (result.stats["train"].events, result.stats["test_target"].events) == (18, 10)
        assert all(file.version is not None for file in result.audit.inputs)


def test_an_empty_or_damaged_table_is_refused(read, create):
    table = create(events(1))
    for file in table.path.rglob("*.parquet"):
        file.unlink()
    with pytest.raises(InputError, match=r"log cannot be read: .* table is whole"):
        read(table.path)
    table.delete("event = 'a b/c'")
    with pytest.raises(InputError, match="no rows"):
        read(table.path)


@pytest.mark.parametrize("mapping", [{}, {"delta.columnMapping.mode": "name"}])
def test_deletion_vectors_and_column_mapping(read, tmp_path, mapping):
    table = Delta(tmp_path, events(1, 2, 3), **mapping, **{"delta.enableDeletionVectors": "true"})
    table.write(events(4, 5))
    mark_second_row_deleted(tmp_path)
    [users] = {tuple(read(tmp_path)["user"]) for _ in range(10)}  # In one order, in every run.
    assert sorted(users) == ["1", "3", "4", "5"]


def mark_second_row_deleted(path):
    """Commits a deletion vector for the first file, as Spark would. The library writes none."""
    from pyroaring import BitMap64

    bitmap = struct.pack("<I", 1681511377) + BitMap64([1]).serialize()
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (file := path / "deletion_vector.bin").write_bytes(framed)
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1, "cardinality": 1}
    first = map(json.loads, (path / f"_delta_log/{0:020}.json").read_text().splitlines())
    [old] = (action["add"] for action in first if "add" in action)
    actions = [
        {"remove": {"path": old["path"], "dataChange": True}},
        {"add": old | {"deletionVector": vector | {"sizeInBytes": len(bitmap)}}},
    ]
    (path / f"_delta_log/{2:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_iceberg_position_deletes_count_also_in_a_moved_table(read, tmp_path):
    table = Iceberg(tmp_path / "log", events(1, 2, 3, 4))
    rows = pl.DataFrame({"file_path": table.files[0].file_path, "pos": [0, 2]})
    table.commit_deletes("POSITION_DELETES", rows.to_arrow())
    table.write(events(5, 6))
    assert read(table.path)["user"] == ["2", "4", "5", "6"]
    assert read(table.path.rename(tmp_path / "moved"))["user"] == ["2", "4", "5", "6"]


def test_iceberg_equality_deletes_are_refused(read, tmp_path):
    table = Iceberg(tmp_path, events(1, 2))
    table.commit_deletes("EQUALITY_DELETES", events(1).select(["user_id"]))
    with pytest.raises(InputError, match=r"equality deletes.* from Spark"):
        read(tmp_path)


def test_an_iceberg_metadata_file_is_its_version(read, tmp_path):
    table = Iceberg(tmp_path, events(1))
    first = table.table.metadata_location.removeprefix("file://")
    with table.table.update_schema() as schema:
        schema.rename_column("user_id", "customer_id")
    table.write(events(2).rename_columns({"user_id": "customer_id"}))
    assert (read([first])["user"], read(tmp_path)["user"]) == (["1"], ["1", "2"])

    shutil.copy(first, tmp_path / "metadata/00004-rival.metadata.json")
    with pytest.raises(InputError, match="rival metadata files"):
        read(tmp_path)
