"""What every check must have: a test of its own, sound words and a fix that can be followed."""

import re
from importlib import import_module

import pytest
import yaml
from hypothesis import assume, given
from hypothesis import strategies as st

from splitaudit.audit.findings import share_finding
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.registry import all_checks
from splitaudit.config.schema import Config
from splitaudit.errors import ConfigError
from tests.checks.twins import BY_TIME, LOO, crowd, supplied
from tests.logs import audit, log, study
from tests.samples import samples, some, splitters

OURS = [c for c in all_checks().values() if c.function.__module__.startswith("splitaudit.")]
TIED = log(ann="tea@1 jam@2 pie@11 fig@11", bob="tea@3 jam@4 pie@5")


def snippets(text):
    quoted = re.findall(r"`((?:data|preprocess|split|checks): .+?)`", text)
    return [yaml.safe_load(snippet) for snippet in quoted]


def pasted(config, snippet):
    [(section, new)] = snippet.items()
    if section == "preprocess":
        return config | {section: [*config.get(section, []), *new]}
    old = {} if "strategy" in new else config.get(section) or {}
    return config | {section: old | new}


@pytest.mark.parametrize("check", OURS, ids=lambda check: check.id)
def test_a_check_has_its_twins_and_config_that_loads(check):
    family = import_module(f"tests.checks.test_{check.family.replace(' ', '_')}")
    assert "twins" in getattr(family, f"test_{check.function.__name__}").__code__.co_names
    for snippet in snippets(check.fix):
        Config.model_validate(pasted({"split": {"strategy": "global_time"}}, snippet))


@given(sample=samples(), data=st.data(), timed=some(True, True, False))
def test_results_are_well_worded_and_their_advice_is_new_and_fits(sample, data, timed):
    steps = some({"step": "shuffle_ties"}, {"step": "drop_consecutive_repeats"})
    config = {"preprocess": data.draw(st.lists(steps, max_size=timed))}
    config["split"] = data.draw(st.one_of(*splitters(sample, by_lot=True).values()))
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


def test_what_is_done_is_not_advised():
    def fix(name, on=None, **config):
        return audit(TIED, **config).check(name, on).fix

    assert "shuffle_ties" in fix("tied-targets", split=LOO)
    assert "shuffle" not in fix("tied-targets", split=LOO, preprocess=[{"step": "shuffle_ties"}])
    assert fix("future-training", split=LOO).endswith("global_time, quantile: 0.9}`.")
    by_user = BY_TIME | {"validation": "last_train_item"}
    assert snippets(fix("future-training", "validation", split=by_user)) == [
        {"split": {"validation": "by_time"}}
    ]
    assert "test_window" not in fix("cold-items", split=BY_TIME | {"test_window": "30d"})
    assert "quantile" not in fix("small-sample", split=BY_TIME)
    assert "test_share" in fix("small-sample", split={"strategy": "random"})


def test_a_supplied_split_is_advised_only_what_it_takes_or_to_be_made_again():
    files = {"train": crowd([1, 5, 5]), "test_target": crowd([2, 2], first_user=100)}
    found = supplied(**files)
    for fix in {result.fix for result in found.checks}:
        for snippet in snippets(fix.partition("needs a new split")[0]):
            if "data" not in snippet:  # Its column is an example.
                study(None, files, **pasted({"split": {"strategy": "supplied"}}, snippet))
    assert re.match("This needs a new split.*global_time", found.check("future-training").fix)
    assert re.search("successive", found.check("no-history").fix.partition("new split")[0])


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
