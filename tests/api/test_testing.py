import traceback

import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo import sound_log
from splitaudit.testing import assert_sound


@pytest.fixture(scope="module")
def split():
    log = sound_log()
    past = pl.col("timestamp") < pl.col("timestamp").quantile(0.9)
    return {"train": log.filter(past), "test": log.filter(~past)}


def test_a_sound_split_passes_and_nothing_is_written(split, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(empty := tmp_path_factory.mktemp("empty"))
    assert assert_sound(**split).gate().passed
    assert not list(empty.iterdir())


def test_a_leak_raises_at_the_caller_with_its_fix(split):
    leaky = split | {"train": pl.concat(split.values())}
    result = splitaudit.report(**leaky)
    with pytest.raises(AssertionError) as raised:
        assert_sound(**leaky)

    lead = result.audit.problems[0].lead
    assert f"{lead.id}: " in str(raised.value)
    assert f"Fix: {lead.fix}" in str(raised.value)
    assert "\x1b" not in str(raised.value)
    _, *inner = (frame for frame, _ in traceback.walk_tb(raised.tb))
    assert all(frame.f_locals["__tracebackhide__"] for frame in inner)
    assert assert_sound(**leaky, baseline=result).verdict == "error"


def test_an_unverified_split_fails(split):
    with pytest.raises(AssertionError, match="unverified no-timestamps"):
        assert_sound(**split, overrides={"data.time": "none"})


def test_warnings_fail_on_request(split):
    doubled = split | {"train": pl.concat([split["train"]] * 2)}
    config = {"checks": {"duplicate-events": {"warning": 0, "error": 1}}}
    assert assert_sound(None, config, **doubled).verdict == "warning"
    with pytest.raises(AssertionError, match="warning duplicate-events"):
        assert_sound(None, config, **doubled, fail_on="warning")
