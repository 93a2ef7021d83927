import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitaudit.errors import InputError
from splitaudit.reading.layouts.splits import is_split, open_split
from splitaudit.reading.options import DataOptions

ROW = "user_id,item_id,timestamp\nann,tea,2024-03-01\n"
TABS = "1\t2\t5\t978300760\n"
FIVE = ["train", "validation_input", "validation_target", "test_input", "test_target"]
THREE = ["train", "validation_target", "test_target"]
TWO = ["train", "test_target"]


@pytest.fixture(scope="session")
def split(delivered):
    def split(given, log=None, **options):
        first = delivered(open_split(given, DataOptions(**options), log=log))
        again = delivered(open_split(given, DataOptions(**first.source.resolved), log=log))
        assert again.parts == first.parts
        return first

    return split


@pytest.mark.parametrize(
    ("names", "text", "subsets"),
    [
        ([f"{subset}.csv" for subset in FIVE], ROW, FIVE),
        (["Train.csv", "val.csv", "TEST.csv"], ROW, THREE),
        (["train.tsv", "valid.tsv", "test.tsv"], TABS, THREE),
        (["ab_test.train.inter", "ab_test.valid.inter", "ab_test.test.inter"], ROW, THREE),
        (["ml-1m.train.rating", "ml-1m.test.rating"], TABS, TWO),
        (["rsc15_train_full.txt", "rsc15_test.txt"], ROW, TWO),
        (["train/part-0.csv", "test/part-0.csv"], ROW, TWO),
        (["train-0-of-2.csv", "train-1-of-2.csv", "test-0-of-1.csv"], ROW, ["train", *TWO]),
    ],
)
def test_layouts(write, split, names, text, subsets):
    others = {"manifest.json": "{}", "item_ids.csv": "a", "ml-1m.test.negative": "(0,1)\t2"}
    folder = write(dict.fromkeys(names, text) | others)
    assert is_split(folder)
    parts = split(folder).source.parts
    assert [(p.name, p.subset, p.fold) for p in parts] == [
        (name, subset, None) for name, subset in zip(names, subsets, strict=True)
    ]


@pytest.mark.parametrize("names", [["a.csv", "b.csv"], ["train.csv"], ["ab_test_1.csv", "1/a.csv"]])
def test_parts_of_a_log_are_not_a_split(write, names):
    folder = write(dict.fromkeys(names, ROW))
    assert not is_split(folder)
    assert not is_split(folder / names[0])


@pytest.mark.parametrize(
    ("names", "subsets"),
    [
        (["u1.base", "u1.test", "u2.base", "u2.test", "ua.base", "ua.test", "u.data"], TWO),
        (["2/train.tsv", "2/test.tsv", "10/train.tsv", "10/test.tsv"], TWO),
        (["0/0/train.tsv", "0/0/val.tsv", "0/test.tsv", "0/1/train.tsv", "0/1/val.tsv"], THREE),
    ],
)
def test_folds(write, split, names, subsets, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    parts = split(write(dict.fromkeys(names, TABS))).source.parts
    assert [(p.fold, p.subset) for p in parts] == [(f, s) for f in (1, 2) for s in subsets]
    assert parts[0].name == names[0]
    assert len({part.name for part in parts}) == len(parts)


def test_files_share_a_clock_whatever_their_time_formats(write, split):
    rows = {"train": "1709251200", "valid": "1709251200000.0", "test": "2024-03-01T01:00+01:00"}
    folder = write({f"{name}.csv": f"user,item,ts\n1,7,{time}\n" for name, time in rows.items()})
    log = pl.DataFrame({"userId": [1.0], "movieId": ["7"], "date": [20240301]})
    read = split(folder, log=log)
    assert read.events == [("1", "7", 1709251200 * 10**9)] * 4
    assert [part.subset for part in read.source.parts] == ["raw", *THREE]


def test_one_file_settles_the_day_order_for_all(write, split):
    folder = write(
        {"train.csv": "user,item,ts\n1,7,2/29/2024", "test.csv": "user,item,ts\n1,7,3/1/2024"}
    )
    assert split(folder)["time"][1] == 1709251200 * 10**9


def test_files_without_times(write, split):
    read = split(write({"train.tsv": "0\t5\t1.0\n", "test.tsv": "0\t6\t1.0\n"}))
    assert read.clock.kind == "none"
    assert read.rows[1] == {"user": "0", "item": "6", "rating": 1}


def test_short_adjacency_lists_are_not_taken_for_ratings(write, split):
    folder = write({"train.txt": "0 1 2 3 4\n1 1 2\n2 1\n", "test.txt": "0 5 6\n1 5 6\n"})
    assert [row["item"] for row in split(folder).parts[1]] == ["5", "6", "5", "6"]


def test_an_empty_subset_is_for_the_checks_to_report(write, split):
    folder = write({"train.csv": ROW, "test.csv": "user_id,item_id,timestamp\n"})
    pl.read_csv(ROW.encode()).clear().write_parquet(folder / "valid.parquet")
    assert [len(rows) for rows in split(folder).parts] == [1, 0, 0]


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"test.csv": ROW}, "no train file"),
        ({"train.csv": ROW, "valid.csv": ROW}, "no test file"),
        ({"train.csv": ROW, "test.csv": "user_id,item_id\nann,tea\n"}, "test.csv has none"),
        ({"train.csv": "B1,A1,5,978300760\n", "test.csv": "B1,A1,5,978300760\n"}, "no header"),
        ({"train.csv": "user,session,item\n1,2,3", "test.csv": "session,item\n2,3"}, "different"),
        ({"train.csv": ROW, "test.csv": "user_id,item_id,timestamp\n1,2,3"}, "small numbers"),
        (
            dict.fromkeys(
                ["a_train_full.txt", "a_test.txt", "a_train_tr.txt", "a_train_valid.txt"], ROW
            ),
            r"--train \S+full.txt --test \S+a_test.txt\n  --train \S+tr.txt --test \S+valid.txt",
        ),
    ],
)
def test_what_is_not_one_whole_split_is_refused(write, split, files, says):
    with pytest.raises(InputError, match=says):
        split(write(files))


