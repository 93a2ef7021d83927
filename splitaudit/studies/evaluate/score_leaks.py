"""Signs that a model's scores of the test's rows were made from those rows' own truth."""

import math

import numpy as np

from splitaudit.audit.measuring.leaks.chance import needed_surprise
from splitaudit.audit.measuring.leaks.own_label import OwnLabel
from splitaudit.audit.measuring.leaks.samples import FeatureView
from splitaudit.data.arrays import Array, Mask
from splitaudit.evaluation.estimates import FEWEST_USERS

_SOUND_GAIN = 0.1  # How much closer a model with content may follow new items, in Fisher's z.
_BEYOND_CHANCE = 3.3  # Standard errors, for a two-sided p-value of 0.001.


def score_leaks(
    scores: Array, truth: Array, user: Array, item: Array, in_train: Mask, task: str
) -> dict[str, str]:
    """By the id of each check that could be made, its proof of a leak, or "" if it found none."""
    found = {}
    if task == "labels":
        test = OwnLabel(user, item, truth > 0, needed_surprise(10))
        leak = next(test.leaks(FeatureView(scores), may_separate=True), None)
        found["label-in-scores"] = ""
        if leak and not _reach_certainty_gradually(scores, truth):
            found["label-in-scores"] = f"The score {leak.seems}. {leak.proof}"
    warm = in_train.take(item) & np.isfinite(scores)
    (on_cold, cold_items), (on_warm, warm_items) = (
        _correlation(scores[at], truth[at], user[at], item[at])
        for at in (~warm & np.isfinite(scores), warm)
    )
    if min(cold_items, warm_items) >= FEWEST_USERS:
        # The factor keeps Fisher's z finite for a perfect correlation.
        gain = math.atanh(0.999 * on_cold) - math.atanh(0.999 * max(on_warm, 0))
        is_leak = gain > _SOUND_GAIN + _BEYOND_CHANCE * math.sqrt(1 / cold_items + 1 / warm_items)
        found["fitted-to-test"] = is_leak * (
            f"Their correlation with the test's {task} is {on_cold:.2f} on {cold_items:,} such "
            f"items, and {on_warm:.2f} on the others. Did the model train on the test?"
        )
    return found


def _reach_certainty_gradually(scores: Array, labels: Array) -> bool:
    """Whether the scores reach certainty by degrees, as a strong model's do and a leak's do not.

    They do if most rows are positive even among the scores of the 20 highest negatives.
    """
    negatives = np.sort(scores[(labels == 0) & (scores < scores.max())])[-20:]
    if not len(negatives) or negatives[0] == scores.min():
        return False
    misses = 1 - labels[(scores >= negatives[0]) & (scores <= negatives[-1])].mean()
    return bool(misses < min(0.2, (1 - labels.mean()) / 3))


def _correlation(scores: Array, truth: Array, user: Array, item: Array) -> tuple[float, int]:
    """The correlation within users, and how many items it rests on."""
    rows = np.bincount(user).take(user)
    x, y = (own - np.bincount(user, own).take(user) / rows for own in (scores, truth))
    x = np.where(np.isclose(x + scores, scores, rtol=1e-9, atol=0), 0, x)  # It is only rounding.
    spread = math.sqrt((x * x).sum() * (y * y).sum())
    items = np.count_nonzero(np.bincount(item[np.abs(y) > 1e-9]))
    return float((x * y).sum() / spread) if spread else 0, int(items)
