"""Text and folders as papers ship them, and the commands suggested where they are unclear."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import splitaudit
from splitaudit.config.loading import load_config
from splitaudit.errors import ChoiceError, InputError
from splitaudit.pipeline.prepare import open_source
from tests.commands import run

PAIRS = "".join(f"{n % 30}\t{n}\n" for n in range(90))
LISTS = "0 1 2 3 4\n1 1 2\n2 1\n"
NAMED = "user_id,item_id,timestamp\n" + "".join(f"{n % 9},{n},{10**9 + n}\n" for n in range(40))


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(data):
    return open_source(data, [load_config()])


def lines(form, rows=200):
    """Lines of a form that is given a user, an item and a rating."""
    draw = random.Random(0).randrange
    return "".join(form.format(n // 5, draw(500), 1 + draw(5)) + "\n" for n in range(rows))


def lists(first, mark=" "):
    """Lines of 2 to 8 popular items, each after the cells that `first` gives for them."""
    draw = random.Random(0)
    items = [draw.sample(range(100), draw.randint(2, 8)) for _ in range(300)]
    return "".join(mark.join(map(str, [*first(own), *own])) + "\n" for own in items)


@pytest.mark.parametrize(
    "text", ["1:\n2:5 6\n3:5\n", "2 : 5  6\r\n3: 5\r\n", "2:5,6\n3:5\n1:\n", "2:5\n2:6\n3:5"]
)
def test_a_colon_follows_the_user(read, text):
    if "," in text:  # Commas need lines of three lengths, as a table may begin with 12:30.
        assert len(read(text + "4:1,2,3\n").rows) == 6
    else:
        assert read(text).events == [("2", "5", None), ("2", "6", None), ("3", "5", None)]


def test_a_late_line_without_its_colon_is_refused(read, small_blocks):
    with pytest.raises(InputError, match="'7 8 9' is not a user, a colon"):
        read("1:2 3\n" * 99 + "7 8 9\n")


@pytest.mark.parametrize(
    ("form", "third"),
    [
        ("{} {}", None),
        ("U_{},LOC_{},{}.0", "rating"),
        ("{} {} {} ", "rating"),
        ("{}::{}::170000000{}", "time"),
        ("{};{};2024-03-0{}", "time"),
        ("{},{},view", "event"),
        ("A00000000000{:02},B0{:08},{},1700000000", "time"),
    ],
)
def test_headerless_columns_are_user_item_and_a_value(read, form, third):
    log = read(lines(form))
    assert (log.source.resolved["user"], log.source.resolved["item"]) == (1, 2)
    assert third is None or log.source.resolved[third] in (3, 4)
    assert any("usual order" in note for note in log.source.notes)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (lines("{0} {2} {1}"), "no header"),
        (lines("{0},{1},{1},1700000000"), "no header"),
        (lines("{0},0.{1}"), "no header"),
        (lines("{0} {1}:1 {2}:1"), "no header"),
        (lines("{0},{1}\t{2}"), "no header"),
        ("40 500 200\n" + lines("{} {} {}") + "39 499 1\n", "count its users and items"),
        (lists(lambda items: [len(items)]), "begins with a count"),
        (lists(lambda items: [items[0], len(items)]), "second place a count"),
        (lists(lambda items: []), "may be users or items"),
        ("who,what\n" + lines("X{},Y{}"), "with the name"),
        ("user_id,age,click\n1,30,0\n", "Give --item with the name"),
        ("uid,sid,page\n" + lines("{0},{0},{1}"), "Give --item with the name"),
    ],
    ids=range(12),
)
def test_without_evidence_nothing_is_read_or_suggested(read, text, says):
    with pytest.raises(InputError, match=says) as refusal:
        read(text)
    assert not isinstance(refusal.value, ChoiceError)


@pytest.mark.parametrize("mark", " ,")
def test_lines_that_revisit_their_first_cell_are_sessions(write, delivered, mark):
    text = lists(lambda items: items[-1:], mark)
    train, test = delivered(opened(write({"train.txt": text, "test.txt": f"1{mark}2\n"}))).parts
    assert [row["item"] for row in train] == text.replace(",", " ").split()
    assert len({row["user"] for row in train + test}) == 301
    assert opened(Path()).clock.kind == "position"


@pytest.mark.parametrize(
    ("header", "item"),
    [("uid,sid,rating", "sid"), ("u,i,x", "i"), ("group_id,bundle_id,x", "bundle_id")],
)
def test_a_vague_name_counts_where_no_other_column_could_be_meant(read, header, item):
    assert read(f"{header}\n" + lines("{},{},{}")).source.resolved["item"] == item


def test_an_ad_is_the_item_beside_its_clicks(read):
    text = "userid,adgroup_id,clk,campaign_id,click_sequence\n" + lines("{0},{1},1,{1},{1}^{2}")
    log = read(text)
    assert (log.source.resolved["item"], len(log.rows)) == ("adgroup_id", 200)


@pytest.mark.parametrize("name", ["price", "category_id", "order_id"])
def test_a_log_without_a_possible_time_needs_no_flag(read, name):
    assert read(f"user,item,{name}\n" + lines("{0},{1},{1}")).clock.kind == "position"


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"a.csv": "user,item,step\n" + lines("{},{},{}")}, ["--time step", "--time none"]),
        ({"a.csv": "user,item,x\n" + lines("{},{},170000000{}")}, ["--time x"]),
        ({"a.csv": lines("B0{1:08},A{0:013},{2}")}, ["--user 2 --item 1"]),
        (
            {"a.csv": "uid,client_id,item_key,x\n" + lines("{0},{0},{1},2024-03-0{2}")},
            [f"--user {user} --item item_key --time x" for user in ("uid", "client_id")],
        ),
        (
            {"a.csv": "user,item,date\n" + lines("{},{},1/{}/2024")},
            ["--set data.time_format=%d/%m/%Y", "--set data.time_format=%m/%d/%Y"],
        ),
        (
            {"a.csv": lines("{0},{1},{2},170000000{2}")},
            ["--user 1 --item 2 --time 4", "--user 2 --item 1 --time 4"],
        ),
        (
            {"a.csv": lines("{0},2024-03-0{2},{1}")},
            ["--user 1 --item 3 --time 2", "--user 3 --item 1 --time 2"],
        ),
        (
            dict.fromkeys(["data1.txt", "test1.txt", "trustnetwork.txt"], PAIRS),
            ["--train d/data1.txt --test d/test1.txt"],
        ),
        ({"data.csv": NAMED, "x.json": '{"a": [1, 2], "b": [3]}'}, ["d/data.csv", "d/x.json"]),
        ({"train.txt": PAIRS, "dev.txt": PAIRS}, ["--train d/train.txt --test d/dev.txt"]),
        (
            dict.fromkeys(["train.txt", "test.txt"], "0\t1\n" + PAIRS),
            ["--set data.header=true --user 1 --item 2", "--set data.header=false"],
        ),
        ({"Beauty.txt": LISTS, "Books.txt": LISTS}, ["d/Beauty.txt", "d/Books.txt"]),
        ({"a b.txt": PAIRS, "c.txt": PAIRS}, ["'d/a b.txt'", "d/c.txt"]),
        ({f"{k}/{s}.txt": PAIRS for k in "ab" for s in ("train", "test")}, ["d/a", "d/b"]),
        (
            {f"{k}.{s}.rating": PAIRS for k in ("ml-1m", "ml-2m") for s in ("train", "test")},
            [f"--train d/{k}.train.rating --test d/{k}.test.rating" for k in ("ml-1m", "ml-2m")],
        ),
        (
            dict.fromkeys(["train.txt", "test_cold.txt", "test_warm.txt"], PAIRS),
            [f"--train d/train.txt --test d/test_{k}.txt" for k in ("cold", "warm")],
        ),
        (
            {"train.txt": PAIRS, "test.txt": PAIRS, "train_b.txt": PAIRS, "test_b.txt": "1\t2\n"},
            [f"--train d/train{k}.txt --test d/test{k}.txt" for k in ("", "_b")],
        ),
        (
            {f"{s}_{k}.txt": PAIRS for k in ("buy", "cart") for s in ("train", "test")},
            [f"--train d/train_{k}.txt --test d/test_{k}.txt" for k in ("buy", "cart")],
        ),
        ({"train.csv": NAMED, "test.csv": "user_id,item_id\n1,2\n"}, ["--time none"]),
        (
            {"a.csv": "user,item,split\n1,2,train\n1,3,test\n1,4,spare\n"},
            ["--set data.subset=none"],
        ),
        (
            {"a.csv": "user,item,ts\n1,2,2024-03-01 10:00\n1,3,2024-03-01 11:00Z\n"},
            ["--set data.time_zone=UTC"],
        ),
        ({"a.txt": "1 2 3\n2 3 4\n3 4 5\n4 5 6 7\n"}, ["--set data.format=adjacency"]),
    ],
)
def test_a_suggested_command_is_complete_and_works(write, files, commands):
    write({f"d/{name}": text for name, text in files.items()})
    said = run("report d -o out").stderr.splitlines()
    suggested = [line.strip() for line in said if line.startswith("  splitaudit ")]
    own = (
        "splitaudit report -o out"
        if re.search("(^|[ '])d/", commands[0])
        else "splitaudit report d -o out"
    )
    assert sorted(suggested) == sorted(f"{own} {command}" for command in commands)
    for command in suggested:
        assert run(command.removeprefix("splitaudit ")).exit_code in (0, 1, 3)


@pytest.mark.parametrize(
    ("log", "others"),
    [
        ({"ratings.txt": PAIRS}, {"trust.txt": PAIRS, "kg_final.txt": PAIRS, "items.txt": PAIRS}),
        ({"Toys.txt": LISTS}, {"Toys_sample.txt": LISTS, "Toys_item2attributes.json": "{}"}),
        ({"data.csv": NAMED}, {"schema.json": '{"feature": [{"name": "user_id"}]}'}),
        ({"user_item.txt": PAIRS}, {"bundle_item.txt": PAIRS, "data_size.txt": "1 2"}),
        ({"a.inter": NAMED}, {"a.item": "item_id,x\n1,2\n", "a.user": "user_id,x\n1,2\n"}),
        ({"ratings.csv": NAMED}, {"tags.csv": "user_id,item_id,timestamp,tag\n1,2,3,x\n"}),
        ({"clicks.csv": NAMED, "items.csv": NAMED}, {"negatives.csv": NAMED}),
    ],
)
def test_side_files_are_never_part_of_the_log(write, log, others):
    source = opened(write(log | others))
    assert [part.name for part in source.parts] == [*log]
    negatives = [source.negatives.name] if source.negatives else []
    assert sorted([*source.unread_files, *negatives]) == sorted(others)


@pytest.mark.parametrize(
    ("split", "others"),
    [
        ("trnMat.txt valMat.txt tstMat.txt", ""),
        ("Rtrain.txt Rvalid.txt Rtest.txt", "Rtime.txt"),
        ("a_history.txt a_future.txt", "a_keyset.txt"),
        ("a_tr.txt a_te.txt", ""),
        ("train_data.df Val_data.df Test_data.df", "id2name.txt"),
        ("train.txt test.txt", "all_train_seq.txt test_cat.txt train_cat.txt valid_users.txt"),
        ("train.txt test.txt", "test_cold.txt"),
        ("train.csv vali.csv test.csv", "test_old.csv train_old.csv"),
        ("train.csv test.csv", "test.txt train.txt"),
        ("train.txt test.txt", "test_reverse.txt train_reverse.txt"),
        ("train_buy.txt test.txt", "train_cart.txt train_click_buy.txt train_pv.txt"),
        ("a_train.txt a_test.txt", "testing_dict.npy training_dict.npy"),
    ],
)
def test_a_split_is_told_from_its_companions(write, split, others):
    source = opened(write(dict.fromkeys(f"{split} {others}".split(), PAIRS)))
    assert [part.name for part in source.parts] == split.split()
    assert (source.parts[0].subset, source.parts[-1].subset) == ("train", "test_target")
    assert source.unread_files == others.split()
    assert bool(source.cautions) == bool(re.search("test|train", others))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "windows-1252"])
def test_the_encoding_that_is_suggested_reads_the_text(read, encoding):
    text = NAMED.replace("\n1,", "\n\xe9,").encode(encoding)
    with pytest.raises(ChoiceError) as refusal:
        read(text)
    assert refusal.value.choices == [["--set", f"data.encoding={encoding}"]]


def test_no_encoding_is_suggested_for_bytes_that_are_no_text(read):
    with pytest.raises(InputError, match="not text") as refusal:
        read(random.Random(0).randbytes(5000))
    assert not isinstance(refusal.value, ChoiceError)


@pytest.mark.parametrize(("users", "items", "targets"), [(2, 2, 1), (5, 3, 3), (30, 2, 2)])
def test_short_lists_of_one_length_are_no_table(write, delivered, users, items, targets):
    def text(first, count):
        rows = ([user, *range(first + user, first + user + count)] for user in range(users))
        return "".join(" ".join(map(str, row)) + "\n" for row in rows)

    source = opened(write({"train.txt": text(0, items), "test.txt": text(9, targets)}))
    assert [*map(len, delivered(source).parts)] == [users * items, users * targets]


def test_a_matrix_of_times_beside_one_of_ones_is_read_without_times(tmp_path, delivered):
    marks = np.eye(6, 9, dtype=np.int64)
    for name, matrix in ("train", marks * (1_700_000_000 + np.arange(9))), ("test", marks[::-1]):
        rows, columns = matrix.nonzero()
        cells = {"row": rows, "col": columns, "data": matrix[rows, columns]}
        np.savez(name, format="coo", shape=matrix.shape, **cells)
    source = opened(tmp_path)
    assert (source.clock.kind, len(delivered(source).rows)) == ("none", 12)


@pytest.mark.parametrize(("held_out", "divided"), [([1, 2, 3], 0), ([3, 4], 0), ([1, 2], 80)])
def test_baskets_that_each_file_counts_anew_are_not_divided(write, held_out, divided):
    """Numbers that stay within train's may be the held-out parts of its baskets."""

    def text(numbers, first):
        rows = (f"{user},{n},{first + user + n}\n" for user in range(40) for n in numbers)
        return "CUSTOMER_ID,ORDER_NUMBER,MATERIAL_NUMBER\n" + "".join(rows)

    folder = write({"a_history.csv": text([1, 2], 0), "a_future.csv": text(held_out, 9)})
    assert splitaudit.report(folder).audit.check("divided-baskets").count == divided


