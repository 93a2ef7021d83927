"""A working folder with a small log, for the tests of the interfaces."""

import json
from functools import cache
from pathlib import Path

import pytest

from splitaudit.api.demo import sound_log


@cache
def shop(users=400, seed=0):
    return sound_log(users, seed)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop().write_csv("log.csv")
    return tmp_path


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def alerts(folder="splitaudit-report"):
    return json.loads(Path(folder, "alerts.json").read_text("utf-8"))


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
