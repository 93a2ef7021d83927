"""An audit as JUnit XML: a test case for each result, which fails if it fails the run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from splitaudit.render import outcome
from splitaudit.render.gate import Gate
from splitaudit.render.text import printable
from splitaudit.results import SEVERITY, CheckResult


def render_junit(gate: Gate) -> str:
    cases = [_case(gate, check) for check in gate.audit.checks]
    totals = {
        "name": "splitaudit",
        "tests": str(len(cases)),
        "failures": str(len(gate.failing)),
        "errors": "0",
        "time": str(gate.audit.run.seconds),
    }
    root = Element("testsuites", totals)
    skipped = sum(case.find("skipped") is not None for case in cases)
    SubElement(root, "testsuite", totals, skipped=str(skipped)).extend(cases)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _case(gate: Gate, check: CheckResult) -> Element:
    case = Element("testcase", classname=f"splitaudit.{outcome.place(check)}", name=check.id)
    text = outcome.alert_sentence(gate, check) if check.status in SEVERITY else check.message
    text = printable(outcome.waiver_sentence(check) if check.status == "waived" else text)
    if gate.stops(check):
        failure = SubElement(case, "failure", type=check.status, message=text)
        failure.text = f"{text}\nFix: {printable(check.fix)}"
    elif check.status in ("skipped", "waived"):
        SubElement(case, "skipped", message=text)
    else:
        SubElement(case, "system-out").text = f"{check.status}: {text}"
    return case
