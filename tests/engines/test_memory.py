"""`--memory` holds however wide the rows are, and changes nothing that is written."""

import re
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow.parquet
import pytest

import splitaudit
from benchmarks import harness
from benchmarks.logs import SHAPES, generate, widened
from splitaudit.data.memory import ROOM, Room, bytes_of
from splitaudit.engines import local
from splitaudit.engines.budget import Budget, parse_cap
from splitaudit.engines.disk import Scratch
from splitaudit.errors import AuditError, InputError
from splitaudit.exporting import formats, recbole
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions

SUCCESSIVE = {"split": {"strategy": "global_time", "quantile": 0.2, "target": "successive"}}
CELLS = {
    "small": pl.Series([1, None, 3], dtype=pl.UInt8),
    "a.b": [0.5, None, float("inf")],
    "a": ["x", None, "a text of more than twelve bytes"],
    "^.*$": [True, None, False],
    "bytes": [b"\0", None, b""],
    "day": [date(2024, 3, 1), None, date(1, 1, 1)],
    "zoned": [datetime(2024, 3, 1, tzinfo=UTC), None, None],
    "naive": pl.Series([10**18, None, 0]).cast(pl.Datetime("ns")),
    "duration": [timedelta(1), None, timedelta(0)],
    "price": [Decimal("1.50"), None, Decimal("2.00")],
    "category": pl.Series(["b", None, "a"], dtype=pl.Categorical),
    "enum": pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "a", "c"])),
    "list": [["x", None], None, []],
    "array": pl.Series([[1, 2], [3, 4], [5, 6]], dtype=pl.Array(pl.Float32, 2)),
    "record": [{"x": 1, "y": ["z"]}, None, {"x": None, "y": []}],
    "nothing": [None, None, None],
}


def log_of(events, shape="ratings"):
    return generate(SHAPES[shape], events)


@pytest.fixture
def tight():
    """So little room that a small file is read one column at a time."""
    token = ROOM.set(Room(20_000, 10**9, Scratch().set_aside))
    yield
    ROOM.reset(token)


def test_texts_count_their_pointers_wherever_they_lie():
    texts = pl.DataFrame({"text": ["a"] * 1000})
    nested = [pl.col("text").implode(), pl.struct("text"), pl.struct("text").implode()]

    for cells in nested:
        assert bytes_of(texts.select(cells)) == pytest.approx(17_000, rel=0.02)
    assert bytes_of(texts.head(10)) == 170


@pytest.mark.parametrize("int96", [False, True])
def test_parquet_read_by_pages_is_as_polars_reads_it(tmp_path, request, int96):
    rows = pl.DataFrame(CELLS)[np.random.default_rng(0).integers(0, 3, 500)]
    if int96:
        never = pl.Series([datetime(9999, 12, 31), datetime(2024, 3, 1), None])  # noqa: DTZ001
        rows = rows.with_columns(until=never[np.arange(500) % 7 % 3])
        spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        arrow = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
        pyarrow.parquet.write_table(arrow, tmp_path / "log.parquet", row_group_size=300, **spark)
    else:
        rows.write_parquet(tmp_path / "log.parquet", row_group_size=300)
    [[table]] = open_tables([tmp_path], DataOptions(time_zone="Asia/Tokyo"))
    columns = table.columns[::-1]
    expected = pl.concat(table.read(columns))

    request.getfixturevalue("tight")
    batches = list(table.read(columns))

    assert len(batches) > 10
    for own in (pl.concat(batches), table.first_rows(columns)):
        assert own.schema == expected.schema
        assert own.rows() == expected.rows()


def test_an_arrow_file_is_read_in_slices(tmp_path, tight):
    (rows := log_of(2000)).write_ipc(tmp_path / "log.arrow")
    [[table]] = open_tables([tmp_path], DataOptions())

    batches = list(table.read(table.columns))

    assert max(map(bytes_of, batches)) <= 5000
    assert pl.concat(batches).equals(rows)


def test_a_damaged_page_names_its_file(tmp_path, tight):
    log_of(5000).write_parquet(path := tmp_path / "log.parquet")
    path.write_bytes(b"PAR1\x15" + bytes(2000) + path.read_bytes()[2005:])
    [[table]] = open_tables([path], DataOptions())

    with pytest.raises(InputError, match=r"log\.parquet cannot be read"):
        list(table.read(table.columns))


