"""Whether the targets resemble the traffic that a deployed model would meet."""

from dataclasses import replace
from typing import Any

import numpy as np

from splitaudit.audit.copies import cause_if_copies
from splitaudit.audit.findings import (
    Finding,
    need,
    need_handover_gaps,
    need_items,
    need_sequences,
    need_targets,
    need_unusual_periods,
    need_validation,
    overlap_cause,
    share_finding,
)
from splitaudit.audit.measuring import histograms
from splitaudit.audit.measuring.histograms import COUNTS, SECONDS, Reference, kolmogorov_smirnov
from splitaudit.audit.measuring.holdout import Flag, Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.traffic import Episode, wall_clock, weekday
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import (
    CUT_VALIDATION_IN_TIME,
    Remedy,
    has_dates,
    round_duration,
    split,
)
from splitaudit.data.arrays import Array
from splitaudit.data.summaries import Scatter
from splitaudit.phrases import counted, duration, percent

_CLOSE_THE_HOLE = (
    Remedy("The test's input ends before the validation's targets, so give the model those too."),
    Remedy("Or do without a validation", split(validation_share=0)),
)


@check(
    warning=Above(0.2),
    remedies=[
        "Report the metric by the length of the gap.",
        Remedy(
            "Score each held-out event in turn, so that the cut does not pick the target",
            split(target="successive"),
        ),
    ],
)
def gap_shift(holdout: Holdout) -> Finding:
    """The Kolmogorov–Smirnov distance between the gaps before targets and all gaps in the log.

    A target's gap runs from the last event of its input, so it is negative if the input goes on
    past the target. Negative gaps have one bin. The details give five more distances, between
    histograms on the stated edges, each bin standing at the middle of its edges on the scale
    ±log(1 + seconds).

    ## Why it matters
    A time cut falls in long pauses more often than in short ones. The first event after it then
    tests a return after weeks, while most requests come seconds after the one before.
    """
    gaps, everyone = need_handover_gaps(holdout), holdout.prepared.chosen.gaps
    need(everyone.count, "No user has two events.")
    value = kolmogorov_smirnov(gaps, Reference(everyone.count, everyone.around))
    own, usual = (t / holdout.clock.per_second for t in (gaps.median, everyone.median))
    below = gaps.below(histograms.duration_marks(holdout.clock))
    edges = np.append(-SECONDS[-1], SECONDS)  # The first bin is for targets before their input.
    details = _histograms(edges, np.append(0, below), np.append(0, everyone.below_marks))
    logs = np.sign(details["edges"]) * np.log1p(np.abs(details["edges"]))
    sample, reference = np.array(details["targets"]), np.array(details["reference"])
    found = _shift_finding(
        value,
        gaps.total,
        f"the gap before a {holdout.name} target is not typical of the log",
        f"For {counted(gaps.total, f'{holdout.name} target')}, the median gap since the last input "
        f"event is {_signed_duration(own)}, against {duration(usual)} between all events",
        details
        | histograms.histogram_distances(sample, reference, (logs[:-1] + logs[1:]) / 2)
        | {"median_s": own, "reference_median_s": usual},
    )
    if _skips_the_validation(holdout):
        return replace(found, cause="protocol-mismatch", remedies=_CLOSE_THE_HOLE)
    return replace(found, cause=_cause_of_gaps(holdout))


@check(
    warning=Above(0.2),
    on="test",
    remedies=["Make the validation the way the test is made.", CUT_VALIDATION_IN_TIME],
)
def protocol_mismatch(holdout: Holdout) -> Finding:
    """The Kolmogorov–Smirnov distance between the gaps before validation and test targets.

    ## Why it matters
    Models are then tuned on one task and judged on another, and the best on validation need
    not be the best on the test.
    """
    earlier = need_validation(holdout)
    test, validation = need_handover_gaps(holdout), need_handover_gaps(earlier)
    own, other = (gaps.median / holdout.clock.per_second for gaps in (test, validation))
    found = _shift_finding(
        kolmogorov_smirnov(test, Reference.of(validation)),
        min(test.total, validation.total),
        "validation and test pose different tasks",
        f"The median gap is {_signed_duration(own)} before {counted(test.total, 'test target')} "
        f"and {_signed_duration(other)} before {counted(validation.total, 'validation target')}",
        {"median_s": own, "reference_median_s": other},
    )
    if _skips_the_validation(holdout):
        return replace(found, remedies=_CLOSE_THE_HOLE)
    # A validation that alone is not cut by time has its own alert, with the same fix.
    uncut = None if overlap_cause(holdout) else overlap_cause(earlier)
    return replace(found, cause=_cause_of_gaps(holdout) or uncut)


