"""Small files that are read together give what each would give alone."""

import gzip
import pickle
from datetime import datetime

import polars as pl
import pyarrow.parquet
import pytest

import splitaudit
from splitaudit.config.schema import Config
from splitaudit.engines.local import Local
from splitaudit.errors import InputError
from splitaudit.pipeline.prepare import open_source
from splitaudit.reading import opening
from splitaudit.reading.conversion import read_parts

FILES, ALONE, ODD = 8, 2, 5
START = 1_700_000_000
WRITERS = {
    "parquet": lambda rows, path: rows.write_parquet(path),
    "csv": lambda rows, path: rows.write_csv(path),
    "jsonl": lambda rows, path: rows.write_ndjson(path),
    "csv.gz": lambda rows, path: path.write_bytes(gzip.compress(rows.write_csv().encode())),
}
TIME = pl.col("timestamp")
CHANGES = {
    "nothing": lambda rows: rows,
    "no rows": lambda rows: rows.clear(),
    "another column": lambda rows: rows.with_columns(device=pl.lit("web")),
    "a late column": lambda rows: rows.with_columns(device=pl.Series([None, None, None, "web"])),
    "a column less": lambda rows: rows.drop("rating"),
    "no item": lambda rows: rows.drop("item_id"),
    "another order": lambda rows: rows[rows.columns[::-1]],
    "text ids": lambda rows: rows.with_columns(user_id=pl.format("00{}", "user_id")),
    "a missing id": lambda rows: rows.with_columns(item_id=pl.Series([1, None, 3, 4])),
    "milliseconds": lambda rows: rows.with_columns(TIME * 1000 + 1),
    "fractions": lambda rows: rows.with_columns(TIME + 0.25),
    "a counter": lambda rows: rows.with_columns(TIME % 1000),
    "dates": lambda rows: rows.with_columns(pl.from_epoch(TIME).dt.to_string("%F %TZ")),
    "a bad time": lambda rows: rows.with_columns(timestamp=pl.Series([*[f"{START}"] * 3, "soon"])),
    "a bad rating": lambda rows: rows.with_columns(rating=pl.Series(["1", "2", "good", "4"])),
    "two lines": lambda rows: rows.with_columns(item_id=pl.Series(["1", "a\nb", "3", "4"])),
}


def part(number):
    return pl.DataFrame(
        {
            "user_id": [number % 7, 1, 2, 3],
            "item_id": [number, 5, 6, 7],
            "timestamp": [START + 3600 * number + row for row in range(4)],
            "rating": [1, 2, 3, number % 5],
        }
    )


def write(folder, suffix, rows_of=part, place="part-{number}"):
    paths = [folder / f"{place.format(number=number)}.{suffix}" for number in range(FILES)]
    for number, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        WRITERS[suffix](rows_of(number), path)
    return paths


def outcome(folder, **data):
    try:
        source = open_source(folder, [Config.model_validate({"data": data})])
        log = Local().load(source)
    except InputError as error:
        return str(error)
    said = source.notes, source.resolved, source.unread_columns, source.unread_files
    return log.dataset.files, log.clock, log.frame().sort("row").rows(), said


@pytest.fixture(autouse=True)
def few_alone(monkeypatch):
    monkeypatch.setattr(opening, "_OPENED_ALONE", ALONE)


@pytest.fixture
def same_as_alone(tmp_path, monkeypatch):
    def check(**data):
        together = outcome(tmp_path, **data)
        monkeypatch.setattr(opening, "_OPENED_ALONE", FILES + 1)
        assert together == outcome(tmp_path, **data)
        return together

    return check


