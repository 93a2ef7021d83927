import uuid
from decimal import Decimal

import polars as pl
import pytest
from pydantic import ValidationError

import splitaudit
from splitaudit.errors import InputError
from splitaudit.reading.files import name_of_url
from splitaudit.reading.options import DataOptions


def items(read, cells, **options):
    if isinstance(cells, pl.Series):
        return read(pl.DataFrame({"user": 1, "item": cells}), **options)["item"]
    return read("user,item\n" + "".join(f"1,{cell}\n" for cell in cells), **options)["item"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["7", "007", "+7", "-0", "0", "-7"], None),
        ([str(2**53), str(2**53 + 1), str(2**64)], None),
        (["1.0", "1", "1.10", "1.1"], None),
        (["17850.0", " 17850 ", "B7", "007.0"], ["17850", "17850", "B7", "007.0"]),
        (["", "NA", " N/A", "NaN", "null", "NULL", "\\N", "na"], [None] * 7 + ["na"]),
        (pl.Series([17850.0, float("nan"), None]), ["17850", None, None]),
        (pl.Series([2**64 - 1, 7], dtype=pl.UInt64), [str(2**64 - 1), "7"]),
        (pl.Series(["7", " tea\u00a0"], dtype=pl.Categorical), ["7", "tea"]),
        (pl.Series([Decimal("7.00")]), ["7"]),
        (pl.Series([b"tea", uuid.UUID(int=255).bytes]), ["tea", "0" * 30 + "ff"]),
    ],
)
def test_ids_are_labels(read, cells, expected):
    assert items(read, cells) == (expected or cells)


@pytest.mark.parametrize("odd", ["007", "+7", "-0", "B7", "7e0", "0x7", "7_0", str(2**63)])
@pytest.mark.parametrize("separator", ",;|\t")
def test_a_late_odd_id_is_not_taken_for_a_number(read, small_blocks, odd, separator):
    rows = ["7,7"] * 200 + [f"7,{odd}"] + ["7,7"] * 200 + [f"{odd},7"]
    log = read("\n".join(["user,item", *rows]).replace(",", separator))
    assert [f"{user},{item}" for user, item, _ in log.events] == rows


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        (pl.Series([2.0**60]), "too large"),
        (["1.23457E+15"], "rounded"),
        (pl.Series([{"id": 1}]), "one id"),
    ],
)
def test_ids_that_have_lost_their_digits_are_refused(read, cells, says):
    with pytest.raises(InputError, match=says):
        items(read, cells)


def test_the_list_of_missing_cells_can_change(read):
    assert items(read, ["NA", "-1", ""], missing=[-1]) == ["NA", None, None]
    assert items(read, pl.Series([3, -1]), missing=[-1]) == ["3", None]


def test_a_session_is_the_user_only_where_there_is_no_other(read):
    both = read("session_id,user_id,item_id\n5,ann,tea\n")
    assert (both["user"], both["session"]) == (["ann"], [5])
    assert read("SessionId,ItemId\n5,tea\n").rows == [{"user": "5", "item": "tea"}]


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        ("user_id,customer_id,item\n1,2,3\n", {}, "--user user_id\n  --user customer_id"),
        ("user,item,item\n1,2,3\n", {}, "2 columns that could be the item"),
        ("who,what,when\nann,tea,2024-03-01\n", {}, "Give --user and --item, .* --time"),
        ("user,item,step\nann,tea,1\n", {}, "--time none"),
        ("B00005N7P0,AH2I,5.0,1005177600\n", {}, "--user 2 --item 1 --time 4"),
        ("1,2014-04-07T10:51:09Z,214536502\n", {}, "--user 1 --item 3 --time 2"),
        ("user,item\nann,tea\n", {"item": "itme"}, "Did you mean 'item'"),
        ("1,2\n", {"user": 1, "item": 3}, "columns 1 to 2"),
        ("1,2\n", {"user": 1, "item": 1}, "two of user, item and time"),
    ],
)
def test_doubt_about_columns_gets_the_flags_to_paste(read, text, options, says):
    with pytest.raises(InputError, match=says):
        read(text, **options)


@pytest.mark.parametrize(("name", "mark"), [("u.data", "\t"), ("ratings.dat", "::")])
def test_a_publishers_name_and_form_fix_the_order(read, name, mark):
    log = read(mark.join(["1", "02", "5", "978300760"]), name)
    assert log.rows == [{"user": "1", "item": "02", "rating": 5, "time": 978300760 * 10**9}]
    with pytest.raises(InputError, match="no header"):
        read("1,02,5,978300760", name)


def test_unusual_names_can_be_given_by_name_or_number(read):
    text = "Who,What,When\nann,tea,1700000000\n"
    assert read(text, user="who", item=2, time="3").events == [("ann", "tea", 1700000000 * 10**9)]


def test_ratings(read):
    text = "user;item;rating\nann;tea;4,5\nann;jam;n/a\nann;fig;3\n"
    assert read(text)["rating"] == [4.5, None, 3]
    assert "rating" not in read("user,item,rating\nann,tea,PG\n", time="none").rows[0]
    with pytest.raises(InputError, match="row 4, column 'rating': 'good'"):
        read(text + "ann;pie;good\n")


