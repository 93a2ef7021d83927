"""Which files count, in what order, and that none is passed over, harmed or given away."""

import bz2
import gzip
import json
import lzma
from datetime import datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitaudit
from splitaudit.config.loading import load_config
from splitaudit.errors import InputError
from splitaudit.exporting.output import OutputError, check_writable
from splitaudit.pipeline.prepare import open_source
from splitaudit.pipeline.privacy import command_line
from tests.commands import run

HEADER = "user_id,item_id,timestamp\n"
ROW = HEADER + "ann,tea,1700000000\n"
RESPLIT = {"split": {"strategy": "leave_one_out"}}
PACKERS = [gzip.compress, bz2.compress, lzma.compress, lambda b: pa.compress(b, "zstd", True)]


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(data, config=None):
    return open_source(data, [load_config(config)])


def names(data):
    return [part.name for part in opened(data).parts]


def rows(*paths):
    return dict.fromkeys(paths, ROW)


def test_a_part_is_no_note_for_its_first_word(write):
    parts = ["license=mit/a.csv", "license_events.txt", "page=a.html/a.csv", "readme_clicks.csv"]
    notes = ["LICENSE", "LICENSE-MIT", "README.md", "_old.csv", "readme.txt"]
    write(rows(*(f"log/{name}" for name in [*parts, *notes, "_SUCCESS", ".a.csv.crc", ".git/x"])))
    for data in ("log", "log/*", "log/**"):
        assert names(data) == [f"log/{name}" for name in parts]
        assert opened(data).unread_files == [f"log/{name}" for name in notes]
    assert names("log/_*") == ["log/_old.csv"]


def test_numbers_in_names_count_by_their_value(write):
    ordered = [f"log/day={day}/part-{part}.csv" for day in (2, 10) for part in (1, 2, 10)]
    write(rows(*ordered))
    assert names("log") == names("log/*") == names("log/*/*.csv") == ordered
    assert names(sorted(ordered)) == ordered  # As a shell expands a glob.
    assert names(ordered[1::-1]) == ordered[1::-1]


def test_shards_of_a_subset_come_in_order(write):
    ordered = ["s/train-2-of-11.csv", "s/train-10-of-11.csv", "s/test/2.csv", "s/test/10.csv"]
    write(rows(*ordered))
    assert names("s") == ordered


@pytest.mark.parametrize(
    ("validation", "test", "unread"),
    [
        ("shop_tune", "shop_test", None),
        ("eval", "test", None),
        (None, "eval", None),
        ("dev", "evaluation", None),
        ("tune", "eval", None),
        ("eval", "held_out", None),
        ("valid", "testdata", "eval"),
        (None, "test", "eval_results"),
        (None, "test", "leftovers"),
    ],
)
def test_a_vague_name_takes_the_subset_that_is_free(write, validation, test, unread):
    subsets = {"train": "train", "validation_target": validation, "test_target": test}
    write(rows(*(f"s/{name}.csv" for name in [*subsets.values(), unread] if name)))
    source = opened("s")
    assert {part.subset: Path(part.name).stem for part in source.parts} == {
        subset: name for subset, name in subsets.items() if name
    }
    assert source.unread_files == ([f"s/{unread}.csv"] if unread else [])


@pytest.mark.parametrize(
    "layout",
    [
        "data/{}-00000-of-00001.csv",
        "data/books/{}-00000-of-00001.csv",
        "default/{}/0000.csv",
        "data/split={}/0.csv",
        "ab_test/{}.csv",
    ],
)
def test_a_split_is_found_inside_a_repository(write, layout):
    others = ["README.md", "dataset_infos.json", "figures/a.png"]
    write(rows(*(f"repo/{n}" for n in [layout.format("train"), layout.format("test"), *others])))
    source = opened("repo")
    assert [part.subset for part in source.parts] == ["train", "test_target"]
    assert source.unread_files == ["repo/README.md", "repo/dataset_infos.json", "repo/figures"]


@pytest.mark.parametrize("config", [None, RESPLIT])
@pytest.mark.parametrize(
    "files",
    [
        ["a/train-0-of-1.csv", "a/test-0-of-1.csv", "b/train-0-of-1.csv", "b/test-0-of-1.csv"],
        ["day=1/train/0.csv", "day=2/eval/0.csv"],
        ["log.csv", "split/train.csv", "split/test.csv"],
    ],
)
def test_subsets_among_other_files_are_never_joined(write, files, config):
    write(rows(*(f"repo/{name}" for name in files)))
    for data in ("repo", "repo/**/*.csv"):
        with pytest.raises(InputError, match="are a split"):
            opened(data, config)


