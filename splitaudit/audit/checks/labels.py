"""Whether labels and requests are divided as a deployed model would meet them."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from splitaudit.audit.findings import (
    Finding,
    need,
    need_dates,
    need_impressions,
    need_spans,
    need_targets,
    need_time_column,
    only_if,
    overlap_cause,
    share_finding,
)
from splitaudit.audit.measuring.histograms import DAY
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.label_rate import arrivals, delays_of, rate_step, usual_delays
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Flagged
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import (
    CUT_IN_TIME,
    CUT_VALIDATION_IN_TIME,
    Remedy,
    cuts_between_requests,
    has_dates,
    has_times,
    split,
)
from splitaudit.data.events import Events
from splitaudit.data.schema import Role
from splitaudit.data.summaries import Span
from splitaudit.options import format_duration
from splitaudit.phrases import counted, duration, percent

_SHIFT, _IMMATURE = 1.2, 0.05


@check(
    error=Above(0),
    remedies=[
        "Check that `data.label` names the right column, and that the labels were joined to every "
        "file and period.",
        "Keep the rows that were shown and not clicked, and hold out enough to have both.",
    ],
)
def one_sided_labels(holdout: Holdout) -> Finding:
    """Train, or the targets, have no positives or no negatives.

    A label above 0 is positive, and any other or none is negative. A log of positives alone is
    implicit feedback and only reported, unless the config sets a limit, as the preset `ctr` does.
    A train of positives beside targets with sampled negatives, so many to each, is a warning.

    ## Why it matters
    A click model learns nothing from one kind of label, and AUC has no value on it.
    """
    only_if(holdout.dataset.schema.has_labels, "The data has no label column (data.label).")
    only_if(not holdout.intent.rule.needs_input, "The targets are next items, so all are positive.")
    _need_both_sides(holdout)
    subsets = {"train": holdout.train, f"the {holdout.name}": holdout.target}
    lacking = [
        f"{name} has no {'negatives' if own.log.positives else 'positives'}"
        for name, own in subsets.items()
        if own.log.positives in (0, own.events)
    ]
    found = Finding(
        value=len(lacking),
        unit="count",
        headline=" and ".join(lacking) or "train and the targets have both labels",
        message=f"Train has {_positives(holdout.train)}, and the {holdout.name} "
        f"{_positives(holdout.target)}."
        + " A click model needs both kinds to be trained and scored."
        * bool(lacking),
        limits=None if holdout.is_impressions else {},
    )
    if lacking != ["train has no negatives"] or not _has_one_rate(holdout.target):
        return found
    sampled = Remedy("If the model draws its own negatives for training, waive this check.")
    return found.followed_by(
        f"All {holdout.name} {holdout.user_noun}s have the same rate, "
        "so their negatives seem to be sampled.",
        limits={"warning": 0},
        remedies=[sampled],
    )


def _has_one_rate(subset: Profile) -> bool:
    """Whether every user has just the same share of positives."""
    positives, rows = subset.log.positives or 0, subset.events
    return not subset.log.summarise(
        lambda e: np.count_nonzero(e.count(e.is_positive) * np.int64(rows) != e.lengths * positives)
    )


def _need_both_sides(holdout: Holdout) -> None:
    need_targets(holdout)
    need(holdout.train.events, "Train is empty.")


def _positives(subset: Profile) -> str:
    """A subset's positives in words, such as "3 positives in 40 rows (7.5%)"."""
    count, rows = subset.log.positives or 0, subset.events
    return f"{counted(count, 'positive')} in {counted(rows, 'row')} ({percent(count / rows)})"


