"""A time in several columns."""

from datetime import UTC, datetime

import polars as pl
import pytest

from splitaudit.errors import ChoiceError, InputError


def log(header, *rows):
    return f"user,item,{header}\n" + "".join(f"1,1,{row}\n" for row in rows)


def at(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**9


@pytest.mark.parametrize(
    ("header", "row", "time", "expected"),
    [
        ("year,month,day", "2024,3,1", None, ()),
        ("Day,Month,Year", "01,March,24", None, ()),
        ("year,month,date", "2024.0,3.0,1.0", None, ()),
        ("event_year,event_month,event_day,event_hour", "2024,mar,1,5", None, (5,)),
        ("year,month,day,hour,minute,second", "2024,3,1,0,5,9", None, (0, 5, 9)),
        ("year,month,day,time", "2024,3,1,2:05:09 PM", None, (14, 5, 9)),
        ("year,month,day,minute", "2024,3,1,5", None, ()),
        ("year,month,day,at", "2023,1,1,2024-03-01", "at", ()),
        ("year,month,day,ts", "2023,1,1,2024-03-01", None, ()),
        ("year,month,day", "2024,3,1", ["day", "year", "month"], ()),
        ("year,month,day", "2024,3,2024-03-01", "year,month,day", ()),
        ("year,month,day", "2024,3,9", "year+month", ()),
        ("jahr,monat,tag,h", "2024,3,1,23", [3, 4, 5, 6], (23,)),
        ("dt,hour", "2024-03-01,5", "dt + hour", (5,)),
        ("dt,hour,minute", "20240301,5,7", "dt, hour, minute", (5, 7)),
        ("date,time", "2024-03-01,14:05", ["time", "date"], (14, 5)),
        ("Time (UTC+0)", "2024-03-01", "time (utc+0)", ()),
    ],
)
def test_the_columns_are_joined(read, header, row, time, expected):
    assert read(log(header, row), time=time)["time"] == [at(2024, 3, 1, *expected)]


@pytest.mark.parametrize(
    ("clock", "expected"),
    [("%H%M", [(0, 0), (1, 23), (23, 5)]), ("%H%M%S", [(0, 0), (0, 1, 23), (0, 23, 5)])],
)
def test_a_time_of_day_that_is_a_number_gets_its_zeros_back(read, clock, expected):
    rows = log("date,hourmin", "20240301,0", "20240301,123", "20240301,2305")
    found = read(rows, time="date + hourmin", time_format=f"%Y%m%d {clock}")
    assert found["time"] == [at(2024, 3, 1, *time) for time in expected]


def test_partitions_are_found_and_lie_in_the_zone(read, write):
    days = {f"year=2023/month={m}/day={d}/0.csv": "user,item\n1,1\n" for m, d in [(9, 30), (10, 1)]}
    found = read(write(days), time_zone="Europe/Paris")
    assert found["time"] == [at(2023, 9, 29, 22), at(2023, 9, 30, 22)]
    assert not found.source.unread_columns


def test_a_row_that_lacks_a_part_has_no_time(read):
    rows = {"user": 1, "item": 1, "year": [2024, None, 2024], "month": 3, "day": [1, 1, None]}
    assert read(pl.DataFrame(rows))["time"] == [at(2024, 3, 1), None, None]


def test_an_hour_beside_a_date_is_suggested(read):
    found = read(log("dt,hour", "2024-03-01,5"))
    assert found["time"] == [at(2024, 3, 1)]
    assert "--time 'dt + hour'" in " ".join(found.source.notes)


def test_a_day_that_may_be_the_weekday_is_not_guessed(read):
    with pytest.raises(ChoiceError, match="never above 7") as raised:
        read(log("year,month,day", "2024,3,7", "2024,4,2"))
    assert raised.value.choices[:2] == [
        ["--time", "year + month"],
        ["--time", "year + month + day"],
    ]


def test_a_date_that_may_not_be_the_events_is_only_suggested(read):
    with pytest.raises(ChoiceError) as raised:
        read(log("release_year,release_month,release_day", "1999,3,1"))
    assert raised.value.choices == [
        ["--time", "release_year + release_month + release_day"],
        ["--time", "none"],
    ]


@pytest.mark.parametrize(
    ("header", "time", "says"),
    [
        ("year,month,day", None, "row 2, .*'2024-02-30' is not a time"),
        ("year,month,day", "month + day", "do not add up to a time"),
        ("year,month,day", "year + day", "do not add up to a time"),
        ("year,month,hour", "year + month + hour", "do not add up to a time"),
        ("a,b,c", "c + b + a", "day first or month first"),
    ],
)
def test_what_is_no_time_is_refused(read, header, time, says):
    with pytest.raises(InputError, match=says):
        read(log(header, "2024,2,1", "2024,2,30"), time=time)