@pytest.mark.parametrize(
    "cells",
    [
        ["9", "10", "10.5"],
        [str(2**60), str(2**60 + 1)],
        ["9:05", "10:05"],
        ["13/1/2024", "1/2/2024"],
    ],
)
def test_order_columns_sort_as_their_values_do(read, cells):
    text = "user,item,step\n" + "".join(f"1,1,{cell}\n" for cell in cells)
    keys = read(text, time="none", order_by="Step")["order:0"]
    assert keys == sorted(set(keys))


def test_columns_for_steps_are_found_by_name_role_or_number(read):
    text = "user;item;ts;action_type;Unit Price\nann;tea;1;NA;2,5\n"
    [row] = read(text, columns=["event", "unit_price", "2"]).rows
    assert (row["column:event"], row["column:unit_price"], row["column:2"]) == (None, "2.5", "tea")
    with pytest.raises(InputError, match="Did you mean 'Unit Price'"):
        read(text, columns=["unit prize"])


def test_everything_comes_as_it_was_written(read, small_blocks):
    log = read("user,item,ts,code\n" + "1,1,1700000000,5\n" * 90, everything=True)
    assert {(row["column:ts"], row["column:code"]) for row in log.rows} == {("1700000000", "5")}
    assert read("1\t2\t5\t978300760", "u.data", everything=True)["column:rating"] == ["5"]


@pytest.mark.parametrize(
    "wrong",
    [{"user": 0}, {"user": True}, {"time_zone": "Mars"}, {"encoding": "hex"}, {"separator": "ab"}],
)
def test_options_are_checked(wrong):
    with pytest.raises(ValidationError):
        DataOptions(**wrong)


@pytest.mark.parametrize(
    "url", ["s3://key:secret@bucket/logs/*.parquet", "https://host/logs?token=a/secret@b"]
)
def test_the_name_of_a_url_holds_no_credential(url):
    assert name_of_url(url) == "logs"


@pytest.mark.parametrize("name", ["label", "is_click", "clk", "Target"])
@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("True", "FALSE"), ("yes", "no")]
)
def test_a_column_of_flags_is_the_label(read, name, yes, no):
    log = read(f"user,item,ts,{name}\n1,2,3,{yes}\n1,3,4,{no}\n1,4,5,\n")
    assert (log["label"], log.source.resolved["label"]) == ([1, 0, None], name)


@pytest.mark.parametrize("cell", ["17", "Blue Note"])
def test_other_values_are_no_label(read, cell):
    assert read(f"user,item,ts,label\n1,2,3,1\n1,3,4,{cell}\n").source.resolved["label"] == "none"


@pytest.mark.parametrize(
    "header", ["", "u,i,c,type,t\n", "u,i,event,event_type,t\n", "u,i,c,what,t\n"]
)
def test_event_types_are_found_by_name_or_by_their_words(read, header):
    rows = "1,2,toys,pv,1700000000\n1,2,toys,Add To Cart,1700000001\n1,2,toys,buy,1700000002\n"
    assert read(header + rows, user=1, item=2, time=5)["event"] == ["pv", "Add To Cart", "buy"]


@pytest.mark.parametrize(("signed_in", "user"), [(2, "session_id"), (6, "user_id")])
def test_sessions_are_the_users_where_most_rows_are_of_guests(signed_in, user):
    known = [*range(signed_in), *[None] * (10 - signed_in)]
    rows = {"user_id": known, "session_id": range(10), "item_id": range(10), "time": range(10)}
    assert splitaudit.report(pl.DataFrame(rows)).audit.config["data"]["user"] == user


def visits(guests, signed_in):
    """As CSV, with the guests first."""
    users = [""] * guests + [f"u{n}" for n in range(signed_in)]
    rows = (f"{user},s{n},{n},{1700000000 + n}\n" for n, user in enumerate(users))
    return "user_id,session_id,item_id,time\n" + "".join(rows)


def test_a_few_guests_sorted_first_do_not_make_sessions_the_users(read, small_blocks):
    assert read(visits(30, 70))["user"][-1] == "u69"


@pytest.mark.parametrize(
    ("train", "test", "user"), [((8, 2), (1, 2), "session_id"), ((2, 8), (2, 1), "user_id")]
)
def test_the_files_of_a_split_agree_on_whether_sessions_are_the_users(write, train, test, user):
    folder = write({"train.csv": visits(*train), "test.csv": visits(*test)})
    assert splitaudit.report(folder).audit.config["data"]["user"] == user


@pytest.mark.parametrize(("kinds", "event"), [(4, "type"), (50, "none")])
def test_a_type_with_many_values_is_no_event_type(read, kinds, event):
    rows = "".join(f"1,{n},{1700000000 + n},{n % kinds}\n" for n in range(100))
    assert read("user,item,ts,type\n" + rows).source.resolved["event"] == event
