"""Files and tables that could be read without any error, and wrongly."""

import json
from contextlib import suppress
from datetime import date, timedelta, timezone

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitaudit
from splitaudit.errors import InputError

DAYS = [date(2024, 1, 13) + timedelta(days=17 * n) for n in range(20)]
LOG = "user,item,ts\n1,2,1700000000\n"


def timed(cells):
    return "user,item,ts\n" + "".join(f"1,2,{cell}\n" for cell in cells)


@pytest.mark.parametrize("width", [2, 8, 16])
def test_binary_ids_stay_distinct(read, width):
    labels = [number.to_bytes(width, "big") for number in range(300)]
    assert len(set(read(pl.DataFrame({"user": labels, "item": 1}))["user"])) == 300


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize(
    "text",
    [
        "user,item\n1,2\n3,4\n",
        '"user","item"\r\n"a",2\r\n',
        ",user, item, ts\n0,1, 2, 1700000000\n",
        "user_id:token\titem_id:token\n1\t2\n",
    ],
)
def test_a_header_that_cat_repeated_is_no_event(read, small_blocks, mark, text):
    assert read((mark + text) * 40).rows == read(text).rows * 40


def test_an_id_that_is_a_columns_name_is_an_event(read):
    assert read("user,item\n1,2\nuser,7\nitem,item\n")["user"] == ["1", "user", "item"]


@pytest.mark.parametrize(
    ("second", "says"),
    [("item,user,ts\n2,1,1700000000\n", "another order"), ("1;2;1700000000\n", "divided by ';'")],
)
def test_unlike_files_that_were_joined_are_refused(read, small_blocks, second, says):
    with pytest.raises(InputError, match=says):
        read(timed([1700000000] * 60) + second, bad_rows="skip")


@pytest.mark.parametrize("format", ["%m%d", "%y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d%H%M%S"])
def test_dates_of_digits_alone_need_their_format(read, format):
    text = timed(f"{day:{format}}" for day in DAYS)
    with pytest.raises(InputError, match=f"data.time_format={format}\n"):
        read(text)
    times = read(text, time_format=format)["time"]
    assert [time - times[0] for time in times] == [n * 17 * 86_400 * 10**9 for n in range(20)]
    assert read(text, time_unit="counter").clock.kind == "counter"


def test_dates_of_digits_are_noticed_across_daily_files(read, write):
    with pytest.raises(InputError, match="%d%m%Y"):
        read(write({f"{day}.csv": timed([f"{day:%d%m%Y}"]) for day in DAYS}))


@given(
    start=st.sampled_from([101, 240101, 1701010000]) | st.integers(1, 30_000),
    step=st.sampled_from([1, 7, 60, 3600]),
    count=st.integers(1, 200),
)
def test_counters_and_epochs_are_not_taken_for_such_dates(read, start, step, count):
    numbers = range(start, start + step * count, step)
    assert read(timed(numbers))["time"] == [number * 10**9 for number in numbers]


def test_dates_with_the_year_first_need_no_format(read):
    assert read(timed([*range(20121101, 20121120), 20121225])).clock.dated


def test_small_numbers_called_time_do_not_beat_a_column_of_dates(read):
    with pytest.raises(InputError, match="--time time\n  --time date"):
        read("user,item,date,time\n1,2,2024-03-01,93000\n")
    assert read("user,item,date,time\n1,2,2024-03-01,1709285400\n")["time"] == [1709285400 * 10**9]


def test_a_list_of_impressions_is_neither_one_item_nor_events(read):
    lists = (" ".join(f"N{item}-0" for item in range(length)) for length in range(2, 9))
    with pytest.raises(InputError, match="lists of items"):
        read("".join(json.dumps({"user": 1, "item": shown}) + "\n" for shown in lists))


def test_rows_that_stray_quotes_swallowed_are_not_one_id(read):
    with pytest.raises(InputError, match=r"row 2: a quote opens .* 20,001 lines later"):
        read('user,item\n1,2\n1,"Heroes\n' + "1,2\n" * 20_000 + '1,Single 12"\n')


def test_a_whole_text_is_no_id(read):
    with pytest.raises(InputError, match=r"row 2, .* limit of 64 KiB"):
        read("user,item\n1,2\n1," + "long" * 20_000 + "\n")


