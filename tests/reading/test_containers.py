"""JSON, .npy, .npz and pickles: each shape in each container, and what is none of the shapes."""

import bz2
import gzip
import io
import json
import pickle
import random
from collections import OrderedDict, defaultdict
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import splitaudit
from splitaudit.errors import InputError, NoEventsError

T = 1_700_000_000
DRAW = random.Random(0)
LISTS = {user: DRAW.sample(range(60), 3 + user % 5) for user in range(40)}
PAIRS = [(user, item) for user, items in LISTS.items() for item in items]
ROWS = [(user, item, T + n) for n, (user, item) in enumerate(PAIRS)]
NAMES = ("user_id", "item_id", "timestamp")
COLUMNS = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))
TIMED = {user: [[i, t] for u, i, t in ROWS if u == user] for user in LISTS}
MATRIX = scipy.sparse.coo_matrix(([1.0] * len(PAIRS), tuple(zip(*PAIRS, strict=True))), (40, 60))


def saved(save, *values, **named):
    stream = io.BytesIO()
    save(stream, *values, **named)
    return stream.getvalue()


def npy(value):
    holder = np.empty((), object)
    holder[()] = value
    return saved(np.save, value if isinstance(value, np.ndarray) else holder)


WRITERS = {
    "log.json": lambda value: json.dumps(value).encode(),
    "indented.json.gz": lambda value: gzip.compress(json.dumps(value, indent=2).encode()),
    "log.npy": npy,
    "log.pkl.bz2": lambda value: bz2.compress(pickle.dumps(value)),
    **{f"protocol{n}.txt": lambda value, n=n: pickle.dumps(value, n) for n in range(6)},
}
UNTIMED = {
    "map": LISTS,
    "positions": [*LISTS.values()],
    "pairs": PAIRS,
    "users and lists": (*LISTS.items(),),
    "records of lists": [{"user": user, "items": items} for user, items in LISTS.items()],
    "ratings": {user: dict.fromkeys(items, 4.5) for user, items in LISTS.items()},
    "padded": [items + [-1] * (8 - len(items)) for items in LISTS.values()],
}
WITH_TIMES = {
    "records": [dict(zip(NAMES, row, strict=True)) for row in ROWS],
    "wrapped": {"version": 2, "data": [dict(zip(NAMES, row, strict=True)) for row in ROWS]},
    "triples": ROWS,
    "with ratings": [(user, item, 3.5, time) for user, item, time in ROWS],
    "columns": COLUMNS,
    "columns in the plural": dict(
        zip(("users", "item_ids", "timestamps"), COLUMNS.values(), strict=True)
    ),
    "unnamed columns": tuple(COLUMNS.values()),
    "item and time": TIMED,
    "items and times": {user: [*zip(*own, strict=True)] for user, own in TIMED.items()},
    "named lists": {
        user: {"items": [i for i, _ in own], "timestamps": [t for _, t in own]}
        for user, own in TIMED.items()
    },
    "lists of records": {u: [{"item": i, "ts": t} for i, t in own] for u, own in TIMED.items()},
    **{
        f"pandas {orient}": json.loads(pd.DataFrame(COLUMNS).to_json(orient=orient))
        for orient in ("columns", "index", "split", "table")
    },
}


def pairs(found):
    return [(int(user), int(item)) for user, item, _ in found.events]