@pytest.mark.parametrize("format", ["parquet", "csv", "recbole", "lightgcn", "sasrec"])
def test_no_cap_changes_an_export_of_wide_rows(tmp_path, monkeypatch, format):
    path = tmp_path / "log.parquet"
    widened(log_of(1500, "shop"), 6, "numbers", "texts", "lists").write_parquet(path)
    monkeypatch.setattr(local, "EXPORTED_SHARD_BYTES", 100_000)

    def export(name):
        return splitaudit.split(path, "loo", out=tmp_path / name / "out", format=format).manifest

    expected = export("roomy")
    monkeypatch.setattr(Budget, "of", lambda cap: Budget(cap, held=10**5, working=10**6))
    monkeypatch.setattr(formats, "_TEXT_BYTES", 20_000)
    monkeypatch.setattr(recbole, "_HISTORY_BYTES", 5000)

    assert export("tight") == expected


def test_features_are_judged_alike_one_at_a_time(monkeypatch):
    labels = pl.Series("label", np.random.default_rng(1).random(3000) < 0.3)
    log = widened(log_of(len(labels), "shop").with_columns(labels), 3, "numbers")
    log = log.with_columns(leak=pl.col("label").mean().over("user_id"))
    expected = splitaudit.report(log, "ctr").audit

    monkeypatch.setattr(Budget, "of", lambda cap: Budget(cap, held=10**5, working=300_000))
    found = splitaudit.report(log, "ctr").audit

    assert (found.checks, found.features) == (expected.checks, expected.features)
    assert any("leak" in check.message for check in found.checks if check.status == "error")


def test_one_user_of_too_many_wide_rows_is_refused(tmp_path, monkeypatch):
    log = widened(log_of(3000, "giant-user"), 1, "embeddings")
    monkeypatch.setattr(local, "EXPORTED_SHARD_BYTES", 10**6)
    monkeypatch.setattr(Budget, "of", lambda cap: Budget(cap, held=10**8, working=10**7))

    with pytest.raises(AuditError, match=r"One user in table has 1,\d+ events.* --memory"):
        splitaudit.split(log, "loo", out=tmp_path)


def test_too_many_successive_targets_are_refused_with_a_cap_that_is_enough(monkeypatch):
    monkeypatch.setattr(local, "BYTES_PER_HANDOVER", 10**6)
    log = log_of(1000)

    with pytest.raises(AuditError, match=r"has \d+ successive targets.* for 600MB") as refusal:
        splitaudit.report(log, SUCCESSIVE, memory="600MB")
    [cap] = re.findall(r"--memory (\S+)", str(refusal.value))

    assert splitaudit.report(log, SUCCESSIVE, memory=cap).audit.split.strategy == "global_time"
    assert ROOM.get() is None


def assert_holds(cap, *arguments):
    assert harness.cost(harness.splitaudit(*arguments, "--memory", cap)).bytes < parse_cap(cap)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="asks the system for a process's peak")
class TestWholeProcesses:
    @pytest.mark.parametrize(
        ("events", "columns", "kind", "suffix", "format"),
        [
            (80_000, 300, "numbers", "parquet", "csv"),
            (40_000, 300, "numbers", "csv", "parquet"),
            (20_000, 300, "texts", "parquet", "parquet"),
            (20_000, 300, "lists", "parquet", "recbole"),
            (100_000, 1, "embeddings", "parquet", "parquet"),
        ],
    )
    def test_a_wide_log_is_split_under_the_cap(
        self, tmp_path, events, columns, kind, suffix, format
    ):
        log, path = widened(log_of(events), columns, kind), tmp_path / f"log.{suffix}"
        log.write_csv(path) if suffix == "csv" else log.write_parquet(path, row_group_size=events)

        assert_holds("600MB", "split", path, "-c", "loo", "-o", tmp_path / "o", "--format", format)

    def test_successive_targets_stay_under_the_cap(self, tmp_path):
        log_of(1_500_000, "microseconds").write_parquet(path := tmp_path / "log.parquet")
        given = path, "-c", "gts", "--set", "split.target=successive", "--set", "split.quantile=0.6"

        assert_holds("600MB", "report", *given, "-o", tmp_path / "report")
        assert_holds("600MB", "split", *given, "-o", tmp_path / "out", "--format", "recbole")

    def test_many_features_are_examined_under_the_cap(self, tmp_path):
        labels = pl.Series("label", np.random.default_rng(1).random(120_000) < 0.1)
        log = widened(log_of(len(labels)).with_columns(labels), 200, "numbers")
        log.write_parquet(path := tmp_path / "log.parquet", row_group_size=len(log))

        assert_holds("600MB", "report", path, "-c", "ctr", "-o", tmp_path / "report")
