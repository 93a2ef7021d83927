"""On a cluster of two executor processes, which these tests start on loopback."""

import gc
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest

import splitaudit
from splitaudit.config.loading import load_config
from splitaudit.config.schema import Config
from splitaudit.data.shards import DECLARED, declaring
from splitaudit.engines.choice import choose_engine
from splitaudit.engines.local import Local
from splitaudit.errors import AuditError, ConfigError, InputError
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.prepare import Loaded, open_source
from splitaudit.progress import listening
from tests.checks.shops import WEEK, raised, shop, spoiled
from tests.checks.test_features import large_log, sampled_results
from tests.engines.cases import CONFIGS, IN_BASKETS, Audits, assert_a_chain_comes_apart, compared
from tests.engines.declared import (
    REORDERED,
    assert_prices_follow_their_events,
    price_checks,
    wide_log,
)
from tests.logs import study
from tests.measuring.test_features import TABLE as IMPRESSIONS
from tests.measuring.test_features import measured

pytestmark = pytest.mark.extras


def spark_home(folder):
    """A cluster writes its logs into its home, so it gets one of its own."""
    installed = Path(find_spec("pyspark").origin).parent
    folder.mkdir(exist_ok=True)
    for name in ("bin", "jars", "python"):
        (folder / name).symlink_to(installed / name)
    (folder / "RELEASE").touch()
    (folder / "conf").mkdir()
    (folder / "conf" / "spark-defaults.conf").write_text(
        f"spark.sql.warehouse.dir {folder / 'tables'}\n"
        "spark.ui.enabled false\n"
        "spark.driver.host 127.0.0.1\n"
        "spark.driver.defaultJavaOptions -XX:TieredStopAtLevel=1\n"
        "spark.executor.defaultJavaOptions -XX:TieredStopAtLevel=1\n"
        "spark.default.parallelism 2\n"
    )
    return folder


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    from splitaudit.engines.spark.session import find_session

    folder = spark_home(tmp_path_factory.mktemp("spark"))
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": folder / "scratch",
        "SPARK_HOME": folder,
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, str(value))
        session = find_session("local-cluster[2,1,2048]")
        assert eventually(lambda: len(executors()) == 2)
        yield session
        session.stop()
    assert SparkSession.getActiveSession() is None


def on_spark(spark, **changes):
    from splitaudit.engines.spark.engine import OnSpark

    return OnSpark(spark, **{"shard_events": 1000, **changes})


def executors():
    """Of this process's own cluster, and of no other."""
    javas = [p for p in psutil.Process().children(recursive=True) if p.name() == "java"]
    return [p for p in javas if any(w.endswith("GrainedExecutorBackend") for w in p.cmdline())]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
    return condition()


def cached(spark):
    return spark.sparkContext._jsc.getPersistentRDDs().size()


def history(data, engine, **options):
    """All that an engine makes of the rows. Passes see no more than this."""
    log = engine.load(open_source(data, [Config.model_validate({"data": options})]))
    rows = log.frame().cast({"user": pl.String}).sort("user", maintain_order=True).to_dicts()
    known = log.dataset
    return rows, [(f.rows, f.fingerprint) for f in known.files], known.span, known.unusable_rows


def test_caches_go_with_their_logs_and_at_once_on_failure(spark, parts):
    with choose_engine(engine="spark") as engine:
        log = engine.load(open_source(parts, [Config()]))
    assert eventually(lambda: cached(spark) == 1)
    assert log.size.events == 2996
    del log
    gc.collect()
    assert eventually(lambda: cached(spark) == 0)

    logs = []

    def fail():
        with choose_engine(engine="spark") as engine:
            logs.append(engine.load(open_source(parts, [Config()])))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert eventually(lambda: cached(spark) == 0)


@pytest.fixture(scope="module")
def both(spark, parts):
    return Audits(parts, Local()), Audits(parts, on_spark(spark))


@pytest.mark.parametrize("name", CONFIGS)
def test_spark_and_memory_give_the_same_audit(both, name):
    in_memory, distributed = both

    assert distributed[name] == in_memory[name]