@check(
    warning=Above(_SHIFT),
    remedies=[
        "Keep every negative in the validation and the test.",
        "If only train's were thinned, to a share w, correct each prediction p to "
        "p / (p + (1 - p) / w), and waive this check.",
        "If none were, look for a change in logging or in what counts as a positive.",
    ],
)
def label_rate_shift(holdout: Holdout) -> Finding:
    """The factor by which the odds of a positive differ from train's, beyond drift and chance.

    Drift is one and a half times the greatest step that train shows within itself, over the same
    distance in time, so trends and seasons that train has seen are allowed for. A train of under a
    week, which lacks some weekdays, is granted a step of 1.2 at least. Chance is four standard
    errors, with each user's rows counted as a cluster. 1 means that nothing is left.

    ## Why it matters
    The negatives of one side were probably thinned. Log loss, calibration and precision then say
    nothing about real traffic.
    """
    need_impressions(holdout)
    _need_both_sides(holdout)
    both = all(0 < (own.log.positives or 0) < own.events for own in (holdout.train, holdout.target))
    need(both, "Train or the targets have only one kind of label.")
    step, name = rate_step(holdout), holdout.name
    value, factor = math.exp(step.unexplained), math.exp(abs(step.size))
    is_delayed = holdout.dataset.schema.has(Role.LABEL_TIME)
    way, thinned = ("higher", f"the {name}") if step.size > 0 else ("lower", "train")
    found = Finding(
        value=value,
        unit="distance",
        headline=f"the rate of positives is {way} in the {name} than in train",
        message=f"Train has {_positives(holdout.train)}, and the {name} "
        f"{_positives(holdout.target)}. The odds are {factor:.2f} times {way}, where drift and "
        f"chance could give {math.exp(1.5 * step.drift + 4 * step.error):.2f}.",
        details={"odds_ratio": math.exp(step.size), "drift": step.drift, "error": step.error},
        cause="immature-labels" if is_delayed and step.size < 0 else None,
        limits={} if holdout.intent.holds_out_items else None,  # Items differ in their rates.
    )
    sign = f"Keeping {percent(1 / factor)} of the negatives in {thinned} would do that."
    return found.followed_by(sign) if value > _SHIFT else found


@check(
    error=Above(0),
    columns=[Role.REQUEST],
    remedies=[
        Remedy(
            "Put all rows of a request on the side where it began. If each file numbers its "
            "requests anew, give them ids that differ.",
            when=[lambda situation: situation.supplied],
        ),
        CUT_IN_TIME,
        replace(CUT_VALIDATION_IN_TIME, when=[has_times, lambda s: not cuts_between_requests(s)]),
        Remedy(
            "For requests that last over an hour, end training earlier",
            split(gap="1d"),
            [has_dates, cuts_between_requests],
        ),
    ],
)
def divided_requests(holdout: Holdout) -> Finding:
    """Requests with rows in both the targets and train, of all requests with a target.

    For the test, the validation's targets count as train does. Rows of one user and request id are
    one request, unless they are over a day apart. Where next items are predicted it is a warning.

    ## Why it matters
    The rows of a request share a moment and a context, and compete for one click. Those in train
    give the others' labels away, and a metric by request scores a part of the list.
    """
    need_targets(holdout)
    earlier = [holdout.intent.train_of(holdout.name)]
    earlier += ["validation_target"] if holdout.validation else []
    apart = holdout.clock.ticks(DAY) if holdout.clock.dated else None

    def divided(targets: Events) -> Flagged:
        others = Events.named(targets.shard, earlier[0]) | Events.named(targets.shard, earlier[-1])
        own = _request_rows(targets).with_row_index().drop_nulls()
        theirs = _request_rows(others.of_users(targets.present))
        theirs = theirs.filter(pl.col("request").is_in(own["request"].unique().implode()))
        requests = _requests(own, pl.min("index"))
        shared = requests.join(_requests(theirs), on=["user", "request"], suffix="_other")
        if apart:
            pause = pl.max_horizontal("first", "first_other") - pl.min_horizontal(
                "last", "last_other"
            )
            shared = shared.filter(pause <= apart)
        return Flagged.of(targets.take(np.sort(shared["index"].to_numpy())), len(requests))

    return share_finding(
        holdout.target.log.summarise(divided).share(holdout.dataset),
        f"requests with a {holdout.name} target",
        f"also [has|have] rows in train{' or the validation' * bool(holdout.validation)}",
        "The model has seen part of the request that it is scored on.",
        limits=None if holdout.is_impressions else {"warning": 0},
        cause=overlap_cause(holdout),
    )


def _request_rows(events: Events) -> pl.DataFrame:
    request = events.column(Role.REQUEST)
    return pl.DataFrame({"user": events.user, "request": request, "time": events.time})


def _requests(rows: pl.DataFrame, *more: pl.Expr) -> pl.DataFrame:
    """A row for each request, with its `first` and `last` time."""
    return rows.group_by("user", "request").agg(*more, first=pl.min("time"), last=pl.max("time"))


