import json
from datetime import datetime
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from splitaudit import load_config, report
from splitaudit.config.document import parse
from splitaudit.config.loading import presets
from splitaudit.config.schema import STRATEGIES
from splitaudit.errors import ConfigError
from splitaudit.options import UNITS, Options
from tests.impressions import impressions
from tests.workspace import shop, write


def load(text, *overrides):
    return load_config(write("c.yaml", text), overrides)


def test_every_strategy_has_a_preset():
    strategies = {split.strategy for name in presets() if (split := load_config(name).split)}

    assert strategies >= set(STRATEGIES) - {"supplied"}


@pytest.mark.parametrize(
    "name",
    [
        "gts",
        "ctr",
        "loo",
        "user_ratio",
        "user_holdout",
        "item_holdout",
        "random",
        "k_fold",
        "time_slices",
        "replay",
    ],
)
def test_a_preset_runs_and_its_resolved_config_repeats_the_run(name):
    log = impressions() if name == "ctr" else shop()
    first = report(log, name).audit

    again = report(log, json.loads(json.dumps(first.config))).audit

    assert first.stats["test_target"].events > 0
    assert (again.checks, again.stats, again.config) == (first.checks, first.stats, first.config)
    assert (first.verdict == "error") == (name not in ("gts", "ctr", "time_slices", "replay"))


def test_a_file_comes_before_the_preset_of_its_name_and_may_extend_it():
    assert load_config("gts.yaml") == load_config("gts")
    write("gts.yaml", "extends: gts.yaml\nseed: 7")

    assert load_config("gts.yaml") == load_config("gts", ["seed=7"])


def test_extends_is_relative_to_the_file_and_merges_mappings_but_not_lists():
    write("team/base.yaml", "extends: gts\nchecks: {cold-items: {warning: 0.2}}")
    write(
        "team/mine.yaml",
        "extends: base.yaml\npreprocess: [{step: shuffle_ties}]\n"
        "checks: {cold-items: {error: 0.5}}",
    )

    config = load_config("team/mine.yaml")

    assert [step.step for step in config.preprocess] == ["shuffle_ties"]
    assert config.checks["cold-items"].limits({}) == {"warning": 0.2, "error": 0.5}
    assert config.split.quantile == 0.9


def test_a_section_that_is_left_out_equals_an_empty_one():
    for name, section in load_config():
        if isinstance(section, Options):
            assert section == type(section).model_validate({}), name
            assert section == type(section).model_validate(section.model_dump()), name


def test_a_split_without_a_strategy_suits_the_data():
    config = {"split": {"target": "first"}}
    past, future = shop().head(4000), shop().slice(4000)

    assert report(shop(), config).audit.split.strategy == "global_time"
    assert report(None, config, train=past, test=future).audit.split.strategy == "supplied"


@pytest.mark.parametrize("base", ["gts", "loo", "user_ratio", "k_fold", "time_slices", "replay"])
@pytest.mark.parametrize(
    "strategy", ["global_time", "leave_one_out", "random", "k_fold", "supplied"]
)
def test_another_strategy_keeps_only_the_keys_that_it_takes(base, strategy):
    by_set = load_config(base, ["split.encode_ids=true", f"split.strategy={strategy}"])
    by_file = load_config({"extends": base, "split": {"strategy": strategy, "encode_ids": True}})

    assert by_set == by_file
    assert (by_set.split.strategy, by_set.split.encode_ids) == (strategy, True)


def test_a_key_given_beside_the_strategy_is_never_dropped():
    with pytest.raises(ConfigError, match="belongs to global_time"):
        load_config("gts", ["split.quantile=0.8", "split.strategy=random"])


def test_one_way_to_cut_replaces_another():
    dated = load_config("gts", ["split.test_from=2024-03-01"]).split
    replay = load("extends: replay\nsplit: {dates: [2024-03-01]}").split
    write("users.yaml", "split: {validation: by_user, validation_users: 9}")

    assert (dated.quantile, dated.test_from) == (None, datetime.fromisoformat("2024-03-01"))
    assert (replay.folds, len(replay.dates)) == (None, 1)
    assert load_config("users.yaml", ["split.validation=none"]).split.validation_users is None


