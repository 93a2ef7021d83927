"""Gives the examples in docstrings a folder that holds the demo log as log.csv."""

from functools import cache

import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo import sound_log


@cache
def demo_csv():
    return sound_log().write_csv()


@pytest.fixture(autouse=True)
def example_folder(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        folder = request.getfixturevalue("tmp_path")
        request.getfixturevalue("monkeypatch").chdir(folder)
        (folder / "log.csv").write_text(demo_csv())
        doctest_namespace.update(splitaudit=splitaudit, pl=pl)


def pytest_ignore_collect(collection_path):
    """Doctest imports what it collects, and a module without examples may need an extra."""
    is_test = collection_path.name.startswith("test_")
    if collection_path.suffix == ".py" and not is_test:
        return ">>>" not in collection_path.read_text("utf-8") or None
    return None
