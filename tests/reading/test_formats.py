import bz2
import gzip
import io
import lzma
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import splitaudit
from splitaudit.errors import ConfigError, InputError
from splitaudit.reading import streams
from splitaudit.reading.formats import registry, sheets
from splitaudit.reading.opening import open_tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.sources import open_log
from splitaudit.reading.tables import frame_table

CLEAN = "user_id,item_id,timestamp\nann,7,1700000000\nbob,007,1700000060\n"
EVENTS = [("ann", "7", 1700000000 * 10**9), ("bob", "007", 1700000060 * 10**9)]
FRAME = pl.read_csv(CLEAN.encode(), schema_overrides={"item_id": pl.String})


def zipped(data, names=("log.csv", "__MACOSX/._log.csv", "README.txt")):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    options = {"default_date_format": "dd/mm/yyyy hh:mm", "remove_timezone": True}
    with xlsxwriter.Workbook(buffer, options) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


PACKERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    zipped,
    lambda data: pa.compress(data, "zstd", asbytes=True),
]
BINARY = [FRAME.write_parquet, FRAME.write_ipc, FRAME.write_ipc_stream, FRAME.write_excel]
SAVED_AS = {
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in (";", "\t", "|", " ", "::", ", ", "   ")},
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Orders, March\nexported 2024-03-01,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("0\n", "0,\n"),
    "quoted": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "other names": CLEAN.replace("user_id,item_id,timestamp", " Customer ID ,StockCode,TS"),
    "recbole": CLEAN.replace("_id", "_id:token").replace("stamp", "stamp:float").replace(",", "\t"),
    "inch mark": 'user,name,item,ts\nann,12" disc,7,1700000000\nbob,"a, b",007,1700000060\n',
    "bare quotes": 'user\titem\tts\tname\nann\t7\t1700000000\t"a\nbob\t007\t1700000060\tb"\n',
    "line in a cell": 'user,item,ts,note\nann,7,1700000000,"a\nb,c,d,e"\nbob,007,1700000060,\n',
    "json lines": '{"user":"ann","item":7,"ts":1700000000,"x":NaN}\n\n'
    '{"ts":"1700000060","item":"007","user":"bob"}',
    "sessions": '{"session":"ann","events":[{"aid":7,"ts":1700000000000}]}\n'
    '{"session":"cat","events":[]}\n{"session":"bob","events":[{"aid":"007","ts":1700000060000}]}',
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_text_as_people_save_it(read, text):
    assert read(text).events == EVENTS


@pytest.mark.parametrize("pack", PACKERS)
def test_compressed_text(read, pack):
    assert read(pack(CLEAN.encode())).events == EVENTS


@pytest.mark.parametrize("write", BINARY)
def test_binary_formats_are_told_by_their_content(read, write):
    assert read(saved(write), "log.bin").events == EVENTS


@pytest.mark.parametrize(
    "table", [FRAME, FRAME.lazy(), FRAME.to_arrow(), FRAME.to_pandas().set_index("user_id")]
)
def test_tables(read, table):
    assert read(table).events == EVENTS


def test_a_query_whose_order_varies_loses_no_row(small_blocks, delivered):
    query = pl.LazyFrame({"user": range(99), "item": 1}).with_columns(pl.col("user").shuffle())
    users = delivered(open_log(query, DataOptions()))["user"]
    assert sorted(map(int, users)) == list(range(99))


def test_pandas_objects_may_mix_numbers_and_text(read):
    times = pd.to_datetime([1700000000, 1700000060], unit="s").tz_localize("UTC")
    table = pd.DataFrame({"user": ["ann", "bob"], "item": [7, "007"], "time": times})
    assert read(table).events == EVENTS


def test_another_encoding_is_named_not_guessed(read):
    for encoding in ("utf-16", "utf-16-le", "cp1252"):
        data = CLEAN.replace("ann", "zoë").encode(encoding)
        with pytest.raises(InputError, match=r"data\.encoding"):
            read(data)
        assert read(data, encoding=encoding)["user"] == ["zoë", "bob"]


