import errno
import gc
import os
import signal
import subprocess
import sys
import typing
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import splitaudit
from splitaudit.config.schema import AnySplitter, AnyStep, Config
from splitaudit.engines import disk as scratch
from splitaudit.engines.budget import Budget
from splitaudit.engines.choice import choose_engine
from splitaudit.engines.local import Local
from splitaudit.errors import AuditError
from splitaudit.pipeline.prepare import open_source
from tests.engines.cases import (
    CONFIGS,
    IN_BASKETS,
    SPLITS,
    STEPS,
    Audits,
    assert_a_chain_comes_apart,
    compared,
)
from tests.logs import table, tie_heavy_logs

NO_ROOM = Budget(cap=10**9, held=0, working=10**9)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at files through /proc")


def from_disk(**changes):
    return replace(Local(NO_ROOM, threads=2, shard_events=500, most_partitions=2), **changes)


def load(data, engine):
    return engine.load(open_source(data, [Config()]))


def scratch_files(folder, process="self"):
    links = [link for link in Path(f"/proc/{process}/fd").iterdir() if link.exists()]
    return [link for link in links if link.readlink().is_relative_to(folder)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture(scope="module")
def both(parts):
    return Audits(parts, Local()), Audits(parts, from_disk())


def test_the_cases_hold_every_strategy_and_step():
    def names(union, key):
        kinds = typing.get_args(typing.get_args(union)[0])
        return {kind.model_fields[key].default for kind in kinds}

    assert {split["strategy"] for split in SPLITS} | {"supplied"} == names(AnySplitter, "strategy")
    assert {step["step"] for step in STEPS} == names(AnyStep, "step")


def test_a_cores_late_rounds_run_from_disk():
    assert_a_chain_comes_apart(from_disk())


@pytest.mark.parametrize("name", CONFIGS)
def test_disk_and_memory_give_the_same_audit(both, name):
    in_memory, on_disk = both

    assert on_disk[name] == in_memory[name]


def test_disk_and_memory_agree_on_a_supplied_split(subsets):
    one, other = (Audits(subsets, engine, {"": {}})[""] for engine in (Local(), from_disk()))

    assert one == other
    assert one["split"]["strategy"] == "supplied"


@settings(max_examples=25)
@given(tie_heavy_logs(), st.integers(0, 2000), st.integers(1, 30), st.integers(1, 4))
def test_no_budget_changes_a_history(rows, held, shard_events, most_partitions):
    engine = Local(replace(NO_ROOM, held=held), 2, shard_events, most_partitions)

    own, expected = (load(rows, e).keep(lambda e: e.where(~e.tied)) for e in (engine, Local()))

    assert own.dataset.files == expected.dataset.files
    assert own.frame().sort("user", maintain_order=True).equals(expected.frame())


def test_a_log_far_longer_than_its_estimate_still_gets_small_shards(events):
    source = open_source(events.tail(1000), [Config()])
    source = replace(source, parts=[replace(source.parts[0], rows=1)])

    sizes = list(from_disk(shard_events=100).load(source).each(len))

    assert len(sizes) == 10
    assert sum(sizes) == 999


@pytest.mark.parametrize(("rows", "shards"), [(100, 1), (101, 2), (201, 4), (400, 4), (401, 6)])
def test_shards_come_in_pairs_on_any_number_of_cores(rows, shards):
    log = table([(user, 1, 1) for user in range(rows)])

    for threads in (1, 3):
        assert len(list(load(log, Local(None, threads, 100)).each(len))) == shards


def test_a_small_log_never_touches_the_disk(parts, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))

    with choose_engine("600MB") as engine:
        assert Audits(parts, engine)["random"]["stats"]["raw"]["events"] == 2996
    with pytest.raises(AuditError, match=r"cannot be written to .*No such file.*point TMPDIR"):
        load(parts, from_disk())


