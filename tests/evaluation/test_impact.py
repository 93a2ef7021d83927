import json
from typing import ClassVar
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.engines.local import Local
from splitaudit.errors import AuditError
from splitaudit.splitting.splitter import Splitter
from splitaudit.studies.impact.result import Impact
from splitaudit.studies.impact.run import ImpactReport
from splitaudit.studies.impact.text import impact_lines
from tests.commands import ROOT, run
from tests.evaluation.planted import planted, prepared
from tests.logs import log
from tests.pages import text_of

LOO = {"strategy": "leave_one_out"}
DATA = planted(chain=0.3, repeat=0.1, tied=True, users=300)
TINY = log(ann="tea@1 jam@2 pie@3", bob="pie@1 bun@2 jam@3")


def impact(data=DATA, split=LOO, own=None, predictions=None, **options):
    config = {"split": split, "impact": {"models": ["popularity"], "choices": [], **options}}
    return splitaudit.impact(data, config, models=own, predictions=predictions).impact


class Counting:
    fits: ClassVar = []

    def fit(self, train, seed):
        self.counts = train.counts
        self.fits.append(seed)

    def score(self, inputs):
        return np.tile(self.counts, (len(inputs), 1))


class Noisy(Counting):
    stochastic = True

    def fit(self, train, seed):
        self.counts = np.random.default_rng([seed, len(train.histories.item)]).random(train.items)


def test_the_command_writes_a_report_and_its_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.with_columns(user_id="secret" + pl.col("user_id").cast(str)).write_csv("log.csv")

    result = run("impact log.csv -c gts --models markov,Popularity --out out")
    texts = [(tmp_path / "out" / name).read_text() for name in ("impact.json", "impact.html")]
    found = Impact.model_validate(json.loads(texts[0]))

    assert result.exit_code == 0
    assert "Leave-one-out" in result.stdout
    assert {effect.choice for effect in found.effects} | {
        one.choice for one in found.skipped
    } == set(found.config["impact"]["choices"])
    assert not any("secret" in text for text in texts)


@pytest.mark.parametrize(
    ("id", "changed"),
    [
        ("target-first", {"split": {"strategy": "global_time", "target": "first"}}),
        ("leave-one-out", {"split": LOO}),
        ("core-10", {"preprocess": [{"step": "core", "users": 10, "items": 10}]}),
        ("repeats", {"preprocess": [{"step": "drop_consecutive_repeats"}]}),
        ("ties", {"preprocess": [{"step": "shuffle_ties"}]}),
    ],
)
def test_a_variant_scores_as_its_own_config_would(id, changed):
    data = DATA if id != "core-10" else planted(chain=0.3).filter(pl.col("item_id") < 199)
    options = {"models": ["markov"], "filter_seen": False, "tie_seeds": 1}
    choices = {"target-first": "target", "leave-one-out": "split", "core-10": "core"}.get(id, id)
    config = {"split": {"strategy": "global_time"}, "impact": options | {"choices": choices}}

    found = splitaudit.impact(data, config).impact
    [alone] = splitaudit.impact(
        data, config | changed, overrides={"impact.choices": []}
    ).leaderboard

    assert found.effect(id).lead.after == pytest.approx(alone.metrics["ndcg@10"].value)


def test_a_users_model_is_scored_as_ours_and_not_refitted_on_the_same_train():
    Counting.fits.clear()
    found = impact(split={"strategy": "global_time"}, own={"mine": Counting()}, choices=["target"])

    assert found.model("mine").metrics == found.model("popularity").metrics
    assert found.model("mine").coverage == found.model("popularity").coverage
    assert len(found.effects) == 2
    assert Counting.fits == [0]


def test_an_effect_must_exceed_the_noise_of_seeds():
    found = impact(planted(repeat=0.01), own={"noisy": Noisy}, choices="repeats", training_seeds=8)
    shift = found.effect("repeats").of("noisy")

    assert len(set(found.model("noisy").seeds)) == 8
    assert shift.noise == pytest.approx(np.std(found.model("noisy").seeds, ddof=1) * 2**0.5)
    assert not shift.clear


@pytest.mark.parametrize(
    ("scores", "message"),
    [(lambda shape: np.zeros(3), r"shape \(3,\)"), (lambda shape: np.full(shape, np.nan), "NaN")],
)
def test_bad_scores_are_refused(scores, message):
    class Broken(Counting):
        def score(self, inputs):
            return scores((len(inputs), len(self.counts)))

    with pytest.raises(AuditError, match=message):
        impact(own={"mine": Broken})


def test_a_sample_of_users_is_stated_and_widens_the_interval():
    whole, part = (impact(planted(), users=users) for users in ("all", 300))
    first, second = (one.leaderboard[0].metrics["ndcg@10"] for one in (whole, part))

    assert (part.protocol.users, part.protocol.population) == (300, 1500)
    assert "300 of the 1,500" in part.notes[-1]
    assert second.high - second.low > 1.5 * (first.high - first.low)