def test_a_workbook_with_a_title_and_other_sheets(read):
    moment = datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
    rows = [["March"], [], ["User", "Item", "Date"], ["ann", 7, moment], []]
    rows.append(["bob", "007", "2023-11-14T22:14:20"])
    assert read(workbook(About=[["a", "b"]], Log=rows)).events == EVENTS
    with pytest.raises(InputError, match=r"data\.sheet=One"):
        read(workbook(One=rows, Two=rows))
    assert read(workbook(One=rows[:4], Two=rows), sheet=2).events == EVENTS


def test_a_workbook_keeps_long_ids_and_milliseconds(read):
    moment = datetime(2023, 11, 14, 22, 13, 20, 277_000, tzinfo=UTC)
    for time in (moment, 1700000000.277):
        book = workbook(Log=[["user", "item", "time"], [123456789012345, 1, time]])
        assert read(book).events == [("123456789012345", "1", 1700000000277000000)]


def test_netflix_blocks_run_on_across_batches(read, small_blocks):
    text = "".join(f"{movie}:\n" + "5,3,2005-09-06\n" * 30 for movie in (1, 24))
    assert read(text)["item"] == ["1"] * 30 + ["24"] * 30


def test_adjacency_lists(read):
    expected = [("0", item, None) for item in "5678"] + [("2", "5", None)]
    assert read("0 5 6 7 8\n1 \n2 5\n").events == expected


def test_zero_in_a_matrix_is_no_rating(read, small_blocks):
    log = read("0 0 0\n" * 60 + "0 4 0.0\n5 0 0\n", "train.ascii")
    assert (log["user"], log["item"], log["rating"]) == (["60", "61"], ["1", "0"], [4, 5])


def test_quoted_lines_survive_the_end_of_a_block(read, small_blocks):
    text = "user,item,ts,note\n" + 'ann,7,1700000000,"a\n""b"",c,d,e\nf"\n' * 60
    assert read(text).events == EVENTS[:1] * 60


def test_parts_come_in_name_order_with_their_partitions(read, write):
    folder = write(
        {
            "day=2024-03-02/part.csv": "user,item\nbob,jam\n",
            "day=2024-03-01/part.csv": "Item;User\ntea;ann\n",
            "day=2024-03-03/part.csv": "user,item\n",
            "_SUCCESS": "",
            "README.md": "notes",
        }
    )
    for data in (folder, folder / "*/part.csv"):
        log = read(data, time="day")
        assert log.events[0] == ("ann", "tea", 1709251200 * 10**9)
        assert [part.name for part in log.source.parts][1] == "day=2024-03-02/part.csv"


def test_names_are_relative_or_bare(read, write, monkeypatch):
    folder = write({"data/[1].csv": CLEAN})
    assert read(folder / "data/[1].csv").source.parts[0].name == "[1].csv"
    monkeypatch.chdir(folder)
    assert read(folder / "data").source.parts[0].name == "data/[1].csv"
    with pytest.raises(InputError, match="count twice"):
        read([folder / "data", folder / "data"])


