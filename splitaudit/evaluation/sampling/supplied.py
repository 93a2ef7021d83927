"""The audit of negatives that were drawn elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from splitaudit.checks.findings import Finding, Skip, share_finding
from splitaudit.errors import InputError
from splitaudit.evaluation.sampling.draws import padded
from splitaudit.evaluation.sampling.negative_files import Negatives
from splitaudit.evaluation.sampling.options import CheckId
from splitaudit.evaluation.sampling.results import NegativesSummary
from splitaudit.evaluation.sampling.testbed import Testbed
from splitaudit.log.arrays import (
    Array,
    Mask,
    bounds_of,
    distinct,
    positions,
    runs,
    seen_before,
    stable_order,
)
from splitaudit.log.lazy import lazy
from splitaudit.measuring.shares import Share
from splitaudit.phrases import counted, percent
from splitaudit.results import Example

_EXAMPLES = 5


@dataclass(frozen=True)
class SuppliedLists:
    """The negatives, and the testbed that they are meant for if there is one."""

    file: Negatives
    bed: Testbed | None = None

    @lazy
    def _cells(self) -> tuple[Array, Array]:
        """Each negative's row and column in the testbed, or -1."""
        assert self.bed
        grid = self.bed.grid
        rows = positions(self.file.users, grid.users.user_key)
        return rows, positions(self.file.items, grid.item_keys)

    @lazy
    def _matched(self) -> Mask:
        rows, columns = self._cells
        matched: Mask = (rows >= 0) & (columns >= 0)
        if not (self.bed and np.isin(rows[matched], self.bed.users).any()):
            raise InputError(
                f"No list in {self.file.name} has a user and an item of the test targets. "
                "Give the lists with the ids of the log, or the split that they were drawn for."
            )
        return matched

    @lazy
    def users(self) -> Array:
        """The testbed's users who have a positive and a list."""
        assert self.bed
        return np.intersect1d(self._cells[0][self._matched], self.bed.users)

    def lists(self) -> Callable[[Array], Array]:
        """The lists as they are, with their faults, less the items that no model can know."""
        assert self.bed
        rows, columns = (part[self._matched] for part in self._cells)
        users, width = self.bed.targets.shape
        lengths = np.bincount(rows, minlength=users)
        starts, columns = bounds_of(lengths), columns.take(stable_order(rows))

        def of(batch: Array) -> Array:
            row = np.repeat(np.arange(len(batch)), lengths[batch])
            return padded(row, columns[runs(starts[batch], lengths[batch])], (len(batch), width))

        return of

    def findings(self) -> dict[CheckId, Finding | Skip]:
        alone = "the lists came without a training log"
        duplicates = self._share(seen_before(self.file.lists, self.file.items))
        return {
            "positive-negatives": self._positives(),
            "duplicate-negatives": share_finding(
                duplicates,
                "negatives",
                "[repeats|repeat] an item of the same list",
                "Each counts twice.",
            ),
            "unmatched-negatives": self._unmatched()
            if self.bed
            else Skip(f"There is nothing to match: {alone}."),
            "skewed-negatives": self._skew()
            if self.bed
            else Skip(f"Popularity is unknown: {alone}."),
        }

    def summary(self) -> NegativesSummary:
        lengths = np.unique_counts(self.file.lists).counts
        tenths = {
            name: np.histogram(self._percentiles, 10, (0, 1), weights=rows)[0] / rows.sum()
            for name, rows in (self._per_item if self.bed else {}).items()
        }
        return NegativesSummary(
            file=self.file.name,
            lists=len(lengths),
            negatives=len(self.file.items),
            items=len(distinct(self.file.items)),
            shortest=lengths.min(),
            longest=lengths.max(),
            deciles={name: shares.tolist() for name, shares in tenths.items()},
        )

    def _positives(self) -> Finding | Skip:
        file, bed = self.file, self.bed
        if bed is None and file.targets is None:
            return Skip("The targets are unknown: the file names none, and came without a log.")
        own = (
            np.zeros(len(file.items), bool) if file.targets is None else file.items == file.targets
        )
        what = "their user's target"
        if bed:
            barred = bed.targets if bed.seen is None else bed.targets + bed.seen
            rows, columns = (part[self._matched] for part in self._cells)
            own[self._matched] |= barred[rows, columns] > 0
            what += "" if bed.seen is None else ", or in their user's history"
        so = "A model is marked down for ranking them high."
        return share_finding(self._share(own), "negatives", f"[is|are] {what}", so)

    def _unmatched(self) -> Finding:
        assert self.bed
        (rows, _), wrong = self._cells, ~self._matched
        if self.file.targets is not None:
            target = positions(self.file.targets, self.bed.grid.item_keys)
            wrong |= (target < 0) | (self.bed.targets[rows.clip(0), target.clip(0)] == 0)
        users = len(self.bed.users)
        faults = len(
            np.union1d(np.setdiff1d(self.bed.users, self.users), rows[wrong & (rows >= 0)])
        )
        strangers = len(distinct(self.file.users[rows < 0]))
        share = Share(faults + strangers, users + strangers, self._share(wrong).examples)
        so = (
            f"Only the {counted(len(self.users), 'user')} with a list and a target are evaluated, "
            "and without the unknown items."
        )
        are = "[has|have] no list, no target, or a list with an unknown item or another target"
        headline = "the lists of {} of the users do not match the split"
        return share_finding(share, "users", are, so, headline=headline)

    def _skew(self) -> Finding:
        means = {n: float(self._percentiles @ c / c.sum()) for n, c in self._per_item.items()}
        negatives, targets = means["negatives"], means["targets"]
        return Finding(
            value=negatives,
            headline=f"the negatives lean towards {'' if negatives > 0.5 else 'un'}popular items",
            message=f"The mean negative is more popular than {percent(negatives)} of the items, "
            f"against 50% for uniform draws and {percent(targets)} for the mean target.",
            details={"targets": targets},
            cases=len(self.file.items),
        )

    @lazy
    def _percentiles(self) -> Array:
        """The share of the items that are less popular than each, with equals counted as half."""
        assert self.bed
        counts, ordered = self.bed.popularity, np.sort(self.bed.popularity)
        twice = np.searchsorted(ordered, counts) + np.searchsorted(ordered, counts, side="right")
        return np.asarray(twice / (2 * len(counts)))

    @lazy
    def _per_item(self) -> dict[str, Array]:
        assert self.bed
        width = self.bed.targets.shape[1]
        return {
            "negatives": np.bincount(self._cells[1][self._matched], minlength=width),
            "targets": np.bincount(self.bed.targets.indices, minlength=width),
            "catalogue": np.ones(width),
        }

    def _share(self, flagged: Mask) -> Share:
        rows = distinct(self.file.rows[flagged])[:_EXAMPLES].tolist()
        examples = [Example(file=self.file.name, row=row) for row in rows]
        return Share(int(flagged.sum()), len(flagged), examples)
