"""An exported folder, audited, is the split of its recipe."""

import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import splitaudit
from splitaudit.engines.local import Local
from splitaudit.errors import ConfigError
from tests import samples
from tests.checks.test_agreement import NEED_TIMES
from tests.logs import audit, log, study

FORMATS = ["parquet", "csv", "recbole"]
MATCHES = "The subsets match their fingerprints in manifest.json."
NEED_THE_LOG = {"gap-shift", "position-shift", "activity-shift", "unusual-period"}
NEED_THE_LOG |= {"long-target-window", "small-sample"}
NEED_THE_IDS = {"next-id-targets"}
NEED_THE_REAL_USERS = {"cold-users", "shared-users"}
NEED_THE_ORDER = {"target-in-train", "target-in-input", "validation-in-test"}
LOO = {"split": {"strategy": "leave_one_out"}}


def subsets(audited):
    folds = [fold.stats for fold in audited.folds] or [audited.stats]
    return [
        {
            n: s.model_dump(exclude={"by_period"})
            for n, s in fold.items()
            if "_" in n or n == "train"
        }
        for fold in folds
    ]


def findings(audited, ignored):
    return [
        (c.id, c.on, c.fold, c.status, c.value, c.count, c.total)
        for c in audited.checks
        if c.on in ("validation", "test") and c.id not in ignored
    ]


def histories(studied):
    def of(subset):
        rows = subset.frame().cast({"user": pl.String, "item": pl.String})
        return dict(rows.group_by("user").agg("item").iter_rows())

    return [{n: of(subset) for n, subset in split.subsets.items()} for split in studied.splits()]


def assert_comes_back(table, config, format, *, encode_ids=False, shard_events=100):
    engine = Local(threads=1, shard_events=shard_events)
    with tempfile.TemporaryDirectory() as folder:
        splitaudit.split(table, config, out=folder, format=format, encode_ids=encode_ids)
        recipe, back = audit(table, **config), audit(folder, engine=engine)
        ignored = NEED_THE_LOG | (NEED_THE_IDS if encode_ids else set())
        ignored |= NEED_THE_ORDER if config.get("data", {}).get("order_by") else set()
        sessionized = any(entry.step == "sessionize" for entry in recipe.ledger)
        ignored |= NEED_THE_REAL_USERS if encode_ids and sessionized else set()
        # Nine in ten events may share a time in the subsets and not in the log, or the reverse.
        same_times = back.check("no-timestamps").value == recipe.check("no-timestamps").value
        ignored |= set() if same_times else {*NEED_TIMES, "late-validation"}
        assert back.notes[0] == MATCHES
        assert subsets(back) == subsets(recipe)
        assert findings(back, ignored) == findings(recipe, ignored)
        assert back.ledger == recipe.ledger
        assert back.split.description == recipe.split.description
        if not encode_ids:
            assert histories(study(folder)) == histories(study(table, **config))


@st.composite
def recipes(draw):
    sample = draw(samples.samples(sizes=(60, 90, 30), baskets=samples.WITH_AND_WITHOUT))
    steps = samples.steps(sample)
    step = st.just({"step": "shuffle_ties"}) | steps["sessionize"] | steps["core"] | steps["filter"]
    config = {
        "data": sample.data | draw(samples.options({}, order_by=st.just(["rating"]))),
        "preprocess": draw(st.lists(step, max_size=2)),
        "split": draw(st.one_of(*samples.splitters(sample, with_random=True).values())),
    }
    if config["split"]["strategy"] == "leave_one_out" and draw(st.booleans()):
        config["data"] |= {"time": "none"}
    return sample.table(), config


def any_recipe_comes_back(recipe, format, encode_ids):
    try:
        splits = list(study(recipe[0], **recipe[1]).splits())
    except ConfigError:
        reject()
    if not any(subset.size.events for split in splits for subset in split.subsets.values()):
        reject()
    assert_comes_back(*recipe, format, encode_ids=encode_ids)


