from pathlib import Path

import pytest

from splitaudit import Report, load_config
from splitaudit.api.demo import DAY, OUTAGE, SALE, START, sound_log
from splitaudit.audit.registry import all_checks
from splitaudit.cli.app import app
from tests.commands import ROOT, run
from tests.workspace import alerts, contents, write

PLANTED = {
    "future-training": "error",
    "tied-targets": "warning",
    "ties-ordered-by-item": "warning",
    "duplicate-events": "warning",
    "consecutive-repeats": "warning",
    "repeat-targets": "warning",
    "cold-items": "warning",
    "heavy-users": "warning",
    "logging-gaps": "warning",
}


def test_the_demo_finds_each_planted_fault_and_its_second_config_mends_them():
    result = run("demo")
    found = Report.load("splitaudit-demo")

    assert result.exit_code == 0
    assert {id: found.check(id).status for id in PLANTED} == PLANTED
    for id, day in {"logging-gaps": OUTAGE.start, "traffic-spikes": SALE}.items():
        assert str(START + day * DAY) in str(found.check(id).details)
    clicks = Report.load("splitaudit-demo/impressions")
    assert {alert.column for alert in clicks.alerts} == {"price", "item_ctr", "seconds_on_page"}

    proposed = result.stdout.splitlines()[-1].strip().removeprefix("splitaudit ")
    assert run(proposed).exit_code == 0
    left = {alert["id"] for alert in alerts()["alerts"]}
    assert left <= {"tied-targets", "timestamp-collisions", "logging-gaps"}


def test_the_demo_data_without_planted_faults_raises_no_alert():
    sound_log().write_parquet("sound.parquet")

    assert run("report sound.parquet -c gts --fail-on warning").exit_code == 0


def test_the_demo_repeats_but_never_replaces_a_log_that_is_not_its_own():
    before = contents()

    assert (run("demo --out .").exit_code, contents()) == (2, before)
    assert [run("demo -q").exit_code for _ in range(2)] == [0, 0]


def test_init_writes_a_config_that_runs_and_replaces_it_only_by_force():
    assert run("init log.csv").exit_code == 0
    assert run("report log.csv -c splitaudit.yaml").exit_code == 0
    write("splitaudit.yaml", "seed: 7")

    refused = run("init log.csv")
    assert (refused.exit_code, load_config("splitaudit.yaml").seed) == (2, 7)
    assert "--force" in refused.stderr

    assert run("init log.csv --force --time none").exit_code == 0
    assert load_config("splitaudit.yaml").split.strategy == "leave_one_out"


@pytest.mark.parametrize("line", ["", "log.csv -o log.csv --force", "log.csv --set seed=1"])
def test_init_refuses(line):
    before = contents()

    assert (run(f"init {line}").exit_code, contents()) == (2, before)


def test_init_can_print():
    printed = run("init log.csv -o -").stdout

    assert load_config(write("c.yaml", printed)).data.user == "user_id"
    assert not Path("-").exists()


def test_explain_lists_and_explains_every_check():
    listed = run("explain").stdout

    for check in all_checks().values():
        assert f" {check.id} " in listed
    text = " ".join(run("explain Cold_Items").stdout.split())
    assert all_checks()["cold-items"].why in text
    assert all_checks()["cold-items"].fix in text


@pytest.mark.parametrize("id", all_checks("sampling"))
def test_explain_knows_the_checks_of_sampling(id):
    assert f" {id} " in run("explain").stdout
    assert "Why it matters" in run(f"explain {id}").stdout


def test_explain_offers_the_nearest_check():
    result = run("explain future-traning")

    assert result.exit_code == 2
    assert "Did you mean 'future-training'?" in result.stderr


def test_the_docs_name_every_command():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    names = [command.name or command.callback.__name__ for command in app.registered_commands]

    assert [name for name in names if f"`{name}`" not in page] == []


def test_each_section_of_the_config_takes_only_its_own_checks():
    shared = all_checks().keys() & all_checks("sampling").keys()
    assert shared == {id for id, check in all_checks().items() if check.family == "negatives"}
    for key in ("checks.changed-order", "sampling.checks.cold-items"):
        result = run(f"report log.csv --set {key}=off")

        assert result.exit_code == 2
        assert f"no check '{key.rpartition('.')[2]}'" in result.stderr
