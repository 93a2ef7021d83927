"""What the exported files hold."""

from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import splitaudit
from splitaudit.api.demo import sound_log
from splitaudit.errors import AuditError
from tests.commands import run
from tests.logs import log

LOO = {"split": {"strategy": "leave_one_out"}}
SMALL = log(ann="tea@1 jam@2 pie@3 tea@4", bob="jam@1 pie@2 tea@3")


def whole(folder, read=pl.read_parquet, suffix="parquet"):
    return pl.concat(read(f"{folder}/test_{part}.{suffix}") for part in ("input", "target"))


def typed_log():
    return pl.DataFrame(
        {
            "tags": [["a"], [], None],
            "day": [date(2024, 3, day) for day in (1, 2, 3)],
            "movieId": pl.Series([3, 1, 2], dtype=pl.UInt16),
            "userId": ["7", "7", "7"],
            "rating": pl.Series([0.1, None, 4.5], dtype=pl.Float32),
            "note": ['say "hi",\nthen go', "NA", "=1+1"],
        }
    )


def test_a_table_keeps_its_columns_their_order_and_their_types():
    splitaudit.split(typed_log(), LOO | {"data": {"time": "day"}}, out="out")

    assert_frame_equal(whole("out"), typed_log())


@pytest.mark.parametrize("format", ["parquet", "csv"])
@pytest.mark.parametrize("start", [0, 2**100])
def test_integers_of_128_bits_keep_their_values(format, start):
    wide = pl.Series([start + number for number in range(3)], dtype=pl.Int128)
    table = pl.DataFrame({"user": wide[[0, 0, 0]], "item": wide, "time": [1, 2, 3], "code": wide})
    splitaudit.split(table.cast(pl.Int128), LOO, out="out", format=format)

    read = pl.read_parquet if format == "parquet" else partial(pl.read_csv, infer_schema=False)
    assert_frame_equal(whole("out", read, format).cast(pl.String), table.cast(pl.String))
    assert splitaudit.report("out").audit.notes[0].startswith("The subsets match")


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64])
def test_sessions_are_text_whatever_type_the_users_had(dtype):
    table = SMALL.with_columns(user_id=pl.lit(7, dtype))
    splitaudit.split(table, LOO | {"preprocess": [{"step": "sessionize", "gap": "2d"}]}, out="out")

    assert set(whole("out")["user_id"]) == {"7#1"}


def test_csv_holds_text_as_it_came_and_lists_as_json():
    splitaudit.split(typed_log(), LOO | {"data": {"time": "day"}}, out="out", format="csv")

    assert Path("out/train.csv").read_text() == (
        'tags,day,movieId,userId,rating,note\n"[""a""]",2024-03-01,3,7,0.1,"say ""hi"",\nthen go"\n'
    )
    assert splitaudit.report("out").audit.notes[0].startswith("The subsets match")


def test_a_text_files_numbers_become_numbers_in_parquet_unless_that_alters_them():
    lines = ["user,item,time,rating,price,zip,version"]
    lines += ["1,007,1700000001,4.50,2.5,01234,1.10", "1,7,1700000002,NA,3,12345,1.1"]
    lines += ["1,8,1700000003,3,,23456,2.0"]
    Path("log.csv").write_text("\n".join(lines) + "\n")
    splitaudit.split("log.csv", LOO, out="typed")
    splitaudit.split("log.csv", LOO, out="text", format="csv")

    assert whole("typed").rows() == [
        (1, "007", 1700000001, 4.5, 2.5, "01234", "1.10"),
        (1, "7", 1700000002, None, 3.0, "12345", "1.1"),
        (1, "8", 1700000003, 3.0, None, "23456", "2.0"),
    ]
    assert Path("text/test_input.csv").read_text().splitlines() == lines[:3]


def test_milliseconds_stay_milliseconds_when_all_are_whole_seconds():
    table = SMALL.with_columns(pl.col("timestamp") * 1000)
    splitaudit.split(table, LOO, out="out")

    assert_frame_equal(whole("out"), table, check_row_order=False)


def test_encoded_ids_are_dense_say_nothing_and_map_back():
    table = sound_log(300, 0)
    splitaudit.split(table, LOO, out="own")
    splitaudit.split(table, LOO, out="out", encode_ids=True)
    splitaudit.split(table, LOO | {"seed": 1}, out="other", encode_ids=True)
    train = pl.read_parquet("out/train.parquet")

    for role in ("user", "item"):
        numbers = pl.read_parquet(f"out/{role}_map.parquet").sort("id")
        firsts = table.group_by(original_id=f"{role}_id").agg(pl.min("timestamp"))
        ranks = numbers.join(firsts, on="original_id").select(pl.all().rank())
        assert numbers["id"].to_list() == list(range(1, table[f"{role}_id"].n_unique() + 1))
        assert np.abs(np.corrcoef(ranks.to_numpy().T)[0, 1:]).max() < 4 / len(ranks) ** 0.5
        assert not numbers.equals(pl.read_parquet(f"other/{role}_map.parquet").sort("id"))
        train = train.with_columns(pl.col(f"{role}_id").replace_strict(*numbers))
    assert_frame_equal(train, pl.read_parquet("own/train.parquet"))


def test_fingerprints_depend_on_neither_format_nor_engine():
    table = sound_log(300, 0)
    ways = [{}, {"format": "csv"}, {"format": "recbole"}, {"memory": "600MB"}]
    exports = [splitaudit.split(table, "gts", out=f"out{n}", **way) for n, way in enumerate(ways)]

    prints = [[f.fingerprint for f in e.manifest.folds[0].subsets.values()] for e in exports]
    assert prints == prints[:1] * len(ways)
    assert len(set(prints[0])) == 5


def test_recbole_rows_have_the_last_items_of_their_input():
    splitaudit.split(SMALL, LOO, out="shop", format="recbole", history=2)

    header, *rows = Path("shop/sequential/sequential.test.inter").read_text().splitlines()
    assert header == "user_id:token\titem_id_list:token_seq\titem_id:token"
    assert sorted(rows) == ["ann\tjam pie\ttea", "bob\tjam pie\ttea"]
    assert Path("shop/sequential/sequential.train.inter").read_text().endswith("\nann\ttea\tjam\n")
    assert Path("shop/shop.valid.inter").read_text().startswith("user_id:token\titem_id:token\t")


@pytest.mark.parametrize(("role", "name"), [("item", "a b"), ("item", "None"), ("user", "[PAD]")])
def test_ids_that_recbole_would_misread_need_encoding(role, name):
    table = SMALL.with_columns(pl.col(f"{role}_id").replace({"tea": name, "ann": name}))

    with pytest.raises(AuditError, match="--encode-ids"):
        splitaudit.split(table, LOO, out="out", format="recbole")
    splitaudit.split(table, LOO, out="out", format="recbole", encode_ids=True)
    assert f"\t{name}\n" in Path(f"out/{role}_map.tsv").read_text()


def test_the_command_says_what_it_wrote_and_how_to_audit_it(tmp_path):
    SMALL.write_csv("log.csv")
    done = run(f"split {tmp_path}/log.csv --set split.strategy=leave_one_out -o out --format csv")

    assert done.exit_code == 0
    assert "Wrote out/train.csv (3 events)" in done.stdout
    assert "splitaudit report out" in done.stdout
    assert str(tmp_path) not in Path("out/manifest.json").read_text()
    assert "no split" in run("split log.csv -o other").stderr
    assert "already split" in run("split out -c loo -o other").stderr
