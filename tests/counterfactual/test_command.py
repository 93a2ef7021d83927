"""What `counterfactual` reads, refuses and writes."""

import json
from contextlib import nullcontext
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import splitaudit
from benchmarks.bandits import Bandit, table
from splitaudit.engines.local import Local
from splitaudit.pipeline import call
from tests.commands import run
from tests.engines.test_disk import from_disk
from tests.pages import MARKUP, charts_of, text_of

WORLD = Bandit.softmax(items=5)
LOG, POLICY = WORLD.log(4000, positions=2), table(WORLD.new)
KIND, CHANCE = pl.col("kind"), pl.col("probability")
IPS = (LOG["new"] / LOG["propensity"] * LOG["click"]).mean()


def estimated(log=LOG, policy=POLICY, config=None):
    return splitaudit.counterfactual(log, config, policies={"new": policy}).audit


def test_the_command_writes_a_page_and_a_json():
    LOG.with_columns(user_id="ann" + pl.col("user_id").cast(pl.String)).write_csv("shown.csv")
    POLICY.write_csv("whole.csv")

    done = run("counterfactual shown.csv --policy whole.csv --policy c=new --policy uniform -o out")

    stored, html = (Path(f"out/counterfactual.{s}").read_text("utf-8") for s in ("json", "html"))
    assert done.exit_code == 0, done.output
    assert list(json.loads(stored)["policies"]) == ["whole", "c", "uniform"]
    assert set(json.loads(run("schema counterfactual").output)["required"]) <= {*json.loads(stored)}
    assert set(charts_of(html)) == {"values", "gains"}
    assert "does not cover its bias" in text_of(html)
    assert "ann1" not in stored + html + done.output


@pytest.mark.parametrize(
    ("in_log", "in_table"),
    [
        (KIND.cast(pl.String), KIND.cast(pl.Float64)),
        (KIND / 2, (KIND / 2).cast(pl.String) + "0"),
        (date(2024, 1, 1) + pl.duration(days=KIND), pl.format("2024-01-0{}", KIND + 1)),
        (pl.when(KIND > 0).then(KIND), pl.when(KIND > 0).then(pl.format(" {}", KIND))),
        (pl.format("k{}", KIND).cast(pl.Categorical), pl.format("k{}", KIND)),
    ],
)
def test_keys_join_whatever_their_types(in_log, in_table):
    policy = POLICY.with_columns(kind=in_table, item_id=pl.col("item_id").cast(pl.Float64))
    found = estimated(LOG.with_columns(kind=in_log), policy)
    assert found.policies["new"].ips.value == pytest.approx(IPS)


