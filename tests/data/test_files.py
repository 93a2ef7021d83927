"""From text to figures, nothing is lost of a time, an id or the order of the rows."""

from itertools import permutations

import pytest

from splitaudit.errors import InputError
from tests.logs import audit, study

LAST = {"strategy": "leave_one_out", "validation": "none"}


@pytest.fixture
def written(tmp_path):
    def write(*rows, name="log.csv", header="user_id,item_id,timestamp"):
        (tmp_path / name).write_text("\n".join([header, *rows, ""]))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("earlier", "later", "seconds"),
    [
        ("1650000006", "1650000007", 1),
        ("1650000006.25", "1650000006.5", 0.25),
        ("1650000006001", "1650003606001", 3600),
        ("1650000006000001", "1650000006000002", 1e-6),
        ("1650000006000000001", "1650000006000000002", 1e-9),
        ("20231231", "20240102", 172_800),
        ("2022-06-01T01:00:00+05:30", "2022-05-31T15:00:00-05:00", 1800),
        ("1969-12-31 23:59:59", "1970-01-01 00:00:01", 2),
    ],
)
def test_the_time_between_two_events_is_exact(written, earlier, later, seconds):
    found = audit(written(f"u,b,{later}", f"u,a,{earlier}"), split=LAST)
    assert found.stats["raw"].timeframe_s == found.stats["raw"].median_gap_s == seconds
    assert found.stats["raw"].collisions == 0
    assert found.check("cold-items").examples[0].item == "b"


@pytest.mark.parametrize("items", list(permutations("123")), ids="".join)
def test_ties_keep_the_order_of_the_file(written, items):
    made = study(written(*(f"u,{item},2022-06-01" for item in items)))
    assert made.prepared.log.frame()["item"].to_list() == [int(item) for item in items]


def test_order_by_comes_after_time_and_before_the_file(written):
    rows = ["u,d,2022-06-02,1", "u,b,2022-06-01,10", "u,c,2022-06-01,10", "u,a,2022-06-01,9"]
    log = written(*rows, header="user_id,item_id,timestamp,click")
    made = study(log, data={"order_by": ["click"]})
    assert "".join(made.prepared.log.frame()["item"]) == "abcd"


@pytest.mark.parametrize(
    "ids", [("42", "042", "0042"), ("a", "A", "á"), tuple(str(2**53 + n) for n in range(3))]
)
def test_ids_that_look_alike_stay_apart(written, ids):
    found = audit(written(*(f"{user},{item},2022-06-01" for user in ids for item in ids)))
    assert (found.stats["raw"].users, found.stats["raw"].items) == (3, 3)
    assert found.check("repeat-events").count == 0


@pytest.mark.parametrize("text_in", ["train", "test_target"])
def test_an_id_is_the_same_among_numbers_and_among_text(written, text_in):
    rows = {"train": ["5,12,2022-06-01"], "test_target": ["5,12,2022-06-09"]}
    rows[text_in].append(rows[text_in][0].replace("5,12", "u5,i12"))
    found = audit(None, {name: written(*own, name=f"{name}.csv") for name, own in rows.items()})
    new = text_in == "test_target"
    assert (found.check("cold-items").count, found.check("cold-users").count) == (new, new)


@pytest.mark.parametrize("missing", ["", "NA", "null"])
def test_rows_that_lack_something_are_counted_and_in_no_subset(written, missing):
    holed = [f"{missing},c,2022-06-03", f"u,{missing},2022-06-04", f"u,d,{missing}"]
    found = audit(written("u,a,2022-06-01", *holed, "u,b,2022-06-02"), split=LAST)
    assert found.ledger[0].lost == {"no user": 1, "no item": 1, "no time": 1}
    assert (found.stats["raw"].events, found.check("cold-items").examples[0].row) == (2, 5)


@pytest.mark.parametrize("time", ["soon", "2022-02-30", "12:30"])
def test_an_unreadable_time_stops_the_audit_unless_such_rows_are_skipped(written, time):
    log = written("u,a,2022-06-01", "u,b,2022-06-02", f"u,c,{time}")
    with pytest.raises(InputError, match=time):
        audit(log)
    assert audit(log, data={"bad_rows": "skip"}).check("unusable-rows").count == 1