@pytest.mark.parametrize("data", ["s/*", "s/*/*.csv", ["s/train/0.csv", "s/valid"]])
def test_subsets_are_joined_only_to_be_split_anew(write, data):
    write(rows("s/train/0.csv", "s/valid/0.csv"))
    with pytest.raises(InputError, match="--train and --test"):
        opened(data)
    assert "joined into one log" in opened(data, RESPLIT).cautions[0]


@pytest.mark.parametrize(
    "parts",
    [
        ["user_id=test/0", "user_id=train/0", "user_id=dev/0"],
        ["topic=training/0", "topic=testing/0", "topic=cooking/0"],
        ["dev_clicks", "test_clicks", "prod_clicks"],
    ],
)
def test_a_log_may_use_the_words_of_subsets(write, parts):
    write(rows(*(f"log/{name}.csv" for name in parts)))
    assert [part.subset for part in opened("log").parts] == [None] * 3


@pytest.mark.parametrize("target", ["march", "march/a.csv"])
def test_a_link_does_not_count_a_part_twice(write, target):
    write(rows("log/march/a.csv"))
    Path("log/latest").symlink_to(target)
    with pytest.raises(InputError, match="count twice"):
        opened("log")


def test_absent_shards_are_told(write):
    write(rows("s/train-0-of-3.csv", "s/train-2-of-3.csv", "s/test-0-of-1.csv"))
    [caution] = opened("s").cautions
    assert "train-0-of-3.csv is one of 3 shards, of which this run read only 2" in caution


@pytest.mark.parametrize("pack", PACKERS)
def test_every_stream_of_a_compressed_file_counts(read, pack, small_blocks):
    first, second = pack(ROW.encode()), pack(b"bob,jam,1700000001\n" * 100)
    assert len(read(pack(b"") + first + pack(b"") + second).rows) == 101
    for damaged in (
        b"XX" + second[2:],
        second[:4] + b"\xff" * 9 + second[13:],
        second[:-3],
        second[:2],
    ):
        with pytest.raises(InputError, match="cut short or damaged"):
            read(first + damaged)


@pytest.mark.parametrize("pack", PACKERS[:3])
def test_zeros_may_pad_a_stream(read, pack):
    assert len(read(pack(ROW.encode()) + bytes(8) + pack(b"b,c,1700000001\n") + bytes(8)).rows) == 2


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/x"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_no_part_of_a_versioned_table_is_read(write, kind, log):
    write(rows("lake/t/data/day=1/a.csv", f"lake/t/{log}"))
    Path("link.csv").symlink_to("lake/t/data/day=1/a.csv")
    inside = ["lake/t/data/day=1", "lake/t/data/*/*.csv", "lake/t/data/day=1/a.csv", "link.csv"]
    for data in inside + ["lake", "lake/t"] * (kind == "Hudi"):
        with pytest.raises(InputError, match=f"lake/t is an? {kind} table"):
            opened(data)


def test_only_what_databricks_committed_is_read(write):
    old, new, retried, failed = (f"part-{n}-tid-{job}-c000.csv" for n, job in enumerate("1223"))
    markers = {
        "_committed_1": json.dumps({"added": [old], "removed": []}),
        "_committed_2": json.dumps({"added": [new], "removed": [old]}),
        **{f"_started_{job}": "" for job in "123"},
    }
    write({f"t/{name}": text for name, text in (rows(old, new, retried, failed) | markers).items()})
    for data in ("t", "t/part-*", sorted(Path("t").glob("part-*"))):
        assert names(data) == [f"t/{new}"]
        assert opened(data).unread_files == [f"t/{name}" for name in (old, retried, failed)]
    with pytest.raises(InputError, match="replaced or never committed"):
        opened(f"t/{old}")
    write({"t/_committed_2": '{"added": ['})
    with pytest.raises(InputError, match="_committed_2 is damaged"):
        opened("t")


@pytest.mark.parametrize(
    "save",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(gzip.compress(b"")),
        lambda path: path.write_bytes(bz2.compress(b"")),
        lambda path: path.write_text(HEADER),
        lambda path: pl.read_csv(ROW.encode()).clear().write_parquet(path),
        lambda path: pl.DataFrame(schema=HEADER.strip().split(",")).write_parquet(path),
        lambda path: pq.write_table(pa.table({}), path),
    ],
)
def test_a_job_may_leave_an_empty_part(read, write, save):
    save(write(rows("log/part-00001")) / "log/part-00000")
    assert read(Path("log")).events == [("ann", "tea", 1700000000 * 10**9)]
    with pytest.raises(InputError, match=r"is empty|no rows"):
        read(Path("log/part-00000"))