@pytest.mark.parametrize("place", ["part-{number}", "bucket={number}/part-0"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_later_files_come_in_one_batch_and_each_can_be_shipped_alone(tmp_path, suffix, place):
    write(tmp_path, suffix, place=place)
    parts = open_source(tmp_path, [Config()]).parts

    *_, (rows, counts) = read_parts(parts)

    assert counts == dict.fromkeys(range(ALONE, FILES), 4)
    assert rows.tail(4).equals(pl.concat(pickle.loads(pickle.dumps(parts[-1])).batches()))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_one_odd_file_is_noticed(tmp_path, same_as_alone, suffix, change):
    WRITERS[suffix](CHANGES[change](part(ODD)), write(tmp_path, suffix)[ODD])

    found = same_as_alone()

    if change.startswith("a bad"):
        assert found.startswith(f"part-{ODD}.{suffix}")


@pytest.mark.parametrize(
    ("suffix", "edit"),
    [
        ("csv", lambda text: text.replace("\n2,", "\n\n2,")),
        ("csv", lambda text: text + text),
        ("csv", lambda text: text[:-5]),
        ("csv", lambda text: text[:-1]),
        ("csv", lambda text: text + "\n\n"),
        ("csv", lambda text: text.replace("\n2,", '\n"2,')),
        ("csv", lambda text: text.replace("\n2,", "\n2,2,")),
        ("csv", lambda text: text.replace(",", ";")),
        ("csv", lambda text: ""),
        ("jsonl", lambda text: text[:-5]),
        ("jsonl", lambda text: text.replace("\n", "\n\n")),
        ("jsonl", lambda text: text[:-2] + ',"device" : 1}'),
        ("jsonl", lambda text: text[:-2] + ',"device":1}'),
    ],
)
def test_odd_text_is_noticed(tmp_path, same_as_alone, suffix, edit):
    path = write(tmp_path, suffix)[ODD]
    path.write_text(edit(path.read_text()))

    same_as_alone()


def test_a_cut_parquet_file_is_named(tmp_path, same_as_alone):
    path = write(tmp_path, "parquet")[ODD]
    path.write_bytes(path.read_bytes()[:-9])

    assert same_as_alone().startswith(f"part-{ODD}.parquet cannot be read")


@pytest.mark.parametrize("odd", ["%d/%m/%Y %T", "%m/%d/%Y %T", "%F %T", "%d/%m/%Y %T.123456789"])
def test_each_file_may_spell_its_times_in_its_own_way(tmp_path, same_as_alone, odd):
    def rows(number):
        time = datetime.fromisoformat(f"2024-03-{number + 9:02} 12:00:00")
        format = odd if number == ODD else "%d/%m/%Y %T"
        return part(number).with_columns(timestamp=pl.lit(time.strftime(format)))

    write(tmp_path, "csv", rows)

    same_as_alone()


def test_files_without_a_header_keep_every_row(tmp_path, same_as_alone):
    for number, path in enumerate(write(tmp_path, "csv")):
        part(number).write_csv(path, include_header=False)

    files, *_ = same_as_alone(user=1, item=2, time=3)

    assert [file.rows for file in files] == [4] * FILES


def test_an_export_has_each_folder_s_value_on_its_own_rows(tmp_path):
    (tmp_path / "log").mkdir()
    write(tmp_path / "log", "parquet", place="bucket={number}/part-0")

    splitaudit.split(tmp_path / "log", {"split": {"strategy": "random"}}, out=tmp_path / "out")

    rows = pl.read_parquet(tmp_path / "out" / "train.parquet").cast({"bucket": int})
    assert rows["bucket"].max() == FILES - 1
    assert (rows["bucket"] == (rows["timestamp"] - START) // 3600).all()


@pytest.mark.parametrize(("scale", "digits"), [(1, 2024030112), (1000, 202403011200)])
def test_compact_dates_are_not_taken_for_the_epochs_of_other_files(tmp_path, scale, digits):
    paths = write(tmp_path, "csv", lambda number: part(number).with_columns(TIME * scale))
    part(ODD).with_columns(timestamp=digits).write_csv(paths[ODD])

    source = open_source(tmp_path, [Config.model_validate({"data": {"time_zone": "UTC"}})])

    [rows] = source.parts[ODD].batches()
    assert rows["time"][0] // source.clock.per_second == 1_709_294_400


def test_compact_dates_are_not_taken_for_the_counter_of_other_files(tmp_path):
    paths = write(tmp_path, "csv", lambda number: part(number).with_columns(TIME - START))
    part(ODD).with_columns(timestamp=20240301).write_csv(paths[ODD])

    assert f"part-{ODD}.csv, column 'timestamp' holds dates" in outcome(tmp_path)


def test_spark_s_instants_are_told_from_arrow_s_local_times(tmp_path, same_as_alone):
    for number, path in enumerate(write(tmp_path, "parquet")):
        table = part(number).with_columns(pl.from_epoch(TIME).dt.cast_time_unit("ns")).to_arrow()
        options = {"use_deprecated_int96_timestamps": True, "store_schema": number != ODD}
        pyarrow.parquet.write_table(table, path, **options)

    same_as_alone(time_zone="Europe/Berlin")


@pytest.mark.parametrize("odd", ["user,item,time", f"1,2,{START},4", "1,2,3" + "\n1,2,3,4" * 3])
def test_files_of_one_line_vouch_for_no_other_columns(tmp_path, odd):
    for number, path in enumerate(write(tmp_path, "csv")):
        path.write_text(odd if number == ODD else f"{number},2,{START}")

    assert f"part-{ODD}.csv have different columns" in outcome(tmp_path, user=1, item=2, time=3)


def test_a_damaged_page_is_refused_rather_than_left_out(tmp_path):
    path = write(tmp_path, "parquet")[ODD]
    path.write_bytes(b"PAR1" + bytes(60) + path.read_bytes()[64:])

    assert outcome(tmp_path).startswith(f"part-{ODD}.parquet cannot be read")


def test_an_open_quote_is_refused_in_a_column_that_is_not_read(tmp_path):
    path = write(tmp_path, "csv", lambda number: part(number).with_columns(note=pl.lit("ok")))[ODD]
    path.write_text(path.read_text().removesuffix("ok\n") + '"ok\n')

    assert outcome(tmp_path).startswith(f"part-{ODD}.csv, row 4: a quoted cell does not close")


def test_a_header_of_unusual_names_is_one_in_a_file_without_rows_too(tmp_path):
    for number, path in enumerate(write(tmp_path, "csv")):
        path.write_text("a,b,c\n" + f"\n{number},2,{START}\n" * (number != ODD))

    files, *_ = outcome(tmp_path, user=1, item=2, time=3)

    assert [file.rows for file in files] == [int(number != ODD) for number in range(FILES)]
