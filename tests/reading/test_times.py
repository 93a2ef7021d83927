from datetime import UTC, date, datetime

import polars as pl
import pytest

from splitaudit.errors import AuditError, InputError

S = 10**9
DAY = 1710288000 * S  # 13 March 2024.
NOON = DAY + (14 * 3600 + 5 * 60) * S  # 14:05 on that day.


@pytest.fixture
def times(read):
    def times(cells, **options):
        if isinstance(cells, pl.Series):
            return read(pl.DataFrame({"user": 1, "item": 1, "time": cells}), **options)["time"]
        return read("user;item;time\n" + "".join(f"1;1;{c}\n" for c in cells), **options)["time"]

    return times


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[(cell, DAY) for cell in ("1710288000", "1710288000000", "1710288000000000", DAY)],
        *[(cell, DAY) for cell in ("1710288000.0", "1.710288e9", "1,710,288,000", "1 710 288 000")],
        *[(cell, DAY) for cell in ("+1710288000", "1.710288e+18", "17102880000e-1")],
        *[(cell, DAY) for cell in ("20240313", "20240313.0", "2024-03-13", "2024/3/13")],
        *[(cell, DAY) for cell in ("13.03.2024", "3/13/2024", "3/13/24", "03 13, 2024")],
        *[(cell, DAY) for cell in ("13 March 2024", "Mar 13, 2024", "13-MAR-24", "2024031300")],
        ("1710288000.277", DAY + 277_000_000),
        ("1710288000,277", DAY + 277_000_000),
        ("1710288000.123456789", DAY + 123_456_789),
        ("1710288000000.5", DAY + 500_000),
        (DAY + 1, DAY + 1),
        ("2024-03-13T14:05", NOON),
        ("2024-03-13 14", NOON - 300 * S),
        ("2024-03-13 14:05:00.123456789", NOON + 123_456_789),
        ("2024-03-13 14:05:00,5", NOON + S // 2),
        ("2024-03-13 14:05:00 UTC", NOON),
        ("2024-03-13T19:35:00+05:30", NOON),
        ("2024-03-13 09:05:00 -0500", NOON),
        ("2024-03-13 15:05:00+01", NOON),
        ("20240313T140500Z", NOON),
        ("20240313140500", NOON),
        ("3/13/2024 2:05 PM", NOON),
        ("Wed, 13 Mar 2024 14:05:00 GMT", NOON),
        ("Wed Mar 13 14:05:00 +0000 2024", NOON),
    ],
)
def test_time_formats(times, cell, expected):
    assert times([cell]) == [expected]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pl.Series([date(2024, 3, 13), None]), [DAY, None]),
        (pl.Series([NOON + 1]).cast(pl.Datetime("ns", "Asia/Tokyo")), [NOON + 1]),
        (pl.Series([1710288000.277, float("nan")]), [DAY + 277_000_000, None]),
        (pl.Series([1710288000.1234567]), [DAY + 123_456_700]),
        (pl.Series([float(DAY)]), [DAY]),
        (pl.Series([20240313], dtype=pl.Int32), [DAY]),
        (pl.Series([1710288000], dtype=pl.UInt32), [DAY]),
    ],
)
def test_typed_columns(times, cells, expected):
    assert times(cells) == expected


def test_one_column_may_mix_formats_that_leave_no_doubt(times):
    cells = ["2024-03-13", "2024-03-13T15:05:00+01:00", "13/03/2024 14:05", "13/03/2024"]
    assert times(cells, time_zone="UTC") == [DAY, NOON, NOON, DAY]


def test_a_zone_applies_only_to_times_that_name_none(times):
    cells = ["2024-03-13 15:05", "2024-03-13T14:05Z", "2024-03-13 14:05 UTC"]
    assert times(cells, time_zone="Europe/Paris") == [NOON] * 3
    assert times(["1710288000"], time_zone="Europe/Paris") == [DAY]
    assert times(pl.Series([date(2024, 3, 13)]), time_zone="Europe/Paris") == [DAY - 3600 * S]


