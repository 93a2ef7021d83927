"""Features that are not in the test what they were in train."""

import numpy as np

from splitaudit.audit.findings import Finding, need, only_if
from splitaudit.audit.measuring.drift import LEAST_TEST, LEAST_TRAIN, Departure, DriftKind
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import Remedy
from splitaudit.phrases import counted, percent
from splitaudit.results import Evidence, Feature

_SAME_CODE = "Compute {} with the same code and sources for train and the test."
_JOIN = (
    "See whether the job or join that fills {} covers both periods, and fill the rows it missed."
)
# What the feature does, the figure that shows it, and what to do.
_WORDS: dict[DriftKind, tuple[str, str, str]] = {
    "missing": ("goes missing", "Share of rows with a value", _JOIN),
    "present": ("is filled far more often", "Share of rows with a value", _JOIN),
    "constant": (
        "turns constant",
        "Share with other values",
        "See whether {} has fallen back to a default, and compute it again for the test's rows.",
    ),
    "unit": (
        "changes its scale",
        "Size over train's, in powers of 10",
        "If the unit of {} has changed, convert the older rows or the newer ones.",
    ),
    "higher": ("is far higher", "Share above one level", _SAME_CODE),
    "lower": ("is far lower", "Share above one level", _SAME_CODE),
    "categories": (
        "has other categories",
        "Share of those that gain",
        "If the values of {} were renamed, map them to one spelling in train and the test.",
    ),
}
_ACCEPT = "If the change is real, train on rows from after it, or waive the feature by name."


@check(warning=Above(0.3), on="test", remedies=[_SAME_CODE.format("the feature"), _ACCEPT])
def feature_drift(holdout: Holdout) -> Finding:
    """A feature's drift from train to the test, beyond what time explains.

    Each feature is held against 40 stretches of train, on a seeded sample. The value is the share
    of the test's rows that their range, scatter and trend leave unexplained. It is near 1 for a
    feature that goes missing, turns constant or changes its unit, however sparse it is. A running
    count, a date, a weekday or an id raises nothing. The manual's page on features has the method.

    ## Why it matters
    The model is scored on inputs that it was not trained on, so the score tells more of a broken
    pipeline than of the model.
    """
    only_if(holdout.dataset.schema.features, "The data has no features (data.features).")
    found = {
        record.name: _finding(record, drift.departure)
        for record, drift in holdout.features
        if drift
    }
    need(found, f"Drift needs {LEAST_TRAIN} rows in train and {LEAST_TEST} in the test.")
    return Finding(
        value=max(finding.value for finding in found.values()),
        unit="distance",
        headline="no feature drifts",
        message=f"Of {counted(len(found), 'feature')}, none drifts far beyond what time explains.",
        fraction=True,
        by_column=found,
    )


def _finding(feature: Feature, departure: Departure) -> Finding:
    """One feature's departure in words, none of which gives away a value of the feature."""
    does, _, remedy = _WORDS[departure.kind]
    name = f"`{feature.name}`"
    return Finding(
        value=float(departure.excess),
        unit="distance",
        headline=f"the feature {name} {does} in the test",
        message=f"The feature {name} {does} in the test: {_figures(feature, departure)}. "
        "Its course through train does not explain that.",
        details={"kind": departure.kind},
        remedies=[Remedy(remedy.format(name)), Remedy(_ACCEPT)],
        fraction=True,
        evidence=_evidence(departure) if departure.excess else None,
    )


def _figures(feature: Feature, departure: Departure) -> str:
    """The figures behind a departure, as a clause."""
    test, train = departure.test, float(np.median(departure.course))
    if departure.kind in ("missing", "present"):
        test, train = feature.missing_test or 0, feature.missing_train
        return f"{percent(test)} of its rows lack a value, against {percent(train)} in train"
    if departure.kind == "unit":
        power = abs(test)
        factor = f"{float(f'{10**power:.2g}'):,.0f}" if power < 13 else f"10^{power:.0f}"
        return f"its values are about {factor} times {'larger' if test > 0 else 'smaller'}"
    what = "are above one level"
    if departure.kind == "constant":
        test, train, what = 1 - test, 1 - train, "are one and the same"
    elif departure.kind == "categories":
        what = "are in the categories that gain"
    test, train = (round(min(max(share, 0), 1), 6) for share in (test, train))
    return f"{percent(test)} of its values {what}, against usually {percent(train)} in train"


def _evidence(departure: Departure) -> Evidence:
    """The figure in each stretch of train and then in the test, in the band that is allowed."""
    y = [round(float(point), 4) + 0.0 for point in (*departure.course, departure.test)]
    allowed = departure.allowed if departure.kind == "unit" else np.clip(departure.allowed, 0, 1)
    low, high = (round(float(edge), 4) for edge in allowed)
    return Evidence(
        title="Its course through train, and then the test",
        x_title="Stretches of train in order of time, and the test",
        y_title=_WORDS[departure.kind][1],
        x=list(range(len(y))),
        y=y,
        labels=[*(f"Train {number}" for number in range(1, len(y))), "Test"],
        joined=True,
        reference="What time and chance explain",
        low=[low] * len(y),
        high=[high] * len(y),
    )
