"""Features that know labels which their row could not have known."""

import math

from splitaudit.audit.findings import Finding, agreeing, need, only_if
from splitaudit.audit.measuring.leaks.chance import Kind
from splitaudit.audit.measuring.leaks.features import FeatureTable
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import Remedy
from splitaudit.phrases import counted

_NO_NEGATIVES = (
    "The features were not searched for leaks, as no row with label 0 is scored. The preset ctr "
    "scores them."
)
_FEWEST = 100  # With fewer rows of either label, not even a copy of it is sure to be found.


@check(
    error=Above(0),
    remedies=["Remove the feature, or join the value that was logged when the row was shown."],
)
def label_in_feature(table: FeatureTable) -> Finding:
    """Features that follow their own row's label.

    Such a feature nearly separates the labels, has a value or a presence that only positives have,
    or is a history that holds the target. [Features](features.md) has the method.

    ## Why it matters
    The model reads the answer from its input. When it serves, that input does not exist yet.
    """
    found = _leaks(table, "own label", "[follows|follow] the label of [its|their] own row")
    need(found.value or table.leaks.rarer_label >= _FEWEST, _too_few(table))
    return found


@check(
    error=Above(0),
    remedies=["Compute the feature as of each row, from the labels of earlier rows alone."],
)
def future_in_feature(table: FeatureTable) -> Finding:
    """Features that aggregate labels which were not known when their row was shown.

    Such a feature is a rate or a count of an item, a user, a request, a pair or a category: over
    the whole period, the same day or a later one, up to and including its own row, or leaving only
    that out. It is told by following the labels more closely than their true rates would.
    [Features](features.md) has the method, and what it cannot see.

    ## Why it matters
    The feature holds a part of the test's labels, so the score is higher than it can be in service.
    """
    found = _leaks(table, "later labels", "[knows|know] later labels")
    if not found.value:
        need(table.leaks.rarer_label >= _FEWEST, _too_few(table))
        missed = " or ".join(f"{group}'s" for group in table.leaks.unreached)
        need(
            not missed,
            f"No feature was seen to know later labels, but the table cannot show it of all: even "
            f"each {missed} label rate over the whole period would go unnoticed.",
        )
    return found


@check(
    warning=Above(0),
    remedies=[
        "Compute the feature as of each row of train, from the labels of earlier rows alone."
    ],
)
def train_label_in_feature(table: FeatureTable) -> Finding:
    """Features that aggregate train's labels, those of their own rows too, but not the test's.

    That is a target encoding that was fitted on train and joined to both sides.

    ## Why it matters
    The test's score is honest. But the feature is better in train than it can be later, so the
    model trusts it too much, and a score on train or by cross-validation within it is too high.
    """
    only_if(table.has_one_train, "There is no split, or its folds share their rows.")
    found = _leaks(table, "train labels", "[knows|know] the labels of [its|their] rows in train")
    need(found.value or table.leaks.rarer_label >= _FEWEST, _too_few(table))
    return found


def _leaks(table: FeatureTable, kind: Kind, know: str) -> Finding:
    """A finding for each feature with a leak of this kind, in one for all."""
    features = only_if(table.dataset.schema.features, "The data has no features (data.features).")
    need(table.divided.is_impressions, _NO_NEGATIVES)
    by_column = {
        name: Finding(
            value=1,
            unit="count",
            headline=f"the feature {name} {leak.seems}",
            message=f"The feature {name} {leak.seems}. {leak.proof}",
            remedies=[Remedy(leak.fix)],
            evidence=leak.evidence,
            details={"log10_p": round(-leak.surprise / math.log(10), 1)},
        )
        for name, leak in table.leaks.by_feature.items()
        if leak.kind == kind
    }
    count = len(by_column)
    headline = (
        f"{count:,} of {counted(len(features), 'feature')} {agreeing(know, count or len(features))}"
    )
    return Finding(
        count, headline, f"{headline}.", "count", count, len(features), by_column=by_column
    )


def _too_few(table: FeatureTable) -> str:
    rows = counted(table.leaks.rarer_label, "row")
    return f"The rarer label has only {rows}. Under {_FEWEST} are too few to call a feature sound."