@check(
    error=Above(0),
    columns=[Role.LABEL_TIME],
    remedies=[
        "Label train as it stood at the cut, where a positive that came later is still a 0.",
        Remedy(
            "Or end training early enough for its labels to arrive",
            split(gap="7d"),
            [lambda situation: _gap_spares_train(situation.log)],
        ),
    ],
)
def late_labels(holdout: Holdout) -> Finding:
    """Positives in train whose label arrived after the first target (`data.label_time`).

    On validation this is a warning.

    ## Why it matters
    A model that was really trained at the cut would have seen those rows as negatives. The test
    hides the harm that delayed labels do in use.
    """
    cut = need_spans(holdout)[1].first

    def late(train: Events) -> Flagged:
        arrived, times = arrivals(train)
        return Flagged.where(arrived, times > cut)

    found = share_finding(
        holdout.train.log.summarise(late).share(holdout.dataset),
        "positives with a label time in train",
        f"got [its|their] label after the {holdout.name} began",
        "At the cut, [it was|they were] still negative.",
        limits={"warning": 0} if holdout.name == "validation" else None,
        cause=overlap_cause(holdout),
    )
    if not (found.count and holdout.clock.dated):
        return found
    return replace(found, values={"gap": format_duration(_longest_delay(holdout.prepared))})


def _longest_delay(log: Profile) -> int:
    """The longest wait for a label, in seconds, rounded up to minutes, hours or days."""
    delays = log.log.summarise(lambda events: Span.of(delays_of(events)))
    seconds = max(delays.last / log.clock.per_second, 1) if delays else 1
    unit = next((unit for unit in (DAY, 3600) if seconds > 2 * unit), 60)
    return math.ceil(seconds / unit) * unit


def _gap_spares_train(log: Profile) -> bool:
    """Whether a gap of the longest delay before each of two cuts would leave a good part of it."""
    span = log.log.span
    return bool(log.clock.dated and span and 4 * log.clock.ticks(_longest_delay(log)) < span.length)


@check(
    warning=Above(_IMMATURE),
    error=Above(0.2),
    columns=[Role.LABEL_TIME],
    remedies=[
        "Join the labels again once they have had time to arrive.",
        "Or leave out the newest rows, with a `time_range` step, and cut earlier.",
    ],
)
def immature_labels(holdout: Holdout) -> Finding:
    """The share of the targets' positives that cannot have arrived when the data was taken.

    That moment is the newest time, or label time of a positive: a negative's may be a deadline or a
    placeholder. The delays are those of the older half of train, whose labels have had the longest
    to arrive. Any longer ones are unseen, so the share errs low.

    ## Why it matters
    Those rows are scored as negatives, so a model is marked down for being right, and one that
    favours quick conversions wins.
    """
    need_dates(holdout)
    _need_both_sides(holdout)
    grain, train = holdout.dataset.grain, holdout.train
    delays = usual_delays(train)
    need(delays.total, "No older positive in train has a label time.")
    newest = holdout.prepared.raw.log.summarise(
        lambda e: Span.of(np.append(e.time, arrivals(e)[1]))
    )
    assert newest
    rows = holdout.target.log.time_counts.grains
    waiting = delays.total - delays.below(newest.last // grain - rows.values + 1)
    value = float(waiting @ rows.counts / (delays.total * rows.total))
    # The last label to arrive always leaves about one to come, which is much of a few positives.
    to_come = value * rows.total * (train.log.positives or 0) / train.events
    need(value <= _IMMATURE or to_come >= 5, "There are too few positives to tell.")
    missing = f"about {percent(value)} of the {holdout.name}'s positives had no time to arrive"
    slow = duration(
        (int(delays.at_rank(delays.total * 9 // 10)) + 1) * grain / train.clock.per_second
    )
    return Finding(
        value=value,
        headline=missing,
        message=f"The data ends at {holdout.clock.format(newest.last)}, and nine in ten labels "
        f"arrive within {slow}, so {missing}.",
        cases=delays.total,
        fraction=True,
    )


@check(
    error=Above(0),
    columns=[Role.FEATURE_TIME],
    remedies="Join each row to the newest features that were written before it.",
)
def late_features(log: Profile) -> Finding:
    """Rows whose features were written after the row's own time (`data.feature_time`).

    Where the rows' times are rounded, as to dates, a time within the same unit does not count.

    ## Why it matters
    The model is given values that it would not have had when it was asked, and that may already
    reflect the click.
    """
    need_time_column(log.clock)
    precision = log.precision

    def late(events: Events) -> Flagged:
        lags = events.column(Role.FEATURE_TIME) - pl.Series(events.time)
        return Flagged.of(
            events.where((lags >= precision).fill_null(False).to_numpy()), lags.count()
        )

    return share_finding(
        log.log.summarise(late).share(log.dataset),
        "rows with a feature time",
        "[has|have] features that were written after the row",
        "A deployed model would not have had those values.",
    )