def test_set_reaches_into_lists_and_adds_to_them():
    config = load_config("gts", ["preprocess.0.users=3", "preprocess[1]={step: shuffle_ties}"])

    assert (config.preprocess[0].users, config.preprocess[0].items) == (3, 5)
    assert config.preprocess[1].step == "shuffle_ties"
    assert load_config(config, {"preprocess.0.items": 2}).preprocess[0].items == 2
    assert load_config("gts", ["preprocess=[]", "split=none"]) == load_config()


def test_ids_and_words_keep_their_meaning():
    config = load("preprocess: [{step: filter, column: on, in: [007, no, off, 12:30, 0x1F, 7]}]")

    assert config.preprocess[0].column == "on"
    assert config.preprocess[0].among == ["007", "no", "off", "12:30", "0x1F", 7]
    assert load("checks: {cold-items: off}\nreport: {show_ids: no}").checks["cold-items"].off


def test_text_in_set_needs_no_second_quotes():
    config = load_config(
        None, ["data.time_format=%d/%m %H:%M", "checks.cold-items.waive=see #12: x"]
    )

    assert config.data.time_format == "%d/%m %H:%M"
    assert config.checks["cold-items"].waive == "see #12: x"


def test_anchors_and_merge_keys_work():
    config = load("checks:\n  cold-items: &a {warning: 0.3}\n  cold-users: {<<: *a, error: 0.6}")

    assert config.checks["cold-users"].limits({}) == {"warning": 0.3, "error": 0.6}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(encoding):
    text = presets()["gts"].read_text().replace("\n", "\r\n")

    assert load(text.encode(encoding)) == load_config("gts")


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
FAULTS = {
    "seed: 1\nsplit:\n  quantil: 0.9": ["c.yaml, line 3", "'quantil'", "Did you mean 'quantile'"],
    "split:\n  quantile: 90": ["line 2", "split.quantile is 90", "0.1 for 10%"],
    "split: {quantile: '0,9'}": ['"0,9"', "decimal point"],
    "split: {strategy: global-time}": ["split.strategy", "Did you mean 'global_time'"],
    "split: {target: lats}": ['"lats"', "Did you mean 'last'"],
    "split: {strategy: time_slices}": ["needs the key window"],
    "split: {strategy: replay, test_perod: 7d}": ["Did you mean 'test_period'"],
    "split: {quantile: 0.9, test_period: 7d}": ["only one of"],
    "split: {strategy: k_fold, folds: 101}": ["split.folds is 101", "100"],
    "sampling: {positive: {colum: rating}}": ["sampling.positive", "Did you mean 'column'"],
    "checks: {cold-items: {warn: 0.1}}": ["checks.cold-items", "Did you mean 'warning'"],
    "quantile: 0.9": ["belongs under preprocess or split"],
    "preprocess:\n- step: core\n  user: 5": ["line 3", "Did you mean 'users'"],
    "preprocess: [{users: 5}]": ["needs the key step"],
    "preprocess: {step: core}": ["list of steps"],
    "data: {user: [a]}": ["data.user", "whole number, or text"],
    "checks:\n  cold-item: off": ["line 2", "Did you mean 'cold-items'"],
    "checks: {cold-items: {waive: ''}}": ["checks.cold-items", "needs a reason"],
    "checks: {cold-items: {until: 2030-01-01}}": ["needs a reason"],
    "checks: {cold-items: {waive: x, until: 30/06/2030}}": ["30/06/2030", "year first"],
    "seed: 1\nseed: 2": ["line 2", "twice", "line 1"],
    "split:\n\tquantile: 0.9": ["line 2", "spaces"],
    "seed: 1\ndata:\xa0{user: a}": ["line 2", r"data:\xa0"],
    "# split: {}\n": ["c.yaml is empty"],
    "- seed": ["sections"],
    "seed: !!python/object/apply:os.getpid []": ["tags"],
    "extends: c.yaml": ["circle", "c.yaml > c.yaml"],
    "extends: gtss": ["Did you mean 'gts'"],
    "extends: [gts]": ["one preset or file"],
    "a: &a [*a]": ["20 levels"],
    "a: " + "[" * 100_000: ["20 levels"],
    BOMB: ["100,000 values"],
    "#" * 1_100_000: ["1 MB"],
    b"# caf\xe9 au lait": ["UTF-8"],
}


