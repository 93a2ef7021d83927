import subprocess
import sys

import altair as alt
import pytest

from splitaudit.render.html import page as cache
from splitaudit.render.html.specs import all_specs
from splitaudit.render.report.page import render_report
from tests.pages import charts_of, sample
from tests.render.test_history import compared, restless


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache"


def test_a_thing_is_made_once_for_each_key(folder):
    assert cache.cached("thing", ["1"], lambda: b"first") == b"first"
    assert cache.cached("thing", ["1"], lambda: b"second") == b"first"
    assert cache.cached("thing", ["2"], lambda: b"third") == b"third"
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("kept", [0, 4, 6])
def test_a_damaged_entry_is_made_again(folder, kept):
    cache.cached("thing", [], lambda: b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])

    assert cache.cached("thing", [], lambda: b"again") == b"again"
    assert cache.cached("thing", [], lambda: b"third") == b"again"


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("A file is in the way.")

    assert cache.cached("thing", [], lambda: b"made") == b"made"


def test_the_specs_that_a_run_does_not_validate_are_valid():
    history = charts_of(compared(*restless(3)).html()).values()
    own = {repr(drawn["spec"]): drawn["spec"] for drawn in history}

    assert len(own) > 1
    for spec in (all_specs() | own).values():
        alt.LayerChart.validate(spec)


def test_with_a_warm_cache_no_chart_library_is_imported():
    found = sample("three rows")
    script = (
        "import sys; from splitaudit.results import Audit;"
        "from splitaudit.render.report.page import render_report;"
        "page = render_report(Audit.model_validate_json(sys.stdin.read()));"
        "print(len(page), sorted({'altair', 'vl_convert'} & sys.modules.keys()))"
    )
    expected = f"{len(render_report(found))} []\n"
    given = found.model_dump_json()

    assert (
        subprocess.check_output([sys.executable, "-c", script], input=given, text=True) == expected
    )
