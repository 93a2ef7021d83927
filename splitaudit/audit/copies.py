"""Finds the targets that another subset also holds, and whether they could be mere repeats."""

from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from splitaudit.audit.findings import FEW, beyond_chance, need_identity
from splitaudit.audit.measuring.equal_rows import equal_rows
from splitaudit.audit.measuring.holdout import Flag, Holdout, Targets
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.shares import Share
from splitaudit.data.arrays import Array, Mask, seen_before
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums
from splitaudit.data.sharing import once
from splitaudit.data.split import INPUT, TARGET
from splitaudit.phrases import duration, percent

Other = Literal["train", "input", "validation"]

# A user's later events repeat more often than the average one, having more to repeat.
LATE_REPEATS = 3
_ZONE_STEP, _FURTHEST_ZONE = 900, 14 * 3600


class Copies(NamedTuple):
    """The targets that have a copy. `note` is a sentence on how they were matched, or empty."""

    share: Share
    note: str = ""
    may_be_repeats: bool = False


_FOUND = WeakKeyDictionary[Holdout, dict[Other, Copies]]()


def find_copies(holdout: Holdout, other: Other) -> Copies:
    """The targets that the other subset also holds. Several checks ask, so the answer is kept."""
    return once(_FOUND.setdefault(holdout, {}), other, lambda: _match(holdout, other))


def _match(holdout: Holdout, other: Other) -> Copies:
    """Matches the targets with the other subset's events.

    Our own subsets are rows of one log, and match exactly. In supplied files a copy may have a
    rounded or shifted time, or another value in an `order_by` column.
    """

    def is_exact(targets: Targets) -> Mask:
        return np.asarray(getattr(targets, f"in_{other}"))

    def lag(targets: Targets) -> Array:
        return np.asarray(getattr(targets, f"{other}_lag"))

    schema = holdout.dataset.schema
    if schema.features and not (schema.has_identity or holdout.intent.separate_rows):
        return _match_by_features(holdout, other)
    need_identity(holdout)
    exact, log = holdout.share_of_targets(is_exact), holdout.prepared
    if holdout.intent.separate_rows:
        return Copies(exact)
    subset = _profile(holdout, other)
    precision = 1 if log.time_fault else max(subset.precision, rounding_of_targets(holdout))
    shift = 0 if log.time_fault or precision >= log.clock.ticks(60) else _zone_shift(holdout, other)

    def is_alike(targets: Targets) -> Mask:
        is_near: Mask = (np.abs(lag(targets)) < precision) | (lag(targets) == shift)
        return is_exact(targets) | is_near

    alike = holdout.share_of_targets(is_alike)
    if not alike.count:
        return _copied_baskets(holdout, other) or Copies(alike)
    if shift:
        apart = duration(abs(shift) / log.clock.per_second)
        return Copies(alike, f"Their times are {apart} apart, as those of two time zones are.")
    is_coarse = log.clock.kind == "counter" or subset.precision >= log.clock.ticks(60)
    is_coarse |= bool(log.time_fault) and log.clock.kind != "position"
    doubtful = is_coarse or log.provenance.ties_ordered
    repeats = _explaining_repeats(holdout, alike, exact.count) if doubtful else 0
    if repeats and log.provenance.ties_ordered:
        return Copies(exact)
    if repeats:
        coarse = "With dates alone" if subset.dates_only else "With times this coarse"
        lacks = "Without times" if log.time_fault else coarse
        note = (
            f"{lacks} a copy looks like a repeat, and {percent(repeats)} of the rows are repeats."
        )
        return Copies(alike, note, may_be_repeats=True)
    if alike.count > exact.count and not log.provenance.ties_ordered:
        return Copies(alike, "The times there are the targets' own, rounded.")
    doubt = "With dates alone, two events on one item in a day would look the same."
    return Copies(alike, doubt if subset.dates_only else "")


def _match_by_features(holdout: Holdout, other: Other) -> Copies:
    """Matches rows that no ids tell apart. With few or coarse features, many agree by chance."""
    equal, repeats = equal_rows(holdout.target.log, _profile(holdout, other).log)
    expected = (repeats.count + 1) / (repeats.total + 1) * equal.total
    if beyond_chance(equal.count, LATE_REPEATS * expected) or not equal.count:
        return Copies(equal, "They agree in the label and in every feature.")
    note = (
        f"Without ids a copy looks like a repeat, and {percent(repeats.count / repeats.total)} of "
        f"the {other} rows are equal to another."
    )
    return Copies(equal, note, may_be_repeats=True)


