"""A split without times takes them from the full log, and never a wrong one."""

import json
import re
from contextlib import suppress

import polars as pl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import splitaudit
from splitaudit.engines.budget import Budget
from splitaudit.engines.local import Local
from splitaudit.errors import AuditError
from tests.commands import run
from tests.dating.splits import (
    FROM_END,
    IDS,
    TIME,
    by_time,
    dated,
    dated_share,
    divided,
    leave_one_out,
    random_log,
    renumbered,
)
from tests.logs import audit

USER, ITEM = map(pl.col, IDS)


def subsets(split):
    return {"train": split["train"].select(IDS), "test_target": split["test"].select(IDS)}


@pytest.mark.slow
@given(
    st.integers(0, 999),
    st.sampled_from([by_time, leave_one_out]),
    st.sampled_from([(), IDS, IDS[:1], IDS[1:]]),
    st.sampled_from([(3, 9), (1, 7), (10, 30)]),
    st.booleans(),
    st.sampled_from([0, 10]),
    st.sampled_from([0, 0, 8]),
)
def test_every_dated_row_has_its_true_time(seed, cut, columns, lengths, repeats, twins, lost):
    log = random_log(seed, 150, 120, lengths, repeats, twins)
    split = cut(renumbered(log, columns, seed))
    split["test"] = split["test"][lost:]

    result = dated(log, split)

    assert dated_share(result, split) > 0.5
    if cut is by_time:
        assert result.check("future-training").count == 0
    assert result.check("target-in-train").count == 0
    assert result.check("target-not-in-log").count == 0
    assert result.audit.ledger[-1].lost == ({"in none of the subsets": lost} if lost else {})


@pytest.mark.parametrize("cut", [by_time, leave_one_out])
def test_the_checks_find_what_they_find_with_the_times(cut):
    log = random_log()
    split = cut(renumbered(log))

    found, truth = dated(log, split).audit, splitaudit.report(**split).audit

    def figures(audit):
        checks = [c for c in audit.checks if c.on == "test"]
        return {c.id: (c.status, c.value) for c in checks if truth.check(c.id).status != "skipped"}

    assert figures(found) == figures(truth)
    assert found.stats["train"] == truth.stats["train"]
    assert any("(100%) were dated from the log, by structure" in note for note in found.notes)


def test_twins_stay_undated_and_still_count():
    log = random_log(twins=20)
    split = by_time(renumbered(log))
    split["train"] = pl.concat([split["train"], split["test"]])

    result = dated(log, split)

    assert 0.8 < dated_share(result, split) < 0.95
    assert result.stats["train"].events == len(log)
    assert result.check("target-in-train").count == len(split["test"])
    assert {example.time for example in result.check("undated-rows").examples} == {None}


def test_ids_that_were_kept_tell_twin_items_apart():
    log = random_log()
    log = pl.concat([log, log.filter(ITEM > 190).with_columns(ITEM + 100, TIME + 1)]).sort(TIME)
    split = by_time(renumbered(log, ["user_id"]))

    assert dated_share(dated(log, split), split) == 1


def test_ids_that_mostly_agree_by_accident_are_not_trusted():
    log = random_log().filter(ITEM != 120)
    split = by_time(log.with_columns(ITEM.rank("dense").cast(int) - 1))
    split["test"] = split["test"][5:]

    assert dated_share(dated(log, split), split) > 0.99


@pytest.mark.parametrize("lengths", [(7, 11), (10, 11)], ids=["dense", "complete"])
def test_new_ids_are_not_trusted_where_any_would_find_the_pairs(lengths):
    log = random_log(items=10, lengths=lengths)
    split = by_time(renumbered(log))

    result = dated(log, split)

    assert dated_share(result, split) < 0.5
    assert result.verdict == "unverified"


@pytest.mark.slow
def test_a_small_dense_log_is_refused_rather_than_matched_by_chance():
    log = random_log(85, users=30, items=10, lengths=(3, 9))
    for seed in range(80, 90):
        kept = renumbered(log.filter(pl.int_range(pl.len()).hash(seed) % 10 > 0), seed=seed)
        with suppress(AuditError):
            assert dated_share(dated(log, split := leave_one_out(kept)), split) >= 0.5


@pytest.mark.parametrize("lengths", [(5, 15), (40, 90)], ids=["sparse", "dense"])
def test_rows_and_users_may_be_left_out(lengths):
    log = random_log(users=500, lengths=lengths)
    kept = renumbered(log).filter(USER % 50 > 0, pl.int_range(pl.len()) % 50 > 0)
    split = by_time(kept)

    result = dated(log, split)

    assert dated_share(result, split) > 0.99
    assert result.audit.ledger[-1].lost == {"in none of the subsets": len(log) - len(kept)}


