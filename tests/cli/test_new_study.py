"""A new command is one folder, its template and one registration."""

import ast
import inspect
import json
import shutil
from pathlib import Path

import pytest

import splitaudit
from tests.commands import ROOT, shell
from tests.workspace import write

STUDY = {
    "__init__.py": "",
    "options.py": """
from splitaudit.options import Options

class ToyOptions(Options):
    factor: int = 1
""",
    "result.py": """
from splitaudit.results import JudgedFile

class Toy(JudgedFile):
    schema_version: int = 1
    events: int
""",
    "checks.py": '''
from splitaudit import Above, Finding, check

class Events(int):
    study = "toy"

@check(error=Above(10_000))
def many_events(events: Events) -> Finding:
    """The number of events.

    ## Why it matters
    Toys are small.

    ## How to fix
    Use fewer.
    """
    return Finding(events, "there are too many events", f"There are {events} events.")
''',
    "run.py": """
from typing import Unpack

from splitaudit.audit.judging import judge_study
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import open_source
from splitaudit.pipeline.result import JudgedResult
from splitaudit.render.html.page import Opening, ShownReach
from splitaudit.render.html.page import page
from splitaudit.studies.toy.checks import Events
from splitaudit.studies.toy.options import ToyOptions
from splitaudit.studies.toy.result import Toy

class ToyReport(JudgedResult[Toy]):
    html_name, json_name = "toy.html", "toy.json"

    def html(self):
        opening = Opening(self.verdict, ("A toy:", "it counts."), [], ShownReach.of(None))
        return page("toy.html", opening, [], [], self.record.run, subject="toy", toy=self.record)

    def _headline(self):
        return self.verdict

@with_shared_arguments
def toy(data=None, config=None, **shared: Unpack[AuditArguments]):
    call = Call(data, config, shared)
    with engine_for(shared) as engine:
        log = engine.load(open_source(data, [call.config], call.files))
    events = log.size.events * call.config.section(ToyOptions).factor
    checks = judge_study("toy", [Events(events)], {}, call.started.date())
    found = Toy(
        events=events, checks=checks, config={}, inputs=log.dataset.files, run=call.auditor.run()
    )
    return ToyReport(found, _inputs=call.inputs())
""",
    "command.py": '''
from splitaudit.cli.options import AUDITING
from splitaudit.cli.running import Printout, command

@command(*AUDITING, "fail_on")
def toy(flags):
    """Count the events."""
    from splitaudit.audit.gate import exit_status
    from splitaudit.studies.toy.run import toy

    flags.check_outputs("toy.html", "toy.json")
    result = toy(flags.log, flags.config, **flags.audit_arguments())
    status = exit_status(result.alerts, flags.fail_on)
    return Printout([repr(result)], result.save(flags.out), status=status)
''',
}
TEMPLATE = """{% extends "frame/base.html" %}
{% block before_sections %}{{ toy.events }} events{% endblock %}
"""
REGISTRATION = 'STUDIES += (Study("toy", "Toy", "ToyOptions", has_checks=True),)\n'


@pytest.mark.slow
def test_a_study_needs_only_its_folder_its_template_and_one_registration():
    for folder in ("splitaudit", "templates", "configs"):
        shutil.copytree(ROOT / folder, folder)
    for name, text in STUDY.items():
        write(f"splitaudit/studies/toy/{name}", text)
    write("templates/toy.html", TEMPLATE)
    with Path("splitaudit/studies/__init__.py").open("a") as file:
        file.write(REGISTRATION)
    events = len(Path("log.csv").read_text().splitlines()) - 1

    def output(line, status=0):
        done = shell(f"python {line}")
        assert done.returncode == status, done.stderr
        return done.stdout

    assert "Count the events." in output("-m splitaudit --help")
    assert "Wrote" in output("-m splitaudit toy log.csv --set toy.factor=100 -o out", status=1)
    assert json.loads(Path("out/toy.json").read_text())["alerts"][0]["id"] == "many-events"
    assert f"{100 * events} events" in Path("out/toy.html").read_text("utf-8")
    assert "events" in json.loads(output("-m splitaudit schema toy"))["required"]
    assert "toy" in json.loads(output("-m splitaudit schema config"))["properties"]
    assert "Toys are small." in output("-m splitaudit explain many-events")
    call = (
        "import splitaudit as s; print(s.toy('log.csv'), 'toy' in s.report('log.csv').audit.config)"
    )
    assert output(f'-c "{call}"').split() == ["<ToyReport", "ok>", "False"]


def test_type_checkers_see_every_public_name():
    tree = ast.parse(inspect.getsource(splitaudit))
    exported = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)}

    assert set(splitaudit.__all__) <= exported