def test_shards_change_nothing():
    (one, cases), (other, again) = prepared(DATA), prepared(DATA, Local(shard_events=200))

    assert np.array_equal(one.histories.item, other.histories.item)
    assert cases.targets.equals(again.targets)


def test_slices_add_up_to_the_whole():
    found = impact()
    assert not found.protocol.filter_seen
    assert impact(planted(users=50)).protocol.filter_seen
    sums = {s.name: s.users * s.models["popularity"]["ndcg@10"].value for s in found.slices}

    for names in ("repeat new", "cold warm", "tied untied", "cold head tail", "weekday weekend"):
        total = sum(sums.get(name, 0) for name in names.split())
        assert total / 300 == pytest.approx(found.leaderboard[0].metrics["ndcg@10"].value)


def test_folds_have_a_mean_and_a_spread():
    found = impact(split={"strategy": "k_fold", "folds": 3})
    across = found.folds["popularity"]["ndcg@10"]

    assert across.values[-1] == found.leaderboard[0].metrics["ndcg@10"].value
    assert (across.mean, across.std) == pytest.approx(
        (np.mean(across.values), np.std(across.values, ddof=1))
    )


def test_logged_propensities_weigh_the_targets():
    data = TINY.with_columns(shown=pl.Series([1.0, 1, 0.5, 1, 1, 0.125]))
    lists = pl.DataFrame({"user_id": ["ann", "bob"], "item_id": ["pie", "tea"]})
    split = LOO | {"validation": "none"}
    mine = impact(data, split, predictions={"m": lists}, propensity="shown").model("m")

    assert mine.metrics["recall@10"].value == 0.5
    assert mine.debiased["recall@10"].value == 2 / (2 + 8)
    with pytest.raises(AuditError, match="above 0 and at most 1"):
        impact(data.with_columns(shown=0), split, propensity="shown")


def test_a_supplied_split_runs_the_controls():
    late = pl.int_range(pl.len()).over("user_id") == 9
    found = splitaudit.impact(train=DATA.filter(~late), test=DATA.filter(late)).impact

    assert {"order", "leakage"} <= {effect.id for effect in found.effects}
    assert "supplied" in found.skipped[0].reason


@pytest.mark.parametrize("split", [LOO, {"strategy": "global_time", "quantile": 0.5}])
def test_a_tiny_log_claims_nothing(split):
    result = splitaudit.impact(TINY, {"split": split})

    assert not any(effect.lead.clear or effect.upset for effect in result.effects)
    assert "Too few to tell" in result.html()


def told(found):
    """All that people are shown: the terminal, the page and the repr."""
    result = ImpactReport(found)
    return "\n".join(impact_lines(found)), text_of(result.html()), repr(result)


def test_targets_copied_into_train_leave_no_effect_interpreted():
    late = pl.int_range(pl.len()).over("user_id") == 9
    found = splitaudit.impact(train=DATA, test=DATA.filter(late)).impact

    assert "target-in-train" in {alert.id for alert in found.split_alerts}
    for text in told(found):
        assert "The scores mean nothing until the split is mended" in text
        assert not any(words in text for words in ("leakage lowers", "matters most", " leads "))


def test_a_waiver_gives_copied_targets_no_meaning_but_a_limit_allows_them():
    test = DATA.filter(pl.col("timestamp") > pl.col("timestamp").quantile(0.9))

    def under(setting):
        checks = dict.fromkeys(["target-in-train", "target-in-input"], setting)
        config = {"checks": checks, "impact": {"models": ["popularity"], "choices": ["cold"]}}
        return splitaudit.impact(None, config, train=DATA, test=test)

    assert "no effect is interpreted" in repr(under({"waive": "On purpose"}))
    assert not under({"error": 1}).impact.invalidating