@pytest.mark.parametrize("columns", [(), IDS])
def test_targets_that_the_log_lacks_are_found_under_any_ids(columns):
    log = random_log(lengths=(10, 20))
    split = by_time(renumbered(log, columns))
    others = split["test"][:40:4].with_columns(ITEM.reverse())
    others = others.join(pl.concat(split.values()), on=IDS, how="anti")
    split["test"] = pl.concat([split["test"], others, others[:1].with_columns(ITEM + 999)])

    result = dated(log, split)

    assert dated_share(result, split) > 0.99
    assert result.check("target-not-in-log").count == len(others) + 1


@pytest.mark.parametrize("columns", [(), IDS])
@pytest.mark.parametrize(
    ("subset", "kind"),
    [("train", "pair"), ("train", "user"), ("train", "item"), ("test_input", "pair")],
)
def test_one_row_that_the_log_lacks_leaves_the_split_unverified(columns, subset, kind):
    log = random_log(lengths=(10, 20))
    split = by_time(renumbered(log, columns))
    split[subset] = split["train"]
    pairs = split["train"].with_columns(ITEM.reverse())
    lacked = pairs.join(pl.concat(split.values()), on=IDS, how="anti", maintain_order="left")
    row = lacked.join(split["test"], on="user_id", how="semi", maintain_order="left")[:1]
    row = row.with_columns(USER + 999 * (kind == "user"), ITEM + 999 * (kind == "item"))
    split[subset] = pl.concat([split[subset], row])

    found = dated(log, split).check("undated-rows")

    assert (found.status, found.count) == ("unverified", 1)


@pytest.mark.parametrize("columns", [(), IDS])
def test_a_repeat_that_the_log_lacks_is_not_given_the_time_of_the_first(columns):
    log = random_log()
    split = by_time(renumbered(log, columns))
    split["train"] = pl.concat([split["train"], split["train"][:2].with_columns(TIME + 10**8)])

    result = dated(log, split)

    assert dated_share(result, split) > 0.99
    assert (result.verdict, result.check("undated-rows").count) == ("unverified", 2)


@pytest.mark.parametrize("lost", [0, 5], ids=["hashes", "deduction"])
def test_a_few_twins_pass_unless_the_split_has_more_of_them_than_the_log(lost):
    log = random_log(users=1000, twins=2)
    split = by_time(renumbered(log))
    split["test"] = split["test"][lost:]
    twin = renumbered(log).filter(log["user_id"] == 1000).with_columns(USER + 9999)

    sound = dated(log, split).check("undated-rows")
    faulty = dated(log, split | {"train": pl.concat([split["train"], twin])}).check("undated-rows")

    assert (sound.status, faulty.status) == ("ok", "unverified")
    assert 0 < sound.value < 0.01
    assert 0 < faulty.value < 0.01


@pytest.mark.parametrize("pairs", [[(7, 900), (7, 901)], [(900, 3), (901, 3)]])
@pytest.mark.parametrize("subsets", [("train", "test"), ("train", "train"), ("test", "test")])
@pytest.mark.parametrize("lost", [0, 8])
def test_twins_from_both_sides_of_the_cut_leak_if_one_subset_has_both(pairs, subsets, lost):
    split = by_time(random_log())
    times = split["train"]["timestamp"][99] + 1, split["test"]["timestamp"][-9] + 1
    for pair, time, name in zip(pairs, times, subsets, strict=True):
        row = pl.DataFrame([(*pair, time)], split[name].schema, orient="row")
        split[name] = pl.concat([row, split[name]])
    log = pl.concat(split.values()).with_columns(USER * 7 + 1000, ITEM * 7 + 1000)
    split["test"] = split["test"][: len(split["test"]) - lost]

    found = dated(log, split).check("future-training")

    assert found.status == ("error" if subsets[0] == subsets[1] else "ok")


@pytest.mark.parametrize(("seed", "items", "repeats"), [(0, 400, False), (117, 60, True)])
def test_stand_ins_that_were_moved_keep_a_twin_in_order(seed, items, repeats):
    log = random_log(seed, 150, items, (1, 7), repeats, twins=15)
    found = dated(log, leave_one_out(renumbered(log, seed=seed)))
    assert found.check("input-after-target").count == found.check("target-in-train").count == 0