def _copied_baskets(holdout: Holdout, other: Other) -> Copies | None:
    """The targets whose whole basket the other subset holds under another id, if beyond chance.

    Lists of baskets have no ids at all. Users do buy the same basket again, so the yardstick is
    how often their last basket in train is like an earlier one.
    """
    intent, timed = holdout.intent, not holdout.prepared.time_fault
    if not holdout.dataset.schema.has_baskets:
        return None
    if other == "input" and not intent.rule.one_input_per_user:
        return None
    names = {"train": intent.train_of(holdout.name), "input": INPUT[holdout.name]}
    name = names.get(other, TARGET["validation"])

    def is_copied(targets: Targets) -> Mask:
        own, others = targets.events(), Events.named(targets.shard, name)
        return own.spread_baskets(np.isin(_basket_keys(own, timed), _basket_keys(others, timed)))

    def bought_again(events: Events) -> Array:
        baskets = events.baskets
        last = baskets.ends[baskets.follows.take(baskets.ends)]
        return np.array([seen_before(_basket_keys(events, timed)).take(last).sum(), len(last)])

    baskets = holdout.share_of_targets(is_copied, among=lambda targets: targets.opens_basket)
    if not baskets.count:
        return None
    again, users = holdout.train.log.summarise(bought_again)
    expected = LATE_REPEATS * (again + 1) / (users + 1) * baskets.total
    if not (beyond_chance(baskets.count, expected) or baskets.count == baskets.total >= FEW):
        return None
    note = f"Their {baskets.count:,} baskets are there whole, far more than repeats would explain."
    return Copies(holdout.share_of_targets(is_copied), note)


def _basket_keys(events: Events, timed: bool) -> Array:
    """A hash of each basket's user and items, in any order, and of its time if there are times."""
    sums = checksums(events.pairs, events.time * timed)
    starts = np.flatnonzero(events.place_in_basket == 0)
    return np.add.reduceat(sums, starts).view(np.int64)


def _profile(holdout: Holdout, other: Other) -> Profile:
    if other == "validation" and holdout.validation:
        return holdout.validation.target
    return holdout.train if other == "train" else holdout.input


def rounding_of_targets(holdout: Holdout) -> int:
    """The ticks to which supplied targets' times were rounded: a day, or else 1.

    It is a day if many are all at midnight. A few may be there by design.
    """
    targets = holdout.target
    if holdout.intent.separate_rows:
        return 1
    return targets.precision if targets.dates_only and targets.events >= FEW else 1


def _zone_shift(holdout: Holdout, other: Other) -> int:
    """The time by which many targets follow their match, if it is an offset between time zones.

    It is 0 if there is none, or if that time is a usual gap of the log, as a heartbeat's is.
    """
    clock = holdout.clock
    if not clock.dated:
        return 0
    furthest = clock.ticks(_FURTHEST_ZONE)

    def near(targets: Targets) -> Array:
        lag: Array = getattr(targets, f"{other}_lag")
        return np.asarray(lag[(np.abs(lag) <= furthest) & (lag != 0)])

    lags = holdout.value_counts(near)
    offsets = lags.where(lags.values % clock.ticks(_ZONE_STEP) == 0)
    if not offsets.total or offsets.counts.max() < max(10, lags.total / 5):
        return 0
    shift, gaps = int(offsets.values[offsets.counts.argmax()]), holdout.train.gaps
    below, up_to = gaps.around(np.array([abs(shift)]))
    return shift if 100 * int(up_to[0] - below[0]) <= gaps.count else 0


def _explaining_repeats(holdout: Holdout, alike: Share, exact: int) -> float:
    """The share of rows that look like another of their own subset, if it explains the matches.

    It is 0 if so many targets match that they must be copies. `exact` of them match to the tick.
    """
    timed = not holdout.prepared.time_fault

    def look_alike(events: Events) -> int:
        if not timed:
            return int(np.count_nonzero(events.repeats_of_kind))
        rows = events.duplicate_candidates
        return int(np.count_nonzero(seen_before(rows.pairs, rows.time, rows.kind)))

    subsets = holdout.train, holdout.target
    repeats = sum(subset.log.summarise(look_alike) for subset in subsets)
    rate = repeats / sum(subset.events for subset in subsets)
    # With dates, a few equal rows are more likely logged twice than a sign of how users behave.
    if (timed and exact and repeats < 20) or alike.count == alike.total >= FEW:
        return 0
    return 0 if beyond_chance(alike.count, LATE_REPEATS * rate * alike.total) else rate


def cause_of_input_copies(holdout: Holdout) -> str:
    """The check that explains why targets are in their own input."""
    if holdout.intent.separate_rows:
        return "duplicate-events"

    def copied_in(other: Other) -> Flag:
        flag = find_copies(holdout, other).share.flag
        assert flag
        return flag

    in_input, in_train = copied_in("input"), copied_in("train")
    supplied = holdout.name in holdout.intent.supplied_inputs
    if supplied and holdout.count(lambda t: in_input(t) & ~in_train(t)):
        return "target-in-input"
    if holdout.count(lambda t: in_input(t) & in_train(t)):
        return "target-in-train"
    if holdout.validation:
        in_validation = copied_in("validation")
        if holdout.count(lambda t: in_input(t) & in_validation(t)):
            return "validation-in-test"
    # What is left of the input was cut from the targets' own file, by `split.target`.
    return "duplicate-events"


def cause_if_copies(holdout: Holdout, share: Share) -> str | None:
    """As `cause_of_input_copies` if most of the flagged targets are in their input, else None."""
    flag = share.flag
    if flag and share.count and 2 * holdout.count(lambda t: flag(t) & t.in_input) > share.count:
        return cause_of_input_copies(holdout)
    return None
