"""LightGCN's and SASRec's files give their loaders the audited split."""

import polars as pl
import pytest
import yaml

import splitaudit
from splitaudit.errors import ConfigError
from tests.checks.twins import crowd, together
from tests.exporting.test_round_trip import MATCHES, subsets
from tests.logs import audit, study

LOG = together(crowd([1, 4, 7, 8, 9], 40, 30), crowd([2, 6], 5, 30, first_user=70))
LOO = {"strategy": "leave_one_out"}
REFIT = {"strategy": "global_time", "quantile": 0.7, "target": "all", "refit": True}


def lines(path):
    return [[int(cell) for cell in line.split(" ")] for line in path.read_text().splitlines()]


def numbered(folder, split, first):
    """Each subset as the items of each user, under the numbers of the folder's maps."""
    users, items = (
        dict(pl.read_csv(folder / f"{role}_map.csv").select("original_id", "id").rows())
        for role in ("user", "item")
    )
    for numbers in users, items:
        assert sorted(numbers.values()) == list(range(first, first + len(numbers)))
    [made] = study(LOG, split=split).splits()
    return {
        name: {
            users[user]: [items[item] for item in own]
            for user, own in log.frame().group_by("user").agg("item").rows()
        }
        for name, log in made.subsets.items()
    }


@pytest.mark.parametrize("split", [LOO, REFIT, {"strategy": "random"}], ids=str)
def test_lightgcn_gets_a_line_for_each_user(split, tmp_path):
    splitaudit.split(LOG, {"split": split}, out=tmp_path, format="lightgcn")
    expected = numbered(tmp_path, split, first=0)
    files = {"train": "train", "validation_target": "valid", "test_target": "test"}
    for subset, name in (files | {"validation_train": "valid_train"}).items():
        if subset in expected:
            found = {user: own for user, *own in lines(tmp_path / f"{name}.txt")}
            assert found == expected[subset]


def test_sasrec_splits_its_file_into_the_audited_subsets(tmp_path):
    splitaudit.split(LOG, {"split": LOO}, out=tmp_path / "shop", format="sasrec")
    expected, histories = numbered(tmp_path / "shop", LOO, first=1), {}
    for user, item in lines(tmp_path / "shop/shop.txt"):
        histories.setdefault(user, []).append(item)
    tested = {user: own for user, own in histories.items() if len(own) >= 3}
    assert expected["train"] == histories | {user: own[:-2] for user, own in tested.items()}
    assert expected["validation_target"] == {user: own[-2:-1] for user, own in tested.items()}
    assert expected["test_target"] == {user: own[-1:] for user, own in tested.items()}


@pytest.mark.parametrize(
    ("format", "split", "text"),
    [
        ("sasrec", LOO, "shop.txt"),
        ("lightgcn", REFIT, "test.txt"),
        ("lightgcn", {"strategy": "k_fold"}, "2/train.txt"),
    ],
)
def test_the_folder_is_audited_as_the_split_until_its_text_changes(format, split, text, tmp_path):
    folder = tmp_path / "shop"
    splitaudit.split(LOG, {"split": split}, out=folder, format=format)
    back = audit(folder)
    assert (back.notes[0], back.reach.unread_files) == (MATCHES, [])
    assert subsets(back) == subsets(audit(LOG, split=split))
    (folder / text).write_text("1 2\n")
    assert audit(folder).check("changed-export").status == "error"


@pytest.mark.parametrize(
    ("format", "config"),
    [
        ("sasrec", {"split": REFIT}),
        ("sasrec", {"split": LOO | {"n": 2}}),
        ("sasrec", {"split": LOO | {"validation": "none"}}),
        ("sasrec", {"split": LOO, "data": {"basket": "month"}}),
        ("lightgcn", {"split": REFIT | {"target": "successive"}}),
    ],
    ids=str,
)
def test_a_split_that_the_loader_would_change_is_refused(format, config, tmp_path):
    with pytest.raises(ConfigError, match="another format"):
        splitaudit.split(LOG.with_columns(month=1), config, out=tmp_path / "shop", format=format)
    assert not (tmp_path / "shop").exists()


def test_recbole_never_validates_on_what_a_refit_trains_on(tmp_path):
    splitaudit.split(LOG, {"split": REFIT}, out=tmp_path / "shop", format="recbole")
    for kind, stem in {"general": "shop", "sequential": "sequential/sequential"}.items():
        final, tuning = (
            yaml.safe_load((tmp_path / f"shop/{kind}{run}.yaml").read_text())
            for run in ("", "_validation")
        )
        assert (final["benchmark_filename"], final["eval_step"]) == (["train", "train", "test"], 0)
        assert tuning["benchmark_filename"] == ["valid_train", "valid", "valid"]
        assert (tmp_path / f"shop/{stem}.valid_train.inter").is_file()


def test_a_refit_keeps_both_trains_without_its_manifest(tmp_path):
    splitaudit.split(LOG, {"split": REFIT}, out=tmp_path)
    (tmp_path / "manifest.json").unlink()
    back = audit(tmp_path)
    assert subsets(back) == subsets(audit(LOG, split=REFIT))
    assert back.check("target-in-train", "validation").status == "ok"


@pytest.mark.parametrize("format", ["lightgcn", "recbole"])
def test_a_refit_is_recognised_without_its_manifest(format, tmp_path):
    rows = [(user, (user + 7 * n) % 40) for n in range(20) for user in range(n, 30)]
    events = pl.DataFrame(rows, ["user", "item"], orient="row").with_row_index("time")
    folder = tmp_path / "shop"
    written = splitaudit.split(events, {"split": REFIT}, out=folder, format=format)
    (folder / "manifest.json").unlink()
    found = splitaudit.report(folder)
    for name in ("train", "validation_train"):
        assert found.stats[name].events == written.manifest.folds[0].subsets[name].events
    assert found.check("target-in-train", "validation").status != "error"


def test_lightgcn_says_how_many_targets_it_cannot_hit(tmp_path):
    events = pl.DataFrame({"user": [1] * 3 + [2] * 3, "item": [*"abaabc"], "time": range(6)})
    written = splitaudit.split(events, {"split": LOO}, out=tmp_path, format="lightgcn")
    assert any(note.endswith("must miss 1 test target.") for note in written.notes)