def test_blocks_change_nothing(monkeypatch):
    log = random_log(repeats=True, twins=10)
    files = subsets(by_time(renumbered(log).filter(pl.int_range(pl.len()) % 90 > 0)))
    at_once = audit(log, files)
    for name in "graphs.BLOCK", "times.BLOCK", "deduction._WORK_AT_ONCE":
        monkeypatch.setattr(f"splitaudit.dating.{name}", 300)

    assert audit(log, files).model_dump(exclude={"run"}) == at_once.model_dump(exclude={"run"})


def test_repeats_are_dated_by_an_order_that_the_other_rows_prove():
    log = random_log(repeats=True)
    split = by_time(log)
    shuffled = {name: rows.sort(*IDS, TIME) for name, rows in split.items()}

    assert dated_share(dated(log, split), split) == 1
    assert 0.8 < dated_share(doubtful := dated(log, shuffled), shuffled) < 1
    assert doubtful.verdict == "unverified"


def test_a_random_split_is_not_taken_to_be_in_time_order():
    log = random_log(repeats=True)
    split = divided(log, pl.int_range(pl.len()).shuffle(1) % 5 == 0)

    result = dated(log, split)

    assert 0.9 < dated_share(result, split) < 1
    assert result.check("future-training").status == "error"
    assert result.check("target-in-train").count == 0


def test_a_copy_of_a_repeated_target_is_found():
    log = random_log(repeats=True)
    split = leave_one_out(log)
    copies = split["test"].join(split["train"], on=IDS, how="semi")
    split["train"] = pl.concat([split["train"], copies])

    assert dated(log, split).check("target-in-train").count == len(copies) > 10


def test_dropped_repeats_are_dated_once_the_config_drops_them_too():
    log = random_log(repeats=True)
    split = by_time(renumbered(log.unique(IDS, keep="first", maintain_order=True)))

    assert 0.8 < dated_share(dated(log, split), split) < 1
    assert dated_share(dated(log, split, {"preprocess": [{"step": "drop_repeats"}]}), split) == 1


def test_validation_and_inputs_are_dated_too():
    log = random_log(repeats=True)
    events = renumbered(log)
    split = {
        "train": events.filter(FROM_END > 2),
        "validation": events.filter(FROM_END == 2),
        "test_input": events.filter(FROM_END.is_between(2, 5)),
        "test": events.filter(FROM_END == 1),
    }

    result = dated(log, split)

    assert dated_share(result, split) > 0.99
    assert [result.check(id).count for id in ("validation-in-test", "target-in-input")] == [0, 0]


def test_stand_in_times_do_not_put_an_input_out_of_order():
    log = random_log(twins=20)
    split = leave_one_out(renumbered(log))

    result = dated(log, split | {"test_input": split["train"]})

    assert result.check("unordered-input").count == result.check("input-after-target").count == 0


def test_sequence_files_are_dated_by_their_positions():
    log = random_log(repeats=True)
    events = renumbered(log)
    lists = events.group_by("user_id").agg(ITEM.cast(str)).sort(USER).rows()

    def windows(ends):
        rows = [(u, " ".join(own[:k]), own[k]) for u, own in lists for k in ends(len(own))]
        return pl.DataFrame(rows, ["user_id", "item_id_list", "item_id"], orient="row")

    train, test = windows(lambda n: range(1, n - 1)), windows(lambda n: [n - 1])
    result = splitaudit.report(log, train=train, test=test)

    truth = leave_one_out(events.sort(USER, TIME))
    assert dated_share(result, truth) == 1
    assert result.check("target-in-train").count == 0


@pytest.mark.parametrize("cut", [by_time, leave_one_out])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_split_whose_times_are_positions_is_dated(cut, restarts):
    log, position = random_log(repeats=True), pl.int_range(pl.len()).over(USER)
    split = cut(renumbered(log).with_columns(step=position))
    if not restarts:  # Then the positions alone give the order.
        split = {name: rows.reverse() for name, rows in split.items()}
    time = position if restarts else pl.col("step")
    files = {name: rows.select(*IDS, timestamp=time) for name, rows in split.items()}

    result = splitaudit.report(log, **files)
    again = splitaudit.report(log, result.audit.config, **files)

    assert dated_share(result, split) == dated_share(again, split) == 1
    assert (result.check("future-training").status == "error") == (cut is leave_one_out)
    assert result.check("target-in-train").count == 0


