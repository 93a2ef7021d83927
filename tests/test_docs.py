"""Every example in the README and the docs runs, page by page, beside a generated log.csv.

A `$ ` line of a console block must exit 0 or 1, or as its comment `# exits N` says. A Python block
is run and a YAML block is loaded as a config. A block whose first line is `# NAME.py` or
`# NAME.yaml` is saved under that name, for the blocks after it to use.
"""

import re
import runpy
from pathlib import Path

import pytest

from splitaudit import load_config
from splitaudit.api.demo import sound_log
from tests.commands import ROOT, checks_restored, run, shell

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = {"README", "alerts"}
SET_UP = re.compile(r"\b(pip|venv|pytest|git clone)\b|\.ci/run")  # test_install.py runs these.


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def has_examples(page):
    return any(language in ("console", "python", "yaml") for language, _ in blocks(page))


def run_console(text):
    for line in re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.MULTILINE):
        if SET_UP.search(line):
            continue
        line = line.replace(".venv/bin/", "")
        if line.startswith("splitaudit ") and not re.search(r"[|<>&;*$]", line):
            result = run(line.removeprefix("splitaudit "))
            status, output = result.exit_code, result.output
        else:
            result = shell(line)
            status, output = result.returncode, result.stdout + result.stderr
        stated = re.search(r"# exits (\d)", line)
        allowed = [int(stated[1])] if stated else [0, 1] if "splitaudit " in line else [0]
        assert status in allowed, f"$ {line}\n{output}"


@pytest.fixture(scope="module")
def log_text():
    return sound_log().write_csv()


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=() if page.stem in QUICK else pytest.mark.slow)
        for page in filter(has_examples, PAGES)
    ],
)
def test_the_examples_run(page, log_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(log_text)
    namespace = {"__name__": "example"}
    with checks_restored():
        for language, text in blocks(page):
            named = re.match(r"# ([\w.-]+\.(?:yaml|py))\n", text)
            file = Path(named[1] if named else "example.yaml")
            if named or language == "yaml":
                file.write_text(text, "utf-8")
            if language == "console":
                run_console(text)
            elif language == "yaml":
                load_config(file)
            elif language == "python" and not named:
                exec(compile(text, page.name, "exec"), namespace)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"


def test_the_generated_pages_are_current():
    generated = runpy.run_path(str(ROOT / "docs/generate.py"))["generated"]()

    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]

    assert not stale, "Run: python docs/generate.py"
