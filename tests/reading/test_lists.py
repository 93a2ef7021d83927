"""Columns whose cells are lists: of events, of baskets, or a target's history. And padding."""

import json
import random

import pandas as pd
import polars as pl
import pytest

import splitaudit
from splitaudit.data.schema import Padding
from splitaudit.errors import InputError
from splitaudit.reading.padding import cells_of

T = 1_700_000_000
DRAW = random.Random(0)
LISTS = [DRAW.sample(range(1, 90), 1 + user % 7) for user in range(60)]
TABLE = pl.DataFrame({"user_id": range(60), "items": LISTS})


def lists(found):
    """Each user's items."""
    by_user = {}
    for user, item, _ in found.events:
        by_user.setdefault(user, []).append(int(item))
    return [*by_user.values()]


def as_text(table, spell):
    listed = {
        c: [*map(spell, table[c].to_list())] for c in table.columns if table[c].dtype == pl.List
    }
    return table.with_columns(pl.Series(name, cells) for name, cells in listed.items())


SPELLINGS = {
    "python": str,
    "json": lambda own: json.dumps(own, separators=(",", ":")),
    "quoted": lambda own: str([*map(str, own)]),
    "numpy": lambda own: f"[{' '.join(f'{n:2}' for n in own)}]",
    "numpy scalars": lambda own: f"[{', '.join(f'np.int64({n})' for n in own)}]",
    **{mark: lambda own, mark=mark: mark.join(map(str, own)) for mark in " ,|"},
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", ["items", "item_id", "item_ids", "item_id_list", "sequence"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_lists_in_text_are_events(read, name, spelling):
    table = as_text(TABLE, SPELLINGS[spelling]).rename({"items": name})
    assert lists(read(table.write_csv())) == LISTS


@pytest.mark.usefixtures("small_blocks")
def test_lists_in_typed_tables_are_events(read, tmp_path):
    TABLE.write_parquet(tmp_path / "log.parquet")
    TABLE.write_ipc(tmp_path / "log.arrow")
    TABLE.write_ndjson(tmp_path / "log.jsonl")
    frames = [
        TABLE,
        TABLE.to_arrow(),
        TABLE.to_pandas(),
        pd.DataFrame(TABLE.to_dict(as_series=False)),
    ]
    text = TABLE.cast({"items": pl.List(pl.String)})
    frames += [text.cast({"items": pl.List(dtype)}) for dtype in (pl.Binary, pl.Categorical)]
    for data in *frames, TABLE.drop("user_id"), *tmp_path.iterdir():
        assert lists(read(data)) == LISTS
    assert lists(read(TABLE.rename({"items": "seen"}), item="seen")) == LISTS


@pytest.mark.parametrize("spell", [None, str, SPELLINGS["|"]])
def test_parallel_lists_give_each_item_its_time_rating_and_type(read, spell):
    table = pl.DataFrame(
        {
            "session_id": [1, 2, 3],
            "timestamp": [T, T, T],
            "item_id_list": [[7, 8, -1], [], [9, -1, -1]],
            "timestamps": [[T + 1, T + 2, 0], [], [T + 3, 0, 0]],
            "rating-list": [[4.5, 2.0, 0.0], [], [1.0, 0.0, 0.0]],
            "event_types": [["view", "buy", "x"], [], ["view", "x", "x"]],
        }
    )
    found = read(as_text(table, spell).write_csv() if spell else table)
    assert found.events == [
        (u, i, (T + n) * 10**9) for n, (u, i) in enumerate(["17", "18", "39"], 1)
    ]
    assert (found["rating"], found["event"]) == ([4.5, 2, 1], ["view", "buy", "view"])


def test_lists_of_records_and_a_rows_own_time_are_read(read):
    records = pl.DataFrame({"user": [1], "events": [[{"item": 7, "ts": T}, {"item": 8, "ts": T}]]})
    basket = pl.DataFrame({"user": [1], "items": [[7, 8]], "ts": [T]})
    assert read(records).events == read(basket).events == [("1", i, T * 10**9) for i in "78"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("user,items,timestamps\n1,1 2,5 6\n2,3 4,7\n", "row 2: 'items' has 2 cells, but 'times"),
        ("user,items\n1,[1 2 3 ... 8 9]\n", "printed with '...'"),
        ("user,items,item_list\n1,1 2,3 4\n", "--item items\n  --item item_list"),
        ("seq,next\n1 2,3\n", "one file of a split"),
    ],
)
def test_lists_that_cannot_be_read_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("cells", [[[[[1]]]], [[{"a": 1}]]])
def test_lists_of_other_things_are_refused(read, cells):
    with pytest.raises(InputError, match="neither ids nor baskets"):
        read(pl.DataFrame({"user": [1], "items": cells}))


