"""Runs every test for leaks on every feature of a log."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from splitaudit.audit.measuring.leaks.aggregates import Match, match, resemblance
from splitaudit.audit.measuring.leaks.categories import ValueTotals, categories
from splitaudit.audit.measuring.leaks.chance import Leak, as_of_advice, needed_surprise
from splitaudit.audit.measuring.leaks.counts import Counts
from splitaudit.audit.measuring.leaks.groups import WHOLE, Grouping, Parts, Window
from splitaudit.audit.measuring.leaks.own_label import OwnLabel
from splitaudit.audit.measuring.leaks.samples import (
    FeatureView,
    Sample,
    codes,
    crossed,
    draw_samples,
    share_decided,
    views,
)
from splitaudit.audit.measuring.leaks.steps import StepTest
from splitaudit.data.arrays import Array
from splitaudit.data.log import Log
from splitaudit.data.memory import fitting

_MOST_VALUES = 20_000_000  # Rows times features, of the values that are held at a time.
_BYTES_PER_VALUE = 64  # With its copies and views, and room left for the tests themselves.
_OWN_TESTS, _LATER_TESTS = 10, 100  # About how many tests a feature comes near to failing.

_PARTS = {"train": "in train", "untested": "in all rows but the test's"}
_FOLDED = WHOLE._replace(words="over the whole period, without the row's own fold")


class FeatureLeak(NamedTuple):
    """A feature's leak, and the `category` in whose groups it showed, if any."""

    feature: str
    leak: Leak
    category: str | None = None


class GroupKey(NamedTuple):
    """A way to group a sample's rows, by the `column` if it is one. `name` says what a group is.

    `whole` and `timed` say whether to rebuild its counts over the whole period, and in windows.
    """

    name: str
    codes: Callable[[], Array]
    column: str | None = None
    whole: bool = True
    timed: bool = True

    @property
    def is_main(self) -> bool:
        return self.name in ("item", "user") and not self.column


class Leaks(NamedTuple):
    """What a search found, and what it could not have found.

    `rarer_label` counts the rows of the less common label. `unreached` has "item" or "user" if even
    a feature that is their exact label rate over the whole period would have been missed.
    """

    by_feature: Mapping[str, Leak]
    rarer_label: int
    unreached: Sequence[str]


