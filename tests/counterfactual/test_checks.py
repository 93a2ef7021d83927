"""Wrong propensities and missing overlap never pass, and sound logs raise no false alarm."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import splitaudit
from benchmarks.bandits import Bandit, table
from splitaudit.studies.counterfactual.text import counterfactual_lines, facts_to_tell, opening

WORLD = Bandit.greedy(items=8)
LOG = WORLD.log(12_000)
P, ITEM, ROW = pl.col("propensity"), pl.col("item_id"), pl.int_range(pl.len())
ALL = {"whole": table(WORLD.new), "column": "new", "uniform": "uniform"}


def faults(log, policies=ALL, **overrides):
    found = splitaudit.counterfactual(log, policies=policies, overrides=overrides).audit
    assert all(alert.fix and alert.headline for alert in found.alerts)
    return {alert.name: alert for alert in found.deciding if alert.status != "warning"}


def test_a_sound_log_passes():
    assert faults(LOG) == {}


@pytest.mark.parametrize("seed", range(3))
def test_heavy_but_honest_weights_are_no_error(seed):
    world = Bandit.softmax(sharpness=4, seed=seed)

    found = faults(world.log(5000), ALL | {"whole": table(world.new)})

    assert {alert.status for alert in found.values()} == {"unverified"}
    assert "shown-too-rarely" not in found
    assert {"effective-rows[whole]", "heavy-weights[whole]"} <= found.keys()


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        (P * 100, "percentages"),
        (1 / P, "1 over the propensity"),
        (P.log(), "logarithms"),
        (P.round(1), "rounded"),
        (pl.when(ROW != 7).then(P).otherwise(1e-300), "1 of 12,000 rows"),
        (pl.when(ROW != 7).then(P), "1 of 12,000 rows"),
    ],
)
def test_what_is_no_propensity_is_named(wrong, says):
    alert = faults(LOG.with_columns(propensity=wrong), "new")["invalid-propensities"]
    assert alert.status == "error"
    assert says in alert.message


@pytest.mark.parametrize(
    ("wrong", "policy", "check"),
    [
        (P.sqrt(), "new", "mean-weight[new]"),
        (P.sqrt(), "propensity", "shown-too-rarely"),  # Every weight is 1.
        (P * 1.15, "new", "shown-too-rarely"),  # Too little for this policy's noisy weights.
        (P / 2, "new", "mean-weight[new]"),
        (P.shuffle(0), "propensity", "shown-too-often"),
        (pl.lit(1 / 8), "uniform", "shown-too-often"),  # Every weight is 1.
        (pl.len().over(ITEM) / pl.len(), "uniform", "repeated-too-often"),  # They average 1.
        (pl.when(ROW < 1500).then(P / 1.6).otherwise(P), "propensity", "shown-too-often"),
    ],
)
def test_wrong_propensities_never_pass(wrong, policy, check):
    assert check in faults(LOG.with_columns(propensity=wrong), policy)


def test_a_context_exposes_overall_shares_without_users():
    log = LOG.drop("user_id").with_columns(propensity=pl.len().over(ITEM) / pl.len())
    alert = faults(log, "uniform", **{"counterfactual.contexts": "kind"})["shown-too-often"]
    assert alert.message.startswith("In the kind of")


@pytest.mark.parametrize("decimals", [4, 12])
def test_overall_shares_are_known_by_their_exact_fit(decimals):
    shares = (pl.len().over(ITEM) / pl.len()).round(decimals)
    log = LOG.drop("user_id").with_columns(propensity=shares)
    assert faults(log, "uniform").keys() == {"counted-propensities"}


@pytest.mark.parametrize("turns", [[0, 0, 0, 0, 1], [0, 1, 2, 3, 4, 5]])
def test_an_exact_design_is_not_taken_for_counted(turns):
    log = LOG.drop("user_id").with_columns(item_id=np.resize(turns, len(LOG)))
    assert faults(log.with_columns(propensity=pl.len().over(ITEM) / pl.len()), "uniform") == {}


@pytest.mark.parametrize("honest", ["new", "propensity"])
def test_a_policy_that_saw_the_clicks_does_not_pass(honest):
    peeking = pl.col(honest) * (1 + 0.05 * (pl.col("click") - pl.col("click").mean()))
    assert faults(LOG.with_columns(new=peeking), "new").keys() == {"reward-in-policy[new]"}


def test_a_lean_on_the_clicks_is_told_and_fails_where_the_contexts_are_all_given():
    noise = np.random.default_rng(0).uniform(0.5, 1.5, len(LOG))
    log = LOG.with_columns(noisy=(pl.col("new") + 1 / 8) / 2 * noise)
    log = log.with_columns(
        leaning=pl.col("noisy") * (1 + 0.25 * (pl.col("click") - pl.mean("click")))
    )
    policies = {name: name for name in ("new", "noisy", "leaning", "propensity")}
    given = {"counterfactual.contexts": ["kind"]}

    record = splitaudit.counterfactual(log, policies=policies, overrides=given).audit
    strict = faults(log, policies, **given, **{"counterfactual.checks.leaning-policy.error": 0})

    [told] = facts_to_tell(record)
    assert (told.status, told.message.count(" owes ")) == ("info", 1)
    assert told.message.startswith("leaning owes")
    assert opening(record)[1].endswith("leaning saw these rewards.")
    assert told.message in counterfactual_lines(record)
    assert strict.keys() == {"leaning-policy[leaning]"}


@pytest.mark.parametrize(
    ("whole", "absent"), [("user_id", []), ("request_id", []), ("request_id", ["user_id"])]
)
def test_a_log_of_only_those_who_clicked_does_not_pass(whole, absent):
    request = pl.col("user_id") * 1000 + ROW.over("user_id") // 3
    log = LOG.with_columns(request_id=request, timestamp=pl.col("timestamp").min().over(request))
    log = log.drop(absent)

    assert "rewarded-only" not in faults(log, "new")
    assert (
        faults(log.filter(pl.col("click").max().over(whole) > 0), "new")["rewarded-only"].value == 0
    )


def test_a_file_sorted_by_its_clicks_shows_no_foreknowledge():
    assert faults(LOG.sort("click")) == {}


@pytest.mark.parametrize("factor", [0.5, 3])
def test_a_fault_in_items_that_the_policy_avoids_is_found(factor):
    avoided = int(np.argmin(WORLD.old.sum(0) + WORLD.new.sum(0)))
    log = LOG.with_columns(propensity=pl.when(avoided == ITEM).then(P * factor).otherwise(P))
    policy = pl.DataFrame({"item_id": [WORLD.old[0].argmax()], "probability": 1.0})
    assert faults(log, {"one": policy}).keys() & {"shown-too-often", "shown-too-rarely"}


def test_items_that_are_not_always_on_offer_are_no_fault():
    old, new = (np.eye(4).repeat(2, axis=1) * np.tile(two, 4) for two in ([0.7, 0.3], [0.2, 0.8]))
    log = replace(WORLD, old=old, new=new).log(12_000)

    assert faults(log, {"column": "new", "whole": table(new)}) == {}
    assert "unseen-mass[whole]" in faults(log, {"whole": table(WORLD.new)})
    assert faults(log, "uniform")["mean-weight[uniform]"].status == "error"


def test_one_draw_kept_for_each_user_is_no_fault():
    arm = pl.Series(np.random.default_rng(0).integers(2, size=len(LOG))).gather(LOG["user_id"])
    log = LOG.with_columns(item_id=arm, propensity=0.5, new=arm.cast(pl.Float64))
    assert faults(log, "new") == {}


def test_a_log_that_never_explored_fails():
    world = Bandit.greedy(items=8, explore=0)
    found = faults(world.log(3000), {"column": "new", "whole": table(world.new)})
    assert found["mean-weight[column]"].status == "error"
    assert min(found[f"unseen-mass[{name}]"].value for name in ("column", "whole")) > 0.9


def test_mass_on_an_unknown_item_is_measured():
    policy = table(np.column_stack([WORLD.new * 0.95, [0.05] * 4]))
    assert faults(LOG, {"new": policy})["unseen-mass[new]"].value == pytest.approx(0.05)


def test_a_policy_for_each_user_has_no_unseen_mass_by_chance():
    users = LOG.select("user_id", "kind").unique()
    assert faults(LOG, {"new": users.join(table(WORLD.new), on="kind").drop("kind")}) == {}


def test_without_clicks_nothing_is_known():
    result = splitaudit.counterfactual(LOG.with_columns(click=0), policies=ALL)

    assert result.check("few-rewards").status == "unverified"
    assert (result.audit.policies["whole"].dr.high, result.audit.comparisons) == (None, {})
    assert "every row has the reward 0" in result.html()


def test_missing_rewards_are_unverified_until_waived():
    log = LOG.with_columns(click=pl.when(ROW % 50 > 0).then("click"))
    assert faults(log, "new")["missing-rewards"].count == 240
    waiver = {"counterfactual.checks.missing-rewards.waive": "Lost at random"}
    assert "missing-rewards" not in faults(log, "new", **waiver)