@on_linux
def test_scratch_is_private_and_lasts_as_long_as_its_log(parts, folder):
    log = load(parts, from_disk())
    [base] = scratch_files(folder)
    firsts = log.keep(lambda events: events.first)

    assert not any(folder.iterdir())
    assert base.stat().st_mode & 0o077 == 0
    assert len(scratch_files(folder)) == 2
    assert firsts.size.events == log.size.users
    del firsts
    assert scratch_files(folder) == [base]
    del log
    gc.collect()
    assert scratch_files(folder) == []


@on_linux
@pytest.mark.parametrize("failure", [AuditError, KeyboardInterrupt])
def test_scratch_goes_at_once_on_failure(parts, folder, monkeypatch, failure):
    monkeypatch.setattr(Budget, "of", lambda cap: NO_ROOM)
    logs = []

    def fail():
        with choose_engine() as engine:
            logs.append(load(parts, engine))
            assert scratch_files(folder)
            raise failure

    with pytest.raises(failure):
        fail()
    assert scratch_files(folder) == []
    with pytest.raises(AuditError, match="went when the audit failed"):
        logs[0].frame()


def test_a_log_outlives_a_block_that_ends_well(parts, monkeypatch):
    monkeypatch.setattr(Budget, "of", lambda cap: NO_ROOM)

    with choose_engine() as engine:
        log = load(parts, engine)

    assert len(log.frame()) == 2996


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_nothing_behind(parts, folder, ending):
    script = (
        "import signal, sys, time; from tests.engines.test_disk import from_disk, load\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "log = load(sys.argv[1], from_disk()); print(flush=True)\n"
        "for _ in range(600): time.sleep(0.1)"
    )
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script, parts], cwd=root, **pipes) as process:
        process.stdout.readline()
        assert scratch_files(folder, process.pid)
        process.send_signal(getattr(signal, ending))
        process.wait(30)

    assert not any(folder.iterdir())


def test_a_disk_that_fills_up_is_explained(parts, monkeypatch):
    def write(descriptor, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(scratch.os, "write", write)

    with pytest.raises(AuditError, match=r"No space left on device\. Free some space"):
        load(parts, from_disk())


def test_a_disk_that_is_too_small_is_refused_at_the_first_spill(events):
    source = open_source(events, [Config()])
    source = replace(source, parts=[replace(source.parts[0], rows=10**15)])

    with pytest.raises(AuditError, match=r"needs about \d+.*GB of scratch space, but .* has"):
        from_disk().load(source)


def test_one_user_too_large_for_the_cap_is_explained_without_their_id():
    rows = table([("robot", day % 5, day) for day in range(900)] + [("ann", 1, 1), ("bob", 1, 2)])
    engine = from_disk(budget=replace(NO_ROOM, working=100_000))

    with pytest.raises(AuditError, match=r"One user in table has 900 events.* --memory") as caught:
        load(rows.with_columns(pl.col("user_id").replace("robot", "r2d2")), engine)
    assert "r2d2" not in str(caught.value)


def test_a_catalogue_too_large_for_the_cap_is_explained():
    rows = table([(item, item, 1) for item in range(900)])

    with pytest.raises(AuditError, match=r"table has 900 items.* --memory"):
        load(rows, from_disk(budget=replace(NO_ROOM, working=100_000)))


def test_an_export_has_the_same_bytes_from_disk(parts, tmp_path, monkeypatch):
    def export(name, held):
        engine = from_disk(budget=replace(NO_ROOM, held=held))
        monkeypatch.setattr("splitaudit.engines.choice.Local", lambda budget: engine)
        return splitaudit.split(parts, CONFIGS["random"], out=tmp_path / name).manifest

    assert export("disk", held=0) == export("memory", held=10**9)


def test_a_comparison_is_the_same_from_disk(parts, monkeypatch):
    expected = compared(parts)

    monkeypatch.setattr("splitaudit.engines.choice.Local", lambda budget: from_disk())

    assert compared(parts) == expected


def test_baskets_are_the_same_as_in_memory(parts):
    one, other = (Audits(parts, e, {"": IN_BASKETS})[""] for e in (Local(), from_disk()))
    assert one == other