@pytest.mark.slow
@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("ids", ["{}", "u{}"])
@pytest.mark.parametrize(("opens", "closes"), [(0, 0), (1, 1), (2, 2), (4, 4), (2, 4), (4, 2)])
def test_stray_quotes_never_lose_rows(read, small_blocks, separator, ids, opens, closes):
    for first, last in [(0, 1), (1, 4), (3, 39), (20, 21), (30, 39)]:
        rows = [[ids.format(n), ids.format(n), "a b", str(10**9 + n), "c"] for n in range(40)]
        rows[first][opens], rows[last][closes] = '"Best of', 'vinyl 12"'
        text = "".join(separator.join(r) + "\n" for r in [["user", "item", "x", "ts", "y"], *rows])
        with suppress(InputError):
            assert len(read(text).rows) == 40


def test_inch_marks_on_two_rows_are_no_quotes(read):
    log = read('user,item,ts,name\n1,1,5,12" disc\n2,2,6,tape\n3,3,7,7" disc\n')
    assert log["user"] == ["1", "2", "3"]


@pytest.mark.parametrize("place", range(4))
def test_reviews_of_several_lines_are_one_row_each(read, place):
    reviews = [
        "Good, cheap, quick, small.\nI bought 1, 2, 3, 4, 5\nand 6, 7, 8, 9, 10\n\nYes, no, so, ok",
        'He said ""no"", twice, or more, I think\nred,green,blue,black,white',
        "sizes\n1,2,3,4,5",
    ]
    rows = [["user", "item", "ts"], *([f"u{n}", str(n), str(10**9 + n)] for n in range(3))]
    for row, review in zip(rows, ["review", *reviews], strict=True):
        row.insert(place, f'"{review}"')
    assert read("".join(",".join(row) + "\n" for row in rows))["user"] == ["u0", "u1", "u2"]


@pytest.mark.parametrize(
    "cell",
    [
        "1.234567890123456e18",
        "1.2345678901234568e+18",
        "1e+18",
        "1234567890123456768.0",
        "1.23457e+11",
    ],
)
@pytest.mark.parametrize("row", ["{},2\n", '{{"user":{},"item":2}}\n'])
def test_ids_that_lost_digits_as_floats_are_refused_on_any_row(read, small_blocks, cell, row):
    header = "user,item\n" * ("user" not in row)
    with pytest.raises(InputError, match=r"row 91, column 'user'.* float"):
        read(header + row.format(7) * 90 + row.format(cell))


def test_long_ids_that_a_workbook_holds_as_numbers_are_refused(read, tmp_path):
    long = pl.DataFrame({"user": [1234567890123456789, 1234567890123456790], "item": 1})
    long.cast(pl.String).write_excel(tmp_path / "text.xlsx")
    assert len(set(read(tmp_path / "text.xlsx")["user"])) == 2
    long.write_excel(tmp_path / "numbers.xlsx")
    with pytest.raises(InputError, match="may have merged"):
        read(tmp_path / "numbers.xlsx")


def test_short_ids_with_exponents_are_the_integers(read):
    cells = ["100000", "1e+05", "1.000000000000000000e+05", "1.0E5", "100000.0"]
    assert set(read("user,item\n" + "".join(f"{c},1e5\n" for c in cells)).events) == {
        ("100000", "1e5", None)
    }


@pytest.mark.slow
def test_json_keys_are_found_on_any_line(read, small_blocks):
    late = '{"user":1,"item":2,"ts":9,"event":"buy","rating":4,"label":1,"session":3,"é":{"a":0}}'
    log = read('{"user":1,"item":2,"note":{"ts":"a:b"}}\n' * 1200 + late)
    roles = ("time", "event", "rating", "label", "session")
    assert [log[role][-1] for role in roles] == [9 * 10**9, "buy", 4, 1, 3]
    assert log.source.unread_columns == ["note", "é"]


def test_keys_of_a_session_s_events_are_found_on_any_line(read, small_blocks):
    line = '{{"session":1,"events":[{{"aid":2,"ts":5{}}}]}}\n'
    assert read(line.format("") * 50 + line.format(',"type":"carts"'))["event"][-1] == "carts"


def test_variants_of_an_amazon_item_are_one_item(read):
    assert read("user_id,asin,parent_asin,timestamp\n1,B1,P1,5\n")["item"] == ["P1"]


def test_parts_of_a_log_must_all_have_its_event_types(read, write):
    folder = write({"a.csv": "user,item,ts\n1,2,3\n", "b.csv": "user,item,ts,event\n1,2,3,buy\n"})
    with pytest.raises(InputError, match=r"b.csv has the event column .*a.csv has none"):
        read(folder)
    assert read(folder, event="none").source.unread_columns == ["event"]


