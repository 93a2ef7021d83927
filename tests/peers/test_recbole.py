"""RecBole's own loader gets the audited rows, for general, click and sequential models."""

import json
from dataclasses import replace

import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo import sound_log
from tests.impressions import impressions
from tests.logs import study

pytestmark = pytest.mark.extras

HISTORY = 4
SPLITS = [
    {"strategy": "leave_one_out"},
    {"strategy": "global_time", "target": "all"},
    {"strategy": "global_time", "target": "successive"},
    {"strategy": "replay", "test_period": "30d", "folds": 2, "validation": "none"},
]


def sequences(split, subset):
    found = {}
    for event in split.subsets[subset].frame().iter_rows(named=True):
        found.setdefault(str(event["user"]), []).append(str(event["item"]))
    return found


def expected(split):
    general, sequential = [], []
    for name in (
        "train",
        "validation" if "validation" in split.intent.holdouts else "train",
        "test",
    ):
        targets = sequences(split, name if name == "train" else f"{name}_target")
        given = {} if name == "train" else sequences(split, f"{name}_input")
        in_turn = not split.intent.rule.one_input_per_user or name == "train"
        rows = [
            [user, item, (given.get(user, []) + items[: place * in_turn])[-HISTORY:]]
            for user, items in targets.items()
            for place, item in enumerate(items)
        ]
        general.append(sorted(row[:2] for row in rows))
        sequential.append(sorted(row for row in rows if row[2]))
    return {"general": general, "sequential": sequential}


def test_recbole_loads_what_was_audited(tmp_path, run_elsewhere):
    log = sound_log(200, 0).with_columns(
        item_id=pl.format("0{}é", "item_id"), timestamp=pl.from_epoch("timestamp")
    )
    log, folders, wanted = log.rename({"user_id": "userId"}), [], []
    for number, split in enumerate(SPLITS):
        out = tmp_path / f"shop{number}"
        splitaudit.split(log, {"split": split}, out=out, format="recbole", history=HISTORY)
        *_, last = study(log, split=split).splits()
        folders += [out, out / str(last.fold or "")]
        wanted.append(expected(last))

    shown = impressions(200)
    splitaudit.split(shown, "ctr", out=tmp_path / "shown", format="recbole", history=HISTORY)
    folders += [tmp_path / "shown"] * 2
    [whole] = study(shown, split=SPLITS[1]).splits()
    clicks = {name: log.without_negatives() for name, log in whole.subsets.items()}
    labelled = [
        sorted([str(user), str(item), label] for user, item, label in rows.iter_rows())
        for subset in (whole.train, whole.target("validation"), whole.target("test"))
        for rows in [subset.frame().select("user", "item", "label")]
    ]
    sequential = expected(replace(whole, subsets=clicks))["sequential"]
    wanted.append({"context": labelled, "sequential": sequential})

    run_elsewhere("SPLITAUDIT_RECBOLE_PYTHON", "recbole_loads.py", tmp_path, *folders)

    assert all(one["sequential"][2] for one in wanted)
    assert json.loads((tmp_path / "loaded.json").read_text()) == wanted
