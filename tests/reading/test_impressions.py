"""Tables with labels: their roles, their features, and lists of shown items."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
import yaml

import splitaudit
from splitaudit.data.schema import FEATURES
from splitaudit.data.shards import declaring
from splitaudit.engines.budget import Budget
from splitaudit.engines.local import Local
from splitaudit.errors import ChoiceError, InputError
from splitaudit.reading import features
from splitaudit.reading.layouts.splits import open_split
from splitaudit.reading.options import DataOptions
from splitaudit.reading.sources import open_log

T = 1_700_000_000
SHOWN = pl.DataFrame(
    {"user_id": [1, 1, 2, 2], "item_id": [7, 8, 7, 9], "timestamp": range(T, T + 4)}
).with_columns(label=pl.Series([1, 0, 0, 1]))
MIND = (
    "1\tU1\t11/13/2019 8:36:57 AM\tN1 N2\tN3-1 N4-0\n"
    "2\tU2\t11/14/2019 9:00:00 PM\t\tN4-0 N5-0 N3-1\n"
)


def loaded(data, engine=None, **options):
    """The schema, and the rows with their roles and features in the order of the file."""
    log = (engine or Local()).load(open_log(data, DataOptions(**options), declared=[FEATURES]))
    names = log.dataset.schema.declared
    with declaring(names):
        own = pl.concat(log.each(lambda e: pl.DataFrame({n: e.column(n) for n in names})))
    return log.dataset.schema, log.frame().hstack(own).sort("row")


def with_columns(table=SHOWN, **columns):
    return table.with_columns(pl.Series(name, cells) for name, cells in columns.items())


# Roles

FITTING = {"impression_id": [5, 5, 6, 6], "position": [1, 2, 1, 2], "pscore": [0.5, 0.1, 0.2, 1]}


def test_roles_are_guessed_beside_a_label():
    schema, rows = loaded(with_columns(**FITTING, score=[0.1, 0.2, 0.3, 0.4]))
    assert rows["request", "position", "propensity"].rows() == [
        *zip(*FITTING.values(), strict=True)
    ]
    assert schema.features == ("score",)


def test_a_plain_log_gets_no_role_and_no_feature_of_impressions():
    source = open_log(with_columns(**FITTING).drop("label"), DataOptions(), declared=[FEATURES])
    assert source.unread_columns == [*FITTING]


def test_a_column_whose_cells_do_not_fit_its_name_is_a_feature():
    schema, _ = loaded(with_columns(position=["top"] * 4, propensity=[2.0] * 4))
    assert schema.features == ("position", "propensity")


def test_a_position_that_orders_ties_is_not_guessed():
    schema, _ = loaded(with_columns(position=[1, 2, 1, 2]), order_by="position")
    assert "position" not in schema.roles
    assert not schema.features


@pytest.mark.parametrize(
    "cells",
    [
        [True, False, False, True],
        ["Yes", "no", "NO", "y"],
        [1, -1, -1, 1],
        ["1", "0", "n/a", "1"],
        [1, None, None, 1],
    ],
)
def test_labels_in_their_usual_spellings(cells):
    assert Local().load(open_log(with_columns(label=cells), DataOptions())).positives == 2


def test_beside_zeros_a_missing_label_is_unknown():
    log = Local().load(open_log(with_columns(label=[1, 0, None, 1]), DataOptions()))
    assert (log.size.events, log.dataset.unusable) == (3, {"label": 1})
    assert Local().load(open_log(with_columns(label=[1, None] * 2), DataOptions())).size.events == 4
    assert not open_log(with_columns(label=[None] * 4), DataOptions()).schema.has_labels


def test_counts_are_a_label_only_when_named():
    counts = with_columns(label=[3, 0, 0, 2])
    [caution] = open_log(counts, DataOptions()).cautions
    assert "--label label" in caution
    assert Local().load(open_log(counts, DataOptions(label="label"))).positives == 2


@pytest.mark.parametrize(
    "cells",
    [
        [T + 60, None, None, T + 90],
        [T + 60, 0, -1, T + 90],
        [(T + 60) * 1000 + 400, None, None, (T + 90) * 1000],
        ["2023-11-14 22:14:20", "", "NaT", "2023-11-14 22:14:50"],
        [datetime.fromtimestamp(T + 60, UTC), None, None, datetime.fromtimestamp(T + 90, UTC)],
    ],
)
@pytest.mark.parametrize("unit", [None, "s"])
def test_further_times_are_in_the_ticks_of_the_log(cells, unit):
    _, rows = loaded(with_columns(seen=cells), label_time="seen", time_unit=unit, time_zone="UTC")
    assert (rows["label_time"] - rows["time"]).to_list() == [60, None, None, 87]


def test_a_delay_is_no_time():
    with pytest.raises(InputError, match="delay"):
        loaded(with_columns(delay=[5, 6, 7, 8]), label_time="delay")


# Tables without users


def test_a_table_with_a_label_may_lack_user_and_item():
    source = open_log(SHOWN.drop("user_id", "item_id"), DataOptions())
    assert source.schema.absent_ids == ["user", "item"]
    assert len(source.cautions) == 2
    assert Local().load(source).size.events == 4
    assert not open_log(SHOWN.drop("user_id"), DataOptions(user="none")).cautions


def test_no_output_tells_of_ids_that_the_table_lacks():
    report = splitaudit.report(pl.concat([SHOWN["label", "item_id"]] * 10), "ctr")
    train = report.stats["train"]
    assert (train.users, train.density, train.user_gini, train.items) == (None, None, None, 3)
    assert {entry.after.users for entry in report.audit.ledger} == {None}
    assert not report.audit.split.sample
    assert "user" not in report.table("train")
    assert report.verdict == "unverified"
    assert "40 users" not in report.html()


def test_a_column_that_may_be_the_user_is_asked_about():
    with pytest.raises(ChoiceError) as asked:
        loaded(SHOWN.rename({"user_id": "hashed_user_key"}))
    assert [*map(list, asked.value.choices)] == [["--user", "hashed_user_key"], ["--user", "none"]]


def test_a_plain_log_must_have_users():
    with pytest.raises(InputError, match="only a table with a label"):
        loaded(SHOWN.drop("label"), user="none")


def test_avazu(write):
    text = "id,click,hour,site_id,app_id\n1,0,14102100,a,b\n2,1,14102223,a,c\n"
    schema, rows = loaded(write({"train.csv": text}) / "train.csv")
    assert rows["time"][1] == datetime(2014, 10, 22, 23, tzinfo=UTC).timestamp()
    assert schema.features == ("site_id", "app_id")


def test_criteo(write):
    text = "".join("\t".join([y, *["3"] * 13, *["68fd1e64"] * 26]) + "\n" for y in "010")
    schema, rows = loaded(write({"day_0.txt": text}) / "day_0.txt")
    assert rows["label", "I13", "C26"].row(1) == (1, 3, "68fd1e64")
    assert len(schema.features) == 39


# Features

TYPED = {
    "count": [1, None, 3, 4],
    "price": [0.5, 2.0, None, 1e-7],
    "code": ["007", "12", None, "3"],
    "title": ["Rocky 2", "Up", "Up", None],
    "member": [True, False, None, True],
    "joined": [date(2020, 1, 31), None, date(2021, 2, 3), date(2021, 2, 3)],
    "seen": [datetime(2020, 1, 31, 8, 0, 1, 500, tzinfo=UTC), None, None, None],
    "history": [[1, 2], [], None, [3]],
    "genres": [["a b", "c"], ["c"], None, []],
}


def test_features_have_the_same_types_from_csv_and_parquet(tmp_path):
    with_columns(**TYPED).write_parquet(tmp_path / "log.parquet")
    lists = {n: [None if c is None else str(c) for c in TYPED[n]] for n in ("history", "genres")}
    with_columns(**TYPED | lists).write_csv(tmp_path / "log.csv")
    for name in "log.parquet", "log.csv":
        schema, rows = loaded(tmp_path / name)
        assert rows[schema.features].to_dict(as_series=False) == TYPED
        assert rows[schema.features].schema == pl.DataFrame(TYPED).schema


def test_features_are_the_same_from_disk_and_in_many_shards():
    table = with_columns(**TYPED, small=pl.Series([0.1, float("nan"), 2, 3], dtype=pl.Float32))
    _, rows = loaded(table)
    _, spilled = loaded(table, Local(Budget(10**9, held=0, working=10**8), shard_events=1))
    assert spilled.equals(rows)
    assert (rows["small"].dtype, rows["small"].null_count()) == (pl.Float32, 1)


def test_rare_types_become_usual_ones():
    rare = {"dwell": timedelta(seconds=1.5), "ad": {"id": 1}, "past": [{"id": 1}]}
    _, rows = loaded(with_columns(**{name: [cell] * 4 for name, cell in rare.items()}))
    assert rows[[*rare]].row(0) == (1.5, '{"id":1}', ['{"cell":{"id":1}}'])


def test_features_and_segments_can_be_listed():
    table = with_columns(**TYPED)
    schema, _ = loaded(table, features=["Price", 5], segments=["price", "title"])
    assert (schema.features, schema.segments) == (("price", "count"), ("price", "title"))
    assert not loaded(table, features=[])[0].declared
    with pytest.raises(InputError, match=r"data\.features names the column 'prize'"):
        loaded(table, features=["prize"])


def test_a_column_that_only_some_files_have_is_pointed_out():
    files = {"train": with_columns(dwell=[1, 0, 0, 9]), "test_target": SHOWN}
    source = open_split(files, DataOptions(), declared=[FEATURES])
    assert "'dwell'" in source.cautions[0]
    assert source.unread_columns == ["dwell"]
    [caution] = open_split(files | {"test_target": SHOWN.drop("label")}, DataOptions()).cautions
    assert "has the label" in caution


def test_a_file_whose_labels_are_all_empty_still_has_them():
    files = {"train": SHOWN, "test_target": with_columns(label=[None] * 4)}
    assert open_split(files, DataOptions()).schema.has_labels


@pytest.mark.parametrize("lacks", [[], ["timestamp"], ["user_id", "timestamp"]])
def test_the_starter_config_keeps_every_row(lacks):
    table = pl.concat([SHOWN] * 10).with_columns(timestamp=pl.int_range(40) + T).drop(lacks)
    stats = splitaudit.report(table, yaml.safe_load(splitaudit.init(table))).stats
    assert sum(stats[name].events for name in ("train", "validation_target", "test_target")) == 40


def test_too_many_features_are_refused(monkeypatch):
    monkeypatch.setattr(features, "MAX_FEATURES", 3)
    with pytest.raises(InputError, match="9 features, above the limit of 3"):
        loaded(with_columns(**TYPED))


# Lists of shown items


def test_mind(write, read):
    schema, rows = loaded(write({"behaviors.tsv": MIND}) / "behaviors.tsv")
    assert rows["item"].to_list() == ["N3", "N4", "N4", "N5", "N3"] == read(MIND)["item"]
    assert rows["label"].to_list() == [1, 0, 0, 0, 1]
    assert rows["request"].to_list() == [1, 1, 2, 2, 2]
    assert rows["history"].to_list() == [["N1", "N2"]] * 2 + [None] * 3
    assert schema.features == ("history",)


def test_an_unmarked_item_is_refused(write):
    with pytest.raises(InputError, match="row 3"):
        loaded(write({"b.tsv": MIND + "3\tU1\t11/15/2019 9:00:00 PM\t\tN4 N5\n"}) / "b.tsv")


@pytest.mark.parametrize(
    "clicks",
    [
        {"article_ids_clicked": [[8], [], [7, 9]], "article_id": [None, 3, None]},
        {"article_ids_clicked": ["[8]", None, "[7, 9]"]},
        {"labels": [[0, 1], [0], [1, 1]]},
    ],
)
def test_shown_and_clicked_lists(read, clicks):
    shown = {"article_ids_inview": [[7, 8], [8], [9, 7]], "scores": [[0.1, 0.2], [0.3], [0.4, 0.5]]}
    table = with_columns(SHOWN["user_id", "timestamp"][:3], **shown, **clicks, age=[30, 30, 50])
    _, rows = loaded(table)
    assert rows["item", "label", "request", "scores", "age"].rows() == [
        (7, 0, 0, 0.1, 30),
        (8, 1, 0, 0.2, 30),
        (8, 0, 1, 0.3, 30),
        (9, 1, 2, 0.4, 50),
        (7, 1, 2, 0.5, 50),
    ]
    assert read(table)["label"] == rows["label"].to_list()


def test_a_history_beside_a_label_is_a_feature_also_without_users():
    schema, rows = loaded(with_columns(SHOWN.drop("user_id"), history=TYPED["history"]))
    assert (schema.features, len(rows)) == (("history",), 4)


# Exports


@pytest.mark.parametrize(("format", "lacks"), [("csv", []), ("parquet", ["user_id", "item_id"])])
def test_an_export_reopens_with_its_roles(tmp_path, format, lacks):
    table = with_columns(**FITTING, known=[T + 9.5] * 4, price=TYPED["price"]).drop(lacks)
    config = {
        "data": {"label_time": "known", "segments": ["price"]},
        "split": {"strategy": "global_time", "quantile": 0.5, "target": "all"},
    }
    splitaudit.split(table, config, out=tmp_path / "out", format=format)
    report = splitaudit.report(tmp_path / "out")
    assert report.check("changed-export").status == "ok"
    data = report.audit.config["data"]
    assert [data[key] for key in ("request", "position", "propensity")] == [*FITTING]
    assert (data["label_time"], data["features"], data["segments"]) == (
        "known",
        ["price"],
        ["price"],
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("name", ["^x$", "^.*$", "*"])
def test_a_name_is_never_a_pattern(name, suffix, tmp_path):
    rows = pl.DataFrame([*SHOWN, pl.Series(name, [0.5, None, 1.5, 2.5])])
    path = tmp_path / f"log.{suffix}"
    getattr(rows, f"write_{suffix.replace('jsonl', 'ndjson')}")(path)
    [feature] = splitaudit.report(path).audit.features
    assert (feature.name.startswith(name), feature.missing_train) == (True, 0.25)
    assert splitaudit.report(path, {"data": {"rating": name}}).audit.stats["raw"].events == 4


def test_features_may_be_named_by_numbers(tmp_path):
    (path := tmp_path / "log.csv").write_text("click,101,102\n0,1,5\n1,2,5\n0,1,6\n")
    found = splitaudit.report(path).audit
    assert [feature.name for feature in found.features] == ["101", "102"]
