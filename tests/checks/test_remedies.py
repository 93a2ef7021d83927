"""Every config that a fix prints can be pasted, runs, and lowers the finding."""

import random
import re
from functools import cache
from statistics import median_low

import polars as pl
import pytest
import yaml

import splitaudit
from splitaudit.results import SEVERITY, badness
from tests.checks import shops
from tests.checks.twins import BY_TIME, LOO, OURS, crowd, supplied, together, traffic
from tests.dating import splits
from tests.impressions import converted, impressions, in_long_requests
from tests.logs import audit, log, study, table

ALL = BY_TIME | {"target": "all"}
BY_ROWS = {"strategy": "global_time", "quantile": 0.8, "validation": "none", "target": "all"}
LAST_TRAIN_ITEM = BY_TIME | {"validation": "last_train_item"}
TIME = pl.col("timestamp")


def snippets(text):
    quoted = re.findall(r"`((?:data|preprocess|split|checks): .+?)`", text)
    return [yaml.safe_load(snippet) for snippet in quoted]


def pasted(config, snippet):
    [(section, new)] = snippet.items()
    if section == "preprocess":
        return config | {section: [*config.get(section, []), *new]}
    old = {} if "strategy" in new else config.get(section) or {}
    return config | {section: old | new}


@cache
def shop(users=500, days=90):
    """Users come and go, and an item is in fashion for some weeks. `position` numbers the rows."""
    draw, rows = random.Random(0), []
    for user in range(users):
        day = draw.uniform(-40, days - 40)
        for _ in range(draw.randint(3, 14)):
            day += draw.choice([0.001, 0.002, draw.uniform(1, 6)])
            rows.append((user, int(5 * day + draw.expovariate(1 / 40)) + 300, day))
    return numbered(table([row for row in rows if row[2] < days - 40]))


def numbered(events):
    return events.with_columns(position=pl.int_range(pl.len()))