def rows(found):
    return [(int(user), int(item), time // 10**9) for user, item, time in found.events]


@pytest.mark.parametrize("name", WRITERS)
def test_every_shape_gives_the_same_events_in_every_container(read, name):
    for shape, value in UNTIMED.items():
        assert pairs(read(WRITERS[name](value), name, time="none")) == PAIRS, shape
    for shape, value in WITH_TIMES.items():
        assert rows(read(WRITERS[name](value), name)) == ROWS, shape


@pytest.mark.parametrize("protocol", range(6))
def test_python_and_numpy_containers_are_plain_ones(read, protocol):
    values = [
        defaultdict(list, LISTS),
        OrderedDict(LISTS),
        {user: set(items) for user, items in LISTS.items()},
        {str(user): frozenset(items) for user, items in LISTS.items()},
        {np.int64(user): [*np.array(items, "u2")] for user, items in LISTS.items()},
        {user: np.array(items, ">i4") for user, items in LISTS.items()},
        {user: np.array(items).astype(str) for user, items in LISTS.items()},
        np.array([*LISTS.values()], object),
        np.array(PAIRS, object),
        np.asfortranarray(PAIRS),
        np.array(PAIRS).T,
        np.array(PAIRS, [("user", "i4"), ("item", "U3")]),
        set(PAIRS),
        MATRIX.toarray(),
        *(MATRIX.asformat(format) for format in ("coo", "csr", "csc", "dok", "lil")),
        scipy.sparse.csr_array(MATRIX),
    ]
    for number, value in enumerate(values):
        assert sorted(pairs(read(pickle.dumps(value, protocol), "log"))) == sorted(PAIRS), number


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pandas_frames_are_rebuilt(read, protocol):
    frame = pd.DataFrame(COLUMNS)
    frames = [
        frame,
        frame.set_index("user_id"),
        frame.set_axis(range(3), axis=1),
        frame.astype({"user_id": str, "item_id": "category"}),
        frame.astype({"user_id": object, "item_id": "string[python]"}),
        frame.assign(timestamp=pd.to_datetime(frame["timestamp"], unit="s")),
        frame.groupby("user_id").agg(list),
    ]
    for number, each in enumerate(frames):
        assert rows(read(pickle.dumps(each, protocol), "log.df")) == ROWS, number


def test_python_2_pickles_are_read(read):
    ordered = (
        b"ccollections\nOrderedDict\np1\n((lp2\n(lp3\nS'caf\\xe9'\np4\na(lp5\nI7\naL8L\naaatRp6\n."
    )
    array = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K"
        b"\x01K\x02\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff"
        b"\xff\xffK\x00tb\x89U\x02\x05\xf0tb."
    )
    assert read(ordered, "log").events == [("café", "7", None), ("café", "8", None)]
    assert pairs(read(array, "log")) == [(5, 240)]


def test_numpy_files_are_read(read):
    dated = {**COLUMNS, "timestamp": np.array(COLUMNS["timestamp"], "M8[s]"), "n_users": 40}
    assert rows(read(npy(np.array(ROWS)), "log.npy")) == ROWS
    assert rows(read(npy(np.array(ROWS, float)), "log.npy")) == ROWS
    assert rows(read(saved(np.savez, **dated), "log.npz")) == ROWS
    assert rows(read(saved(np.savez_compressed, ROWS), "log.bin")) == ROWS
    for format in "coo", "csr", "csc":
        found = read(saved(scipy.sparse.save_npz, MATRIX.asformat(format)), "log.npz")
        assert sorted(pairs(found)) == sorted(PAIRS)


def test_a_matrix_gives_its_values_and_no_event_for_a_stored_zero(read):
    matrix = scipy.sparse.coo_matrix(([5, 0, 3], ([0, 0, 2], [1, 2, 0])))
    found = read(pickle.dumps(matrix), "log.pkl", time="none")
    assert (pairs(found), found["rating"]) == ([(0, 1), (2, 0)], [5, 3])


def test_rows_that_are_all_as_long_are_told_from_lists_and_from_a_matrix(read):
    padded = [[n + 1 for n in items] + [0] * (9 - len(items)) for items in LISTS.values()]
    assert pairs(read(npy(np.array(padded)), "log.npy")) == [(u, i + 1) for u, i in PAIRS]
    with pytest.raises(InputError, match="has no header"):
        read(npy(np.array([(*row, 1, 2) for row in ROWS])), "log.npy")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({f"B{n}": n for n in range(30)}, "a map to single values"),
        ({n: f"The title {n}" for n in range(30)}, "a map to single values"),
        ({n: [f"<a_{n}>", f"<b_{n}>"] for n in range(3)}, "lists of tokens"),
        ({n: [f"a{n % 7}", f"b{n % 5}"] for n in range(30)}, "as tokens or features do"),
        ({n: ["The title", "Its long description"][: 1 + n % 2] for n in range(9)}, "titles"),
        ({n: {"price": 3, "stars": 4} for n in range(30)}, "neither ratings nor times"),
        ({n: [[n, 500 - n], [n + 1, 300 - n], [7, 90]] for n in range(30)}, "may be baskets"),
        ({n: [n % 31, n % 29, n % 23] for n in range(90)}, "as the tokens of items are"),
        ([LISTS, LISTS], "no names that say which is which"),
        ([LISTS, LISTS, 40, 60], "no names that say which is which"),
        (np.random.default_rng(0).random((30, 8)), "fractions"),
        (np.random.default_rng(0).random((30, 3)), "fractions"),
        (np.arange(30), "a flat list"),
        (scipy.sparse.bmat([[None, MATRIX], [MATRIX.T, None]]), "a symmetric matrix"),
        ({"num_items": 60, "max_length": 7}, "a map to single values"),
        (60, "a single value"),
        ({}, "nothing"),
    ],
)
def test_what_is_not_events_is_refused_as_such(read, value, cause):
    with pytest.raises(NoEventsError, match=cause):
        read(pickle.dumps(value), "log.pkl")


def test_lists_of_items_attributes_are_no_events(read):
    with pytest.raises(NoEventsError, match="by the file's name"):
        read(json.dumps(LISTS), "item2attributes.json")