@check(
    remedies=[
        "Report the metric by position.",
        Remedy("Score every held-out event in turn", split(target="successive")),
    ]
)
def position_shift(holdout: Holdout) -> Finding:
    """The Kolmogorov–Smirnov distance between the positions of targets and of all events.

    A target's position counts on from its input: after 9 input events it is 10, whatever its time.

    ## Why it matters
    Targets at the end of long histories say little about a user's first steps, where much of
    the traffic is.
    """
    need_sequences(holdout)
    need_targets(holdout)
    positions = holdout.value_counts(lambda targets: targets.position)
    everyone = Reference.of_positions(holdout.prepared.chosen.user_events)
    return _shift_finding(
        kolmogorov_smirnov(positions, everyone),
        positions.total,
        f"{holdout.name} targets stand at other positions than most events",
        f"Over {counted(positions.total, f'{holdout.name} target')}, the median position, "
        f"counting on from the input, is {positions.median:,.10g}",
        _histograms(COUNTS, positions.below(COUNTS), everyone.around(COUNTS)[0]),
    )


@check(remedies="Report the metric by length of history, or average over events and not users.")
def activity_shift(holdout: Holdout) -> Finding:
    """The Kolmogorov–Smirnov distance between the history lengths of target users and all users.

    ## Why it matters
    Active users are more likely to have an event after a cut, so the metric leans towards them.
    """
    need_sequences(holdout)
    need_targets(holdout)
    own = holdout.value_counts(lambda targets: targets.activity[targets.first])
    everyone = holdout.prepared.user_events
    return _shift_finding(
        kolmogorov_smirnov(own, Reference.of(everyone)),
        own.total,
        f"{holdout.name} {holdout.user_noun}s are more or less active than most",
        f"Over {counted(own.total, f'{holdout.name} {holdout.user_noun}')}, "
        "the median length of a history is "
        f"{own.median:,.10g}, against {everyone.median:,.10g} over all {holdout.user_noun}s",
        _histograms(COUNTS, own.below(COUNTS), everyone.below(COUNTS)),
    )