class Search:
    """The leaks of a log's features. `train` and `test` are the subsets of its split, if any."""

    def __init__(self, log: Log, train: Log | None, test: Log | None) -> None:
        self._log, self._train, self._test = log, train, test
        self._schema = schema = log.dataset.schema
        self._samples = samples = draw_samples(log)
        self._parts = {sample: Parts(sample, train, test) for sample in samples if len(sample)}
        self._own_needed = needed_surprise(_OWN_TESTS * len(schema.features))
        self._needed = needed_surprise(_LATER_TESTS * len(schema.features))
        self._categories = categories(samples.start)
        self._unreached = ["item"] * (schema.has_items and not len(samples.items))

    def run(self) -> Leaks:
        """For each feature that leaks, the finding that describes it best."""
        found = [one for sample in self._parts for one in self._search(sample)]
        # Within the groups of a category that knows labels, a sound feature seems to know them too.
        suspects = {one.feature for one in found}
        leaking = {one.feature for one in found if one.category not in suspects}
        best: dict[str, Leak] = {}
        for name, leak, category in found:
            if category not in leaking and (name not in best or leak.rank < best[name].rank):
                best[name] = leak
        positives = self._log.positives or 0
        return Leaks(
            {name: best[name] for name in self._schema.features if name in best},
            min(positives, self._log.size.events - positives),
            self._unreached,
        )

    def _search(self, sample: Sample) -> Iterator[FeatureLeak]:
        """Fetches the features a batch at a time, and tries each with every grouping."""
        features = self._schema.features
        size = fitting(_MOST_VALUES // len(sample), _BYTES_PER_VALUE * len(sample))
        others = sample.columns(self._categories) if self._categories else {}
        keys = list(self._keys(sample, {name: codes(cells) for name, cells in others.items()}))
        parts, is_main = self._parts[sample], sample is self._samples.users
        own = (
            OwnLabel(sample.user, sample.item, sample.label, self._own_needed) if is_main else None
        )
        totals = {
            name: ValueTotals(name, cells, parts) for name, cells in others.items() if is_main
        }
        for start in range(0, len(features), size):
            batch = sample.columns(features[start : start + size])
            seen = [(name, view) for name, cells in batch.items() for view in views(cells, sample)]
            ordered = [(name, view) for name, view in seen if view.is_ordered]
            for key in keys:
                groups = Grouping(key.name, key.codes(), parts)
                if not start and key.whole and key.is_main:
                    self._unreached += [key.name] * (not self._reaches(groups))
                steps = StepTest(groups, self._needed, looks_ahead=key.is_main)
                for name, view in ordered:
                    if name != key.column:
                        leaks = self._in_groups(view, groups, steps, key)
                        yield from (FeatureLeak(name, leak, key.column) for leak in leaks)
            if own:
                yield from (
                    FeatureLeak(name, leak) for name, view in seen for leak in own.leaks(view)
                )
                for name, view in ordered:
                    yield from self._encodings(name, view, batch[name], totals)

    def _reaches(self, grouping: Grouping) -> bool:
        """Whether the groups' exact label rates would be found as a leak, or cannot be one."""
        counts = grouping.counts(WHOLE)
        found = match(grouping.rates, counts)
        return (
            bool(found and found.surprise > self._needed) or len(counts) < 2 or counts.noise < 0.1
        )

    def _keys(self, sample: Sample, others: Mapping[str, Array]) -> Iterator[GroupKey]:
        """The groupings that a sample can test, as it has whole groups or each one's first rows."""
        schema, samples = self._schema, self._samples
        item = GroupKey("item", sample.item.view)
        user = GroupKey("user", sample.user.view)

        def with_pairs(key: GroupKey) -> Iterator[GroupKey]:
            yield key
            own = key.codes()
            for name, values in others.items():
                if share_decided(own, values) == 1:  # The pair would add nothing.
                    continue
                pair = partial(crossed, own, values)
                yield key._replace(
                    name=f"pair of {key.name} and {name}", codes=pair, column=name, timed=False
                )

        if sample is samples.items and schema.has_items:
            yield from with_pairs(item)
        if sample is samples.users and schema.has_users:
            yield from with_pairs(user)
            if schema.has_items:
                pair = partial(crossed, sample.user, sample.item)
                yield GroupKey("pair of user and item", pair)
        if sample is samples.users and sample.tells_requests:
            yield GroupKey("request", sample.request.view, timed=False)
        if sample is samples.start:
            yield GroupKey("log", partial(np.zeros_like, sample.user), whole=False)
            yield from (GroupKey(name, own.view, name, whole=False) for name, own in others.items())
            if schema.has_items and sample is not samples.items:
                yield item._replace(whole=False)

    def _in_groups(
        self, view: FeatureView, grouping: Grouping, steps: StepTest, key: GroupKey
    ) -> Iterator[Leak]:
        """The leaks that the tests of aggregates and of steps find under one grouping."""
        is_pair, leaks = bool(key.column and key.whole), list[Leak]()
        # A pair with a category is one of many, so it is tried only if it decides the feature.
        whole = grouping.counts(WHOLE) if key.whole else None
        if whole and (not is_pair or whole.few.is_constant(view.values, whole.few.last)):
            leaks += self._over_whole_period(view, key.name, partial(grouping.counts, WHOLE, 0))
        is_category = bool(key.column) and not is_pair and self._samples.users is grouping.sample
        if (key.whole and key.is_main) or is_category:
            leaks += self._out_of_fold(view, grouping)
        for window, origin in (
            grouping.windows(view.values, every=not key.column) if key.timed else ()
        ):
            counts = grouping.counts(window, origin)
            found = match(view.values, counts, view.levels)
            if found and found.surprise > self._needed:
                leaks.append(_leak(view, key.name, window, counts, found))
        yield from _ranked_lower(leaks, is_pair / 2)
        yield from _ranked_lower(steps.leaks(view), 4 * is_pair)

    def _out_of_fold(self, view: FeatureView, grouping: Grouping) -> Iterator[Leak]:
        """Tests whether a feature is an out-of-fold encoding of the groups' labels."""
        if not grouping.repeats_values(view.values):
            return
        whole = grouping.counts(WHOLE).few
        if resemblance(view.values, replace(whole, tied=whole.first)) > 0.6:
            counts = cache(partial(grouping.out_of_fold, view.values))
            for leak in self._over_whole_period(view, grouping.name, counts, folded=True):
                yield replace(leak, rank=(2.5, leak.rank[1] + 0.01))

    def _over_whole_period(
        self,
        view: FeatureView,
        group: str,
        counts: Callable[[str], Counts],
        *,
        rates_only: bool = False,
        folded: bool = False,
    ) -> Iterator[Leak]:
        """Tests a feature against each group's labels over the whole period.

        If it comes close, train's labels alone and all but the test's are tried too, and the
        closest of the three is reported.
        """
        matches = {"": (whole := match(view.values, counts(""), view.levels))}
        if self._train and ((whole and whole.share < 0.8) or len(counts("")) < 30):
            matches |= {part: match(view.values, counts(part), view.levels) for part in _PARTS}
        if not (found := {part: own for part, own in matches.items() if own}):
            return
        part, best = min(found.items(), key=lambda pair: pair[1].distance)
        if best.surprise <= self._needed or (rates_only and best.is_count):
            return
        if not part:
            yield _leak(view, group, _FOLDED if folded else WHOLE, counts(part), best)
        elif counts(part).is_constant(view.values, counts(part).last):  # Else it is out of fold.
            window = WHOLE._replace(words=_PARTS[part])
            yield replace(_leak(view, group, window, counts(part), best), kind="train labels")

    def _encodings(
        self, name: str, view: FeatureView, cells: pl.Series, totals: Mapping[str, ValueTotals]
    ) -> list[FeatureLeak]:
        """Tests whether a feature is a target encoding of a category that determines it.

        Failing that, rows are grouped by the feature's own value, which finds the encoding of a
        column that the log lacks.
        """
        found: list[FeatureLeak] = []
        for category, own in totals.items():
            if category != name and own.determines(view.values):
                leaks = self._over_whole_period(view, category, partial(self._counts, own))
                found += [FeatureLeak(name, leak, category) for leak in _ranked_lower(leaks, 1 / 8)]
        if not found and cells.dtype.is_float() and view.is_value and _mostly_repeated(view.values):
            own = ValueTotals(name, cells.fill_nan(None), self._parts[self._samples.users])
            counts = partial(self._counts, own)
            leaks = self._over_whole_period(view, "encoded category", counts, rates_only=True)
            found += [FeatureLeak(name, leak) for leak in _ranked_lower(leaks, 15 / 8)]
        return found

    def _counts(self, totals: ValueTotals, part: str) -> Counts:
        if part == "train" and self._train:
            return totals.counts(self._train)
        return totals.counts(self._log, self._test if part else None)


def _ranked_lower(leaks: Iterable[Leak], by: float) -> Iterator[Leak]:
    """The leaks with `by` added to their rank, so that others are reported in preference."""
    return (replace(leak, rank=(leak.rank[0] + by, *leak.rank[1:])) for leak in leaks)


def _mostly_repeated(values: Array) -> bool:
    """Whether most values equal another."""
    ordered = np.sort(values[~np.isnan(values)])
    return bool(2 * np.count_nonzero(ordered[1:] > ordered[:-1]) < len(ordered))


def _leak(view: FeatureView, group: str, window: Window, counts: Counts, found: Match) -> Leak:
    measure = f"the {group}'s {'count of positives' if found.is_count else 'label rate'}"
    is_constant = counts.is_constant(view.values, counts.last)
    when = "in rows later than its own" if window == WHOLE and not is_constant else window.words
    when = "" if group == "request" else f" {when}"
    has = f"has {view.of} that " if view.of else ""
    by_row = window.unit in ("", "row")
    return Leak(
        "later labels",
        f"{has}follows {measure}{when}",
        found.proof,
        as_of_advice(group)
        if by_row
        else as_of_advice(group, f"{window.unit}s that ended before the row"),
        found.surprise,
        found.evidence(f"{measure}{when}"),
        ((1 if is_constant and window.unit != "row" else 2.5) + bool(view.of) / 4, found.distance),
    )