def test_a_home_directory_is_never_named(read, write, monkeypatch):
    folder = write({"home/ann/log.csv": CLEAN})
    monkeypatch.setenv("HOME", str(folder / "home/ann"))
    monkeypatch.chdir(folder)
    assert read(folder / "home/ann/log.csv").source.parts[0].name == "log.csv"


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("user_id,item_id,timestamp\n", "header but no rows"),
        ("just words\n".replace(" ", "_"), "one column"),
        (CLEAN + "cat,9", "ends in the middle of row 3"),
        (CLEAN + "cat,9,x,1700000000\n", "row 3: there are more than 3 cells"),
        (CLEAN + 'cat,"9,1700000000\n', "row 3: a quoted cell"),
        ('{"user":1,"item":2}\n{"user":1,"it', "line 2"),
        ("1:\n5,3,2005-09-06\n6,3", "user,rating,date"),
        (zipped(b"", ["a.csv", "b.csv"]), "holds 2 files"),
        (",".join(["user", "item", *(f"c{n}" for n in range(10_000))]), "limit of 10,000"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_bad_files_get_one_message(read, data, says):
    with pytest.raises(InputError, match=says):
        read(data)


@pytest.mark.parametrize(
    "data", [*(p(CLEAN.encode()) for p in PACKERS), *map(saved, BINARY)], ids=len
)
def test_a_file_cut_short_is_refused(read, data):
    with pytest.raises(InputError, match=r"log\.bin"):
        read(data[: len(data) * 2 // 3], "log.bin")


def test_parts_with_different_columns(read, write):
    for other in ("movie,title\n1,Heat\n", "user_id,item_id\nann,7\n"):
        with pytest.raises(InputError, match=r"a\.csv and b\.csv have different columns"):
            read(write({"a.csv": CLEAN, "b.csv": other}))


def test_a_missing_file_offers_the_nearest(read, write):
    with pytest.raises(InputError, match=r"Did you mean 'ratings\.csv'"):
        read(write({"ratings.csv": CLEAN}) / "rating.csv")


def test_limits(read, monkeypatch, small_blocks):
    monkeypatch.setattr(streams, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(streams, "ALWAYS_ALLOWED_BYTES", 1000)
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="line longer than the limit"):
        read(CLEAN + "x" * 2000)
    with pytest.raises(InputError, match="200 times its size"):
        read(bz2.compress(CLEAN.encode() + b"ann,7,1700000000\n" * 10_000))
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(saved(FRAME.write_excel))


@pytest.fixture
def toy_format(monkeypatch):
    """Registers a format of lines such as ann>7@1700000000."""

    def toy_table(file, options):
        lines = pl.Series(file.path.read_text().removeprefix("TOY").split())
        rows = lines.str.extract_groups("(?<user>.+)>(?<item>.+)@(?<time>.+)").struct.unnest()
        return frame_table(file.name, rows.lazy(), "toy")

    toy = registry.InputFormat(
        "toy",
        toy_table,
        aliases=("plaything",),
        suffixes=(".toy",),
        by_suffix=True,
        has_signature=lambda file: file.magic.startswith(b"TOY"),
        fits_text=lambda file, options: file.beginning.startswith("u0>"),
    )
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, toy])


@pytest.mark.usefixtures("toy_format")
@pytest.mark.parametrize(
    ("name", "beginning", "config"),
    [
        ("log.toy", "\n", {}),
        ("log.parquet", "TOY\n", {}),
        ("log.txt", "", {}),
        ("log.txt", "\n", {"data": {"format": "Plaything"}}),
    ],
    ids=["suffix", "signature", "text", "alias"],
)
def test_a_new_format_is_an_adapter_and_a_registration(tmp_path, name, beginning, config):
    rows = [(f"u{n % 20}", f"i{n % 13}", 1700000000 + 600 * n) for n in range(200)]
    (tmp_path / name).write_text(beginning + "".join("{}>{}@{}\n".format(*row) for row in rows))
    toy = splitaudit.report(tmp_path / name, config=config).record
    plain = splitaudit.report(pl.DataFrame(rows, ["user", "item", "time"], orient="row")).record
    assert toy.config["data"]["format"] == "toy"
    assert toy.checks == plain.checks


@pytest.mark.usefixtures("toy_format")
def test_options_and_suffixes_follow_the_registry(read, write):
    assert "toy" in DataOptions.model_json_schema()["properties"]["format"]["anyOf"][0]["enum"]
    with pytest.raises(ConfigError, match="Did you mean 'toy'"):
        splitaudit.report(FRAME, config={"data": {"format": "toyy"}})
    with pytest.raises(InputError, match="look like one file"):
        read(write({"log.csv": CLEAN, "log.toy": "ann>7@1700000000"}))


def test_one_column_is_refused_without_taking_the_file_for_a_log(write):
    with pytest.raises(InputError, match="one column, and at least two are needed") as refusal:
        open_tables([write({"ranks.csv": "rank\n1\n5\n"})], DataOptions())
    assert "a user and an item" not in str(refusal.value)