@pytest.mark.slow
@settings(max_examples=12)
@given(recipes(), st.sampled_from(FORMATS), st.booleans())
def test_any_recipe_comes_back(recipe, format, encode_ids):
    any_recipe_comes_back(recipe, format, encode_ids)


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
@given(recipe=recipes(), encode_ids=st.booleans())
def test_many_recipes_come_back(recipe, format, encode_ids):
    any_recipe_comes_back(recipe, format, encode_ids)


@pytest.mark.parametrize("format", FORMATS)
def test_without_times_a_repeat_is_no_leak(format):
    table = log(ann="tea@1 jam@2 tea@3 tea@4", bob="jam@1 pie@2 jam@3").drop("timestamp")

    assert_comes_back(table, LOO, format)


def test_targets_between_input_events_of_equal_time_keep_their_places():
    table = log(ann="a@1 b@5 c@5 d@5 e@5", bob="a@1 b@2 c@2")
    table = table.with_columns(event=pl.Series(["view", "buy"] * 4).reverse().shift(1))
    split = {"strategy": "global_time", "test_from": "2023-11-19", "validation": "none"}
    split |= {"target": "successive", "target_events": ["buy"]}

    assert_comes_back(table, {"split": split}, "csv")


@pytest.mark.parametrize("format", FORMATS)
def test_day_first_dates_in_a_zone_come_back_although_no_subset_shows_the_order(format):
    days = ["01/02/2024 00:30", "02/02/2024 23:30", "03/02/2024 08:00", "25/02/2024 10:00"]
    rows = [f"007;{item};{day};4,5" for item, day in zip("abcd", days, strict=True)]
    Path("log.csv").write_text("\n".join(["who;what;when;rating", *rows]))
    data = {"user": "who", "item": "what", "time": "when", "time_zone": "Asia/Tokyo"}

    assert_comes_back("log.csv", {"data": data, **LOO}, format)


def test_parts_that_spell_times_differently_get_one_spelling():
    Path("a.csv").write_text("user,item,time\n1,a,1700000000\n1,b,1700000100\n")
    Path("b.csv").write_text("user,item,time\n1,c,2024-03-01\n1,d,2024-03-02\n")

    assert_comes_back(["a.csv", "b.csv"], LOO, "csv")


def test_a_folder_of_one_fold_is_read_by_the_manifest_above_it():
    table = log(ann="a@1 b@2 c@3 d@4", bob="a@1 b@2 e@3 f@5").rename({"user_id": "who"})
    config = {"data": {"user": "who"}, "split": {"strategy": "k_fold", "folds": 2}}
    splitaudit.split(table, config, out="out")

    assert subsets(audit("out/2")) == subsets(audit(table, **config))[1:]


def test_the_recipe_itself_can_be_the_config_of_the_audit():
    table = log(ann="a@1 b@2 c@3", bob="a@4 b@5 e@6")
    config = LOO | {"preprocess": [{"step": "shuffle_ties"}], "checks": {"future-training": "off"}}
    splitaudit.split(table, config, out="out", encode_ids=True)

    assert audit("out", **config).check("future-training").status == "skipped"
    assert audit("out").check("future-training").status == "error"
    with pytest.raises(ConfigError, match="already split"):
        audit("out", split={"strategy": "global_time"})


REAL = {
    "ml-latest-small": {},
    "movietweetings-10K": {},
    "diginetica": {"user": "session_id", "time": "eventdate", "order_by": ["timeframe"]},
    "yoochoose": {"user": 1, "item": 3, "time": 2},
    "amazon-2018-jsonl": {},
    "netflix-prize": {},
    "hm": {},
    "otto": {},
}


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", REAL)
def test_real_logs_come_back(data, name, format):
    config = {"data": REAL[name], "split": {"strategy": "global_time"}}

    assert_comes_back(data / "logs" / name, config, format, shard_events=100_000)
