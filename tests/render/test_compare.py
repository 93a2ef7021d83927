import gzip
import json
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest

import splitaudit
from splitaudit.preprocessing.core import Core
from splitaudit.results import TURNED_OFF, Audit, CheckResult, Stats
from splitaudit.studies.compare import run as module
from splitaudit.studies.compare.advice import advise
from splitaudit.studies.compare.result import Compared, Comparison
from tests.commands import ROOT, run
from tests.pages import CORE, GTS, LOO, charts_of, long_log, shop, text_of

STORED = ROOT / "tests/stored"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop().write_csv("log.csv")


def supply(folder, shuffled=False, columns=("user_id", "item_id", "timestamp")):
    events = shop().select(columns).unique(maintain_order=True)
    events = events.sample(fraction=1, shuffle=shuffled, seed=0)
    Path(folder).mkdir(parents=True)
    events[:-500].write_csv(f"{folder}/train.csv")
    events[-500:].write_csv(f"{folder}/test.csv")
    return folder


def test_the_command_prints_the_table_and_writes_both_files():
    result = run("compare log.csv -c loo -c gts")
    written = json.loads(Path("splitaudit-report/compare.json").read_text("utf-8"))
    rows = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines() if line}

    assert result.exit_code == 1
    assert rows["Verdict"][0] == "Fails"
    assert rows["Leakage"][1:] == ["(error)", "0%"]
    assert "Prefer gts: under loo, the model trains on the future of" in result.stdout
    assert (written["verdict"], written["advice"]["prefer"]) == ("error", "gts")
    assert written["splits"][1]["figures"]["future-training"] == 0
    assert Comparison.model_validate(written).verdict == "error"
    assert "Prefer gts:" in text_of(Path("splitaudit-report/compare.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("-c loo -c gts --fail-on never", 0),
        ("-c gts -c replay", 0),
        ("-c gts -c replay --fail-on warning", 1),
    ],
)
def test_the_worst_split_gives_the_exit_status(line, status):
    result = run(f"compare log.csv --quiet {line}")

    assert (result.exit_code, bool(result.stdout)) == (status, bool(status))


def test_each_split_has_the_figures_of_its_own_report():
    names = ["loo", "gts", "replay"]
    for name, report in splitaudit.compare("log.csv", names).reports.items():
        alone = splitaudit.report("log.csv", name).audit

        assert report.audit.model_dump(exclude={"run"}) == alone.model_dump(exclude={"run"})


def test_the_log_is_loaded_once_and_shared_steps_run_once():
    configs = [{"preprocess": CORE, "split": split} for split in (LOO, GTS, {"strategy": "random"})]
    with (
        patch.object(module, "Loaded", wraps=module.Loaded) as loads,
        patch.object(Core, "apply", autospec=True, side_effect=Core.apply) as steps,
    ):
        splitaudit.compare(shop(), configs)

    assert (loads.call_count, steps.call_count) == (1, 1)


def test_configs_that_read_the_log_differently_each_get_their_reading():
    by_item = {"data": {"user": "item_id", "item": "user_id"}, "split": GTS}
    reports = splitaudit.compare("log.csv", {"users": {"split": GTS}, "items": by_item}).reports

    assert reports["items"].stats["raw"].users == reports["users"].stats["raw"].items


def test_folders_are_compared_with_each_other_and_with_configs():
    folders = [supply("a/split", shuffled=True), supply("b/split")]
    mixed = splitaudit.compare(["log.csv", *folders], ["gts"], overrides=["split.quantile=0.8"])

    assert splitaudit.compare(folders).advice.prefer == "b/split"
    assert list(mixed.reports) == ["gts", "a/split", "b/split"]
    assert mixed.reports["gts"].audit.config["split"]["quantile"] == 0.8


def test_a_split_without_times_is_not_preferred_to_one_known_to_be_sound():
    blind = supply("blind", columns=("user_id", "item_id"))
    against_sound = splitaudit.compare(["log.csv", blind], ["gts"])
    against_leaky = splitaudit.compare(["log.csv", blind], ["loo"]).advice

    assert against_sound.advice.prefer == "gts"
    assert "Not on this axis: blind." in text_of(against_sound.html())
    assert against_leaky.prefer is None
    assert against_leaky.sentence == "Prefer none: no split can be recommended."


def test_an_unverified_split_is_never_said_to_pass():
    Path("unsure.yaml").write_text("{extends: gts, checks: {small-sample: {unverified: 1000}}}")
    result = run("compare log.csv -c unsure.yaml -c gts")
    written = json.loads(Path("splitaudit-report/compare.json").read_text("utf-8"))
    verdicts = next(line for line in result.stdout.splitlines() if line.startswith("Verdict"))

    assert (result.exit_code, written["verdict"]) == (3, "unverified")
    assert written["advice"]["prefer"] == "gts"
    assert verdicts.split()[1] == "Unverified"
    assert "unsure is unverified on small-sample" in result.stdout
    assert run("compare log.csv -c unsure.yaml -c loo").exit_code == 1
    assert run("compare log.csv -c unsure.yaml -c gts --fail-on never").exit_code == 0


def sized(name, users, alerts=0, **changes):
    """A sound split with so many test users, and so many of its passed checks made warnings."""
    checks = [
        CheckResult(
            id=id,
            on="test",
            status="warning" if number < alerts else "ok",
            value=0,
            limits={"warning": 0.1},
            headline="it is flawed",
            message="",
        )
        for number, id in enumerate(["tied-targets", "cold-users", "cold-items", "future-training"])
    ]
    checks[2] = checks[2].model_copy(update=changes)
    stats = {"test_target": Stats(events=users, users=users, items=9)}
    return Compared(name=name, audit=Audit.model_construct(checks=checks, stats=stats, ledger=[]))


