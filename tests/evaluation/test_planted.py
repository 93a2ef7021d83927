"""Each planted effect is found with its sign, and none on a log without it."""

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.studies.impact.options import ImpactOptions
from splitaudit.studies.impact.trials import Trial, period_trials
from tests.evaluation.planted import planted
from tests.logs import DAY, START, study

LOO = {"strategy": "leave_one_out"}
LATE = START + 80 * DAY


def impact(data, *choices, **options):
    return splitaudit.impact(data, {"split": LOO, "impact": {"choices": choices, **options}}).impact


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choice", "model", "effect", "control"),
    [
        ("ties", "markov", {"chain": 0.7, "tied": True}, {"tied": True, "tastes": 4}),
        ("repeats", "repeat-last", {"repeat": 0.4}, {"repeat": 0.002}),
        ("leakage", "recent-popularity", {"surge": 0.8}, {}),
        ("order", "markov", {"chain": 0.7}, {"tastes": 4}),
    ],
)
def test_a_planted_effect_is_found_and_none_without_it(choice, model, effect, control):
    options = {"filter_seen": False, "tie_seeds": 3}
    [found] = impact(planted(**effect), choice, **options).effects
    [clean] = impact(planted(**control), choice, **options).effects

    assert found.of(model).clear
    assert found.of(model).change.high < 0
    assert not [shift for shift in clean.shifts if shift.clear]


def test_cold_targets_are_misses_and_dropping_them_lifts_the_scores():
    data = planted(surge=0.5).filter((pl.col("item_id") < 195) | (pl.col("timestamp") > LATE))
    config = {"split": {"strategy": "global_time", "quantile": 0.8}, "impact": {"choices": "cold"}}
    found = splitaudit.impact(data, config).impact
    [cold] = [part for part in found.slices if part.name == "cold"]

    assert {own["auc"].value for own in cold.models.values()} == {0}
    assert found.effect("cold").of("popularity").clear
    assert found.effect("cold").of("popularity").change.low > 0


def test_the_leakage_control_holds_targets_and_train_size_equal():
    [split] = study(planted(tied=True, users=300), split=LOO).splits()
    pairs = list(period_trials(Trial.of(split, ImpactOptions(), 0), 4, 0))

    assert len(pairs) == 4
    for leaky, clean in pairs:
        tested = leaky.test.histories.user_key[leaky.test.user]
        own = np.repeat(np.isin(leaky.events.user_key, tested), leaky.events.lengths)
        assert (leaky.events.time[own] <= clean.events.time.max()).all()
        assert leaky.test is clean.test
        assert len(leaky.events.item) == len(clean.events.item)
        assert clean.events.time.max() < clean.test.column("time").min() < leaky.events.time.max()


@pytest.mark.slow
def test_logs_in_which_nothing_matters_seldom_report_an_effect():
    studies = [impact(planted(tied=True, seed=s), "ties", "leakage", "order") for s in range(10)]

    assert sum(any(effect.lead.clear for effect in one.effects) for one in studies) <= 2
