import json

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit import AuditError
from splitaudit.errors import InputError
from splitaudit.evaluation.prediction_files import list_rows, open_predictions
from splitaudit.reading.options import DataOptions
from splitaudit.studies.evaluate import lists as searching
from tests.evaluate.splits import (
    DAY,
    ITEMS,
    START,
    TEST,
    TRAIN,
    by_user,
    each_user,
    evaluate,
    events,
    lists,
    long,
    mean,
    values,
)

LISTS = lists()
ROWS = long(LISTS)
SCORED = ROWS.select("user_id", "item_id", score=1 / pl.col("rank"))
QUIET = {"evaluate": {"baselines": []}}


def test_metrics_are_the_naive_ones_in_any_order_of_rows_and_any_blocks(monkeypatch):
    monkeypatch.setattr(searching, "_BLOCK_ROWS", 64)
    random = np.random.default_rng(0)
    odd = {
        u: [*random.choice([*own, 999], random.integers(1, 14)).tolist()]
        for u, own in LISTS.items()
        if u % 9
    }
    odd[4242] = [1, 2]  # Not a test user. The others have copies, unknown items and any length.
    rows = long(odd).sample(fraction=1, shuffle=True, seed=0)
    given = {
        "m": rows,
        "scored": rows.select("user_id", "item_id", score=-pl.col("rank")),
        "dict": odd,
    }

    record = evaluate(given, k=[3, 10])

    for name in given:
        assert values(record, name) == pytest.approx(
            mean(each_user(odd, k=3)) | mean(each_user(odd))
        )
    assert len({file.fingerprint for file in record.inputs[2:]}) == 1
    top = {item for user, own in odd.items() for item in own[:3] if user != 4242} - {999}
    assert record.models["m"].coverage["coverage@3"] == pytest.approx(len(top) / ITEMS)


