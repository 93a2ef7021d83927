"""The kinds of target by which metrics are broken down, and the targets' propensities."""

import numpy as np

from splitaudit.evaluation.cases import Cases
from splitaudit.evaluation.train import Train
from splitaudit.log.arrays import Array, Mask
from splitaudit.measuring.calendar import wall_clock, weekday

HEAD_SHARE = 0.2


def slices(cases: Cases, train: Train) -> dict[str, Mask]:
    """The head is the most popular fifth of train's items, and the tail the rest of them."""
    counts, clock = _train_counts(cases, train), train.dataset.clock
    head = counts >= np.quantile(train.counts, 1 - HEAD_SHARE, method="higher")
    repeat, tied = cases.column("repeat"), cases.column("tied")
    masks = {"repeat": repeat, "new": ~repeat, "cold": counts == 0, "warm": counts > 0}
    if clock.ordered:
        masks |= {"tied": tied, "untied": ~tied}
    masks |= {"head": head, "tail": ~head & (counts > 0)}
    if clock.dated:
        weekend = weekday(wall_clock(cases.column("time"), clock)) >= 5
        masks |= {"weekday": ~weekend, "weekend": weekend}
    return masks


def propensities(cases: Cases, train: Train) -> Array:
    """Those logged, or else the square root of popularity. Only their ratios matter."""
    if "propensity" in cases.targets.columns:
        return cases.column("propensity")
    return np.asarray(np.sqrt(_train_counts(cases, train) + 1))


def _train_counts(cases: Cases, train: Train) -> Array:
    return np.append(train.counts, 0).take(train.code_of.take(cases.column("item")), mode="clip")
