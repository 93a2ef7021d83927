"""Whatever a file holds, it is read right or refused with a message."""

import csv
import io
import json
from contextlib import nullcontext, suppress
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from splitaudit.errors import AuditError, InputError
from splitaudit.reading.options import MISSING

pytestmark = pytest.mark.usefixtures("small_blocks")
# The fixture only shrinks constants, which examples may share.
fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])

LABELS = st.one_of(st.integers(-5, 99).map(str), st.text("ab07,;|\"' \t\né-+", max_size=6))
PIECES = [*',;\t|: \n\n\r"{}[]0127.-/+Ee\0é%', "::", "user", "item", "time", "rating", "NA", '":']
PIECES += ["1700000000", "2024-03-01", "13/1/24", " 12:30", ":00", "Z", "Mar", "9" * 20, "inf"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
# For each format: a header, a line for an event, and what may begin a line that noise then ends.
TEXTS = {
    "csv": ("user,item,time,rating\n", "{0},{1},{2},5\n", ""),
    "tsv": ("user\titem\ttime\n", "{0}\t{1}\t{2}\n", "1\t"),
    "netflix": ("", "{1}:\n{0},5,2024-03-01\n", ""),
    "jsonl": ("", '{{"user":{0},"item":{1},"time":{2}}}\n', '{"user":'),
    "otto": ("", '{{"session":{0},"events":[{{"aid":{1},"ts":{2}}}]}}\n', '{"session":1,"events":'),
    "adjacency": ("", "{0} {1}\n", ""),
    "colons": ("", "{0}:{1}\n", ""),
    "triples": ("", "{0}\t{1}\t5\n", "1\t"),
}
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
    pairs=st.lists(st.tuples(st.integers(1, 99), st.integers(1, 99)), min_size=20, max_size=30),
    noise=NOISE,
    format=st.sampled_from(list(TEXTS)),
    named=st.booleans(),
    other=st.sampled_from([None, "matrix", "sessions", *list(TEXTS)[:-2]]),
)
def test_noise_after_sound_rows_never_changes_them(read, pairs, noise, format, named, other):
    header, line, unfinished = TEXTS[format]
    text = header + "".join(line.format(*pair, 1700000000) for pair in pairs)
    named = named and format not in ("colons", "triples")
    options = {"format": format} if named or format == "adjacency" else {}
    sound = read(text, **options).events
    assert [event[:2] for event in sound] == [(str(user), str(item)) for user, item in pairs]
    with suppress(AuditError):  # Noise alone, in any format, raises nothing else.
        read(header + noise, format=other)
    with suppress(AuditError):
        assert read(text + unfinished + noise, **options).events[: len(sound)] == sound


@fuzz
@given(
    seconds=st.lists(st.integers(10**9, 19 * 10**8), min_size=6, max_size=9),
    noise=st.lists(st.one_of(NOISE, st.sampled_from(PIECES[-9:])), min_size=1, max_size=5),
    form=st.sampled_from(["{0}", "{1:%Y-%m-%dT%H:%M:%SZ}"]),
)
def test_a_noisy_time_is_refused_or_skipped_and_spares_the_others(read, seconds, noise, form):
    seconds.insert(0, 1799999999)  # No compact date, so these are epochs.
    sound = [form.format(second, datetime.fromtimestamp(second, UTC)) for second in seconds]
    cells = [*sound, "soon", *noise]
    table = pl.DataFrame({"user": range(len(cells)), "item": 1, "time": cells})
    with pytest.raises(InputError):
        read(table, time_zone="UTC")
    expected = [*(second * 10**9 for second in seconds), None]
    assert read(table[: len(expected)], time_zone="UTC", bad_rows="skip")["time"] == expected
    with suppress(InputError):  # Noise may be a rounded number, or have too many decimals.
        log = read(table, time_zone="UTC", bad_rows="skip")
        assert log["time"][: len(expected)] == expected
        assert log["user"] == [str(row) for row in range(len(cells))]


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
@example(cells=[1700000000, 1700000060], format=None, unit=None, bad_rows="error")
def test_any_times_and_options_keep_every_row_or_are_refused(read, cells, format, unit, bad_rows):
    table = pl.DataFrame({"user": range(len(cells)), "item": 1, "time": cells})
    options = {"time_format": format, "time_unit": unit, "bad_rows": bad_rows}
    plain = cells == [1700000000, 1700000060] and not (format or unit)
    with nullcontext() if plain else suppress(AuditError):
        log = read(table, time_zone="America/Sao_Paulo", **options)
        assert log["user"] == [str(row) for row in range(len(cells))]
        assert not plain or log["time"] == [second * 10**9 for second in cells]


@fuzz
@given(
    lists=st.lists(st.lists(st.integers(0, 999), max_size=8), min_size=1, max_size=30),
    marks=st.sampled_from(["  ", ": ", ":,", "\t\t", "\t ", "\t,", ",,"]),
    end=st.sampled_from(["\n", "\r\n", " \n", "\n\n"]),
)
def test_lists_of_items_are_read_back(read, lists, marks, end):
    lists = [[7] * 5, [8], [9] * 3, *lists]
    lines = (
        f"{user}{marks[0] * bool(items or marks[0] == ':')}{marks[1].join(map(str, items))}{end}"
        for user, items in enumerate(lists)
    )
    pairs = [(str(user), str(item), None) for user, items in enumerate(lists) for item in items]
    assert read("".join(lines)).events == pairs