def test_any_other_empty_file_is_refused(write):
    write({"log/april.csv": "", "log/march.csv": ROW})
    with pytest.raises(InputError, match=r"april\.csv is empty"):
        opened("log")


@pytest.mark.parametrize(
    ("int96", "by_arrow", "hours"), [(True, False, 0), (True, True, 9), (False, False, 9)]
)
def test_int96_times_are_instants(read, int96, by_arrow, hours):
    table = pa.table({"user": [1], "item": [2], "time": [datetime.fromisoformat("1970-01-02")]})
    pq.write_table(table, "a.pq", use_deprecated_int96_timestamps=int96, store_schema=by_arrow)
    assert read(Path("a.pq"), time_zone="Asia/Tokyo")["time"] == [(24 - hours) * 3600 * 10**9]


def test_a_stranger_in_an_export_is_named(write):
    write({"log.csv": ROW + "ann,jam,1700000001\nann,egg,1700000002\nann,ham,1700000003\n"})
    splitaudit.split("log.csv", RESPLIT, out="s", encode_ids=True)
    assert opened("s").unread_files == []
    write(rows("s/more.csv"))
    assert opened("s").unread_files == ["s/more.csv"]


@pytest.mark.parametrize("data", ["log", "log/*", "log/**/*.csv", "link", "links", "links/*.csv"])
def test_an_input_is_never_an_output_however_it_was_named(write, data):
    write(rows("log/day=1/a.csv", "log/junit.xml", "links/README.md"))
    Path("link").symlink_to("log")
    Path("links/b.csv").symlink_to("../log/day=1/a.csv")
    for output in ("log/day=1/a.csv", "link/day=1/a.csv", "links/b.csv"):
        with pytest.raises(OutputError, match="an input of this run"):
            check_writable([Path(output)], [data])
    check_writable([Path("log/junit.xml"), Path("log/report/alerts.json")], [data])


@pytest.mark.parametrize(
    "line",
    [
        "report s --junit s/test.csv",
        "report s --markdown s/manifest.json",
        "report --train s/train --test s/test.csv --markdown s/train/0.csv",
        "init s/train --force --out s/train/0.csv",
        "sampling s --export s/train/0.csv",
    ],
)
def test_no_command_writes_over_its_input(write, line):
    write(files := rows("s/train/0.csv", "s/test.csv") | {"s/manifest.json": "{}"})
    result = run(line)
    assert (result.exit_code, "an input of this run" in result.output) == (2, True)
    assert {name: Path(name).read_text() for name in files} == files


@pytest.mark.parametrize(
    ("key", "flags"),
    [("user_id", ""), ("session_id", ""), ("e-mail", "--user e-mail"), ("who", "--user 3")],
)
def test_ids_in_the_names_of_folders_stay_private(write, key, flags):
    text = "item,ts\n" + "".join(f"{n},170000000{n}\n" for n in range(4))
    write({f"log/{key}=secret{n}/{name}": text for n in (1, 2) for name in ("0.csv", "_x.csv")})
    line = f"log/{key}=secret1 log/{key}=secret2 {flags}"
    run(f"init {line} --out out/config.yaml")
    line += " --set split.strategy=leave_one_out"
    run(f"report {line} --out out --junit out/junit.xml --markdown out/summary.md")
    run(f"split {line} --out out/split")
    written = [path for path in Path("out").rglob("*.*") if path.suffix != ".parquet"]
    assert len(written) == 6
    assert not [path for path in written if "secret" in path.read_text()]

    def inputs():
        return [file["path"] for file in json.loads(Path("out/alerts.json").read_text())["inputs"]]

    assert inputs() == [f"log/{key}=#{n}/0.csv" for n in (1, 2)]
    run(f"report {line} --out out --set report.show_ids=true")
    assert inputs() == [f"log/{key}=secret{n}/0.csv" for n in (1, 2)]


def test_the_recorded_command_keeps_only_dates_of_partitions():
    given = "report who=ann log/day=3/who=*/a.csv s3://b/who=ann --train=who=ann --set seed=1"
    kept = "report who=... 'log/day=3/who=*/a.csv' who=... --train=who=... --set seed=1"
    assert command_line(given.split()) == f"splitaudit {kept}"