def test_counted_lines_are_users_and_their_transpose_is_left(write, delivered):
    files = {"train-users": "1 7\n1 8\n1 7\n", "test-users": "2 8 9\n0\n1 9\n"}
    files |= {"train-items": "2 0 2\n1 1\n0\n", "test-items": "0\n1 0\n2 0 2\n"}
    source = opened(write({f"{name}.dat": text for name, text in files.items()}))
    pairs = [[f"{row['user']}:{row['item']}" for row in part] for part in delivered(source).parts]
    assert pairs == [["0:7", "1:8", "2:7"], ["0:8", "0:9", "2:9"]]
    assert source.unread_files == ["test-items.dat", "train-items.dat"]


def test_a_late_line_with_a_wrong_count_is_refused(write, delivered):
    with pytest.raises(InputError, match="row 6,001: the first cell is not the number"):
        delivered(opened(write({"users.dat": "2 7 8\n" * 6000 + "3 7\n"}) / "users.dat"))


@pytest.mark.parametrize("shortest", [1, 2, 5])
def test_lists_that_are_sorted_by_length_are_no_table(read, shortest):
    lengths = [shortest] * 6000 + [*range(6, 12)]
    text = "".join(f"{user}{' 7' * length}\n" for user, length in enumerate(lengths))
    assert len(read(text).rows) == sum(lengths)


