import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import kendalltau

from splitaudit.evaluation.estimates import preferences, tau_b, tie_rate, user_means
from splitaudit.evaluation.rankings import MISS
from splitaudit.studies.sampling import samplers
from splitaudit.studies.sampling.answer import answer, measured_scenarios
from splitaudit.studies.sampling.evaluation_data import LOGGERS
from splitaudit.studies.sampling.options import SamplingOptions
from splitaudit.studies.sampling.samplers import (
    FULL,
    POSITIVE,
    SamplerSetting,
    SamplerTrial,
    sampler_settings,
)
from tests.sampling.plain import exposure, ground_truth, keys, ndcg, noisy_ranks, tastes

SETTINGS = sampler_settings(SamplingOptions().samplers, [1, 5, 20, 150])


def test_the_three_users():
    own = preferences(np.array([[0.9, 0.5, 0.5, 0.1], [0, 0, 0, 0], [0.2, 0.4, 0.6, 0.8]]))
    other = preferences(
        np.array([[0.8, 0.6, 0.4, 0.2], [0.1, 0.2, 0.3, 0.4], [0.4, 0.2, 0.6, 0.8]])
    )

    ties, tau = user_means(np.stack([tie_rate(own), tau_b(own, other)], axis=1), seed=0)

    assert (ties.value, ties.undefined) == (pytest.approx(0.388889, abs=1e-6), 0)
    assert (tau.value, tau.undefined) == (pytest.approx(0.789769, abs=1e-6), 1)


@given(st.integers(2, 20).flatmap(lambda n: arrays(float, (2, 4, n), elements=st.integers(0, 4))))
def test_tau_is_scipys(scores):
    with warnings.catch_warnings(action="ignore"):
        expected = [kendalltau(one, other).statistic for one, other in zip(*scores, strict=True)]

    np.testing.assert_allclose(tau_b(*preferences(scores)), expected, atol=1e-12)


def test_scores_tie_at_four_decimals():
    assert preferences(np.array([0.12341, 0.12344, 0.1235])).tolist() == [0, -1, -1]


def test_an_interval_is_about_two_standard_errors_wide_each_way():
    values = np.random.default_rng(0).normal(size=(2500, 1))

    [found] = user_means(values, seed=0)

    assert found.low < found.value < found.high
    assert found.high - found.low == pytest.approx(2 * 1.96 / 50, rel=0.1)


@given(arrays(np.int8, (4, 9), elements=st.integers(0, 2)), st.integers(1, 10), st.integers(0, 9))
def test_ndcg_is_that_of_each_list_sorted_by_hand(labels, k, seed):
    labels[:, seed % 9] = POSITIVE
    log, users = exposure(labels, random_counts=np.arange(9), random_rows=36), np.arange(4)
    ranks, trial = (
        noisy_ranks(np.zeros((4, 9)), [1, 1], seed),
        SamplerTrial(keys(4), keys(9, 99), seed),
    )

    [scores] = trial.ndcg(lambda batch: [r[batch] for r in ranks], users, [log], SETTINGS, k)

    for setting, found in list(zip(SETTINGS, scores, strict=True))[seed % 3 :: 3]:
        [(_, lists)] = trial.lists(users, log, setting)
        positives = [np.flatnonzero(own == POSITIVE).tolist() for own in labels]
        expected = [
            [ndcg(r[u], positives[u], lists[u][lists[u] < 9], k) for r in ranks] for u in users
        ]
        np.testing.assert_allclose(found, expected)


def test_a_positive_that_is_unranked_or_filtered_is_a_miss():
    labels = np.array([[2, 1, 1], [1, 2, 1], [1, 1, 2]], dtype=np.int8)
    ranks, seen = np.array([[MISS, 0, 1]] * 3, dtype=np.int32), np.diag([False, True, False])
    trial = SamplerTrial(keys(3), keys(3), seen=seen.__getitem__)

    scores = trial.ndcg(lambda batch: [ranks[batch]], np.arange(3), [exposure(labels)], [FULL], 10)

    assert scores.ravel() == pytest.approx([0, 0, 1 / np.log2(3)])


def evaluated(sparsities):
    liking = tastes(120, 150)
    truth, ranks = (
        ground_truth(liking).without_random_sample(0),
        noisy_ranks(liking, [0.3, 1, 2, 4, 50]),
    )
    logs = [truth.whole, *(log for name in LOGGERS for log in truth.logs(name, sparsities, 0))]
    users = np.flatnonzero((truth.labels == POSITIVE).any(1))
    trial = SamplerTrial(truth.user_keys, truth.item_keys)
    return logs, trial.ndcg(lambda batch: [r[batch] for r in ranks], users, logs, SETTINGS, 100)


