"""Files and tables that could be read without any error, and wrongly."""

import json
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
    with pytest.raises(InputError, match=f"data.time_format={format}[ ;]"):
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
    with pytest.raises(InputError, match="--time time or --time date"):
        read("user,item,date,time\n1,2,2024-03-01,93000\n")
    assert read("user,item,date,time\n1,2,2024-03-01,1709285400\n")["time"] == [1709285400 * 10**9]


@pytest.mark.parametrize(
    "spell",
    [
        lambda items: json.dumps({"user": 1, "item": items}),
        lambda items: json.dumps({"user": 1, "item": " ".join(f"N{item}-0" for item in items)}),
    ],
)
def test_a_list_of_items_is_not_one_item(read, spell):
    with pytest.raises(InputError, match="lists of items"):
        read("".join(spell(list(range(length))) + "\n" for length in range(2, 9)))


def test_rows_that_stray_quotes_swallowed_are_not_one_id(read):
    with pytest.raises(InputError, match=r"row 2, .* limit of 64 KiB"):
        read('user,item\n1,2\n1,"Heroes\n' + "1,2\n" * 20_000 + '1,Single 12"\n')


def test_titles_are_items(read):
    titles = ["[REC]", "2001 A Space Odyssey", "9 1/2 Weeks", "10 000", "Half-Life 2"]
    assert read(pl.DataFrame({"user": 1, "item": titles}))["item"] == titles


def test_a_latitude_is_not_offered_as_the_item(read):
    with pytest.raises(InputError, match="--user 1 --item 5 --time 2"):
        read("0\t2010-10-19T23:55:27Z\t30.23\t-97.79\t22847\n" * 3)


@pytest.mark.parametrize(
    ("names", "says"),
    [
        (["log.csv", "log.csv.gz"], "count twice"),
        (["log.csv", "log.tsv"], "count twice"),
        (["log.csv", "split/train.csv", "split/test.csv"], "are a split"),
        (["a/train.csv", "a/test_input.csv", "b/test_target.csv"], "are a split"),
        (["part-0.csv", "_delta_log/0.json"], "Delta table"),
        (["log.pkl"], "never loaded"),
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
