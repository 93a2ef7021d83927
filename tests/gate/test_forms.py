import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.commands import ROOT, run, shell
from tests.test_docs import blocks
from tests.workspace import alerts, shop, write

FORMS = "--junit junit.xml --markdown summary.md"
GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "steps.md"}


def waiving(reason="Matches the paper", until="2099-01-01", check="future-training"):
    config = {"extends": "loo", "checks": {check: {"waive": reason, "until": until}}}
    return write("c.yaml", yaml.safe_dump(config))


def cases(holding):
    found = ElementTree.parse("junit.xml").iterfind(f".//testcase[{holding}]")
    return {(case.get("classname").removeprefix("splitaudit."), case.get("name")) for case in found}


@pytest.mark.parametrize("level", ["error", "warning", "never"])
def test_junit_fails_exactly_what_fails_the_run(level):
    result = run(f"report log.csv -c loo {FORMS} --fail-on {level}")

    failing = [
        a for a in alerts()["alerts"] if level != "never" and a["status"] in ("error", level)
    ]
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert cases("failure") == {(alert["on"], alert["id"]) for alert in failing}
    assert int(suite.get("tests")) == len(suite) == len(alerts()["checks"])
    assert (int(suite.get("failures")), int(suite.get("skipped"))) == (
        len(failing),
        len(cases("skipped")),
    )
    assert result.exit_code == bool(failing)


def test_github_gets_annotations_and_an_added_summary():
    write("steps.md", "An earlier step\n")

    result = run(f"report log.csv -c loo {FORMS} -q", **GITHUB)

    [error] = re.findall(r"^::error (.*)", result.stdout, re.MULTILINE)
    assert re.fullmatch(r"title=splitaudit future-training::.*%25\).*%0AFix: .*", error)
    assert "::warning title=splitaudit small-sample::" in result.stdout
    assert Path("steps.md").read_text() == f"An earlier step\n{Path('summary.md').read_text()}\n"
    assert "::" not in run("report log.csv -c loo").output


def test_github_is_told_why_there_is_no_audit():
    result = run("report missing.csv", **GITHUB)

    assert result.stdout.startswith("::error title=splitaudit could not audit::missing.csv")


def test_a_waived_check_passes_and_stays_visible():
    result = run(f"report log.csv -c {waiving()} {FORMS}", **GITHUB)

    assert result.exit_code == 0
    assert ("test", "future-training") in cases("skipped")
    assert "::notice title=splitaudit future-training::" in result.stdout
    for text in (result.stdout, Path("summary.md").read_text(), Path("junit.xml").read_text()):
        assert "Waived until 2099-01-01: Matches the paper" in text


def test_an_expired_waiver_stops_working_and_says_so():
    result = run(f"report log.csv -c {waiving(until='2020-01-01')}")

    assert result.exit_code == 1
    assert "waiver ended on 2020-01-01" in result.stdout


def test_a_waiver_that_covers_nothing_is_pointed_out():
    result = run(f"report log.csv -c {waiving(check='empty-subset')}")

    assert "The waiver for empty-subset covers no alert" in result.stdout


def test_text_from_users_stays_text_in_every_form():
    text = "<img src=x> [a](b) ![c](d) **e** | &lt; ``` \x00\x1b ]]> 5%0A\n::stop-commands::x\n# f"
    name = "<b>_a_|[x](y).csv"
    shop().head(4500).write_csv(name)
    run(f"report '{name}' -o old")

    result = run(f"report log.csv -c {waiving(text)} {FORMS} --baseline old", **GITHUB)

    assert result.exit_code == 0
    html = MarkdownIt("commonmark").enable("table").render(Path("summary.md").read_text())
    assert not re.search(r"<(img|a|b|em|h1|pre)\b|<strong>e", html)
    assert "<td>&lt;b&gt;_a_|[x](y).csv, 4,500 events" in html
    skipped = ElementTree.parse("junit.xml").find(".//testcase[@name='future-training']/skipped")
    assert r"<img src=x> [a](b) ![c](d) **e** | &lt; ``` \x00\x1b ]]>" in skipped.get("message")
    assert set(re.findall(r"^\s*::([\w-]+)", result.stdout, re.MULTILINE)) == {"warning", "notice"}
    assert r"5%250A\n::stop" in result.stdout


def recipe(word):
    return next(text for _, text in blocks(ROOT / "docs/ci.md") if word in text)


def github_job():
    steps = yaml.safe_load(recipe("runs-on"))["jobs"]["audit"]["steps"]
    return [step["run"] for step in steps if "run" in step], [steps[-1]["with"]["path"]]


def gitlab_job():
    job = yaml.safe_load(recipe("artifacts:"))["audit"]
    return job["script"], [*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]]


def dvc_stage():
    stage = yaml.safe_load(recipe("stages:"))["stages"]["audit"]
    return [stage["cmd"]], [
        out if isinstance(out, str) else next(iter(out)) for out in stage["outs"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("job", [github_job, gitlab_job, dvc_stage])
@pytest.mark.parametrize(("preset", "status"), [("gts", 0), ("loo", 1)])
def test_a_recipe_gates_and_leaves_the_files_that_it_keeps(job, preset, status):
    write("splitaudit.yaml", f"extends: {preset}")
    lines, kept = job()

    [line] = [line for line in lines if not line.startswith("pip install")]

    assert run(line.removeprefix("splitaudit ")).exit_code == status
    assert [path for path in kept if not Path(path).exists()] == []


@pytest.mark.extras
def test_the_mlflow_recipe_records_the_audit(workspace):
    pytest.importorskip("mlflow")
    write("splitaudit.yaml", "extends: loo")
    look = """
run = mlflow.last_active_run()
print(run.data.tags["splitaudit.verdict"], run.data.metrics["test.future-training"] > 0.9)
print(*sorted(f.path for f in mlflow.MlflowClient().list_artifacts(run.info.run_id, "split-audit")))
"""
    result = shell(
        f"python {write('track.py', recipe('import mlflow') + look)}",
        MLFLOW_TRACKING_URI=(workspace / "runs").as_uri(),
        MLFLOW_ALLOW_FILE_STORE="true",
        MLFLOW_DISABLE_TELEMETRY="true",
    )

    expected = ["error", "True", "split-audit/alerts.json", "split-audit/report.html"]
    assert result.stdout.split() == expected, result.stderr