def test_hours_that_the_clocks_skip_or_repeat(times):
    moments = [datetime(2024, 3, 31, 1, 30, tzinfo=UTC), datetime(2024, 10, 27, 0, 30, tzinfo=UTC)]
    read = times(["2024-03-31 02:30", "2024-10-27 02:30"], time_zone="Europe/Paris")
    assert read == [int(moment.timestamp()) * S for moment in moments]


def test_placeholders_are_kept_for_the_checks_to_report(times):
    first, last = -62135596800 * S, 253402214400 * S
    assert times(["0001-01-01", "2024-03-13", "9999-12-31"]) == [first, DAY, last]
    assert times([0, -1, 0, 1710288000, 1710288000, last // S]) == [0, -S, 0, DAY, DAY, last]


def test_counters_are_not_dates(read):
    log = read("user,item,time\n1,1,1\n1,2,2.5\n")
    assert (log.clock.kind, log["time"]) == ("counter", [S, 5 * S // 2])
    assert read("user,item,time\n1,1,1\n", time_unit="s").clock.kind == "dates"


def test_without_times_file_order_is_the_order(read):
    log = read("user,item,time\n1,1,soon\n", time="none")
    assert (log.clock.kind, log.rows) == ("position", [{"user": "1", "item": "1"}])


def test_formats_that_must_be_given(times):
    may, november, leap, _ = times(["0511", "1111", "229", "0811"], time_format="%m%d")
    assert (november - may, may - leap) == (184 * 86400 * S, 72 * 86400 * S)
    assert times(pl.Series([511]), time_format="%m%d") == [may]
    assert times(["13-03-24"], time_format="%d-%m-%y") == [DAY]
    assert times(["2024-03-13 14:05:00.5"], time_format="%Y-%m-%d %H:%M:%S.%f") == [NOON + S // 2]
    assert times(["45364.586805556"], time_unit="excel") == [NOON]


@pytest.mark.parametrize(
    ("cells", "options", "says"),
    [
        (["01/02/2024"], {}, r"data\.time_format=%d/%m/%Y\n.*data\.time_format=%m/%d/%Y"),
        (["24-03-13"], {}, "day first or year first"),
        (["13/01/2024", "01/13/2024"], {}, "Spell all dates one way"),
        (["2024-03-01", "yesterday"], {}, "row 2, column 'time': 'yesterday'"),
        (["2024-03-01", "2024-02-30"], {}, "row 2"),
        (["20240301", "20240230"], {}, "row 2"),
        (["2024-03-01 12:00 EST"], {}, "row 1"),
        (["1710288000000"], {"time_unit": "s"}, "time_unit: ms"),
        (["1710288000"], {"time_unit": "ms"}, "time_unit: s"),
        (["45364", "45365"], {}, "time_unit=excel"),
        (["1.71029E+12"], {}, "rounded by a spreadsheet"),
        (["50000000000"], {}, "no dates in any unit"),
        (["14:05:00"], {}, r"times of day.*DATE \+ TIME"),
        (["2024-03-01", "0000-01-01"], {}, "row 2"),
        (pl.Series([1710288000]).cast(pl.Date), {}, "row 1"),
        (["1399"], {"time_format": "%m%d"}, "does not fit"),
        (["01/13/2024"], {"time_format": "%d/%m/%Y"}, "row 1"),
        (["2024-03-01"], {"time_format": "%M"}, "time_format"),
    ],
)
def test_doubtful_times_are_refused(times, cells, options, says):
    with pytest.raises(AuditError, match=says):
        times(cells, **options)


def test_bad_rows_can_be_skipped(times):
    assert times(["soon", "2024-03-13", "2024-13-13"], bad_rows="skip") == [None, DAY, None]


@pytest.mark.usefixtures("small_blocks")
class TestLaterRows:
    def test_settle_the_order_of_day_and_month(self, times):
        assert times(["03/12/2024"] * 99 + ["03/13/2024"])[0] == DAY - 86400 * S

    def test_may_have_fractions(self, times):
        assert times(["1710288000"] * 99 + ["1710288000.5"])[-1] == DAY + S // 2
        assert times(pl.Series([1710288000.0] * 99 + [1710288000.5]))[-1] == DAY + S // 2

    def test_show_that_the_first_were_placeholders(self, times):
        assert times([""] * 99 + [0] * 99 + [DAY // 10**6])[-1] == DAY

    @pytest.mark.parametrize(
        ("first", "later"),
        [
            ("1710288000", "1710288000000"),
            ("1710288000000", "1710288000"),
            ("1710288000", "2024-03-13"),
            ("1710288000", "1710288000.123456789"),
            ("2024-03-13", "2024-03-13 14:05:00.123456789"),
            ("2024-03-13", "01/02/2024"),
            ("13/03/2024", "03/13/2024"),
            ("1", "1,234"),
        ],
    )
    def test_are_refused_rather_than_misread(self, times, first, later):
        with pytest.raises(InputError, match="row 100,"):
            times([first] * 99 + [later])


AFTERNOON = 1_710_338_709 * 10**9  # 2024-03-13 14:05:09


@pytest.mark.parametrize(
    "names", ["date,time", "day,time", "OrderDate,OrderTime", "dt,time_of_day"]
)
@pytest.mark.parametrize(
    "cells",
    [
        "2024-03-13,14:05:09",
        "3/13/2024,2:05:09 PM",
        "20240313,14:05:09.000",
        "2024-03-13 00:00:00,1899-12-31 14:05:09",
    ],
)
def test_a_day_and_a_time_of_day_are_joined(read, names, cells):
    log = read(f"user,item,{names}\n1,2,{cells}\n")
    assert (log["time"], log.source.unread_columns) == ([AFTERNOON], [])


def test_typed_and_numbered_halves_are_joined_in_their_zone(read):
    moment = pl.Series([AFTERNOON]).cast(pl.Datetime("ns"))
    table = pl.DataFrame({"user": 1, "item": 2, "day": moment.dt.date(), "time": moment.dt.time()})
    assert read(table, time_zone="Europe/Paris")["time"] == [AFTERNOON - 3600 * 10**9]
    assert read("1,2,2024-03-13,14:05:09\n", user=1, item=2, time="3 + 4")["time"] == [AFTERNOON]


@pytest.mark.parametrize("names", ["day,time", "day,timestamp", "date,seconds_of_day", "date,secs"])
@pytest.mark.parametrize("cells", ["2024-03-13,50709", "20240313,093000"])
def test_numbers_beside_a_day_are_not_taken_for_the_time(read, names, cells):
    with pytest.raises(AuditError, match=r"--time da.* --set data.order_by"):
        read(f"user,item,{names}\n1,2,{cells}\n")


@pytest.mark.parametrize("format", ["%m%d", "%d.%m.", "%b %d"])
def test_dates_with_no_year_may_not_cross_new_year(times, format):
    days = pl.date_range(pl.date(2023, 12, 20), pl.date(2024, 1, 9), eager=True)
    with pytest.raises(AuditError, match="across New Year"):
        times(days.dt.strftime(format).to_list(), time_format=format)


@pytest.mark.parametrize(
    "instant", ["1710338709", "2024-03-13T14:05:09Z", "2024-03-13 15:05+01:00"]
)
def test_local_times_beside_instants_need_their_zone(read, write, instant):
    def parts(local):
        rows = {"a.csv": instant, "b.csv": local}
        return write({name: f"user,item,ts\n1,2,{cell}\n" for name, cell in rows.items()})

    assert len(read(parts("2024-03-13")).rows) == 2
    with pytest.raises(AuditError, match=r"b.csv.* no zone, but .*a.csv.*\n.*data.time_zone"):
        read(parts("2024-03-13 09:05:09"))
    assert read(parts("2024-03-13 09:05:09"), time_zone="America/Bogota")["time"][1] == AFTERNOON


def test_a_spreadsheet_s_day_numbers_are_in_the_time_zone(times):
    utc, tokyo = (times(["45364.5"], time_unit="excel", time_zone=z) for z in ("UTC", "Asia/Tokyo"))
    assert utc[0] - tokyo[0] == 9 * 3600 * 10**9