FORMS = {
    "ranks.csv": "user_id,item_id,rank\n1,8,2\n1,7,1\n2,9,1\n2,7,2\n",
    "scores.csv": "User;Item;Prediction\n1;8;-inf\n1;7;0,125\n2;9;1,003.5\n2;7;2\n",
    "in order.tsv": "user\titem\n1\t7\n1\t8\n2\t9\n2\t7\n",
    "brackets.csv": 'user_id,items\n1,"[7, 8]"\n2,"[9, 7]"\n',
    "kaggle.csv": "customer_id,prediction\n1,7 8\n2,9 7\n",
    "parallel.csv": 'user_id,item_id,score\n1,"[8, 7]","[0.1, 0.2]"\n2,"[9, 7]","[0.5, 0.25]"\n',
    "wide.csv": "user_id,item_2,item_1\n1,8,7\n2,7,9\n",
    "pandas.csv": ",0,1\n1,7,8\n2,9,7\n",
    "numbered.csv": "user_id,0,1,2\n1,7,8,\n2,9,7,\n",
    "matrix.csv": "user_id,7,8,9\n1,0.9,0.5,\n2,0.2,,0.3\n",
    "bare.csv": "1,8,0.1\n1,7,0.2\n2,9,0.9\n2,7,0.3\n",
    "lines.txt": "1 7 8\n2 9 7\n",
    "trec.run": "1 Q0 8 0 0.1 x\n1 Q0 7 0 0.2 x\n2 Q0 9 0 1.5 x\n2 Q0 7 0 1 x\n",
    "map.json": json.dumps({"1": [7, 8], "2": [9, 7]}),
    "ranx.json": json.dumps({"1": {"8": 0.1, "7": 0.2}, "2": {"9": 0.5, "7": 0.25}}),
    "rows.jsonl": '{"user_id": 1, "recs": [7, 8]}\n{"user_id": 2, "recs": [9, 7]}\n',
    "spark.parquet": pl.DataFrame(
        {
            "userId": [1, 2],
            "recommendations": [
                [{"movieId": i, "rating": -n} for n, i in enumerate(own)]
                for own in ([7, 8], [9, 7])
            ],
        }
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_lists_read_alike_in_every_form(tmp_path, name):
    path, form = tmp_path / name, FORMS[name]
    path.write_text(form) if isinstance(form, str) else form.write_parquet(path)

    rows = list_rows(open_predictions(path, DataOptions())[0], DataOptions())

    rows = rows.sort("score", descending=True) if "score" in rows else rows
    rows = rows.sort("rank") if "rank" in rows else rows
    rows = rows.select(user_id=pl.col("user").cast(int), item_id=pl.col("item").cast(int))
    assert by_user(rows) == {1: [7, 8], 2: [9, 7]}


def test_ids_match_as_text_as_floats_and_without_their_leading_zeros():
    padded = pl.col("item_id").cast(str).str.zfill(6)
    given = {"m": ROWS, "floats": ROWS.cast(float), "text": ROWS.with_columns(padded)}

    record = evaluate(given, TRAIN.with_columns(padded), TEST.with_columns(padded))

    for name in given:
        assert values(record, name) == pytest.approx(mean(each_user(LISTS)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.with_columns(pl.col("user_id") + 1000), "none of the 200 test users"),
        (ROWS.with_columns(pl.col("item_id") + 1000), "lists no item of the log"),
        (ROWS.with_columns(seed=pl.col("rank") % 2), "2 values of 'seed'"),
        (ROWS.with_columns(fold=pl.col("rank") % 2), "for 2 folds, but the split has only one"),
    ],
)
def test_lists_that_cannot_be_meant_for_the_split_are_refused(rows, message):
    with pytest.raises(AuditError, match=message):
        evaluate({"m": rows})


def test_folds_come_from_a_column_or_from_the_names_of_files(tmp_path):
    config = QUIET | {"split": {"strategy": "k_fold", "folds": 2, "validation": "none"}}
    splitaudit.split(events(), config, out=tmp_path / "split")
    tests = [pl.read_parquet(path) for path in sorted(tmp_path.glob("split/*/test_target.parquet"))]
    made = [lists(seed=n, test=test) for n, test in enumerate(tests)]
    for fold, own in enumerate(made, 1):
        long(own).write_csv(tmp_path / f"lists_fold{fold}.csv")
    column = pl.concat(long(own).with_columns(fold=n) for n, own in enumerate(made))
    given = {
        "m": column,
        "files": sorted(tmp_path.glob("*.csv"))[::-1],
        "glob": str(tmp_path / "lists_*.csv"),
    }

    models = splitaudit.evaluate(events(), config, predictions=given).models

    folds = [mean(each_user(own, test))["ndcg@10"] for own, test in zip(made, tests, strict=True)]
    for model in models.values():
        score = model.metrics["ndcg@10"]
        assert (model.runs, score.value, *score.folds) == pytest.approx((1, np.mean(folds), *folds))
    with pytest.raises(AuditError, match="2 folds, and each needs its own"):
        splitaudit.evaluate(events(), config, predictions={"m": ROWS})


def test_each_successive_target_has_a_list_by_its_time_or_its_step():
    test = pl.concat(
        [
            TEST,
            pl.DataFrame(
                {
                    "user_id": 1,
                    "item_id": range(1, 31),
                    "timestamp": range(START + 70 * DAY, START + 70 * DAY + 30),
                }
            ),
        ],
        how="vertical_relaxed",
    )
    steps = test.with_columns(step=pl.int_range(pl.len()).over("user_id"))
    is_hit = (pl.col("step") + pl.col("user_id")) % 3 == 0
    rows = steps.with_columns(item_id=pl.when(is_hit).then("item_id").otherwise(999), rank=1)
    written = pl.from_epoch("timestamp").dt.to_string("%F %T")
    given = {"m": rows.drop("step"), "dated": rows.drop("step").with_columns(written)}
    given["steps"] = rows.drop("timestamp").with_columns(pl.col("step") + 1)

    record = evaluate(given, test=test, config={"split": {"target": "successive"}})

    expected = steps.group_by("user_id").agg(is_hit.mean())["step"].mean()
    assert record.tested.lists == len(test)
    assert [values(record, name)["mrr@10"] for name in given] == pytest.approx([expected] * 3)


def test_lists_of_tied_successive_targets_are_not_merged():
    test = TEST.with_columns(
        timestamp=pl.when(pl.col("user_id") == 1).then(START + 70 * DAY).otherwise("timestamp")
    )

    with pytest.raises(InputError, match="several lists for one user and time"):
        evaluate(
            {"m": test.with_columns(rank=1)}, test=test, config={"split": {"target": "successive"}}
        )


def test_a_basket_is_one_case_with_several_targets():
    in_pairs = pl.col("user_id") * 100 + pl.int_range(pl.len()).over("user_id") // 2
    log = events().with_columns(order=in_pairs)
    config = {
        "data": {"basket": "order"},
        "split": {"strategy": "leave_one_out", "validation": "none"},
    }

    record = splitaudit.evaluate(log, config | QUIET, predictions={"m": LISTS}).audit

    assert values(record) == pytest.approx(mean(each_user(LISTS)))


def test_the_sessions_of_one_person_are_one_unit():
    steps = [{"step": "sessionize", "gap": "10d"}]
    config = QUIET | {
        "preprocess": steps,
        "split": {"strategy": "leave_one_out", "validation": "none"},
    }
    targets = splitaudit.report(events(), config).table("test_target")
    pairs = {user: [(999, 1), (item, 2)] for user, item in targets["user", "item"].iter_rows()}

    record = splitaudit.evaluate(events(), config, predictions={"m": pairs}).audit

    assert values(record)["mrr@10"] == 1
    assert record.tested.users == targets["real_user"].n_unique() < record.tested.lists


@pytest.mark.parametrize("steps", [[], [{"step": "sessionize", "gap": "10d"}]])
def test_neither_shards_nor_the_order_of_users_change_a_score(steps, monkeypatch):
    split = {"strategy": "leave_one_out", "validation": "none"}
    targets = splitaudit.report(events(), {"preprocess": steps, "split": split}).table(
        "test_target"
    )
    given = {"m": targets["user", "item"].sort("item", "user").head(100)}

    def scores(*baselines):
        config = {"preprocess": steps, "split": split, "evaluate": {"baselines": baselines}}
        record = splitaudit.evaluate(events(), config, predictions=given).audit
        return record.models["m"], record.models["markov"], [s.models["m"] for s in record.slices]

    sorted_by_key = scores("markov", "random")
    monkeypatch.setattr("splitaudit.engines.local.shard_count", lambda *_: 5)

    assert scores("markov") == sorted_by_key


def test_held_out_items_can_be_hits():
    config = QUIET | {"split": {"strategy": "item_holdout"}}
    targets = splitaudit.report(events(), config).table("test_target")

    result = splitaudit.evaluate(events(), config, predictions={"m": targets["user", "item"]})

    assert values(result.audit)["recall@10"] == 1
    assert not result.check("cold-hits").applies


@pytest.mark.parametrize("filter_seen", [True, False])
def test_baselines_score_as_they_do_in_impact(filter_seen):
    names, given = ["popularity", "markov"], {"train": TRAIN.tail(500), "test": TEST}
    options = {"models": names, "choices": [], "filter_seen": filter_seen}
    impact = splitaudit.impact(None, {"impact": options}, **given).impact

    record = evaluate({"markov": LISTS}, **given, baselines=names, filter_seen=filter_seen)

    for name, own in zip(names, ["popularity", "markov (baseline)"], strict=True):
        ours, theirs = record.models[own].metrics["map@10"], impact.model(name).metrics["map@10"]
        assert (ours.value, ours.low) == pytest.approx((theirs.value, theirs.low))


def test_identical_lists_under_one_name_are_one_seed():
    train = pl.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 8, 9], "time": [1, 2, 3, 4]})
    test = pl.DataFrame({"user": [1, 2], "item": [9, 7], "time": [5, 6]})
    lists, same_ranks = {1: [9, 7], 2: [8, 7]}, {1: [9, 8], 2: [8, 7]}

    found = splitaudit.evaluate(
        train=train, test=test, predictions={"a": [lists, same_ranks, lists]}
    )

    assert found.models["a"].runs == 2
    assert found.audit.cautions[-1].startswith("a was given 3 times")