def test_a_cores_late_rounds_run_on_spark(spark):
    assert_a_chain_comes_apart(on_spark(spark))


def test_the_shards_are_on_both_executors(both):
    def executor(events):
        return {next(p.pid for p in psutil.Process().parents() if p.name() == "java"): 1}

    assert set(both[1].loaded.everything.summarise(executor)) == {p.pid for p in executors()}


def test_a_supplied_split_is_audited_alike_though_an_executor_dies_midway(spark, subsets):
    killed = []

    def kill_one(activity):
        if activity.startswith("Checking the split") and not killed:
            killed.append(executors()[0])
            killed[0].kill()

    with listening(kill_one):
        found = splitaudit.report(subsets, engine="spark").audit

    assert not killed[0].is_running()
    assert found.model_dump(exclude={"run"}) == Audits(subsets, Local(), {"": {}})[""]


def test_a_second_shuffle_and_merges_among_executors_change_nothing(spark, parts, monkeypatch):
    monkeypatch.setattr("splitaudit.engines.spark.shards.MOST_SUMMARIES", 2)

    found = history(parts, on_spark(spark, shard_events=100, most_buckets=4))

    assert found == history(parts, Local())


def test_without_times_the_order_of_files_is_the_order(spark, parts):
    assert history(parts, on_spark(spark), time="none") == history(parts, Local(), time="none")


@pytest.mark.parametrize("beside", [0, 7])
def test_a_parquet_file_is_read_in_slices_as_it_is_whole(spark, tmp_path, beside):
    row = pl.int_range(5003, eager=True)
    table = pl.DataFrame({"user": (row % 90).set(row % 2600 == 9, None), "item": row % 31})
    table.write_parquet(tmp_path / "a.parquet", row_group_size=700)
    if beside:
        table.head(beside).write_parquet(tmp_path / "b.parquet")

    engine, config = on_spark(spark), Config.model_validate({"data": {"time": "none"}})
    _, runs = engine._readers(open_source(tmp_path, [config]), cores=2)
    assert list(runs.values()) == [2501, 2502] + [beside] * bool(beside)
    assert history(tmp_path, engine, time="none") == history(tmp_path, Local(), time="none")


