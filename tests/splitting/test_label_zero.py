"""A row with label 0 is never a next item, history or a hit, and a cut keeps requests whole."""

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import splitaudit
from splitaudit.errors import ConfigError
from tests.impressions import LABEL, cut, impressions
from tests.logs import study, table

ROWS = impressions(400)
CLICKS = ROWS.filter(LABEL == 1)
CORE = {"step": "core", "users": 5, "items": 5, "drop_consecutive_repeats": True}
MODELS = ["popularity", "markov"]


def subsets(rows, files=None, **config):
    *_, split = study(rows, files, **config).splits()
    return {name: log.frame() for name, log in split.subsets.items()}, split.ledger


@pytest.mark.parametrize(
    "split",
    [
        {"strategy": "leave_one_out"},
        *({"strategy": "global_time", "target": rule} for rule in ("last", "first", "successive")),
    ],
    ids=str,
)
def test_next_items_are_split_as_the_clicks_alone_would_be(split):
    config = {"preprocess": [CORE], "split": split}
    (own, _), (expected, _) = subsets(ROWS, **config), subsets(CLICKS, **config)
    for name, rows in expected.items():
        assert_frame_equal(own[name].drop("row"), rows.drop("row"))
    assert study(ROWS, **config).prepared.ledger[1].lost == {"label 0": len(ROWS) - len(CLICKS)}


@pytest.mark.parametrize(
    "split",
    [
        *(
            {"strategy": s}
            for s in ("random", "user_ratio", "user_holdout", "item_holdout", "k_fold")
        ),
        {"strategy": "global_time", "target": "all"},
        {"strategy": "global_time", "target": "all", "validation": "last_train_item"},
    ],
    ids=str,
)
def test_other_splits_keep_negatives_in_train_and_the_test_and_account_for_the_rest(split):
    made, ledger = subsets(ROWS, split=split)
    assert {name for name, rows in made.items() if rows["label"].min() == 0} >= {
        "train",
        "test_target",
    }
    assert all(rows["label"].min() == 1 for name, rows in made.items() if "input" in name)
    unused = ROWS.with_row_index().filter(
        ~pl.col("index").is_in(pl.concat(made.values())["row"].implode())
    )
    assert ledger.lost.get("label 0", 0) >= (unused["label"] == 0).sum() - ledger.lost.get(
        "held out, but neither a target nor its input", 0
    )
    assert sum(ledger.lost.values()) == len(unused)


def test_a_supplied_split_gives_its_rule_only_positives():
    made, ledger = subsets(None, cut(ROWS), split={"strategy": "supplied", "target": "last"})
    assert made["test_target"]["label"].min() == made["test_input"]["label"].min() == 1
    assert ledger.lost["label 0"] == (cut(ROWS)["test_target"]["label"] == 0).sum()


@pytest.mark.parametrize("step", ["drop_repeats", "drop_consecutive_repeats"])
def test_a_negative_neither_makes_nor_hides_a_repeat(step):
    rows = table([(1, item, day) for day, item in enumerate("aaaba")], label=[0, 0, 1, 0, 1])
    kept = study(rows, preprocess=[{"step": step}]).prepared.log.frame()
    assert kept["row"].to_list() == [0, 1, 2, 3]


@pytest.mark.parametrize("lacking", [[], ["user_id"]])
def test_ctr_keeps_every_row_and_each_request_whole_where_requests_overlap(lacking, tmp_path):
    rows = impressions(600, days=1, pause=300).drop(lacking)
    result = splitaudit.report(rows, "ctr")
    parts = [result.table(name) for name in ("train", "validation_target", "test_target")]
    assert sum(map(len, parts)) == len(rows)
    assert sum(part["request"].n_unique() for part in parts) == 600
    assert parts[0]["time"].max() > parts[1]["time"].min()
    splitaudit.split(rows, "ctr", out=tmp_path)
    for found in result, splitaudit.report(tmp_path):
        assert {alert.id for alert in found.audit.alerts} <= {"small-sample"}


def test_a_table_without_users_has_no_next_items():
    with pytest.raises(ConfigError, match=r"no users.*ctr"):
        splitaudit.report(ROWS.drop("user_id"), "loo")


@pytest.mark.parametrize("lacking", [[], ["user_id"], ["timestamp"]])
def test_init_keeps_the_negatives_of_impressions(lacking):
    rows = ROWS.drop(lacking)
    audit = splitaudit.report(rows, yaml.safe_load(splitaudit.init(rows))).audit
    assert audit.stats["test_target"].positives < audit.stats["test_target"].events
    assert audit.ledger[-1].after.events == len(rows)


def test_compare_does_not_rank_a_click_task_against_next_items():
    advice = splitaudit.compare(ROWS, ["gts", "ctr"]).advice
    assert advice.prefer is None
    assert "ctr scores rows with label 0 too, a different task from gts's" in advice.sentence


def test_impact_scores_a_supplied_split_as_it_does_its_clicks():
    def board(rows):
        train, test = cut(rows).values()
        only = {"impact.models": MODELS, "impact.choices": ["cold"]}
        return splitaudit.impact(train=train, test=test, overrides=only).leaderboard

    assert board(ROWS) == board(CLICKS)


def test_sampling_takes_label_0_for_an_exposed_negative():
    def scenarios(**more):
        few = {"models": MODELS, "sizes": [5], "n": 5, "k": 5, **more}
        config = {"split": {"strategy": "global_time", "target": "all"}, "sampling": few}
        return splitaudit.sampling(ROWS, config).audit.model_dump(
            exclude={"run", "config", "inputs"}
        )

    assert scenarios() == scenarios(positive={"column": "label", "min": 1})


def test_loaders_get_no_negatives(tmp_path):
    def exported(rows, format):
        config = {"split": {"strategy": "global_time", "test_from": "2023-11-25", "target": "all"}}
        config["split"]["validation"] = "none"
        return splitaudit.split(
            rows, config, out=tmp_path / f"{format}{len(rows)}", format=format
        ).folder

    lines = "".join((exported(ROWS, "lightgcn") / f).read_text() for f in ("train.txt", "test.txt"))
    assert len(lines.split()) - lines.count("\n") == len(CLICKS)
    own, expected = exported(ROWS, "recbole"), exported(CLICKS, "recbole")
    for file in ("sequential/sequential.train.inter", "sequential/sequential.test.inter"):
        assert (own / file).read_text() == (expected / file).read_text()
    assert not (own / "general.yaml").exists()
    assert yaml.safe_load((own / "context.yaml").read_text())["LABEL_FIELD"] == "label"
