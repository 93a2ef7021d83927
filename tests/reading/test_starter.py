import polars as pl
import pytest
import yaml

import splitaudit
from splitaudit.errors import InputError
from splitaudit.reading.options import DataOptions
from splitaudit.reading.starter import starter_config

DENSE = pl.DataFrame(
    {
        "user": [n % 10 for n in range(100)],
        "item": [n // 10 for n in range(100)],
        "ts": [1700000000 + n for n in range(100)],
    }
)


def started(data, **options):
    return yaml.safe_load(starter_config(data, DataOptions(**options)))


def test_a_dense_log_gets_a_core_step_and_a_time_split():
    config = started(DENSE)
    assert config["data"] == {
        "user": "user",
        "item": "item",
        "time": "ts",
        "time_unit": "s",
        "time_zone": "UTC",
    }
    assert config["preprocess"] == [{"step": "core", "users": 5, "items": 5}]
    assert (config["split"]["strategy"], config["split"]["quantile"]) == ("global_time", 0.9)


def test_no_core_step_where_it_would_leave_too_little():
    assert "preprocess" not in started(DENSE.head(30))


def test_the_cut_comes_before_a_busy_last_moment():
    crowded = DENSE.with_columns(pl.col("ts").clip(upper_bound=1700000075))
    assert started(crowded)["split"]["quantile"] == 0.7


def test_users_of_one_event_are_all_targets():
    assert started(DENSE)["split"]["target"] == "last"
    assert started(DENSE.with_columns(user="ts"))["split"]["target"] == "all"


def test_without_times_the_last_event_is_held_out():
    assert started(DENSE.drop("ts"))["split"] == {"strategy": "leave_one_out"}


@pytest.mark.parametrize("name", ["no", "1e3", "a: #b", "été\n\x85🙂"])
def test_any_column_name_stays_text(name):
    assert started(DENSE.rename({"user": name}), user=name)["data"]["user"] == name


def test_a_split_gets_only_its_data_section(write):
    folder = write(dict.fromkeys(["train.csv", "test.csv"], DENSE.write_csv()))
    assert list(started(folder)) == ["data"]


@pytest.mark.parametrize(
    "log", [DENSE, DENSE.head(30), DENSE.drop("ts")], ids=["dense", "sparse", "untimed"]
)
def test_the_config_runs_on_its_log(log, tmp_path):
    (tmp_path / "config.yaml").write_text(starter_config(log, DataOptions()))
    assert splitaudit.report(log, tmp_path / "config.yaml").audit.stats["test_target"].events > 0


def test_a_log_without_usable_rows_is_refused():
    with pytest.raises(InputError, match="No row"):
        started(DENSE.with_columns(user=None))
