"""Whether the test has the event types, segments, hours and weekdays of the traffic."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from splitaudit.audit.findings import Finding, Skip, need, need_targets, only_if
from splitaudit.audit.measuring.segments import HOUR, WEEKDAY, MixDifference, TrafficMix
from splitaudit.audit.measuring.variation import MISSING, RARE, Key
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import Remedy, split
from splitaudit.data.schema import Role
from splitaudit.phrases import duration, listing, percent, upper_first
from splitaudit.results import Level

SEGMENT_LIMIT, TYPE_LIMIT = 0.02, 0.001  # The rarest event type is often the one that pays.
_TIME_LIMITS = {HOUR: 0.15, WEEKDAY: 0.1}
_MOST_NAMED = 7

_REPORT_APART = Remedy(
    "Look for a filter, a join or a change in logging that only one side went through. If the "
    "difference is real, report the metric for each value."
)
_SCORE_ALL = Remedy(
    "One target for each user favours light users and the last step of a funnel, so score each "
    "held-out event in turn",
    split(target="successive"),
)


@check(warning=Above(SEGMENT_LIMIT), remedies=[_REPORT_APART, _SCORE_ALL])
def segment_shift(mix: TrafficMix) -> Finding:
    """The share of the test that is missing or overweight in one column, against train.

    The columns are the event types, `data.segments`, the hour of day and the weekday. A value
    counts if its odds are doubled or halved, beyond both chance and the variation between train's
    periods of the test's length. The limit is 0.1% for event types, 15% for hours and 10% for
    weekdays. A pair of segments is reported where neither is at fault alone.

    ## Why it matters
    A test of one platform, of weekends or without purchases measures a model on traffic that it
    will not meet, and says nothing of the rest.
    """
    need_targets(mix.holdout)
    need(mix.holdout.train.events, "Train is empty.")
    only_if(mix.breakdowns, "The data has no dates, event types or segments (data.segments).")
    return _against(mix, of_production=False)


@check(
    warning=Above(SEGMENT_LIMIT),
    remedies=[
        "Look for traffic that the log or its steps leave out, or a value that is spelt "
        "differently in the sample. If the difference is real, report the metric for each value.",
    ],
)
def production_shift(mix: TrafficMix) -> Finding:
    """The share of the test that is missing or overweight in one column, against live traffic.

    It is judged as `segment-shift` is, with the sample that `--production` names in train's place.

    ## Why it matters
    Train and the test may agree with each other, and both lack a country or a platform that the
    model will serve.
    """
    only_if(mix.production, "No sample of live traffic was given (--production).")
    need_targets(mix.holdout)
    return _against(mix, of_production=True)


def _against(mix: TrafficMix, *, of_production: bool) -> Finding:
    """A finding for each column that can be judged, within one that says what was compared."""
    other = "production" if of_production else "train"
    found: dict[str, Finding] = {}
    unjudged, varying = dict[str, str](), list[str]()
    for name, breakdown in mix.breakdowns.items():
        reason = _why_unjudged(mix, name, of_production)
        if isinstance(breakdown.key, tuple):
            if not reason and are_sound(breakdown.key, found):
                difference = mix.difference(name, of_production=of_production)
                if difference.size > SEGMENT_LIMIT:
                    found[name] = _column_finding(mix, name, difference, other)
            continue
        if reason:
            unjudged[name] = reason
            continue
        difference = mix.difference(name, of_production=of_production)
        found[name] = _column_finding(mix, name, difference, other)
        varying += [name] if (difference.large & ~difference.unusual).any() else []
    if not found:
        raise Skip(" ".join(unjudged.values()) or "The data has no dates, event types or segments.")
    for name, own in found.items():
        found[name] = replace(own, details=own.details | {"unjudged": unjudged})
    notes = [f"Chance or the log's own variation explains the rest by {listing(varying)}."]
    opening = f"The test was held against {other} by {listing([*found])}."
    return together(found, opening, [*(notes if varying else []), *unjudged.values()])


def _why_unjudged(mix: TrafficMix, name: str, of_production: bool) -> str | None:
    """A sentence on why the test cannot be held against train or production in this column."""
    own, other = mix.breakdowns[name], "the production sample" if of_production else "train"
    counts = own.production if of_production else own.train
    if counts is None or not counts.any():
        return f"Nothing in {other} tells the {name}, so that was not judged."
    if name in mix.broken and not own.key:
        return f"For the {name}, see `{mix.broken[name]}`."
    if short := mix.too_short(name, of_production=of_production):
        side, spans = upper_first(short[0]), duration(short[1])
        return f"{side} spans {spans}, too little to hold every {name}, so that was not judged."
    return None


def are_sound(pair: Sequence[str], found: Mapping[str, Finding]) -> bool:
    """Whether neither of two segments is at fault alone. Only then can their pair tell more."""
    return all(name in found and found[name].value <= SEGMENT_LIMIT for name in pair)


def together(found: Mapping[str, Finding], opening: str, notes: Sequence[str] = ()) -> Finding:
    """The finding for all columns, which is the result if none is beyond its own limit."""

    def nearness(name: str) -> float:
        return found[name].value / (found[name].limits or {}).get("warning", 1)

    nearest = found[name := max(found, key=nearness)]
    largest = [f"The largest difference is {percent(nearest.value)}, by {name}."]
    message = " ".join([opening, *(largest if nearest.value else []), *notes])
    return replace(
        nearest,
        message=message,
        by_column=found,
        details=nearest.details | {"columns": [*found]},
        cause=None,
        figures=[figure for own in found.values() for figure in own.figures],
    )


def column_limits(name: str, key: Key | None) -> dict[Level, float]:
    """The limit for a column of event types or segments, or without a `key`, for hours or days."""
    limit = TYPE_LIMIT if key is Role.EVENT else SEGMENT_LIMIT if key else _TIME_LIMITS[name]
    return {"warning": limit}


def _column_finding(mix: TrafficMix, name: str, own: MixDifference, other: str) -> Finding:
    key, users = mix.breakdowns[name].key, mix.holdout.target.users
    if mix.production and other != "train":
        users = min(users, mix.production.users)
    said = differences_in_words(own, f"in {other}", quoted=bool(key))
    like = "unlike" if said else "like"
    cause = mix.broken.get(name)
    if said and other != "train" and not cause and not _why_unjudged(mix, name, False):
        is_odd = (
            mix.difference(name, of_production=False).size > column_limits(name, key)["warning"]
        )
        cause = "segment-shift" if is_odd else None
    picked = mix.one_target_each and other == "train"
    return Finding(
        own.size,
        f"the test is {like} {other} by {name}",
        f"By {name}, the test is {like} {other}. {said}".strip(),
        details=values_at_fault(own),
        limits=column_limits(name, key),
        remedies=[] if picked or other != "train" else [_REPORT_APART],
        cause=cause,
        cases=users,
        fraction=True,
    )


def values_at_fault(own: MixDifference) -> dict[str, list[str]]:
    """The unusual values that have too small and too large a share, the furthest off first."""
    ranked = [
        at for at in np.argsort(-np.abs(own.shares - own.usual), kind="stable") if own.unusual[at]
    ]
    low = own.shares < own.usual
    return {
        "missing": [own.values[at] for at in ranked if low[at]][:50],
        "overweight": [own.values[at] for at in ranked if not low[at]][:50],
    }


def differences_in_words(own: MixDifference, usually: str, *, quoted: bool = True) -> str:
    """Sentences such as "Missing: 'web' (0% against 20% in train).", if anything is unusual."""

    def described(value: str) -> str:
        at = own.values.index(value)
        text = (
            repr(value[:60].replace("`", "'")) if quoted and value not in (MISSING, RARE) else value
        )
        return f"{text} ({percent(own.shares[at])} against {percent(own.usual[at])})"

    low, sentences = own.shares < own.usual, []
    scarce = "Missing or scarce" if own.shares[own.unusual & low].any() else "Missing"
    groups = zip((scarce, "Overweight"), values_at_fault(own).values(), (low, ~low), strict=True)
    for label, values, side in groups:
        more = int((own.unusual & side).sum()) - _MOST_NAMED
        named = [*map(described, values[:_MOST_NAMED]), *[f"{more:,} more"] * (more > 0)]
        sentences += [f"{label}: {listing(named)}."] if named else []
    # The first pair of shares says what the second of each is.
    return " ".join(sentences).replace("%)", f"% {usually})", 1)
