"""Whatever a file holds, it is read right or refused with a message."""

import csv
import io
import json
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from splitaudit.errors import AuditError
from splitaudit.reading.options import MISSING

pytestmark = pytest.mark.usefixtures("small_blocks")
# The fixture only shrinks constants, which examples may share.
fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])

LABELS = st.one_of(st.integers(-5, 99).map(str), st.text("ab07,;|\"' \t\né-+", max_size=6))
PIECES = [*',;\t|: \n\n\r"{}[]0127.-/+Ee\0é%', "::", "user", "item", "time", "rating", "NA", '":']
PIECES += ["1700000000", "2024-03-01", "13/1/24", " 12:30", ":00", "Z", "Mar", "9" * 20, "inf"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
BEGINNINGS = [
    "",
    "user,item,time,rating\n",
    "user\titem\ttime\n" + "1\t2\t1700000000\n" * 20,
    "user item time\n1 2 2024-03-01\n",
    "1:\n2,3,2005-01-01\n",
    '{"user":1,"item":2,"time":3}\n' * 8 + '{"user":',
    '{"session":1,"events":[{"aid":2,"ts":3}]}\n' * 6 + '{"session":1,"events":',
]
FORMATS = ["%Y-%m-%dT%H:%M:%S.%fZ", "%d.%m.%Y %H:%M:%S.%f", "%b %d, %Y %I:%M:%S.%f %p"]


@fuzz
@given(
    rows=st.lists(st.tuples(LABELS, LABELS, LABELS), min_size=1, max_size=40),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_what_a_csv_writer_wrote_is_read_back(read, rows, separator, quoting, end):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows([("user", "note", "item", "ts"), *((*row, 1) for row in rows)])
    expected = [(user.strip() or None, item.strip() or None, 10**9) for user, _, item in rows]
    assert read(text.getvalue()).events == expected


@fuzz
@given(labels=st.lists(st.one_of(st.integers(), LABELS, st.none()), min_size=1, max_size=20))
def test_json_ids_are_read_back(read, labels):
    text = "".join(json.dumps({"user": 1, "item": label}) + "\n" for label in labels)
    expected = [None if x is None or str(x).strip() in MISSING else str(x).strip() for x in labels]
    assert read(text)["item"] == expected


@fuzz
@given(
    ticks=st.lists(st.integers(10**15, 2 * 10**15), min_size=1, max_size=20),
    form=st.sampled_from([*FORMATS, "text", "float"]),
)
def test_times_are_read_back_exactly(read, ticks, form):
    ticks.append(1710288000000000)  # A 13th, which settles the order.
    parts = [divmod(tick, 10**6) for tick in ticks]
    cells = [f"{whole}.{rest:06}" for whole, rest in parts]
    if form == "float":
        cells = list(map(float, cells))
    elif form != "text":
        cells = [
            f"{datetime.fromtimestamp(w, UTC).replace(microsecond=r):{form}}" for w, r in parts
        ]
    log = read(pl.DataFrame({"user": 1, "item": 1, "time": cells}))
    assert log["time"] == [tick * 1000 for tick in ticks]


@fuzz
@given(
    beginning=st.sampled_from(BEGINNINGS),
    noise=NOISE,
    format=st.sampled_from([None, None, None, "adjacency", "matrix", "netflix", "otto", "csv"]),
)
def test_noise_is_read_or_refused(read, beginning, noise, format):
    with suppress(AuditError):
        assert all(
            {"user", "item"} <= set(row) for row in read(beginning + noise, format=format).rows
        )


@fuzz
@given(
    cells=st.lists(st.one_of(NOISE, st.sampled_from(PIECES[-9:])), min_size=1, max_size=8)
    | st.lists(st.floats(), min_size=1, max_size=8)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=8),
    format=st.none()
    | st.lists(
        st.sampled_from([*"%-z ", "%Y", "%m", "%d", "%H", "%s", "%z", "%.f"]), max_size=4
    ).map("".join),
    unit=st.sampled_from([None, None, "s", "ns", "counter", "excel"]),
    bad_rows=st.sampled_from(["error", "skip"]),
)
def test_noisy_times_are_read_or_refused(read, cells, format, unit, bad_rows):
    table = pl.DataFrame({"user": 1, "item": 1, "time": cells})
    options = {"time_format": format, "time_unit": unit, "bad_rows": bad_rows}
    with suppress(AuditError):
        assert len(read(table, time_zone="America/Sao_Paulo", **options).rows) == len(cells)
