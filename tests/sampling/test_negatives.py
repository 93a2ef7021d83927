import gzip

import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo import sound_log
from tests.logs import log

CLEAN = "(ann,pie)\tfig\tnut\n(bob,fig)\ttea\tnut\n"
QUICK = {"models": ["popularity", "random"], "sizes": [1], "samplers": ["random"]}
CONFIG = {"split": {"strategy": "leave_one_out", "validation": "none"}, "sampling": QUICK}
EVENTS = log(ann="tea@1 jam@2 pie@3", bob="pie@1 nut@1.5 jam@2 fig@3")


def audited(tmp_path, text, events=None, name="a.test.negative"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return splitaudit.sampling(events, CONFIG, negatives=tmp_path / name).audit


def test_lists_alone_are_checked_for_their_target_and_for_duplicates(tmp_path):
    audit = audited(tmp_path, "(1,5)\t6\t7\t8\n\n(2,6)\t6\t9\t9\n")

    own, twice = audit.check("positive-negatives"), audit.check("duplicate-negatives")
    assert (own.status, own.count, own.total, own.examples[0].row) == ("error", 1, 6, 3)
    assert (twice.status, twice.count) == ("warning", 1)
    assert audit.check("skewed-negatives").status == "skipped"
    assert audit.answer is None


def test_an_item_of_the_history_is_a_positive_where_seen_items_are_filtered(tmp_path):
    check = audited(tmp_path, CLEAN, EVENTS).check("positive-negatives")

    assert (check.count, check.examples[0].row) == (1, 2)


@pytest.mark.parametrize(
    ("text", "count", "total"),
    [
        (CLEAN, 0, 2),
        ("(ann,pie)\tfig\n", 1, 2),
        (CLEAN + "(eve,pie)\tfig\n", 1, 3),
        (CLEAN.replace("fig\tnut", "fig\toat"), 1, 2),
        (CLEAN.replace("ann,pie", "ann,jam"), 1, 2),
    ],
    ids=["all", "no list", "no target", "unknown item", "another target"],
)
def test_lists_that_do_not_match_the_split(tmp_path, text, count, total):
    check = audited(tmp_path, text, EVENTS).check("unmatched-negatives")

    assert (check.count, check.total) == (count, total)


def test_a_user_without_a_list_is_not_scored_as_a_certain_hit(tmp_path):
    assert audited(tmp_path, "(ann,pie)\tfig\n", EVENTS).setup.users == 1


def test_lists_drawn_by_popularity_are_found_out():
    events = sound_log(250)
    drawn = splitaudit.sampling(events, CONFIG, overrides={"sampling.sampler": "skew"}).negatives()

    audit = splitaudit.sampling(events, CONFIG, negatives=drawn).audit

    assert audit.check("skewed-negatives").status == "warning"
    assert audit.negatives.deciles["negatives"][-1] > 1.5 * audit.negatives.deciles["catalogue"][-1]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\t", " ").replace(",", ", "),
        "\n# negatives\n" + CLEAN.strip(),
        gzip.compress(CLEAN.encode()),
    ],
    ids=["crlf", "bom", "spaces", "comment", "gzip"],
)
def test_other_spellings_of_the_same_lists(tmp_path, saved):
    clean, other = (audited(tmp_path, text).inputs[0] for text in (CLEAN, saved))

    assert (other.rows, other.fingerprint) == (2, clean.fingerprint)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.negative", CLEAN + "(eve,pie)\n", r"line 3: '\(eve,pie\)' is not"),
        ("a.negative", CLEAN + "eve\tpie\n", "line 3"),
        ("a.negative", "", "empty"),
        ("a.csv", "user_id,item_id\nann,fig\nbob,\n", "row 2: give both"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, name, text, message):
    with pytest.raises(splitaudit.AuditError, match=message):
        audited(tmp_path, text, name=name)


def test_an_ncf_folder_brings_its_own_lists(tmp_path):
    def ratings(name, rows):
        frame = pl.DataFrame([(u, i, 5, 978300000 + t) for u, i, t in rows], orient="row")
        frame.write_csv(tmp_path / f"x.{name}.rating", separator="\t", include_header=False)

    ratings("train", [(0, 1, 1), (0, 2, 2), (1, 3, 1), (1, 4, 2)])
    ratings("test", [(0, 3, 9), (1, 1, 9)])
    (tmp_path / "x.test.negative").write_text("(0,3)\t4\n(1,1)\t2\n")

    audit = splitaudit.sampling(tmp_path, {"sampling": QUICK}).audit

    assert (audit.answer.sampler, audit.setup.users) == ("supplied", 2)
    assert [(alert.id, alert.status) for alert in audit.alerts] == [
        ("unsettled-order", "unverified")
    ]


def test_ncfs_published_lists(data):
    folder = data / "splits/ncf-excerpt"
    lines = [line.split() for line in (folder / "ml-1m.test.negative").read_text().splitlines()]

    audit = splitaudit.sampling(folder).audit

    assert (audit.negatives.lists, audit.negatives.negatives) == (300, 300 * 99)
    assert audit.check("duplicate-negatives").count == sum(100 - len(set(w)) for w in lines)
    own = sum(words[1:].count(words[0].strip("()").split(",")[1]) for words in lines)
    assert audit.check("positive-negatives").count == own
