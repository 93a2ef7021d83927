"""Splits made elsewhere are taken as they are, however broken."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings

from splitaudit.pipeline.auditor import Auditor
from tests.checks.test_agreement import agree
from tests.logs import audit, log, study
from tests.naive import findings
from tests.naive.events import histories, users
from tests.samples import rows, rows_in, samples, some

LAYOUTS = some(
    ("train", "validation_input", "validation_target", "test_input", "test_target"),
    ("train", "validation_target", "test_target"),
    ("train", "test_input", "test_target"),
    ("train", "test_target"),
)


def scattered(sample, names, with_log=False):
    """Files that each hold some events at random, with rows numbered through all of them."""
    draw, files, first = random.Random(sample.seed), {}, 0
    for name in ["raw"] * with_log + list(names):
        size = draw.randint(1, sample.size // 2 + 1)
        events = sample.events if name == "raw" else draw.sample(sample.events, size)
        files[name] = [event._replace(row=row) for row, event in enumerate(events, first)]
        first += len(events)
    return files


def assembled(files):
    subsets, history = {name: own for name, own in files.items() if name != "raw"}, files["train"]
    for name in ("validation", "test"):
        if targets := files.get(f"{name}_target"):
            subsets.setdefault(f"{name}_input", [e for e in history if e.user in users(targets)])
            history = history + targets
    return subsets


def union(files):
    most = Counter()
    for events in files.values():
        most |= Counter(event.identity for event in events)
    return most


@pytest.mark.slow
@given(sample=samples(), names=LAYOUTS, with_log=some(False, True))
def test_the_files_are_the_subsets_and_are_checked_as_they_are(sample, names, with_log):
    files = scattered(sample, names, with_log)
    made, subsets = sample.study(files=files), assembled(files)
    examined = Auditor().examine(made)
    found = {name: rows_in(log) for name, log in examined.split.subsets.items()}
    assert found == {name: rows(events) for name, events in subsets.items()}

    by_row = {event.row: event for events in files.values() for event in events}
    prepared = [by_row[row] for row in made.prepared.log.frame()["row"]]
    assert Counter(event.identity for event in prepared) == union(files)
    in_use = union(subsets)
    unused = sum(event.identity not in in_use for event in prepared)
    assert examined.split.ledger.lost == ({"in none of the subsets": unused} if unused else {})

    for name in examined.split.intent.holdouts:
        expected = findings.of_holdout(subsets, name, prepared)
        expected["unordered-input"] = findings.share(
            list(histories(files.get(f"{name}_input", [])).values()),
            lambda own: own != sorted(own, key=lambda event: event.row),
        )
        agree(examined.audit, name, expected)


@settings(max_examples=settings().max_examples // 2)
@given(sample=samples(), rule=some("last", "first", "successive", "all"))
def test_a_target_rule_divides_each_held_out_sequence(sample, rule):
    files = scattered(sample, ["train", "test_target"])
    files["train"] = [event._replace(user="-1") for event in files["train"]]
    split = next(sample.study(files=files, split={"strategy": "supplied", "target": rule}).splits())
    own = rows(files["test_target"])
    chosen = {"last": slice(-1, None), "first": slice(1, 2), "successive": slice(1, None)}
    targets = {u: r[chosen[rule]] for u, r in own.items() if len(r) > 1} if rule in chosen else own
    assert rows_in(split.target("test")) == targets
    assert rows_in(split.input("test")) == {
        user: own[user][: own[user].index(first)]
        for user, (first, *_) in targets.items()
        if rule != "all"
    }


def test_without_times_a_row_is_its_user_and_item():
    train, test = log(ann="tea@1 jam@2", bob="tea@3"), log(ann="jam@8", bob="jam@9")
    found = audit(None, {"train": train.drop("timestamp"), "test_target": test.drop("timestamp")})
    assert (found.check("target-in-train").count, found.verdict) == (1, "error")
    assert found.stats["prepared"].events == 4
    assert found.check("future-training").status == "skipped"


def test_each_fold_is_audited_against_its_own_train(tmp_path):
    events = log(ann="tea@1 jam@2 pie@3")
    for fold, (train, test) in enumerate([([0, 1], [2]), ([0, 2], [1]), ([0, 1], [1])], 1):
        (tmp_path / str(fold)).mkdir()
        events[train].write_csv(tmp_path / f"{fold}/train.csv")
        events[test].write_csv(tmp_path / f"{fold}/test.csv")
    found = audit(tmp_path)
    errors = {(c.fold, c.id) for c in found.alerts if c.status == "error" and not c.cause}
    assert errors == {(2, "future-training"), (3, "target-in-train")}
    assert [fold.verdict for fold in found.folds] == ["warning", "error", "error"]
    assert found.stats["prepared"].events == 3


@pytest.mark.parametrize("option", ["cold_items", "cold_users", "seen_items"])
def test_nothing_is_repaired(option):
    files = {"train": log(ann="tea@1"), "test_target": log(bob="jam@2")}
    with pytest.raises(ValueError, match=f"as it is, so remove {option}"):
        study(None, files, split={"strategy": "supplied", option: "drop"})
