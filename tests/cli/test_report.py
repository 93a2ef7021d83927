import json
import os
import re
import sys
from pathlib import Path

import polars as pl
import pytest

from splitaudit.pipeline.privacy import command_line
from tests.commands import run, shell
from tests.workspace import alerts, contents, shop, write


@pytest.mark.parametrize(
    ("flags", "status", "verdict"),
    [
        ("-c gts", 0, "warning"),
        ("-c gts --fail-on warning", 1, "warning"),
        ("-c loo", 1, "error"),
        ("-c loo --fail-on never", 0, "error"),
    ],
)
def test_the_exit_status_follows_the_verdict_and_the_level(flags, status, verdict):
    result = run(f"report log.csv {flags}")

    assert (result.exit_code, alerts()["verdict"]) == (status, verdict)
    assert "<html" in Path("splitaudit-report/report.html").read_text("utf-8")


def test_the_terminal_tells_guesses_verdict_alerts_fixes_and_paths_in_that_order():
    result = run("report log.csv -c loo")

    marks = [
        "'user_id'",
        "Fails: the model",
        "error   future-training",
        "Fix: ",
        "Wrote splitaudit",
    ]
    places = [result.stdout.index(mark) for mark in marks]
    assert places == sorted(places)
    assert result.stderr == "Using the preset loo, as there is no file loo.\n"
    assert "\x1b" not in result.output


def test_quiet_prints_only_what_fails_the_run():
    assert run("report log.csv -c gts -q").output == ""
    assert run("--quiet report log.csv -c gts").output == ""
    [line] = run("report log.csv -c loo -q").output.splitlines()
    assert line.startswith("error   future-training")


def test_column_flags_take_any_name_or_a_number():
    shop().rename({"user_id": "no", "item_id": "a: [b]", "timestamp": "1.50"}).write_csv("odd.csv")
    shop().write_csv("bare.csv", include_header=False)

    run("report odd.csv --user no --item 'a: [b]' --time 1.50 -o odd")
    run("report bare.csv --user 1 --item 2 --time 3 -o bare")

    for folder in ("odd", "bare"):
        assert alerts(folder)["stats"]["raw"]["users"] == 400


def test_each_file_of_a_supplied_split_has_a_flag():
    names = ["train", "validation-input", "validation", "test-input", "test"]
    for number, _name in enumerate(names):
        shop().slice(1000 * number, 100 + number).write_csv(f"{number}.csv")

    run("report " + " ".join(f"--{name} {number}.csv" for number, name in enumerate(names)))

    subsets = ["train", "validation_input", "validation_target", "test_input", "test_target"]
    assert [alerts()["stats"][subset]["events"] for subset in subsets] == [100, 101, 102, 103, 104]


def test_alerts_json_is_strict_ordered_and_readable():
    run("report log.csv -c loo")
    text = Path("splitaudit-report/alerts.json").read_text("utf-8")

    keys = list(json.loads(text, parse_constant=pytest.fail))
    assert " ".join(keys).startswith("schema_version verdict reach alerts checks stats ledger")
    assert keys[-1] == "run"
    assert re.search(r'^ +"by_weekday": \[(\d+, ){6}\d+\],$', text, re.MULTILINE)


def test_alerts_json_serves_as_the_config_of_the_same_run():
    run("report log.csv -c loo --set checks.cold-items.warning=off --set split.n=2")
    run("report log.csv -c splitaudit-report/alerts.json -o again")

    for key in ("checks", "stats", "config", "inputs"):
        assert alerts("again")[key] == alerts()[key]