def test_columns_that_nothing_reads_are_named(read):
    text = "1,2,1700000000,a,b,c\n"
    log = read(text, columns=["5"], user=1, item=2, time=3, order_by=[4])
    assert log.source.unread_columns == ["column 6"]


def test_diginetica_s_timeframe_orders_each_session(read):
    text = "session_id;user_id;item_id;timeframe;eventdate\n1;4;8;526;2016-05-09\n"
    assert read(text).source.resolved["order_by"] == ["session_id", "timeframe"]
    assert read(text, user="session_id")["order:0"] == [526]
    assert read(text, order_by=[]).source.unread_columns == ["timeframe"]


def test_titles_are_items(read):
    titles = ["[REC]", "2001 A Space Odyssey", "9 1/2 Weeks", "10 000", "Half-Life 2"]
    assert read(pl.DataFrame({"user": 1, "item": titles}))["item"] == titles


def test_a_latitude_is_not_offered_as_the_item(read):
    with pytest.raises(InputError, match=r"it:\n.*1 --item 5 --time 2\n.*5 --item 1 --time 2\nIts"):
        read("0\t2010-10-19T23:55:27Z\t30.23\t-97.79\t22847\n" * 3)


@pytest.mark.parametrize(
    ("names", "says"),
    [
        (["log.csv", "log.csv.gz"], "count twice"),
        (["log.csv", "log.tsv"], "count twice"),
        (["log.csv", "split/train.csv", "split/test.csv"], "are a split"),
        (["a/train.csv", "a/test_input.csv", "b/test_target.csv"], "are a split"),
        (["part-0.csv", ".hoodie/0.commit"], "Hudi table"),
        (["log.pt"], "never loaded"),
    ],
)
def test_files_that_do_not_add_up_to_a_log_are_refused(write, names, says):
    with pytest.raises(InputError, match=says):
        splitaudit.report(write(dict.fromkeys(names, LOG)))


@pytest.mark.parametrize("pattern", ["", "**/*"])
def test_outputs_and_drafts_beside_the_parts_are_passed_over(write, pattern):
    names = ["a.csv", "b.csv", "_temporary/0/a.csv", "out/compare.json", "out/junit.xml"]
    folder = write(dict.fromkeys(names, LOG))
    assert splitaudit.report(folder / pattern).stats["raw"].events == 2


def test_train_and_test_alone_add_up_to_a_log(write):
    folder = write({"train.csv": LOG, "test.csv": LOG})
    anew = {"split": {"strategy": "leave_one_out"}}
    assert splitaudit.report(folder / "*.csv", anew).stats["raw"].events == 2


def test_pandas_types_that_polars_lacks(read):
    india = pd.Timestamp("2024-03-01 05:30", tz=timezone(timedelta(hours=5.5)))
    frame = pd.DataFrame({"user": [1], "item": [2], "ts": [india], "unused": [1j]})
    assert read(frame)["time"] == [india.value]
    with pytest.raises(InputError, match="'unused' holds complex128"):
        read(frame, item="unused")


def test_an_unnamed_index_of_times_is_not_dropped(read):
    frame = pd.DataFrame({"user": [1], "item": [2]}, index=pd.to_datetime(["2024-03-01"]))
    with pytest.raises(InputError, match="--time index"):
        read(frame)
    assert read(frame, time="index").clock.dated


@pytest.mark.parametrize("zone", ["Z", "+09:00", " -0500", " UTC"])
@pytest.mark.parametrize("order", [1, -1])
def test_zoned_and_local_times_in_one_file_need_a_zone(read, zone, order):
    text = timed(["2024-03-01 10:00:00", f"2024-03-01 11:00:00{zone}"][::order])
    with pytest.raises(InputError, match=r"row 2.*only some name a zone.*\n.*data\.time_zone"):
        read(text)
    assert read(text, time_zone="Asia/Tokyo")["time"][::order][0] == 1709254800 * 10**9


@pytest.mark.parametrize("day", ["2024-03-01", "1970-01-01 00:00:00"])
def test_days_and_placeholders_may_stand_beside_zoned_times(read, day):
    assert None not in read(timed(["2024-03-01 11:00:00+09:00", day]))["time"]


def test_stray_quotes_are_found_among_ids_of_any_length(read):
    rows = '12345678,5,"Weird\n99,6,single 12"\n7,7,plain\n'
    with pytest.raises(InputError, match="rows would be lost"):
        read("user,item,title\n1,2,plain\n" + rows, time="none")
