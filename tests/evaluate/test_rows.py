import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit import AuditError
from splitaudit.evaluation.row_metrics import ScoredRows
from tests.evaluate.splits import evaluate, impressions, values

TRAIN, TEST = impressions()
KEYS = ["user_id", "item_id", "timestamp"]


def naive_auc(scores, labels):
    gaps = scores[labels == 1][:, None] - scores[labels == 0]
    return np.mean((gaps > 0) + (gaps == 0) / 2)


def shuffled(rows):
    return rows.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("metric", ["auc", "gauc", "log_loss", "calibration", "mae"])
def test_the_shifts_are_those_of_leaving_out_each_user(metric):
    user, labels, scores = (TEST.head(200)[c].to_numpy() for c in ("user_id", "label", "chance"))

    def figure(kept):
        return getattr(ScoredRows(scores[kept], 1.0 * labels[kept], user[kept], 80), metric)()

    whole = figure(user >= 0)
    moves = np.array([whole.value - figure(user != one).value for one in range(80)])
    assert whole.shifts == pytest.approx(moves, rel=0.03, abs=1e-12)


def test_scores_are_joined_on_whatever_keys_a_file_has():
    train, test = (rows.with_row_index("event_no") for rows in (TRAIN.drop("chance"), TEST))
    file = shuffled(test).rename({"chance": "score"})
    given = {
        "m": "chance",
        "keys": file.select(*KEYS, "score").with_columns(pl.from_epoch("timestamp")),
        "id": file.select("event_no", my_model="score"),
        "in order": test.select("chance"),
        "pairs in order": test.select("user_id", "item_id", "chance"),
        "whole": file.drop("event_no"),
    }

    record = evaluate(None, train, test, scores=given)

    scores, labels = test["chance"].to_numpy(), test["label"].to_numpy()
    assert values(record)["auc"] == pytest.approx(naive_auc(scores, labels))
    assert values(record)["calibration"] == pytest.approx(scores.sum() / labels.sum())
    assert all(values(record, name) == values(record) for name in given)
    assert sum(one.rows for one in record.models["m"].calibration) == len(test)


def test_a_file_of_the_tests_own_rows_is_scored_as_rows_under_predictions_too():
    train, test = TRAIN.drop("label"), TEST.drop("label")
    guess = (1 + 4 * pl.col("chance")).alias("rating")

    record = evaluate({"m": shuffled(test).select(*KEYS, guess)}, train, test, baselines=None)

    errors = test.select(guess - pl.col("rating"))["rating"].to_numpy()
    assert values(record) == pytest.approx(
        {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}
    )
    assert values(record, "train-mean")["mae"] == pytest.approx(
        (test["rating"] - train["rating"].mean()).abs().mean()
    )
    assert (record.headline.winner, record.headline.lead.clear) == ("m", True)


def test_one_file_of_scores_made_out_of_fold_serves_all_folds():
    log, config = pl.concat([TRAIN, TEST]), {"split": {"strategy": "k_fold", "folds": 2}}
    file = shuffled(log).select(*KEYS, p_click="chance")

    joined = splitaudit.evaluate(log, config, predictions=file).models["model"]

    assert len(joined.metrics["auc"].folds) == 2
    assert joined == splitaudit.evaluate(log, config, scores="chance").models["chance"]


def test_logits_have_an_auc_and_no_log_loss():
    logit = (pl.col("chance") / (1 - pl.col("chance"))).log()
    record = evaluate(None, TRAIN, TEST.with_columns(logit=logit), scores=["chance", "logit"])

    assert values(record, "logit") == {m: values(record, "chance")[m] for m in ("auc", "gauc")}
    assert [one.what for one in record.skipped] == ["Log loss of logit", "Calibration of logit"]
    assert record.comparisons["chance"]["logit"]["auc"].p == 1


def test_a_probability_goes_before_the_class_that_was_predicted():
    chance = pl.col("chance")
    file = TEST.select("timestamp", prediction=(chance > 0.5).cast(int), probability=chance)

    record = evaluate(None, TRAIN, TEST, scores={"m": file, "chance": "chance"})

    assert values(record) == values(record, "chance")


def test_a_table_without_users_is_resampled_by_row():
    result = splitaudit.evaluate(
        pl.concat([TRAIN, TEST]).drop("user_id"),
        "ctr",
        scores="chance",
        overrides={"data.user": "none"},
    )

    assert (result.audit.tested.unit, result.audit.tested.users) == ("row", 300)
    assert list(values(result.audit, "chance")) == ["auc", "log_loss", "calibration"]


def test_scores_that_fit_trains_labels_are_no_leak():
    train = TRAIN.with_columns(chance=0.1 * pl.col("chance") + 0.9 * pl.col("label"))

    assert splitaudit.report(train=train, test=TEST).check("label-in-feature").status == "error"
    assert evaluate(None, train, TEST, scores="chance").verdict != "error"


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("chanse", "neither a file nor a column of the log. Did you mean 'chance'"),
        ("label", "is read as the label"),
        ({"m": TEST.select(pl.col("user_id") + 500, "chance")}, "No row of m has the user_id"),
        ({"m": TEST.head(5).select("chance")}, "no column in common"),
    ],
)
def test_scores_that_fit_no_row_are_refused(scores, message):
    with pytest.raises(AuditError, match=message):
        evaluate(None, TRAIN, TEST, scores=scores)


def test_identical_scores_under_one_name_are_one_seed():
    a = TEST.select(*KEYS, score="chance")
    b = a.with_columns(pl.col("score").reverse())

    once, copied = (
        splitaudit.evaluate(train=TRAIN, test=TEST, scores={"mine": seeds})
        for seeds in ([a, b], [a, b, shuffled(a), a])
    )

    assert copied.models["mine"].runs == 2
    assert (copied.models, copied.comparisons) == (once.models, once.comparisons)
    assert "identical predictions count once, so it has 2 seeds" in copied.html()