@pytest.mark.parametrize(
    "line",
    ["missing.csv", "log.csv --set seed=x", "log.csv --user nobody", "", "log.csv --memory lots"],
)
def test_a_run_that_cannot_audit_exits_2_harms_nothing_and_disowns_the_old_files(line):
    run("report log.csv")
    before = contents()

    result = run(f"report {line} --fail-on never")

    assert (result.exit_code, result.stdout, contents()) == (2, "", before)
    assert re.search(r"earlier run: .*alerts\.json", result.stderr)
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("error", "says"),
    [
        (ZeroDivisionError("oops"), "ZeroDivisionError: oops"),
        (pl.exceptions.PanicException("index out of bounds"), "--debug"),
        (MemoryError(), "--memory"),
    ],
)
def test_a_crash_exits_2_with_a_traceback_only_on_request(error, says, monkeypatch):
    def crash(*_, **__):
        raise error

    monkeypatch.setattr("splitaudit.pipeline.auditor.Auditor.examine", crash)

    plain, debugged = run("report log.csv"), run("report log.csv --debug")

    assert (plain.exit_code, debugged.exit_code) == (2, 2)
    assert says in plain.stderr
    assert ("Traceback" in plain.output, "Traceback" in debugged.output) == (False, True)
    assert not Path("splitaudit-report").exists()


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--out log.csv", "Not a directory"),
        ("--markdown log.csv", "an input"),
        ("--junit c.yaml -c c.yaml", "an input"),
        ("--junit x --markdown x", "two outputs"),
        ("--junit .", "folder"),
        ("--baseline splitaudit-report/alerts.json", "an input"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_reading(flags, says):
    write("c.yaml", "seed: 1")
    before = contents()

    result = run(f"report log.csv --user nobody {flags}")

    assert (result.exit_code, contents()) == (2, before)
    assert says in result.stderr


def test_text_from_users_cannot_steer_the_terminal():
    name = "\x1b]0;x\x07[bold red]a\u202e\n::error::##[group].csv"
    shop().write_csv(name)

    for line in (f"report '{name}'", f"report '{name}' --user nobody"):
        output = run(line).output
        assert r"\x1b]0;x\x07[bold red]a\u202e" in output
        assert not re.search(r"[\x07\x1b\u202e]|^\s*::|##\[", output, re.MULTILINE)


def test_no_output_names_a_home_directory_or_a_user(workspace, monkeypatch):
    home = workspace / "home/secret-name"
    write(home / "c.yaml", f"extends: loo\nsampling: {{in_folder: {{log: {home}}}}}")
    shop().with_columns(user_id=pl.format("person{}", "user_id")).write_csv(home / "log.csv")
    Path("work").mkdir()
    monkeypatch.chdir("work")
    flags = f"--config={home}/c.yaml -o {home}/out --junit {home}/out/j --markdown {home}/out/m"

    assert run(f"report {home}/log.csv {flags}", HOME=str(home)).exit_code == 1

    assert alerts(home / "out")["run"]["command"] == "splitaudit report log.csv --config=c.yaml"
    for text in contents(home / "out").values():
        assert not re.search(rb"secret-name|person\d", text)


@pytest.mark.parametrize(
    ("arguments", "recorded"),
    [
        ("s3://key:secret@bucket/a/log.parquet?token=secret", "log.parquet"),
        ("log.csv --spark-master sc://host/;token=secret -c gts", "log.csv -c gts"),
        ("log.csv --spark-master=sc://host/;token=secret", "log.csv"),
        ("~/data/log.csv -c/srv/secret/c.yaml", "log.csv -cc.yaml"),
        (
            "--predictions mine=/srv/secret/p.csv --set a.b=%d/%m",
            "--predictions mine=p.csv --set a.b=%d/%m",
        ),
    ],
)
def test_the_recorded_command_is_safe_to_share(arguments, recorded):
    assert command_line(arguments.split()) == f"splitaudit {recorded}"


def imported_by(line):
    result = shell(f"python -X importtime -m splitaudit {line}")
    assert result.returncode == 0, result.stderr
    packages = set(re.findall(r"\| +(\w+)[\w.]*$", result.stderr, re.MULTILINE))
    assert "splitaudit" in packages
    return packages


def test_help_and_version_import_nothing_heavy():
    assert not imported_by("--version") & {"polars", "numpy", "pydantic", "rich"}
    assert not imported_by("report --help") & {"polars", "numpy", "rich"}  # Typer needs Pydantic.
    assert re.fullmatch(r"splitaudit \d+\.\d+\S*\n", run("--version").output)


@pytest.mark.slow
def test_a_plain_report_imports_no_slow_library():
    run("report log.csv -c gts")  # Fills the caches of a first run.

    assert not imported_by("report log.csv -c gts") & {"scipy", "pandas", "pyarrow", "rich"}
    assert not imported_by("split log.csv -c gts -o split") & {"scipy", "pandas", "jinja2"}


@pytest.mark.slow
def test_lists_are_read_without_pandas():
    Path("lists.json").write_text(json.dumps({f"u{n}": [n, n + 1, n + 2] for n in range(30)}))

    assert "pandas" not in imported_by("report lists.json --fail-on never")


@pytest.mark.slow
def test_locale_zone_and_threads_change_no_byte():
    shop().with_columns(item_id=pl.format("thé{}", "item_id")).write_csv("log.csv")
    settings = {
        "a": "TZ=UTC LC_ALL=C.UTF-8 POLARS_MAX_THREADS=4",
        "b": "TZ=Asia/Kathmandu LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 POLARS_MAX_THREADS=1",
    }
    for out, variables in settings.items():
        assert shell(f"{variables} splitaudit report log.csv -c loo -o {out}").returncode == 1

    first, second = (Path(out, "alerts.json").read_bytes().rpartition(b'"run"')[0] for out in "ab")
    assert first == second
    assert "thé".encode() in first


@pytest.mark.slow
def test_a_closed_pipe_does_not_change_the_status():
    result = shell("splitaudit report log.csv -c gts | true; exit ${PIPESTATUS[0]}")

    assert result.returncode == 0, result.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_and_colour():
    spawn = "import pty; pty.spawn(['splitaudit', 'report', 'log.csv', '-c', 'loo'])"

    shown = shell(f'python -c "{spawn}" < {os.devnull}', TERM="xterm", NO_COLOR="").stdout

    assert re.search("Starting|Reading|Checking", shown)
    assert "\x1b[31m" in shown
    assert "\x1b[2KUsing the preset" in shown  # On a line that the spinner has cleared.


@pytest.mark.slow
def test_the_shell_completes_checks():
    variables = {"COMP_WORDS": "splitaudit explain future-t", "COMP_CWORD": "2"}

    result = shell("splitaudit", _SPLITAUDIT_COMPLETE="complete_bash", **variables)

    assert result.stdout.split() == ["future-training"]
