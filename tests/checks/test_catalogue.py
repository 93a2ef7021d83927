"""What every check must have: a test of its own, and sound words."""

import re
from importlib import import_module

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from splitaudit.audit.findings import share_finding
from splitaudit.audit.measuring.shares import Share
from splitaudit.config.schema import Config
from splitaudit.errors import ConfigError
from tests.checks.test_remedies import pasted, snippets
from tests.checks.twins import OURS
from tests.samples import samples, some, splitters


@pytest.mark.parametrize("check", OURS, ids=lambda check: check.id)
def test_a_check_has_a_test_of_its_own(check):
    """conftest.py then fails that test unless it tells a planted fault from a clean twin."""
    family = import_module(f"tests.checks.test_{check.family.replace(' ', '_')}")
    assert hasattr(family, f"test_{check.function.__name__}")


@given(sample=samples(), data=st.data(), timed=some(True, True, False))
def test_results_are_well_worded_and_their_advice_is_new_and_fits(sample, data, timed):
    steps = some({"step": "shuffle_ties"}, {"step": "drop_consecutive_repeats"})
    config = {"preprocess": data.draw(st.lists(steps, max_size=timed))}
    config["split"] = data.draw(st.one_of(*splitters(sample, with_random=True).values()))
    config["data"] = {"event": "event"} | ({} if timed else {"time": "none"})
    try:
        found = sample.audit(**config)
    except ConfigError:  # The log is too small for the config, or lacks the times for it.
        assume(False)

    for result in found.checks:
        words = f"{result.headline} {result.message}"
        assert not re.search(r"[][{}|]|None|\bnan\b|  ", words), words
        assert not re.search(r"(?<![\d.,])1 (\w+ )?(event|user|item|target|day)s\b", words), words
        assert not re.search(r"^1 of [^(]*\([^)]*\) (are|have|were)\b", result.message), words
        assert not (result.count and "(0%)" in words), words
        assert result.message.endswith(".")
    assert all(alert.fix for alert in found.alerts)
    for fix in {result.fix for result in found.checks}:
        for snippet in snippets(fix):
            assert Config.model_validate(pasted(config, snippet)) != Config.model_validate(config)
            assert all(step not in config["preprocess"] for step in snippet.get("preprocess", []))
            assert timed or not re.search("global_time|replay|shuffle_ties", str(snippet))


@pytest.mark.parametrize(
    ("count", "total", "message"),
    [
        (0, 1, "0 of 1 test target is cold."),
        (1, 1, "1 of 1 test target (100%) is cold. Drop it."),
        (1, 10**9, "1 of 1,000,000,000 test targets (0.0000001%) is cold. Drop it."),
        (99_999, 10**5, "99,999 of 100,000 test targets (99.999%) are cold. Drop them."),
    ],
)
def test_a_share_reads_right_at_its_extremes(count, total, message):
    found = share_finding(Share(count, total), "test targets", "[is|are] cold", "Drop [it|them].")
    assert found.message == message
