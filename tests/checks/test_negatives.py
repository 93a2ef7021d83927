"""Sampled negatives that come with a split."""

import random

import polars as pl
import pytest

import splitaudit
from tests.checks.test_supplied import FROM_END, histories, steady
from tests.checks.twins import twins
from tests.logs import audit

EVENTS = steady(150, 200)
OWN = histories(EVENTS)
TEST = EVENTS.filter(FROM_END == 1).sort("user_id")


def uniform():
    draw, items = random.Random(0), set(EVENTS["item_id"])
    return {user: draw.sample(sorted(items - {*own}), 9) for user, own in OWN.items()}


def ncf(lists):
    return "".join(
        f"({u},{OWN[u][-1]})\t" + "\t".join(map(str, own)) + "\n" for u, own in lists.items()
    )


@pytest.fixture
def beside(tmp_path_factory):
    def audited(text, name="shop.test.negative", test=TEST, **config):
        folder = tmp_path_factory.mktemp("split")
        EVENTS.filter(FROM_END > 1).write_csv(folder / "shop.train.csv")
        test.write_csv(folder / "shop.test.csv")
        if text is not None:
            (folder / name).write_text(text)
        return audit(folder, **config)

    return audited


def with_positives():
    lists = uniform()
    lists[3][0], lists[4][0] = OWN[3][0], OWN[4][-1]
    return lists


def test_positive_negatives(beside):
    planted, clean = beside(ncf(with_positives())), beside(ncf(uniform()))
    found = twins("positive-negatives", planted, clean, "error", (2, 1350))
    assert [example.row for example in found.examples] == [4, 5]


def test_duplicate_negatives(beside):
    lists = uniform()
    lists[3][0] = lists[3][1]
    twins("duplicate-negatives", beside(ncf(lists)), beside(ncf(uniform())), "warning", (1, 1350))


def test_unmatched_negatives(beside):
    planted = ncf({user: own for user, own in uniform().items() if user != 7})
    planted = planted.replace(f"(9,{OWN[9][-1]})", f"(9,{OWN[9][0]})")
    twins("unmatched-negatives", beside(planted), beside(ncf(uniform())), "warning", (2, 150))


def test_skewed_negatives(beside):
    popular = EVENTS["item_id"].value_counts(sort=True)["item_id"].to_list()
    lists = {user: [item for item in popular if item not in own][:9] for user, own in OWN.items()}
    twins("skewed-negatives", beside(ncf(lists)), beside(ncf(uniform())), "warning")


def test_every_form_of_lists_is_checked(beside):
    lists = with_positives()
    lines = "".join(" ".join(map(str, [user, *own])) + "\n" for user, own in lists.items())
    pairs = "user_id,item_id\n" + "".join(f"{u},{i}\n" for u, own in lists.items() for i in own)
    column = TEST.with_columns(neg_items=pl.Series(map(str, lists.values())))
    forms = (
        beside(lines, "negatives.txt"),
        beside(pairs, "negatives.csv"),
        beside(None, test=column),
    )
    for found in forms:
        result = found.check("positive-negatives")
        assert (result.count, result.total) == (2, 1350)
        assert not found.reach.unread_files + found.reach.unread_columns


def test_lists_beside_named_files_are_checked_or_listed_as_unread(tmp_path):
    files = {name: tmp_path / f"shop.{name}.csv" for name in ("train", "test")}
    EVENTS.filter(FROM_END > 1).write_csv(files["train"])
    TEST.write_csv(files["test"])
    (tmp_path / "books.test.negative").write_text(ncf(uniform()))
    found = splitaudit.report(**files).audit
    assert found.check("positive-negatives").status == "skipped"
    assert found.reach.unread_files == ["books.test.negative"]

    (tmp_path / "shop.test.negative").write_text(ncf(with_positives()))
    found = splitaudit.report(**files).audit
    assert found.check("positive-negatives").count == 2
    assert found.reach.unread_files == ["books.test.negative"]


def test_lists_that_are_absent_unreadable_or_turned_off_are_skipped(beside):
    off = beside(ncf(with_positives()), checks={"positive-negatives": "off"})
    broken = beside(ncf(uniform()) + "(3,4)\n")
    for found in beside(None), broken, off:
        assert found.check("positive-negatives").status == "skipped"
    assert "line 151" in broken.check("positive-negatives").message


def test_lists_beside_a_log_are_held_against_all_its_events(tmp_path):
    lists = {user: own * 2 for user, own in with_positives().items()}
    for name, rows in ("Shop.txt", OWN), ("Shop_sample.txt", lists):
        lines = (" ".join(map(str, [user, *own])) + "\n" for user, own in rows.items())
        (tmp_path / name).write_text("".join(lines))
    found = audit(tmp_path)
    assert found.check("positive-negatives").count == 4
    assert found.check("unmatched-negatives").status == "ok"