def test_impressions_without_users_are_audited_alike(spark, tmp_path):
    row = pl.int_range(pl.len())
    table = wide_log(3000)["item_id", "timestamp", "price", "f0"].with_columns(
        label=row % 7 // 6,
        request_id=pl.when(row % 9 > 0).then(row // 3),
        known=pl.col("timestamp") * 1000 + row,
        history=pl.format("N{} N{}", row % 5, row % 11),
    )
    table.write_csv(path := tmp_path / "shown.csv")
    config = load_config("ctr", {"data.label_time": "known"})
    source = open_source(path, [config])
    audits = [
        Auditor().examine(Loaded(source, engine).pipeline(config)).audit.model_dump(exclude={"run"})
        for engine in (on_spark(spark), Local())
    ]
    assert audits[0] == audits[1]


def test_a_table_of_parquet_files_has_their_order(spark, events):
    spark.createDataFrame(events.to_arrow()).coalesce(1).write.saveAsTable("clicks")

    with choose_engine(engine="spark") as engine:
        assert history("clicks", engine) == history(events, Local())


def test_the_files_of_a_dataframe_come_in_the_order_of_their_numbers(spark, events, tmp_path):
    events[:1500].write_parquet(tmp_path / "part-2.parquet")
    events[1500:].write_parquet(tmp_path / "part-10.parquet")

    with choose_engine(engine="spark") as engine:
        assert history(spark.read.parquet(str(tmp_path)), engine) == history(events, Local())


def test_a_dataframe_without_files_needs_order_by(spark, events):
    dated = events.with_columns(pl.from_epoch("timestamp").dt.replace_time_zone("UTC"))
    frame = spark.createDataFrame(dated.sample(fraction=1, shuffle=True, seed=0).to_arrow())

    with pytest.raises(InputError, match=r"no fixed order in Spark.* data\.order_by"):
        splitaudit.report(frame)
    with choose_engine() as engine:
        found = history(frame.repartition(3), engine, order_by="event_id")
    assert found == history(dated, Local(), order_by="event_id")


def test_a_column_of_a_dataframe_names_the_subsets(spark, events, tmp_path):
    path = tmp_path / "all.parquet"
    events.with_columns(x_label=pl.int_range(pl.len()) % 3).write_parquet(path)

    there = splitaudit.report(spark.read.parquet(str(path)), engine="spark").audit
    here = splitaudit.report(path).audit

    assert [file.subset for file in there.inputs] == ["train", "validation_target", "test_target"]
    assert [file.fingerprint for file in there.inputs] == [file.fingerprint for file in here.inputs]


def test_a_bad_cell_is_named_as_it_is_in_memory(spark, tmp_path):
    times = ["2024-03-01"] * 14_999 + ["soon"]
    rows = pl.DataFrame({"user": 1, "item": range(15_000), "time": times})
    rows.write_parquet(path := tmp_path / "log.parquet")

    for data in (path, spark.read.parquet(str(path))):
        with pytest.raises(InputError, match=r"row 15,000, column 'time': 'soon' is not a time"):
            splitaudit.report(data, engine="spark")
    with pytest.raises(InputError, match="row 15,000"):  # Now it is in a later slice of the file.
        history(path, on_spark(spark))


def test_a_failure_on_the_executors_is_one_line(both):
    with pytest.raises(
        AuditError, match=r"^Spark failed: ZeroDivisionError: division by zero\. .*$"
    ):
        both[1].loaded.everything.summarise(lambda events: 1 / 0)


def test_a_refusal_comes_before_any_shards_result(both):
    last = max(both[1].loaded.everything.each(lambda events: events.row[0]))

    def refuse_one(events):
        if events.row[0] == last:
            raise InputError("Not this one.")

    with pytest.raises(InputError, match="Not this one"):
        next(both[1].loaded.everything.each(refuse_one))


@pytest.mark.parametrize("partitions", [2, 7])
def test_a_shuffle_gives_each_partition_as_many_keys_in_order(spark, partitions):
    from splitaudit.engines.spark.shards import Records

    records = Records(spark.range(14).selectExpr("13 - id as key", "0 as place"), 2)

    found = records.regrouped(14, partitions).frame.selectExpr("key", "spark_partition_id()")

    assert [tuple(row) for row in found.collect()] == [(k, k * partitions // 14) for k in range(14)]


def test_integers_come_back_from_their_narrow_form_as_they_were():
    from splitaudit.engines.spark.shards import deserialise, serialise

    shard = {"empty": np.zeros(0, np.int64)}
    for kind in map(np.iinfo, (np.int16, np.int32, np.uint32, np.int64, np.uint64)):
        for ends in [(kind.min, kind.min + 255), (kind.max - 256, kind.max), (kind.min, kind.max)]:
            shard[f"{kind.dtype} {ends}"] = np.array(ends * 50, kind.dtype)

    assert repr(deserialise(serialise(shard))) == repr(shard)
    assert len(serialise({"time": np.arange(10**12, 10**12 + 5000)})) < 11_000


def test_files_that_change_between_two_readings_are_refused(spark, parts):
    source = open_source(parts, [Config()])
    batches = source.parts[0].batches

    def growing():
        mark = parts.parent / "was-read"
        yield from (batch if mark.exists() else batch[1:] for batch in batches())
        mark.touch()

    changing = [replace(source.parts[0], batches=growing), *source.parts[1:]]
    with pytest.raises(InputError, match="changed while being read"):
        on_spark(spark).load(replace(source, parts=changing))


def test_another_master_than_the_active_one_is_refused(spark):
    with pytest.raises(ConfigError, match="another master"), choose_engine(spark_master="local[1]"):
        pass


def test_an_export_of_a_table_is_that_of_its_rows(spark, events, tmp_path):
    spark.createDataFrame(events.to_arrow()).coalesce(1).write.saveAsTable("exported")
    config = CONFIGS["leave_one_out"]

    found = splitaudit.split(
        "exported", config, out=tmp_path / "a", encode_ids=True, engine="spark"
    )

    expected = splitaudit.split(events, config, out=tmp_path / "b", encode_ids=True)
    assert found.manifest.files == expected.manifest.files
    assert found.manifest.ledger == expected.manifest.ledger


def test_a_long_chain_of_steps_starts_over_from_the_base(both):
    def thinned(audits):
        log = audits.loaded.everything
        for _ in range(26):
            log = log.keep(lambda events: events.where(events.follows))
        return log.size

    in_memory, distributed = map(thinned, both)

    assert distributed == in_memory
    assert 0 < distributed.events < 2000


def test_a_result_gives_its_flagged_targets_from_the_executors(spark, parts):
    config = {"split": {"strategy": "global_time", "validation": "none"}}

    found, expected = (splitaudit.report(parts, config, engine=e) for e in ("spark", "local"))

    assert found.targets("test").equals(expected.targets("test"))


def test_a_comparison_is_the_same_on_spark(spark, parts):
    assert compared(parts, engine="spark") == compared(parts)


def test_a_pass_is_sent_only_the_columns_that_it_declared(spark, tmp_path, monkeypatch):
    from splitaudit.engines.spark import shards

    def bytes_sent(log):
        records = log.shards.columns.beside(log.shards.records, DECLARED.get())
        return sum(len(row.data or b"") for row in records.frame.collect())

    monkeypatch.setattr(shards, "LONGEST_CHAIN", 4)  # So that the targets start from the base.
    wide_log().write_csv(tmp_path / "log.csv")
    engine = on_spark(spark, shard_events=200)
    narrow = bytes_sent(study(tmp_path / "log.csv", engine=engine, **REORDERED).prepared.log)
    with price_checks():
        engine = on_spark(spark, shard_events=400)  # As many shards, since a wide log's are halved.
        made = study(tmp_path / "log.csv", engine=engine, **REORDERED)
        assert_prices_follow_their_events(Auditor().examine(made))

    one_column = 8 * len(wide_log())
    assert bytes_sent(made.prepared.log) < narrow + one_column
    with declaring(["f7"]):
        assert narrow + one_column < bytes_sent(made.prepared.log) < narrow + 3 * one_column


def test_baskets_are_the_same_as_in_memory(spark, parts):
    one, other = (Audits(parts, e, {"": IN_BASKETS})[""] for e in (Local(), on_spark(spark)))
    assert one == other


def test_features_are_measured_as_in_memory(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("splitaudit.audit.measuring.features.SAMPLED_ROWS", 900)
    IMPRESSIONS.write_parquet(path := tmp_path / "impressions.parquet")

    assert measured(on_spark(spark, shard_events=1500), path) == measured(Local(), path)


def test_leaks_are_found_as_in_memory(spark, tmp_path, monkeypatch):
    large_log().write_parquet(path := tmp_path / "impressions.parquet")

    there = sampled_results(path, on_spark(spark, shard_events=15_000), monkeypatch)

    assert there == sampled_results(path, Local(), monkeypatch)


def test_segments_held_as_codes_are_counted_alike(spark, tmp_path):
    events = shop().with_columns(country=pl.format("C{}", pl.col("user_id") // 5 % 4))
    broken = spoiled(lambda rows: rows.with_columns(device=pl.lit("tv")), events=events)
    broken.write_parquet(log := tmp_path / "log.parquet")
    config = Config.model_validate({"data": {"segments": ["device", "country"]}, "split": WEEK})

    local, distributed = (
        Auditor().examine(Loaded(open_source(log, [config]), engine).pipeline(config)).audit
        for engine in (Local(), on_spark(spark, shard_events=4000))
    )

    assert raised(local)
    assert (local.segments, local.newest) == (distributed.segments, distributed.newest)