def sizes(folder, **files):
    for name, value in files.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(value))
    made = splitaudit.report(folder if len(files) > 1 else folder / f"{name}.pkl")
    tables = {subset: made.table(subset) for subset in ("train", "test_target")}
    users = [set(table[:, 0]) for table in tables.values()]
    return *map(len, tables.values()), len(users[0] & users[1])


@pytest.mark.parametrize("held_out", [1, 2])
def test_a_position_is_the_same_user_in_files_of_as_many_lists(tmp_path, held_out):
    train, test = (
        [own[part] for own in LISTS.values()] for part in (np.s_[:-held_out], np.s_[-held_out:])
    )
    assert sizes(tmp_path, train=train, test=test) == (
        len(PAIRS) - 40 * held_out,
        40 * held_out,
        40,
    )


def test_lists_are_different_sessions_in_files_of_unequal_length(tmp_path):
    lists = [*LISTS.values()]
    assert sizes(tmp_path, train=lists[:30], test=lists[30:]) == (150, 50, 0)
    with pytest.raises(InputError, match="may or may not be the same user"):
        sizes(tmp_path, train=lists, test=lists[:-1])


def test_prefixes_and_next_items_are_inputs_and_targets(tmp_path):
    lists = [*LISTS.values()]
    train, test = (
        ([v[:-1] for v in own], [v[-1] for v in own]) for own in (lists[:30], lists[30:])
    )
    assert sizes(tmp_path, train=train, test=test) == (150, 10, 0)


@pytest.mark.parametrize("by_user", [False, True])
def test_one_container_holds_a_split_beside_id_maps(tmp_path, by_user):
    train, test = ({u: own[part] for u, own in LISTS.items()} for part in (np.s_[:-1], -1))
    value = {"train": train, "test": test, "umap": {"a": 0}, "smap": {"b": 1}}
    if by_user:
        value = {user: {"train": train[user], "test": [test[user]]} for user in LISTS}
    assert sizes(tmp_path, dataset=value) == (len(PAIRS) - 40, 40, 40)


@pytest.mark.parametrize("held_out", [1, 2])
def test_short_lists_of_one_length_are_no_rows_beside_as_many_lists(tmp_path, held_out):
    value = {
        "train": [own[:-held_out] for own in LISTS.values()],
        "test": [own[-held_out:] for own in LISTS.values()],
    }
    assert sizes(tmp_path, dataset=value) == (len(PAIRS) - 40 * held_out, 40 * held_out, 40)


def test_subsets_without_names_are_refused_with_the_way_to_name_them(read):
    with pytest.raises(NoEventsError, match="keys such as train and test"):
        read(pickle.dumps((PAIRS[:150], PAIRS[150:])), "log.pkl")


def test_broken_json_is_refused_with_its_place(read):
    with pytest.raises(InputError, match=r"line 2, column 7: this is not valid JSON"):
        read('{"1": [1, 2],\n"2": [,]}', "log.json")


FILES = {
    "log.json": WRITERS["log.json"](TIMED),
    "records.json": WRITERS["log.json"](WITH_TIMES["records"][:9]),
    "rows.npy": npy(np.array(ROWS[:9])),
    "objects.npy": npy({user: np.array(LISTS[user]) for user in range(4)}),
    "log.npz": saved(scipy.sparse.save_npz, MATRIX.tocsr()[:5], compressed=False),
    "frame.pkl": pickle.dumps(pd.DataFrame(COLUMNS).head(3).astype({"user_id": str})),
    **{f"{f}.pkl": pickle.dumps(MATRIX.tocsr()[:2].asformat(f), 2) for f in ("csr", "dok", "lil")},
    "text.pkl": pickle.dumps({user: {*LISTS[user]} for user in range(4)}, 0),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_changed_bytes_are_read_as_python_reads_them_or_refused(read, name):
    draw, data = random.Random(name), FILES[name]
    for _ in range(150):
        at, changed = draw.randrange(len(data)), bytearray(data)
        noise = draw.choice([draw.randbytes(1), b"", data[draw.randrange(len(data)) :][:4]])
        changed[at : at + draw.choice([0, 1, 1, 1, 5])] = noise
        with suppress(InputError):
            found = read(bytes(changed), name, time="none")
            if name == "log.npz":  # A checksum covers every array.
                assert sorted(pairs(found)) == sorted(PAIRS[:25])
            elif name == "rows.npy":
                expected = np.load(io.BytesIO(changed))[:, :2].tolist()
                assert [[*map(float, event[:2])] for event in found.events] == [
                    [*map(float, row)] for row in expected
                ]
            elif name == "log.json":
                assert len(found.rows) == sum(map(len, json.loads(changed).values()))


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_refused(read, name):
    for end in range(1, len(FILES[name]), len(FILES[name]) // 25):
        with pytest.raises(InputError):
            read(FILES[name][:end], name, time="none")
