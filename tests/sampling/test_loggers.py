import numpy as np
import pytest

from splitaudit.studies.sampling.evaluation_data import LOGGERS, GroundTruth
from splitaudit.studies.sampling.samplers import NEGATIVE, POSITIVE, UNSEEN
from tests.sampling.plain import ground_truth, keys, tastes

PERCENTS = (10, 30, 50, 70, 85, 90, 95)


@pytest.fixture(scope="module")
def truth():
    return ground_truth(tastes(50, 100)).without_random_sample(seed=0)


def test_a_tenth_of_the_cells_becomes_the_random_sample(truth):
    assert truth.random_rows == 500
    assert (truth.random_counts == (truth.labels == UNSEEN).sum(0)).all()
    assert truth.whole.counts.sum() == 4500


@pytest.mark.parametrize("logger", LOGGERS)
def test_a_logger_keeps_its_quota_and_adds_a_positive_only_if_none_survives(truth, logger):
    everyone, cells, denser = np.arange(50), (truth.labels > 0).sum(1), truth.labels

    for percent, log in zip(PERCENTS, truth.logs(logger, np.divide(PERCENTS, 100), 0), strict=True):
        kept = log.labels(everyone)
        added = (kept > 0).sum(1) - cells * (100 - percent) // 100
        positives = (kept == POSITIVE).sum(1)

        assert ((kept == denser) | (kept == UNSEEN)).all()
        assert ((added == 0) | ((added == 1) & (positives == 1))).all()
        assert ((positives > 0) == (truth.labels == POSITIVE).any(1)).all()
        assert (log.counts == (kept > 0).sum(0)).all()
        assert (log.positives == (kept == POSITIVE).sum(0)).all()
        denser = kept


def test_a_tenth_of_ten_cells_is_one():
    truth = GroundTruth(np.ones((3, 10), dtype=np.int8), keys(3), keys(10), np.ones(10))

    [log] = truth.logs("uniform", [0.9], 0)

    assert log.counts.sum() == 3


@pytest.mark.parametrize(
    ("logger", "weights"),
    [
        ("uniform", [1, 1, 1, 1]),
        ("popularity", np.array([2, 3, 3, 5]) ** -0.5),
        ("positivity", [1, 3, 0, 4]),
    ],
)
def test_a_logger_exposes_items_as_often_as_its_weights_say(logger, weights):
    labels = np.full((20_000, 4), NEGATIVE, dtype=np.int8)
    labels[:1, 0] = labels[:3, 1] = labels[:4, 3] = POSITIVE
    truth = GroundTruth(labels, keys(20_000), keys(4, 10**6), np.array([9, 5, 5, 1]))

    [log] = truth.logs(logger, [0.75], 0)

    assert log.counts / 20_000 == pytest.approx(np.divide(weights, sum(weights)), abs=0.012)


def test_zero_weights_come_last_and_in_a_random_order():
    labels = np.tile(np.array([NEGATIVE, NEGATIVE, NEGATIVE, POSITIVE], dtype=np.int8), (3000, 1))

    [log] = GroundTruth(labels, keys(3000), keys(4, 10**6), np.ones(4)).logs("positivity", [0.5], 0)

    assert log.counts[3] == 3000
    assert log.counts[:3] == pytest.approx([1000] * 3, abs=100)
