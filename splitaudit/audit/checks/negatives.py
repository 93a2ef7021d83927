"""Faults in supplied lists of sampled negatives. `report` and `sampling` both run these."""

from splitaudit.audit.findings import Finding, need, share_finding
from splitaudit.audit.measuring.negatives import NegativeLists
from splitaudit.audit.registry import Above, Outside, check
from splitaudit.audit.remedies import Remedy
from splitaudit.phrases import counted, percent

_REDRAW = Remedy("Draw the lists again with `splitaudit sampling --export`.")
_MATCH = Remedy(
    "Give the split that the lists were drawn for, or draw them again with "
    "`splitaudit sampling --export`."
)
_REPORT_SKEW = Remedy(
    "Report these lists as weighted by popularity, not as random. If that is meant, waive "
    "this check."
)
_NO_LOG = "the lists came without a training log"


@check(error=Above(0), remedies=[_REDRAW])
def positive_negatives(lists: NegativeLists) -> Finding:
    """Supplied negatives that are the user's own target, or a seen item that is filtered.

    A report takes seen items to be filtered: those in the user's train or input.

    ## Why it matters
    A model is marked down for ranking high what the user did choose.
    """
    unknown = "The targets are unknown: the file names none, and came without a log."
    are = "[is|are] their user's target"
    are += ", or in their user's history" if lists.filter_seen else ""
    so = "A model is marked down for ranking them high."
    so += f" The history has {lists.seen:,} of them." if lists.seen else ""
    return share_finding(need(lists.positives, unknown), "negatives", are, so)


@check(warning=Above(0), remedies=[_REDRAW])
def duplicate_negatives(lists: NegativeLists) -> Finding:
    """Supplied negatives that repeat an item of the same list.

    ## Why it matters
    The list has fewer different items than the protocol states.
    """
    are = "[repeats|repeat] an item of the same list"
    return share_finding(lists.duplicates, "negatives", are, "Each counts twice.")


@check(warning=Above(0), remedies=[_MATCH])
def unmatched_negatives(lists: NegativeLists) -> Finding:
    """Users with no list or no target, or whose list has an unknown item or another target.

    ## Why it matters
    The lists were probably drawn for another split.
    """
    return share_finding(
        need(lists.unmatched, f"There is nothing to match: {_NO_LOG}."),
        "users",
        "[has|have] no list, no target, or a list with an unknown item or another target",
        f"Only the {counted(lists.evaluated, 'user')} with a list and a target can be evaluated, "
        "and without the unknown items.",
        headline="the lists of {} of the users do not match the split",
    )


@check(warning=Outside(0.6), remedies=[_REPORT_SKEW])
def skewed_negatives(lists: NegativeLists) -> Finding:
    """The share of the items that are less popular than the mean supplied negative.

    ## Why it matters
    Uniform draws give half. Scores on other lists cannot be compared with those on uniform ones.
    """
    popularity = need(lists.popularity, f"Popularity is unknown: {_NO_LOG}.")
    negatives, targets = popularity["negatives"], popularity["targets"]
    return Finding(
        value=negatives,
        headline=f"the negatives lean towards {'' if negatives > 0.5 else 'un'}popular items",
        message=f"The mean negative is more popular than {percent(negatives)} of the items, "
        f"against 50% for uniform draws and {percent(targets)} for the mean target.",
        details={"targets": targets},
        cases=lists.duplicates.total,
    )
