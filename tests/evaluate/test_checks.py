"""Each check finds its fault in the model that has it, and not in the clean one beside it."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.errors import InputError
from splitaudit.studies.evaluate.text import findings, opening
from tests.evaluate.splits import (
    TEST,
    TRAIN,
    by_user,
    evaluate,
    events,
    impressions,
    lists,
    long,
    values,
)

CLEAN, SEEN, TARGETS = lists(), by_user(TRAIN), by_user(TEST)
RANK, USER = pl.col("rank"), pl.col("user_id")
FIRST = {u: [TARGETS[u][0], *own[1:]] for u, own in lists(0, length=30).items()}


@cache
def of_lists():
    """One evaluation of all the faulty models."""
    clean = long(CLEAN)
    return evaluate(
        {
            "clean": clean,
            "missing": clean.filter(USER % 4 > 0),
            "short": clean.filter((RANK < 8) | (USER > 10)),
            "copies": {u: own[:5] * 2 for u, own in CLEAN.items()},
            "padded": {u: [*own[:9], -1] for u, own in CLEAN.items()},
            "seen": {u: [*SEEN[u][:2], *own[:8]] for u, own in CLEAN.items()},
            "nan": clean.select(
                "user_id", "item_id", score=pl.when(RANK > 1).then(-RANK).otherwise(np.nan)
            ),
            "ties": clean.select("user_id", "item_id", score=1.0),
            "first in ties": long(FIRST).select("user_id", "item_id", score=1.0),
            "ranked first in ties": long(FIRST).with_columns(score=1.0),
            "perfect": {u: [*TARGETS[u], *own[:8]] for u, own in lists(0).items()},
            "sampled": lists(1, length=30),
            "useless": lists(0),
            "outdated": {u: [SEEN[u][-1], *own[:9]] for u, own in CLEAN.items()},
            "reversed": {u: sorted(own, key=TARGETS[u].__contains__) for u, own in CLEAN.items()},
        },
        baselines="popularity",
    )


def flagged(id, record=None):
    checks = (record or of_lists()).checks
    return {check.column: check.status for check in checks if check.id == id and check.column}


def test_the_clean_model_has_no_alert():
    assert not [check for check in of_lists().checks if check.column in ("clean", "ties")]


def test_missing_users():
    assert flagged("missing-users") == {"missing": "warning"}
    assert of_lists().check("missing-users").count == 50


def test_short_lists():
    assert flagged("short-lists") == {"short": "warning"}
    assert of_lists().check("short-lists").count == 10


def test_duplicate_items():
    assert flagged("duplicate-items") == {"copies": "error"}


def test_unknown_items():
    assert flagged("unknown-items") == {"padded": "warning"}
    assert of_lists().check("unknown-items").value == 0.1


def test_seen_items():
    assert flagged("seen-items") == {"seen": "warning", "outdated": "warning"}
    assert of_lists().check("seen-items").value == 0.2


def test_outdated_lists():
    assert flagged("outdated-lists") == {"outdated": "warning"}


def test_reversed_lists():
    assert flagged("reversed-lists") == {"reversed": "warning"}


def test_favourable_ties():
    expected = {"first in ties": "warning", "ranked first in ties": "error"}
    assert flagged("favourable-ties") == expected
    assert values(of_lists(), "first in ties")["hitrate@10"] == pytest.approx(1 / 3, abs=0.1)


def test_too_good():
    assert flagged("too-good") == {"perfect": "error", "ranked first in ties": "warning"}


def test_a_model_that_knows_repeats_is_not_too_good():
    repeats = {u: own[:2] if u % 10 else TARGETS[u] for u, own in SEEN.items()}
    test = TEST.sort("user_id").with_columns(item_id=np.ravel([repeats[u] for u in sorted(SEEN)]))

    record = evaluate({"m": SEEN}, test=test)

    assert values(record)["ndcg@10"] == pytest.approx(0.9)
    assert not flagged("too-good", record)


def test_targets_always_listed():
    assert flagged("targets-always-listed") == {"perfect": "error", "sampled": "error"}


def test_beaten_by_baseline():
    assert flagged("beaten-by-baseline") == {"useless": "warning"}


def test_cold_hits_and_a_waiver_for_one_model():
    test = TEST.with_columns(item_id=pl.when(USER < 20).then(500).otherwise("item_id"))
    knowing = lists(test=test)
    given = {"clean": CLEAN, "m": knowing, "content": knowing}

    record = evaluate(
        given, test=test, checks={"cold-hits": {"waive": {"content": "Reads titles"}}}
    )

    assert flagged("cold-hits", record) == {"m": "warning", "content": "waived"}


def test_a_winner_that_may_have_seen_the_test_is_doubtful():
    test = TEST.with_columns(item_id=pl.when(USER < 20).then(500).otherwise("item_id"))

    record = evaluate({"weak": lists(0.1), "m": lists(0.4, test=test)}, test=test)

    assert opening(record)[0] == "Doubtful win:"


@pytest.mark.parametrize(("users", "examined"), [(0, False), (3, False), (60, True)])
def test_a_win_says_if_training_on_the_test_was_not_examined(users, examined):
    test = TEST.with_columns(item_id=pl.when(users >= USER).then(500).otherwise("item_id"))

    record = evaluate({"weak": lists(0.05), "m": CLEAN}, test=test)

    assert opening(record)[0] == "Clear winner:"
    assert opening(record)[1].endswith("trained on the test was not examined.") != examined
    assert ("cold-hits" in record.reach.skipped) != examined


def test_a_win_on_labels_is_not_tried_without_repeats():
    train, test = impressions()

    record = evaluate(None, train, test, scores="chance", baselines=["train-mean"])

    assert record.slice("repeat")
    assert "repeat" not in " ".join([*opening(record), *findings(record)])
    assert opening(record)[1].endswith("Whether chance trained on the test was not examined.")


def test_a_repeat_of_an_item_that_train_lacks_is_no_cold_hit():
    test = TEST.with_columns(item_id=pl.when(USER < 20).then(500).otherwise("item_id"))
    given = {"m": {user: [500] for user in TARGETS}}

    record = evaluate(given, test=test, config={"split": {"target": "last"}})

    assert values(record)["hitrate@10"] > 0
    assert not flagged("cold-hits", record)


@cache
def of_rows():
    train, test = impressions()
    chance, label = pl.col("chance"), pl.col("label")
    hard = (chance - label).abs() > 0.6
    test = test.with_columns(easy=pl.when(~hard).then(chance), leaked=(chance + 9 * label) / 10)
    pairs = test.reverse().select("user_id", "item_id", "chance")
    given = {"clean": "chance", "easy": "easy", "leaked": "leaked", "pairs": pairs}
    return evaluate(None, train, test, scores=given, baselines=None)


def test_missing_scores():
    assert flagged("missing-scores") == {"nan": "warning"}
    assert flagged("missing-scores", of_rows()) == {"easy": "warning"}


def test_ambiguous_scores():
    assert flagged("ambiguous-scores", of_rows()) == {"pairs": "error"}


def test_scores_of_rows_that_are_too_good():
    assert flagged("too-good", of_rows()) == {"leaked": "error"}


def test_label_in_scores():
    """A closer fit to train than to the test excuses nothing."""

    def leaking(rows, share):
        tells = (pl.col("label") == 1) & (pl.int_range(pl.len()) % 10 < 10 * share)
        return rows.with_columns(leaked=pl.when(tells).then(1.0).otherwise(pl.col("chance")))

    train, test = impressions()
    test = leaking(test, 0.6)
    given = {"clean": "chance", "column": "leaked", "file": test.select("timestamp", "leaked")}

    record = evaluate(None, leaking(train, 1), test, scores=given)

    assert flagged("label-in-scores", record) == {"column": "error", "file": "error"}


def test_a_strong_model_may_be_sure_of_some_rows():
    train, test = impressions()
    random, test = np.random.default_rng(0), pl.concat([test] * 10)
    chance = 1 / (1 + np.exp(-5 * random.normal(size=len(test))))
    test = test.with_columns(
        label=(random.random(len(test)) < chance).astype(int), chance=chance.round(2)
    )

    assert not flagged("label-in-scores", evaluate(None, train, test, scores="chance"))


def test_fitted_to_test():
    train, test = impressions()
    row = pl.int_range(pl.len())
    test = test.with_columns(item_id=pl.when(row % 3 == 0).then(100 + row).otherwise("item_id"))
    rating = pl.col("rating")
    test = test.with_columns(
        content=1 + 4 * pl.col("chance"),
        fitted=((rating.sum() + 10) / (pl.len() + 5)).over("item_id"),
        blind=rating.mean().over("user_id"),
    )

    record = evaluate(None, train, test, scores=["content", "fitted", "blind"], metric="rmse")

    assert flagged("fitted-to-test", record) == {"fitted": "warning"}


def test_lists_in_the_other_numbering_are_refused(tmp_path):
    config = {"split": {"strategy": "leave_one_out"}, "evaluate": {"baselines": []}}
    splitaudit.split(events(), config, out=tmp_path, format="csv", encode_ids=True)
    own = long(lists(0.6))
    numbered = own.with_columns(
        pl.col(f"{role}_id").replace_strict(*pl.read_csv(tmp_path / f"{role}_map.csv")[:, ::-1])
        for role in ("user", "item")
    )

    def scores(lists, *split):
        return values(splitaudit.evaluate(*split, predictions={"m": lists}).audit)

    assert scores(numbered, tmp_path) == scores(own, events(), config)
    with pytest.raises(InputError, match="has the log's own ids, but this folder's"):
        scores(own, tmp_path)
    with pytest.raises(InputError, match="has the numbers that `splitaudit split` wrote"):
        scores(numbered, events(), config)