def test_a_dense_split_with_rows_left_out_needs_no_search_for_seeds(monkeypatch):
    monkeypatch.delattr("splitaudit.dating.deduction.Deducer.improved")
    log = random_log(users=400, lengths=(30, 90))
    split = by_time(renumbered(log))
    split["test"] = split["test"].filter(pl.int_range(pl.len()) % 100 > 0)

    assert dated_share(dated(log, split), split) == 1


def test_another_log_is_refused():
    with pytest.raises(AuditError, match="does not seem to be this split's log") as refusal:
        dated(random_log(1), by_time(random_log(2)))

    assert "core" not in str(refusal.value)


def test_a_log_that_ends_early_is_refused_with_a_call_for_all_of_it():
    log = random_log()
    with pytest.raises(AuditError, match="Give the whole log"):
        dated(log.head(len(log) // 3), by_time(renumbered(log)))


def test_the_refusal_names_the_core_step_that_fits():
    # The filter changes every item's popularity, which leaves deduction nothing to start from.
    log = random_log(users=4000, lengths=(1, 8))
    log = log.with_columns(item_id=pl.int_range(pl.len()) % 1000)
    config = {"preprocess": [{"step": "core", "users": 5, "items": 5}]}
    core = splitaudit.report(log, config).table("prepared")
    events = core.select(user_id="user", item_id="item", timestamp=pl.col("time").dt.epoch("s"))
    split = by_time(renumbered(events))
    with pytest.raises(AuditError) as refusal:
        dated(log, split)
    suggested = yaml.safe_load(re.findall("`(.+?)`", str(refusal.value))[0])

    result = dated(log, split, suggested)

    assert suggested == config
    assert dated_share(result, split) == 1
    assert [entry.step for entry in result.audit.ledger] == ["read", "core", "split"]
    assert (result.stats["raw"].events, result.stats["prepared"].events) == (len(log), len(core))


def test_no_output_has_an_id_of_a_renumbered_log():
    log = random_log(repeats=True).with_columns(TIME // 86_400 * 86_400)
    split = leave_one_out(renumbered(log))
    secret = log.with_columns(pl.format("secret-{}", name).alias(name) for name in IDS)

    result = dated(secret, split, {"report": {"show_ids": True}})

    assert result.check("timestamp-collisions").examples
    assert "secret" not in result.audit.model_dump_json() + result.targets().write_csv()


def test_shards_and_disk_change_nothing():
    log = random_log(repeats=True, twins=10)
    files = subsets(by_time(renumbered(log).filter(pl.int_range(pl.len()) % 90 > 0)))
    on_disk = Local(Budget(10**9, held=0, working=10**9), shard_events=300)

    first, second = (audit(log, files, engine) for engine in (Local(), on_disk))

    assert first.model_dump(exclude={"run"}) == second.model_dump(exclude={"run"})


def test_too_many_rows_for_the_memory_are_refused():
    log = random_log()
    with pytest.raises(AuditError, match=r"Dating the split holds .* Give --memory"):
        audit(log, subsets(by_time(log)), Local(Budget(10**9, held=10**9, working=10**5)))


@pytest.mark.extras
def test_spark_is_refused_before_any_work():
    from splitaudit.engines.spark.engine import OnSpark

    log = random_log()
    with pytest.raises(AuditError, match="not on Spark"):
        audit(log, subsets(by_time(log)), OnSpark(session=None))


def test_a_published_split_of_beauty_trains_on_the_future(data):
    result = splitaudit.report([data / "beauty/log.csv", data / "papers/selfrec-beauty"])

    assert any("198,149 of its 198,502 rows" in note for note in result.audit.notes)
    assert result.stats["train"].events == 176_139
    assert result.check("future-training").count == 22_352


@pytest.mark.parametrize("command", ["report", "impact", "sampling"])
def test_the_log_may_stand_beside_a_folder(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = random_log()
    log.rename({"user_id": "who", "timestamp": "moment"}).write_csv("log.csv")
    (tmp_path / "split").mkdir()
    for name, rows in leave_one_out(renumbered(log)).items():
        rows.select(IDS).write_csv(f"split/{name}.csv")

    result = run(f"{command} log.csv split --user who --time moment --out out")

    stored = json.loads(next((tmp_path / "out").glob("*.json")).read_text())
    assert result.exit_code in (0, 1)
    assert [file["path"] for file in stored["inputs"]] == [
        "log.csv",
        "split/train.csv",
        "split/test.csv",
    ]
    assert any("were dated from the log" in note for note in stored["notes"])