def sequence_file(rows):
    frame = pl.DataFrame(rows, schema=["user_id", "item_id_list", "item_id"], orient="row")
    return frame.cast(pl.String)


def sliding(user, items, positions, longest):
    return [(user, " ".join(items[max(0, p - longest) : p]), items[p]) for p in positions]


@pytest.mark.slow
@given(
    users=st.lists(
        st.lists(st.sampled_from("abc"), min_size=4, max_size=12), min_size=1, max_size=3
    ),
    longest=st.integers(2, 13),
    step=st.sampled_from([1, -1]),
)
def test_sequences_are_rebuilt_from_sliding_lists(split, users, longest, step):
    def file(positions):
        rows = [sliding(u, items, positions(len(items)), longest) for u, items in enumerate(users)]
        return sequence_file([row for own in rows for row in own])

    def events(positions):
        return sorted(
            (str(u), p, items[p]) for u, items in enumerate(users) for p in positions(len(items))
        )

    read = split(
        {
            "train": file(lambda n: range(1, n - 2)[::step]),
            "validation_target": file(lambda n: [n - 2]),
            "test_target": file(lambda n: [n - 1]),
        }
    )
    assert read.clock.kind == "position"
    assert [part.subset for part in read.source.parts] == FIVE
    assert [sorted((r["user"], r["time"], r["item"]) for r in rows) for rows in read.parts] == [
        events(lambda n: range(n - 2)),
        events(lambda n: range(max(0, n - 2 - longest), n - 2)),
        events(lambda n: [n - 2]),
        events(lambda n: range(max(0, n - 1 - longest), n - 1)),
        events(lambda n: [n - 1]),
    ]


@pytest.mark.slow
@given(order=st.permutations(range(1, 8)), target=st.sampled_from([5, 7, 8, 9]))
def test_a_target_keeps_its_place_whether_it_leaks_or_follows_a_gap(split, order, target):
    items = list("abcdefghij")
    files = {"train": order, "test_target": [target]}
    read = split({s: sequence_file(sliding(1, items, at, 3)) for s, at in files.items()})
    assert [(row["item"], row["time"]) for row in read.parts[0]] == list(
        zip(items, range(8), strict=False)
    )
    assert read.parts[2] == [{"user": "1", "item": items[target], "time": target}]


def test_a_full_log_beside_sequences_gets_positions_too(split):
    files = {
        "train": sequence_file([(1, "a", "b")]),
        "test_target": sequence_file([(1, "a b", "c")]),
    }
    log = pl.DataFrame({"user": 1, "item": ["c", "a", "b"], "ts": [30, 10, 20]})
    assert [row["time"] for row in split(files, log=log).parts[0]] == [2, 0, 1]


def test_a_sequence_file_is_not_a_log(read):
    with pytest.raises(InputError, match="Name the folder"):
        read(sequence_file([(1, "a", "b")]))