def test_what_only_resembles_lists_stays_as_it_is(read):
    assert read("user,items\n1,Toy Story 2\n2,The Heat\n", item="items")["item"] == [
        "Toy Story 2",
        "The Heat",
    ]
    assert read(f"user,item,ts,history\n1,7,{T},5 6\n")["item"] == ["7"]


def test_a_list_that_only_the_test_has_is_no_history():
    train = pl.DataFrame({"user": [1, 1], "item": [7, 8]})
    test = pl.DataFrame({"user": [1], "item": [9], "items": [[3, 9, 4]]})
    assert splitaudit.report(train=train, test=test).table("test_input")[:, 1].to_list() == [7, 8]


def padded(id, side, width=9, own=LISTS):
    fill = ([id] * (width - len(items)) for items in own)
    return [a + b if side == "right" else b + a for a, b in zip(own, fill, strict=True)]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("id", [0, -1, 90])
@pytest.mark.parametrize("spell", [None, str])
def test_padding_is_no_event(read, id, side, spell):
    table = TABLE.with_columns(items=pl.Series(padded(id, side)))
    found = read(as_text(table, spell).write_csv() if spell else table)
    cells = 60 * 9 - sum(map(len, LISTS))
    assert lists(found) == LISTS
    assert found.source.padding == Padding(str(id), cells, 0)
    assert f"{id} pads the lists: {cells} cells are no events." in found.source.notes


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_missing_cells_that_fill_lists_up_are_padding(read, missing):
    cells = pl.Series(padded(missing, "right"), dtype=pl.List(pl.Float64))
    assert lists(read(TABLE.with_columns(items=cells))) == LISTS


def test_the_item_option_may_name_a_history_of_any_name():
    train, test = (
        pl.DataFrame({"user": [1], "seen": [[*range(1, n)]], "next": [n]}) for n in (3, 4)
    )
    made = splitaudit.report(train=train, test=test, config={"data": {"item": "seen"}})
    assert [made.table(s)[:, 1].to_list() for s in ("train", "test_target")] == [[1, 2, 3], [4]]


def test_baskets_of_one_size_are_not_items_with_values(read):
    draw = random.Random(0)
    baskets = [[[int(90 * draw.random() ** 3) for _ in "abc"] for _ in range(5)] for _ in range(60)]
    found = read(json.dumps(baskets), "log.json")
    assert lists(found) == [[item for basket in own for item in basket] for own in baskets]


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_length_keeps_a_real_item_that_has_the_padding_id(read, side):
    own = [[0, 5, 0], [0], [4, 0, 0, 0], [3]]
    found = read(
        pl.DataFrame({"seq": padded(0, side, 4, own), "len_seq": [3, 1, 4, 1]}), time="none"
    )
    assert (lists(found), found.source.padding) == (own, Padding("0", 7, 6))


def test_a_list_of_nothing_but_padding_is_empty_though_its_length_is_1(read):
    found = read(pl.DataFrame({"seq": [[9, 9, 9], [0, 9, 9]], "len_seq": [1, 1]}), time="none")
    assert (lists(found), found.source.padding) == ([[0]], Padding("9", 5, 0))


@pytest.mark.parametrize("seed", range(30))
def test_a_real_item_0_and_real_repeats_are_never_padding(read, seed):
    draw = random.Random(seed)
    items, width = draw.choice([3, 10, 200]), draw.choice([2, 3, 8, None])

    def history():
        own = [int(items * draw.random() ** 3)]
        while len(own) < (width or draw.randint(1, 9)):
            own.append(own[-1] if draw.random() < 0.5 else int(items * draw.random() ** 3))
        return own

    own = [history() for _ in range(draw.choice([50, 1000]))]
    found = read(pl.DataFrame({"items": own}))
    assert (lists(found), found.source.padding) == (own, None)