@pytest.mark.parametrize(
    ("quiet", "loud", "prefer"),
    [(3, 81, "loud"), (500, 900, "loud"), (81, 80, None), (3, 20, None), (2000, 9000, "quiet")],
)
def test_a_small_test_never_wins_for_having_fewer_alerts(quiet, loud, prefer):
    splits = [sized("quiet", quiet), sized("loud", loud, alerts=2)]

    assert advise(splits).prefer == advise(splits[::-1]).prefer == prefer


@pytest.mark.parametrize(
    ("changes", "prefer"),
    [
        ({"status": "skipped", "limits": {}, "value": None, "message": TURNED_OFF}, "loud"),
        ({"status": "skipped", "limits": {}, "value": None}, None),
        ({"status": "info", "limits": {}}, None),
        ({"limits": {"warning": 0.9}, "relaxed": True}, None),
        ({"status": "waived"}, None),
        ({"status": "unverified"}, "loud"),
    ],
)
def test_a_split_that_was_checked_less_never_wins_for_having_fewer_alerts(changes, prefer):
    splits = [sized("quiet", 5000, **changes), sized("loud", 5000, alerts=1)]

    assert advise(splits).prefer == advise(splits[::-1]).prefer == prefer


@pytest.mark.parametrize("setting", ["off", {"waive": "As published"}, {"error": "off"}])
def test_lifting_the_check_that_an_equal_split_fails_wins_nothing(setting):
    lifted = {"extends": "loo", "checks": {"future-training": setting}}

    assert splitaudit.compare("log.csv", {"lifted": lifted, "loo": "loo"}).advice.prefer is None


def test_copied_targets_are_never_recommended_under_a_waiver():
    copies = {"id": "target-in-train", "status": "waived", "value": 0.5, "limits": {"error": 0}}
    splits = [sized("copied", 5000, **copies, headline="half are copies"), sized("sound", 500)]

    assert advise(splits).sentence == "Prefer sound: under copied, half are copies."


def test_the_reach_of_each_split_is_stated():
    Path("lax.yaml").write_text("{extends: gts, checks: {cold-items: off}}")
    result = run("compare log.csv -c lax.yaml -c gts")
    page = text_of(Path("splitaudit-report/compare.html").read_text("utf-8"))

    assert "Checks turned off (lax): cold-items." in result.stdout
    assert "Checks turned off (lax):" in page
    assert "lax, gts: Preprocessing kept" in result.stdout


def test_a_file_of_version_1_still_opens():
    """It was written by version 0.1.0, and is never to be written again."""
    stored = Comparison.model_validate_json(
        gzip.decompress((STORED / "compare.json.gz").read_bytes())
    )

    assert (stored.schema_version, stored.verdict) == (1, "error")
    assert "Prefer" in text_of(module.CompareReport(stored).html())


def test_the_cost_comes_from_the_figures():
    result = splitaudit.compare("log.csv", ["loo", "gts"])
    loo, gts = (report.stats["test_target"].users for report in result.reports.values())

    assert f"fewer test users ({gts:,}, not {loo:,})" in result.advice.cost


def test_a_waiver_does_not_make_a_leak_the_better_choice():
    waived = {"extends": "loo", "checks": {"future-training": {"waive": "As published"}}}
    result = splitaudit.compare("log.csv", {"waived": waived, "gts": "gts"})

    assert result.verdict != "error"
    assert result.advice.prefer == "gts"


@pytest.mark.parametrize(
    ("configs", "sentence"),
    [
        (["loo", "random"], "Prefer none: both splits fail."),
        (["gts", "gts"], "No preference: gts (1) and gts (2) are alike in alerts and size."),
    ],
)
def test_no_split_is_preferred_without_ground(configs, sentence):
    advice = splitaudit.compare("log.csv", configs).advice

    assert (advice.prefer, advice.sentence) == (None, sentence)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("log.csv", "no config says how to split it"),
        ("log.csv -c gts", "takes 2 to 8 splits, and was given 1"),
        ("log.csv" + " -c gts" * 9, "was given 9"),
        ("log.csv -c gts -c plain.yaml", "plain has no split section"),
        ("missing.csv -c gts -c loo", "missing.csv"),
        ("one two -c gts", "already split"),
    ],
)
def test_what_cannot_be_compared_is_refused(line, message):
    Path("plain.yaml").write_text("seed: 1")
    supply("one"), supply("two")
    result = run(f"compare {line}")

    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("splitaudit-report").exists()


def test_counters_and_dates_never_share_an_axis():
    steps = Path(supply("dates")).with_name("steps")
    steps.mkdir()
    for name in ("train.csv", "test.csv"):
        events = pl.read_csv(f"dates/{name}")
        events.with_columns(pl.col("timestamp") // 10_000).write_csv(steps / name)
    timeline = charts_of(splitaudit.compare(["dates", steps]).html())["timeline"]

    assert all(view["params"]["names"] == ["dates"] for view in timeline["views"].values())


@pytest.mark.slow
def test_the_largest_comparison_stays_under_two_megabytes():
    configs = [{"split": {"strategy": "random"}, "seed": seed} for seed in range(8)]

    assert len(splitaudit.compare(long_log(each=40), configs).html().encode()) < 2_000_000
