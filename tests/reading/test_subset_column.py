"""One table whose column names each row's subset."""

import polars as pl
import pytest

import splitaudit
from splitaudit.errors import InputError
from splitaudit.reading.layouts.splits import open_split
from splitaudit.reading.options import DataOptions

ROWS = pl.DataFrame({"user": [1, 2] * 6, "item": range(12), "ts": range(12)})


def labelled(column, train, validation, test):
    return ROWS.with_columns(pl.Series(column, [train] * 6 + [validation] * 2 + [test] * 4))


def sizes(report):
    return {file.subset: file.rows for file in report.audit.inputs}


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "folder"])
@pytest.mark.parametrize(
    "labels",
    [("split", "train", "valid", "test"), ("Set", "TRAIN", "dev", " Test"), ("x_label", 0, 1, 2)],
)
def test_the_column_divides_the_table(tmp_path, small_blocks, form, labels):
    data = table = labelled(*labels)
    if form == "folder":
        table[:9].write_csv((data := tmp_path) / "part-0.csv")
        table[9:].write_csv(tmp_path / "part-1.csv")
    elif form != "frame":
        getattr(table, f"write_{form}")(data := tmp_path / f"all.{form}")
    report = splitaudit.report(data)
    items = [sorted(report.table(s)["item"]) for s in ("train", "validation_target", "test_target")]
    assert items == [[0, 1, 2, 3, 4, 5], [6, 7], [8, 9, 10, 11]]
    assert sizes(splitaudit.report(data, {"data": report.audit.config["data"]})) == sizes(report)


@pytest.mark.parametrize("labels", [("is_test", False, False, True), ("is_train", 1, 1, 0)])
def test_a_flag_divides_it_in_two(labels):
    assert sizes(splitaudit.report(labelled(*labels))) == {"train": 8, "test_target": 4}


@pytest.mark.parametrize(
    ("table", "cautioned"),
    [
        (labelled("split", "control", "holdout", "test"), False),
        (labelled("group", 0, 1, 2), False),
        (labelled("mode", "train", "bus", "car"), False),
        (labelled("split", 0, 1, 2), True),
        (ROWS.with_columns(is_test=pl.col("user") == 1), True),
    ],
)
def test_an_arm_of_an_experiment_is_no_subset(table, cautioned):
    report = splitaudit.report(table)
    assert (sizes(report), bool(report.audit.cautions)) == ({None: 12}, cautioned)


def test_the_config_can_name_the_column_or_none():
    named = splitaudit.report(labelled("side", 0, 0, 1), {"data": {"subset": "side"}})
    assert sizes(named) == {"train": 8, "test_target": 4}
    ignored = splitaudit.report(labelled("x_label", 0, 1, 2), {"data": {"subset": "none"}})
    assert sizes(ignored) == {None: 12}


def test_a_strategy_makes_it_a_log_but_a_target_rule_does_not():
    table = labelled("split", "train", "train", "test")
    anew = splitaudit.report(table, {"split": {"strategy": "leave_one_out"}})
    assert sizes(anew) == {None: 12}
    assert "read as one log" in anew.audit.cautions[0]
    kept = splitaudit.report(table, {"split": {"target": "first"}})
    assert sorted(kept.table("test_target")["item"]) == [8, 9]


@pytest.mark.parametrize(
    ("values", "says"),
    [
        (("train", "spare", "test"), "which subset 'spare'"),
        (("train", None, "test"), "which subset ''"),
        (("train", "valid", "valid"), "no row is in test"),
    ],
)
def test_no_row_is_left_out_unsaid(values, says):
    with pytest.raises(InputError, match=says):
        splitaudit.report(labelled("split", *values))


def test_negatives_in_the_folder_are_found(write):
    names = ["a.train.rating", "a.test.rating", "a.test.negative", "a.valid.negative"]
    folder = write(dict.fromkeys(names, "1\t2\t5\n"))
    source = open_split(folder, DataOptions())
    assert (source.negatives, source.unread_files) == (folder / names[2], [names[3]])