@check(
    remedies=[
        "Compare with a baseline of recent popularity.",
        Remedy("Test closer to the end of training", split(test_window="7d"), [has_dates]),
        Remedy("Train on recent events", split(train_window="90d"), [has_dates]),
    ]
)
def popularity_shift(holdout: Holdout) -> Finding:
    """The total variation distance between train and the targets, over popularity deciles.

    Train's items are put in ten groups of equal size, from the most popular; items of equal
    count stay together, and cold items are an eleventh group.

    ## Why it matters
    The further the targets move from train's head, the worse popularity does, and the more a
    model gains from following recent traffic.
    """
    need_items(holdout)
    need_targets(holdout)
    need(holdout.train.events, "Train is empty.")
    counts, ranking = holdout.train.log.item_counts, holdout.train.item_events
    items, values = holdout.target.items, ranking.values

    def by_decile(train_counts: Array, events: Array) -> Array:
        ahead = ranking.total - ranking.below(train_counts + 1)
        return Scatter(np.add, 11, ahead * 10 // ranking.total, events).dense

    train = by_decile(values, values * ranking.counts)
    targets = by_decile(counts.take(items), holdout.target.log.item_counts.take(items))
    found = _shift_finding(
        histograms.total_variation(targets, train),
        holdout.target.events,
        f"{holdout.name} targets are on more or less popular items than train",
        f"The most popular tenth of train's items has {percent(train[0] / train.sum())} of its "
        f"events and {percent(targets[0] / targets.sum())} of the {holdout.name} targets",
        {"targets": targets.tolist(), "reference": train.tolist()},
    )
    test, recent = round_duration(holdout.target, 1 / 3), round_duration(holdout.train, 1 / 3)
    return replace(found, values={"test_window": test, "train_window": recent})


@check(
    warning=Above(0.25),
    remedies=[
        "Report the unusual period apart, or move the cut away from it.",
        Remedy("Test on several periods", split(strategy="replay", folds=4, test_period="7d")),
    ],
)
def unusual_period(holdout: Holdout) -> Finding:
    """Targets inside a traffic spike or a logging gap, such as a sale day.

    The details compare the weekdays of the targets with those of train.

    ## Why it matters
    The model that wins on a sale day need not win on an ordinary one.
    """
    unusual = need_unusual_periods(holdout.prepared)
    share = holdout.share_of_targets(_during(unusual.gaps + unusual.spikes))
    in_gaps = holdout.count(_during(unusual.gaps)) if share.count else 0
    own, train = _weekdays(holdout.target), _weekdays(holdout.train)
    details: dict[str, Any] = {"weekdays": own.tolist(), "train_weekdays": train.tolist()}
    if own.any() and train.any():
        details["weekday_distance"] = histograms.total_variation(own, train)
    return share_finding(
        share,
        f"{holdout.name} targets",
        f"[falls|fall] in {unusual.period}s of unusual traffic",
        "The winner there need not win at ordinary times.",
        details=details,
        cases=share.total,
        values={"test_period": round_duration(holdout.prepared, 0.05)},
        cause="logging-gaps" if 2 * in_gaps > share.count else None,
    )


def _during(episodes: list[Episode]) -> Flag:
    """Marks the targets that fall inside any of the episodes."""
    edges = np.array(sorted(t for episode in episodes for t in episode[:2]), np.int64)
    return lambda targets: np.searchsorted(edges, targets.time, side="right") % 2 == 1


def _weekdays(log: Profile) -> Array:
    """The number of events on each weekday, from Monday."""
    grains = log.log.time_counts.grains
    days = weekday(wall_clock(grains.values * log.dataset.grain, log.clock))
    return Scatter(np.add, 7, days, grains.counts).dense


def _skips_the_validation(holdout: Holdout) -> bool:
    """Whether the test's input stops before the validation's targets, as under `user_ratio`."""
    in_order = holdout.handover_gaps.values[0] >= 0
    return bool(in_order and holdout.validation and holdout.intent.strategy == "user_ratio")


def _signed_duration(seconds: float) -> str:
    """A duration in words, which may be negative."""
    return f"minus {duration(-seconds)}" if seconds < 0 else duration(seconds)


def _histograms(edges: Array, targets: Array, reference: Array) -> dict[str, Any]:
    """Two histograms for a chart, from the counts below each edge, without empty outer bins."""
    used = histograms.occupied(targets, reference)
    return {
        "edges": edges[used].tolist(),
        "targets": np.diff(targets[used]).tolist(),
        "reference": np.diff(reference[used]).tolist(),
    }


def _shift_finding(
    value: float, cases: int, headline: str, comparison: str, details: dict[str, Any]
) -> Finding:
    """A finding whose value is a distance between two distributions. `comparison` is a clause."""
    message = f"{comparison} (distance {value:.2f}, where 0 is alike and 1 is apart)."
    return Finding(
        value,
        headline,
        message,
        "distance",
        total=cases,
        details=details,
        cases=cases,
        fraction=True,
    )


def _cause_of_gaps(holdout: Holdout) -> str | None:
    """The check that explains odd gaps before targets: inputs that hold them or run past them."""
    if holdout.handover_gaps.values[0] < 0:
        return overlap_cause(holdout) or "input-after-target"
    if holdout.handover_gaps.median:
        return None
    return cause_if_copies(holdout, holdout.share_of_handovers(lambda targets: targets.handover))