@pytest.mark.parametrize(("target_events", "filtered"), [("view", True), ("purchase", False)])
def test_a_few_repeats_keep_seen_items_in_only_if_they_are_the_targets(target_events, filtered):
    views = planted(users=300).with_columns(event=pl.lit("view"))
    later = {"timestamp": pl.col("timestamp") + 1, "event": pl.lit("purchase")}
    data = pl.concat([views, views.sample(len(views) // 200, seed=0).with_columns(**later)])

    found = impact(data, LOO | {"target_events": [target_events]}, choices=["cold"])

    assert found.protocol.filter_seen == filtered


def test_the_leak_that_is_measured_comes_first_and_fails_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("log.csv")
    quiet = "impact log.csv --models popularity --set impact.choices=[] --quiet -c "
    leaky, sound = run(quiet + "loo"), run(quiet + "gts")

    assert (leaky.exit_code, sound.exit_code, sound.stdout) == (0, 0, "")
    assert leaky.stdout.startswith("The split fails: the model trains on the future")
    for text in told(impact()):
        assert text.index("future") < text.rindex("No variant ran")
        assert "mean nothing" not in text


def test_an_unverified_split_and_the_audits_reach_are_stated():
    checks = {"small-sample": {"unverified": 1000}, "cold-items": "off"}
    config = {"split": {"strategy": "global_time"}, "checks": checks, "impact": {"choices": []}}
    terminal, page, short = told(splitaudit.impact(DATA, config).impact)

    assert short.startswith("<ImpactReport The split is unverified:")
    assert all("small-sample" in text and "Checks turned off:" in text for text in (terminal, page))


def test_each_fold_is_made_once_for_the_audit_and_the_models():
    made = patch.object(Splitter, "_split_by", autospec=True, side_effect=Splitter._split_by)
    with made as split_by:
        impact(split={"strategy": "k_fold", "folds": 3})

    assert split_by.call_count == 3


@pytest.mark.parametrize(
    "options",
    [
        {"models": ["markov"], "choices": ["ties"]},
        {"models": ["markov", "popularity"], "choices": []},
        {"models": ["markov", "popularity"], "choices": ["order"]},
    ],
    ids=["one model", "no variant", "only a control"],
)
def test_the_order_of_models_is_not_called_stable_where_it_was_not_tried(options):
    for text in told(impact(**options))[:2]:
        assert "too few to tell whether" in text
        assert "keep their order" not in text


def test_a_variant_with_few_users_is_not_put_down_to_noise():
    found = impact(planted(chain=0.7, users=150), models=["markov", "popularity"], choices="split")
    [effect] = found.effects

    assert (effect.users < 30, effect.too_few_to_tell) == (True, True)
    for text in told(found)[:2]:
        assert "too few to tell" in text
        assert "No clear effect" not in text


def test_a_file_of_version_1_still_opens():
    """It was written by version 0.1.0, and is never to be written again."""
    stored = Impact.model_validate_json((ROOT / "tests/stored/impact.json").read_bytes())

    assert (stored.split_alerts, stored.reach, stored.effects[0].too_few_to_tell) == (
        [],
        None,
        None,
    )
    assert "popularity" in ImpactReport(stored).html()


def mine(tmp_path, text):
    (tmp_path / "lists.csv").write_bytes(text.encode())
    lists = {"mine": tmp_path / "lists.csv"}
    return impact(TINY, LOO | {"validation": "none"}, predictions=lists).model("mine")


@pytest.mark.parametrize(
    "text",
    [
        "user_id,item_id,rank\nann,pie,3\nann,tea,1\nann,bun,2\nbob,jam,1\n",
        "\ufeffUser ID;Item ID;Score\r\nann;pie;0,1\r\n\r\n ann ;bun;0,25\r\nbob;jam;-1\r\n",
        "My lists\n\nuser\titem\nann\tbun\nann\tpie\nbob\tjam\n",
        ",user,item,rank\n0,ann,bun,0\n1,ann,pie,1\n2,bob,jam,0\n3,cat,jam,0\n",
    ],
)
def test_predictions_read_alike_however_they_were_saved(tmp_path, text):
    assert mine(tmp_path, text).metrics["mrr@10"].value == (1 / 2 + 1) / 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rank\nann,pie,1\nann,pie,2\n", "row 2: the user's list has 'pie' again"),
        ("user,item,rank\nann,pie,1\nann,bun,1\n", "row 2: the user's list has the rank"),
        ("user,item,rank\nann,pie,first\n", "row 1: the rank is 'first'"),
        ("user,item,rank\nann,,1\n", "row 1: the item is missing"),
        ("user,item,rank\nann,17,1\n", "row 1: the item '17' is not in the log"),
        ("user,item,rank\n0,pie,1\n", "none of the 2 test users"),
        ("user,item,logit\nann,pie,1\n", "neither rank nor score"),
        ("user,thing,rank\nann,pie,1\n", "has the items"),
        ("user,item,rank\n", "no rows"),
    ],
)
def test_bad_predictions_are_refused(tmp_path, text, message):
    with pytest.raises(AuditError, match=message):
        mine(tmp_path, text)


def test_dropping_repeats_keeps_a_purchase_that_follows_its_cart():
    carts = planted(users=100).with_columns(event=pl.lit("cart"))
    buys = carts.with_columns(pl.col("timestamp") + 1, event=pl.lit("buy"))
    events, split = pl.concat([carts, carts, buys]), LOO | {"validation": "none"}
    found = impact(events, split, choices="repeats", models=["repeat-last"])

    assert not found.protocol.filter_seen
    assert found.effect("repeats").lead.after == 1