@pytest.fixture(scope="module")
def grid():
    logs, scores = evaluated([0, 0.5, 0.95])
    scenarios = measured_scenarios(scores[1:], SETTINGS, list("abcde"), 0, scores[0])
    return {
        (log.logger, log.sparsity): dict(zip(SETTINGS, own, strict=True))
        for log, own in zip(logs[1:], scenarios, strict=True)
    }


def test_full_has_fidelity_one(grid):
    assert {own[FULL].fidelity.value for own in grid.values()} == {1}


@pytest.mark.parametrize("logger", LOGGERS)
def test_on_the_whole_matrix_robustness_is_one_and_predictive_power_is_fidelity(grid, logger):
    for scenario in grid[logger, 0].values():
        assert scenario.robustness.value == 1
        assert scenario.predictive_power == scenario.fidelity


@pytest.mark.parametrize("sampler", ["random", "popularity", "skew", "wtd", "wtdh"])
def test_a_sampler_without_zero_weights_is_full_once_n_covers_the_pool(grid, sampler):
    for own in grid.values():
        assert own[sampler, 150].model_copy(update=FULL._asdict()) == own[FULL]


@pytest.mark.parametrize("logger", LOGGERS)
def test_the_expected_directions(grid, logger):
    by_size = [grid[logger, 0.5]["random", n].fidelity.value for n in (1, 5, 20, 150)]
    dense, sparse = grid[logger, 0][FULL], grid[logger, 0.95][FULL]

    assert by_size == sorted(set(by_size))
    assert sparse.predictive_power.high < grid[logger, 0.5][FULL].predictive_power.value < 1
    assert sparse.tie_rate.low > dense.tie_rate.high


def test_the_size_of_a_batch_changes_nothing(monkeypatch):
    _, together = evaluated([0.7])
    monkeypatch.setattr(samplers, "BATCH_CELLS", 7000)

    np.testing.assert_allclose(evaluated([0.7])[1], together, rtol=1e-12)


def leaderboards(*means, noise=0.01, own="abc", items=1000):
    """The whole pool's means, and then those at n = 1, 2, 3 and so on."""
    settings = [FULL, *(SamplerSetting("random", n) for n in range(1, len(means)))]
    jitter = np.random.default_rng(0).normal(size=(400, 3))
    scores = np.array(means)[:, None] + noise * (jitter - jitter.mean(0))
    return answer(
        scores, settings, ["a", "b", "c"], settings[1], seed=0, items=items, own=list(own)
    )


def test_an_n_is_enough_only_if_every_larger_one_is():
    right, wrong = [0.5, 0.6, 0.1], [0.7, 0.6, 0.1]

    found = leaderboards(right, wrong, right, wrong, right, right)

    assert (found.winner, found.sampled_winner, found.cheapest.n) == ("b", "a", 4)
    assert (found.winner_swap.full_gap.value, found.winner_swap.sampled_gap.value) == pytest.approx(
        (0.1, 0.1)
    )
    assert leaderboards(right, right, wrong).cheapest is None


def test_a_lead_that_another_draw_could_reverse_is_not_enough():
    found = leaderboards([0.6, 0.5, 0.1], [0.52, 0.5, 0.1], [0.55, 0.5, 0.1], noise=0.1)

    assert (found.swaps, found.cheapest.n) == ([], 2)


def test_models_that_are_level_on_all_items_clear_no_protocol():
    found = leaderboards([0.501, 0.5, 0.1], [0.5, 0.501, 0.1], noise=0.1)

    assert (found.separated_pairs, found.cheapest) == (2, None)
    assert [(pair.better, pair.worse, pair.leading) for pair in found.unsettled] == [
        ("a", "b", True)
    ]
    assert not found.winner_swap.full_gap.above_zero


@pytest.mark.parametrize(("own", "n"), [("", None), ("a", None), ("ac", 1), ("bc", 2)])
def test_only_two_or_more_of_the_users_own_models_clear_a_protocol(own, n):
    found = leaderboards([0.6, 0.3, 0.2], [0.6, 0.2, 0.3], [0.6, 0.3, 0.2], own=own)

    assert (found.cheapest and found.cheapest.n) == n


def test_as_many_negatives_as_there_are_items_are_no_cheaper_protocol():
    right, wrong = [0.5, 0.6, 0.1], [0.7, 0.6, 0.1]

    assert leaderboards(right, wrong, right, items=3).cheapest is None


def test_a_tie_under_sampling_keeps_the_winner_but_not_the_order():
    found = leaderboards([0.1, 0.5, 0.3], [1, 1, 1], noise=0)

    assert (found.sampled_winner, len(found.swaps), found.cheapest) == ("b", 3, None)