def dates_only():
    return shop().with_columns(TIME // 86_400 * 86_400).sort("item_id")


def in_orders():
    return dates_only().with_columns(order_id=TIME)


def doubled():
    return numbered(together(shop(), shop()[::5]))


def reloaded():
    return together(shop(), shop()[::3].with_columns(TIME + 1))


def twins_beside_their_log():
    events = splits.random_log(twins=20)
    train, test = (
        rows.drop("timestamp") for rows in splits.by_time(splits.renumbered(events)).values()
    )
    return {"raw": events, "train": train, "test_target": test}


def in_id_order():
    """Each user ends on three neighbouring ids at one moment."""
    tied = [(user, 9 * user + n, 2 + user / 999) for user in range(200) for n in range(3)]
    return together(crowd([1], users=200), table(tied))


def with_sessions():
    rows = [
        (u, n, start + n / 200) for u in range(200) for start in [9.9 + u / 999] for n in range(9)
    ]
    return table(rows, session_id=[row[0] for row in rows])


def sale():
    return traffic([120] * 80 + [9000] + [120] * 3).with_columns(
        pl.int_range(pl.len()).mod(997).alias("user_id")
    )


def funnel():
    """Each visit ends in a purchase."""
    return crowd([1, 1.1, 1.2, 11, 11.1, 11.2]).with_columns(
        event=pl.Series(["view", "cart", "purchase"] * 240)
    )


def repeats_on_dates():
    rows = numbered(together(*[crowd([1, 2, 3])] * 2))
    return {"train": rows[:-20], "test_target": rows[-20:]}


def case(name, data, on="test", /, **config):
    return pytest.param(name, data, on, config, id=f"{name} on {on}")


def strategy(name, **options):
    return {"strategy": name, **options}


LEAKS = "future-training", "item-leakage", "future-items", "time-overlap"
COPIES = "target-in-train", "target-in-input", "validation-in-test"
CASES = [
    *(case(name, shop, split=LOO) for name in (*LEAKS, "long-target-window")),
    *(case(name, shop, "validation", split=LAST_TRAIN_ITEM) for name in LEAKS),
    *(case(name, doubled, split=strategy("random")) for name in COPIES),
    case("target-in-train", repeats_on_dates),
    case(
        "empty-subset",
        lambda: crowd([1, 11]),
        "validation",
        split=BY_TIME | {"validation": "by_user"},
    ),
    case(
        "unusable-rows",
        lambda: shop().with_columns(pl.when(pl.col("position") > 99).then(TIME)),
        "raw",
    ),
    case(
        "tied-cut", lambda: together(crowd([1, 2, 3, 3]), crowd(range(-99, 0), users=60)), split=LOO
    ),
    case(
        "disliked-targets",
        lambda: shop().with_columns(rating=pl.col("position") % 4 - 1),
        split=LOO,
    ),
    case("input-after-target", shop, split=strategy("random")),
    case("cut-sessions", with_sessions, split=ALL),
    case("cut-sessions", lambda: shop().with_columns(session_id=TIME // 3600), split=LOO),
    case("divided-requests", impressions, split=strategy("random")),
    case("divided-requests", impressions, "validation", split=LAST_TRAIN_ITEM | {"target": "all"}),
    case("divided-requests", lambda: impressions(pause=7200), split=ALL),
    case("future-training", in_long_requests, split=BY_ROWS),
    case(
        "empty-subset",
        lambda: in_long_requests()[:1000].with_columns(request_id=1, user_id=1),
        split=BY_ROWS,
    ),
    case("late-labels", converted, split=ALL, data={"label_time": "converted_at"}),
    case("tied-targets", dates_only, split=LOO),
    case("tied-targets", in_orders, split=LOO),
    case("timestamp-collisions", in_orders, "prepared"),
    case("repeat-targets", reloaded, split=LOO),
    case("seen-targets", reloaded, split=LOO),
    case("next-id-targets", in_id_order, split=LOO),
    case(
        "cold-users", lambda: together(crowd([1, 11]), crowd([11], 50, first_user=500)), split=ALL
    ),
    case("shared-users", shop, split=strategy("global_time", quantile=0.97, validation="none")),
    case("shared-users", shop, split=LOO, data={"time": "none"}),
    case("no-history", shop, split=ALL),
    case("cold-items", lambda: shop(2000), split=ALL | {"test_from": "2023-12-15"}),
    case(
        "cold-items",
        lambda: shop(2000),
        split=strategy("global_time", quantile=0.97, validation="none"),
    ),
    case(
        "cold-items",
        lambda: together(crowd([1]), table([(u, 500 + u, 11) for u in range(120)])),
        split=BY_TIME,
    ),
    case("cold-items", shop, split=strategy("global_time", quantile=0.9)),
    case("cold-filter-effect", shop, split=BY_TIME | {"cold_items": "drop"}),
    case("gap-shift", shop, split=BY_TIME | {"target": "first"}),
    case("gap-shift", lambda: crowd([1, 2, 3, 4]), split=strategy("user_ratio")),
    case("protocol-mismatch", shop, split=LAST_TRAIN_ITEM | {"target": "first"}),
    case("position-shift", shop, split=BY_TIME),
    case("popularity-shift", shop, split=ALL),
    case("unusual-period", sale, split=strategy("global_time", test_period="4d", target="all")),
    case("segment-shift", funnel, split=BY_TIME, data={"event": "event"}),
    case("newest-volume", lambda: shops.spoiled(lambda rows: rows[::30], first=33), "raw"),
    case("long-target-window", shop, split=ALL),
    case("stale-model", shop, split=ALL),
    case("no-timestamps", shop, "prepared", split=LOO, data={"time": "none"}),
    case("undated-rows", twins_beside_their_log),
    case("timestamp-collisions", dates_only, "prepared"),
    case("ties-ordered-by-item", dates_only, "prepared"),
    case(
        "implausible-times", lambda: together(shop(), shop()[:3].with_columns(TIME * 0)), "prepared"
    ),
    case("duplicate-events", doubled, "prepared"),
    case("repeat-events", reloaded, "prepared"),
    case("consecutive-repeats", reloaded, "prepared"),
    case("short-histories", shop, "prepared"),
    case(
        "heavy-users",
        lambda: together(crowd([1, 2]), crowd(range(150), 1, first_user=999)),
        "prepared",
    ),
]


def audited(data, config):
    if not isinstance(data, dict):
        return audit(data, **config)
    return audit(data.get("raw"), {k: rows for k, rows in data.items() if k != "raw"}, **config)


def severity(found, name, on):
    """The status and then the value, in the median fold. A holdout that is gone has no finding."""
    results = [one for one in found.checks if (one.id, one.on) == (name, on)]
    return median_low([(SEVERITY.get(r.status, 0), badness(r)) for r in results] or [(0, 0)])


@pytest.mark.parametrize(("name", "data", "on", "config"), CASES)
def test_each_patch_that_is_offered_runs_and_lowers_the_finding(name, data, on, config, tmp_path):
    before = audited(data(), config)
    patches = snippets(before.check(name, on).fix)
    assert patches
    for patch in patches:
        mended, watched = pasted(config, patch), (name, on)
        if patch == {"split": {"encode_ids": True}}:  # It changes the files, and not the split.
            splitaudit.split(data(), mended, out=tmp_path)
            after = audit(tmp_path)
        else:
            after = audited(data(), mended)
        if "shuffle_ties" in str(patch) and name != "next-id-targets":
            watched = "ties-ordered-by-item", "prepared"  # The ties stay, and their pattern goes.
        assert severity(after, *watched) < severity(before, *watched), patch
        assert after.check("empty-subset", "test").status != "error", patch


@pytest.mark.parametrize("check", OURS, ids=lambda check: check.id)
def test_every_patch_is_offered_in_some_case(check):
    own = (case.values for case in CASES if case.values[0] == check.id)
    fixes = " ".join(audited(data(), config).check(id, on).fix for id, data, on, config in own)
    assert [r.sentence for r in check.remedies if r.patch and r.sentence not in fixes] == []


def test_what_is_done_is_not_advised():
    tied = log(ann="tea@1 jam@2 pie@11 fig@11", bob="tea@3 jam@4 pie@5")

    def fix(name, on=None, **config):
        return audit(tied, **config).check(name, on).fix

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
    ("columns", "named"),
    [
        ({}, None),
        ({"seq_no": pl.int_range(pl.len()).over("user_id")}, "seq_no"),
        ({"event_id": pl.int_range(pl.len())}, "event_id"),
        ({"step": pl.lit(1)}, None),
        ({"price": pl.int_range(pl.len())}, None),
    ],
)
def test_only_a_column_that_orders_the_ties_is_named(columns, named):
    events = crowd([1, 1, 2]).with_columns(**columns)
    fix = audit(events).check("timestamp-collisions").fix
    patches = [snippet["data"] for snippet in snippets(fix) if "data" in snippet]
    assert patches == ([{"order_by": [named]}] if named else [])