def test_a_numbered_train_may_be_a_further_part(write):
    write(dict.fromkeys(["train.txt", "train_2.txt", "test.txt"], PAIRS))
    with pytest.raises(ChoiceError, match="more than one split"):
        opened(Path())


def test_side_files_stay_out_of_a_subsets_folder(write):
    write({f"d/{s}/{name}.txt": PAIRS for s in ("train", "test") for name in ("ratings", "trust")})
    source = opened("d")
    assert [part.name for part in source.parts] == ["d/train/ratings.txt", "d/test/ratings.txt"]
    assert source.unread_files == ["d/test/trust.txt", "d/train/trust.txt"]


@pytest.mark.parametrize(("form", "events"), [("{} {} {}", 200), ("{0}\t{1} 7{1}", 400)])
def test_beside_lists_a_short_line_is_a_list_unless_it_has_a_rating(write, delivered, form, events):
    folder = write({"train.txt": LISTS, "test.txt": lines(form)})
    assert len(delivered(opened(folder)).parts[1]) == events


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"train.txt": LISTS, "test.txt": lines("{0}" + " {1}" * 100)}, "sampled candidates"),
        (dict.fromkeys(["item_user_train.txt", "item_user_test.txt"], PAIRS), "no header"),
        ({"kg_final.txt": PAIRS}, "named as side files"),
    ],
)
def test_what_only_looks_like_events_is_refused(write, files, says):
    with pytest.raises(InputError, match=says):
        opened(write(files))