@pytest.mark.parametrize("name", ["log.json", "log.csv"])
def test_a_history_of_baskets_keeps_its_baskets(read, name):
    baskets = {1: [[-1], [0, 1, 2], [1], [-1]], 2: [[-1], [2, 3], [-1]]}
    rows = "".join(f'{user},"{own}"\n' for user, own in baskets.items())
    found = read(json.dumps(baskets) if name == "log.json" else f"user,baskets\n{rows}", name)
    assert lists(found) == [[0, 1, 2, 1], [2, 3]]
    assert pl.Series(found["basket"]).rle_id().to_list() == [0, 0, 0, 1, 2, 2]


@pytest.mark.parametrize(
    ("user", "history", "target"),
    [
        ("user_id", "item_id_list", "item_id"),
        ("user_id", "history_item_id", "item_id"),
        ("user_id", "input_seq", "target"),
        (None, "seq", "next"),
    ],
)
@pytest.mark.parametrize("spell", [None, str])
def test_a_history_beside_a_target_is_its_input(user, history, target, spell):
    def table(own):
        columns = {history: padded(0, "left", own=[items[:-1] for items in own])}
        columns |= {target: [items[-1] for items in own]} | (
            {user: range(len(own))} if user else {}
        )
        return as_text(pl.DataFrame(columns), spell) if spell else pl.DataFrame(columns)

    own = [items for items in LISTS if len(items) > 2]
    made = splitaudit.report(train=table([items[:-1] for items in own]), test=table(own))
    before = [item for items in own for item in items[:-1]]
    for subset, items in (
        ("train", before),
        ("test_input", before),
        ("test_target", [i[-1] for i in own]),
    ):
        assert sorted(made.table(subset)[:, 1]) == sorted(items)
    users = [set(made.table(subset)[:, 0]) for subset in ("train", "test_target")]
    assert len(users[0] & users[1]) == (len(own) if user else 0)


LONG = [DRAW.sample(range(1, 90), 1 + user % 7) for user in range(120)]
SHORT = [DRAW.sample(range(1, 90), 1 + user % 2) for user in range(120)]


def split_of(train, test):
    train, test = (pl.DataFrame({"user": range(len(own)), "items": own}) for own in (train, test))
    made = splitaudit.report(train=train, test=test)
    sizes = [len(made.table(subset)) for subset in ("train", "test_target")]
    return sizes, {alert.id for alert in made.alerts}


@pytest.mark.parametrize("train", [None, (0, "left"), (90, "right")])
@pytest.mark.parametrize("test", [(0, "right"), (0, "left"), (-1, "right"), (90, "left")])
@pytest.mark.parametrize("width", [2, 9])
def test_each_subset_may_be_padded_in_its_own_way_and_by_one_cell(train, test, width):
    sizes, alerts = split_of(
        padded(*train, 9, LONG) if train else LONG, padded(*test, width, SHORT)
    )
    assert sizes == [sum(map(len, LONG)), sum(map(len, SHORT))]
    assert "padding-is-item" not in alerts


def test_one_cell_is_no_padding_if_its_id_is_an_item_or_the_lists_are_sorted():
    pairs = padded(0, "left", 2, SHORT)
    assert split_of([[5, 0, 6], *LONG[1:]], pairs)[0][1] == 240
    assert split_of(LONG, [*map(sorted, pairs)])[0][1] == 240


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ((2**70, 1), pl.Int128),
        (("a", "b"), pl.Enum(["a", "b"])),
        (([1, 2], []), pl.List(pl.Int64)),
        (({"id": "a"}, {"id": None}), pl.Struct({"id": pl.String})),
    ],
)
def test_the_cells_of_lists_are_those_that_a_slice_or_a_mask_leaves(cells, dtype):
    a, b = cells
    whole = pl.Series("items", [[a, None], [], None, [b], [b, a]], pl.List(dtype))
    masked = pl.select(pl.when(pl.int_range(5) > 0).then(whole)).to_series()
    for own in whole, whole[:1], whole[1:3], whole[:0], masked, pl.concat([whole[3:], whole[:2]]):
        found = cells_of(own)
        assert (found.name, found.dtype) == ("items", dtype)
        assert found.to_list() == [cell for one in own.to_list() for cell in one or ()]