@pytest.mark.parametrize("text", FAULTS, ids=lambda text: repr(text[:40]))
def test_a_fault_gets_its_place_value_and_remedy(text):
    with pytest.raises(ConfigError) as error:
        load(text)

    assert [word for word in FAULTS[text] if word not in str(error.value)] == []


def test_a_fault_in_an_extended_file_is_placed_there():
    write("base.yaml", "\n\nseed: many")

    with pytest.raises(ConfigError, match=r"base\.yaml, line 3: seed is \"many\""):
        load("extends: base.yaml")


def test_an_alerts_json_serves_however_large_its_figures_are():
    run = {"schema_version": 1, "stats": [1000] * 300_000, "config": {"seed": 7}}

    assert load_config(write("alerts.json", json.dumps(run))).seed == 7
    assert load_config(write("plain.json", json.dumps(run["config"]))).seed == 7


def test_a_chain_of_files_has_a_limit():
    for number in range(25):
        write(f"{number}.yaml", f"extends: {number + 1}.yaml")

    with pytest.raises(ConfigError, match="more than 20 deep"):
        load_config("0.yaml")


@pytest.mark.parametrize(
    "name", ["x" * 5000, "a\0b", ".", "", "~nobody-here/c", "log.csv/x", ["gts"]]
)
def test_odd_names_are_refused(name):
    with pytest.raises(ConfigError):
        load_config(name)
    assert Path("log.csv").exists()


WORDS = st.sampled_from(
    [
        *("split", "strategy", "quantile", "test_from", "test_period", "validation", "dates"),
        *("folds", "preprocess", "0", "1", "-1", "step", "core", "filter", "in", "column", "users"),
        *("checks", "cold-items", "warning", "waive", "until", "off", "data", "user", "missing"),
        *("time_zone", "encoding", "seed", "extends", "replay", "k_fold", "none", "null", "true"),
        *("0.5", "7d", "1e999", "2024-03-01"),
    ]
)
TREES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(WORDS, parts, max_size=3),
    max_leaves=8,
)
SETTINGS = st.builds(
    lambda keys, value: f"{'.'.join(keys)}={value}",
    st.lists(WORDS, min_size=1, max_size=4),
    WORDS | st.text() | TREES.map(json.dumps),
)


def refused_or_stable(config, overrides=()):
    try:
        loaded = load_config(config, overrides)
    except ConfigError as error:
        return str(error).endswith((".", "?"))
    return load_config(loaded.model_dump(mode="json")) == loaded


@given(st.lists(SETTINGS | st.text(), max_size=3))
def test_any_override_is_taken_or_refused(overrides):
    assert refused_or_stable("gts", overrides)


@given(st.sampled_from(["split", "checks", "preprocess", "data", "seed"]), TREES)
def test_any_section_is_taken_or_refused(key, tree):
    assert refused_or_stable({"extends": "replay", key: tree})


@given(TREES)
def test_json_is_read_as_json(tree):
    text = json.dumps(tree, ensure_ascii=True).replace("NaN", "0").replace("Infinity", "0")
    if "\\ud" not in text and len(max(text.split(), key=len)) < 40:
        assert parse(text.encode(), "c").plain() == json.loads(text)


@given(st.binary(max_size=40) | TREES.map(lambda tree: yaml.safe_dump(tree).encode()))
def test_any_file_is_taken_or_refused(text):
    assert refused_or_stable(write("c.yaml", text))


@given(
    st.lists(st.tuples(st.integers(1, 999), st.sampled_from(list(UNITS))), min_size=1, max_size=4)
)
def test_a_duration_is_the_sum_of_its_terms(terms):
    text = " ".join(f"{amount}{unit}" for amount, unit in terms)

    gap = load_config("gts", [f"split.gap={text}"]).split.gap

    assert gap == sum(amount * UNITS[unit] for amount, unit in terms)


@given(st.text("0123456789.-e wdhmsM,", max_size=30))
def test_any_duration_is_taken_or_refused(text):
    assert refused_or_stable("gts", [f"split.gap={text}"])