def test_a_table_joins_on_several_columns_and_on_positions():
    halves = {"low": KIND % 2 == 1, "high": KIND // 2}
    policy = pl.concat([POLICY.with_columns(position=1), table(WORLD.old).with_columns(position=2)])

    found = estimated(LOG.with_columns(**halves), policy.with_columns(**halves).drop("kind"))

    own = found.policies["new"].by_position
    assert own["2"].value == pytest.approx(found.logged_by_position["2"].value)
    assert own["1"] == estimated().policies["new"].by_position["1"]


@pytest.mark.parametrize(
    ("policy", "says"),
    [
        (POLICY.with_columns(CHANCE / 2), "for one kind sum to 0.5, not 1"),
        (POLICY.with_columns(CHANCE * 100), "row 1: the probability is no number from 0 to 1"),
        (POLICY.filter(KIND > 0), "has no rows for the kind of"),
        (pl.concat([POLICY, POLICY[:1]]), "row 21: the item 0 is listed again"),
        (POLICY.rename({"kind": "sort"}), "'sort', which the log lacks"),
        (POLICY.rename({"kind": "click"}), "only known once an item is shown"),
        (POLICY.drop("probability"), "no column of probability"),
        (POLICY.clear(), "has no rows"),
        ("kind", "have no chance from 0 to 1"),
        ("neww", "no file and no column"),
    ],
)
def test_a_faulty_policy_is_refused(policy, says):
    with pytest.raises(splitaudit.AuditError, match=says):
        estimated(LOG[:300], policy)


def test_a_reward_may_be_an_amount_or_a_sign():
    amounts = LOG.with_columns(revenue=pl.col("click") * 2.5)
    amounts.write_parquet("amounts.parquet")

    run("counterfactual amounts.parquet --reward revenue --policy new -o out")

    named = json.loads(Path("out/counterfactual.json").read_text())["policies"]["new"]["ips"]
    assert named["value"] == pytest.approx(2.5 * IPS)
    assert estimated(amounts.drop("click")).policies["new"].ips.value == named["value"]
    signs = estimated(LOG.with_columns(pl.col("click") * 2 - 1))
    assert signs.policies["new"].ips.value == pytest.approx(IPS)


def test_with_a_split_only_the_test_is_used():
    found = estimated(config="ctr")
    assert (found.used.of, found.used.rows) == ("test", 400)
    assert found.logged.value == pytest.approx(LOG[-400:]["click"].mean())


@pytest.mark.parametrize("config", [None, "ctr"])
def test_an_amount_needs_neither_users_nor_a_flag(config):
    log = LOG.with_columns(Revenue=pl.col("click") * 2.5).drop("click", "user_id")
    found = estimated(log, config=config)
    assert found.logged.value == pytest.approx(log[-found.used.rows :]["Revenue"].mean())


@pytest.mark.parametrize(
    "step",
    [
        {"step": "filter", "column": "revenue", "min": 1},
        {"step": "filter", "column": "Revenue", "max": 3},
        {"step": "drop_repeats"},
        {"step": "core", "users": 1, "items": 1, "drop_consecutive_repeats": True},
    ],
)
def test_rows_chosen_by_their_reward_are_refused(step):
    log = LOG.with_columns(revenue=pl.col("click") * (KIND + 1.5)).drop("click")
    with pytest.raises(splitaudit.AuditError, match="a policy's value needs"):
        estimated(log, config={"preprocess": [step]})


def test_rows_may_be_chosen_by_their_context_but_not_as_next_items():
    found = estimated(config={"preprocess": [{"step": "filter", "column": "kind", "min": 1}]})
    assert found.used.rows == len(LOG.filter(KIND >= 1))
    with pytest.raises(splitaudit.AuditError, match="a policy's value needs"):
        estimated(config="loo")


def test_rows_beyond_the_memory_cap_are_refused(monkeypatch):
    monkeypatch.setattr("splitaudit.studies.counterfactual.opening._BYTES_PER_ROW", 100_000)
    with pytest.raises(splitaudit.AuditError, match=r"all 4,000 rows .* --memory 1000MB or more"):
        splitaudit.counterfactual(LOG, policies="new", memory="600MB")
    assert splitaudit.counterfactual(LOG, policies="new", memory="1000MB").audit.used.rows == 4000


def test_the_splits_errors_decide_too():
    result = splitaudit.counterfactual(train=LOG, test=LOG[1000:], policies={MARKUP: "new"})

    assert result.verdict == "error"
    assert "Fails: in the audit" in repr(result)
    assert MARKUP not in result.html()


@pytest.mark.parametrize("absent", [[], ["user_id"]])
def test_shards_threads_and_disk_change_nothing(absent, monkeypatch):
    def found(engine):
        monkeypatch.setattr(call, "choose_engine", lambda *_: nullcontext(engine))
        return estimated(LOG.drop(absent)).model_dump(exclude={"run"})

    assert found(Local(threads=1)) == found(from_disk())


def test_the_page_names_the_log_and_sets_the_judged_value_beside_its_limit():
    LOG.write_csv("shown.csv")

    text = text_of(splitaudit.counterfactual("shown.csv", policies={"new": POLICY}).html())

    assert "shown.csv" in text.partition("What each policy earns")[0]
    assert "0% further from 1 than chance explains. Judged: 0%. Limits: unverified above 2%" in text
