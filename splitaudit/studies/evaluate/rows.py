"""Scores of single test rows, from a column or a file, against their labels or their ratings."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, changes, lazy, positions
from splitaudit.data.events import Events
from splitaudit.data.hashing import checksums
from splitaudit.data.schema import Role, verbatim_key
from splitaudit.data.shards import declaring
from splitaudit.data.split import INPUT, Split
from splitaudit.data.target_rules import HoldoutEvents
from splitaudit.errors import InputError
from splitaudit.evaluation.data import context, target_table
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.evaluation.prediction_files import (
    as_floats,
    as_ids,
    as_ticks,
    id_places,
    is_named,
    named_columns,
    refuse_several_runs,
)
from splitaudit.evaluation.row_metrics import ScoredRows
from splitaudit.evaluation.side_files import file_record
from splitaudit.reading.cells import has_decimals
from splitaudit.reading.options import DataOptions
from splitaudit.reading.tables import key_of
from splitaudit.results import InputFile
from splitaudit.studies.evaluate.folds import Figures, Output, PredictionRows
from splitaudit.studies.evaluate.result import CalibrationBin
from splitaudit.studies.evaluate.score_leaks import score_leaks

METRICS = {"labels": ("auc", "gauc", "log_loss", "calibration"), "ratings": ("rmse", "mae")}
_PRIOR_ROWS = {"labels": 20, "ratings": 5}  # A mean starts from so many rows at train's mean.
_FORM = "Give the test rows' user_id, item_id and time, or a column such as a row's id, and score."


class RowTest:
    """One fold's test rows, in the order of users' keys, with the `truth` that is predicted."""

    def __init__(self, split: Split, task: str, options: DataOptions) -> None:
        self.split, self.task, self.options = split, task, options
        self.train, self.schema = split.train, split.train.dataset.schema
        with declaring(self.schema.segments):
            tables = split.target("test").each(_tabulator(split, task))
            rows = pl.concat(tables, how="vertical_relaxed").sort("user_key", "row")
        self.targets = rows.filter(pl.col("truth").is_not_nan())
        self.unrated = len(rows) - len(self.targets)
        self.truth, keys = self.targets["truth"].to_numpy(), self.targets["user_key"].to_numpy()
        self._item = self.targets["item"].to_numpy()
        self.user_key, self.user = keys[changes(keys)], np.cumsum(changes(keys)) - 1

    def figures(self, outputs: Sequence[Output], kept: Mask | None) -> list[Figures]:
        """For each output's scores, its metrics on the `kept` rows, or on all."""

        def of(output: Output, metric: str) -> Jackknife | None:
            scores, needs_order = output.values, metric in METRICS["labels"][:2]
            if metric in METRICS["labels"][2:] and not are_probabilities(scores):
                return None
            # An output is sorted once, and its slices keep that order.
            at = output.order if needs_order else np.arange(len(scores))
            at = at if kept is None else at.compress(kept.take(at))
            rows = scores.take(at), self.truth.take(at), self.user.take(at)
            figure: Jackknife | None = getattr(ScoredRows(*rows, len(self.user_key)), metric)()
            return figure

        return [partial(of, output) for output in outputs]

    def baseline(self, name: str) -> Output:
        """Train's mean truth: overall, or that of the row's item or user, drawn towards that."""
        mean, items = self._means
        sums, rows = np.zeros((2, len(self.truth)))
        if name == "item-mean":
            sums, rows = items.take(self._item, axis=1)
        elif name == "user-mean":
            sums, rows = (self.targets[c].to_numpy() for c in ("user_sum", "user_rows"))
        prior = _PRIOR_ROWS[self.task]
        return Output(((sums + prior * mean) / (rows + prior)).round(10))

    @lazy
    def _means(self) -> tuple[float, Array]:
        """Train's mean truth, and for each item its sum and its rows."""
        task, items = self.task, len(self.train.dataset.catalogue)
        totals = sum(
            self.train.each(lambda e: _totals(e.item, _truth(e, task), items)), np.zeros((2, items))
        )
        return float(totals[0].sum() / max(totals[1].sum(), 1)), totals

    def of_column(self, name: str) -> Output:
        return self._filled(
            as_floats(
                self.targets[verbatim_key(name)].alias("score"),
                f"The test's column {name}",
                self.options,
            )
            .cast(pl.Float64)
            .to_numpy(),
            Counter(),
        )

    def output(self, file: PredictionRows) -> Output:
        """The scores of a file whose rows are joined with the test's on the keys that both have."""
        rows, column, keys = file.rows, *self._columns(file)
        scores = (
            as_floats(rows[column].alias("score"), file.name, self.options)
            .cast(pl.Float64)
            .to_numpy()
        )
        own, theirs = ([*side] for side in zip(*keys.values(), strict=True)) if keys else ([], [])
        record = file_record(file.name, file.bytes, len(rows), *theirs, np.nan_to_num(scores))
        in_files = np.argsort(self.targets["row"].to_numpy())
        same_order = len(rows) == len(in_files) and all(
            np.array_equal(a.take(in_files), b) for a, b in keys.values()
        )
        faults = Counter({"file rows": len(rows), "joined": len(rows)})
        if same_order and (keys or self.split.intent.strategy == "supplied"):
            notes = (
                []
                if keys
                else [f"{file.name} has no keys, so its rows are taken as the test's, in order."]
            )
            return self._filled(scores.take(np.argsort(in_files)), faults, record, notes)
        if not keys:
            raise InputError(f"{file.name} has no column in common with the test. {_FORM}")
        distinct, group = np.unique(checksums(*theirs), return_inverse=True)
        sums, counts = _totals(group, scores, len(distinct))
        means = sums / np.where(counts > 0, counts, np.nan)
        at = positions(checksums(*own), distinct)
        if at.max() < 0:
            raise InputError(
                f"No row of {file.name} has the {' and '.join(keys)} of a test row. "
                "Use the log's own ids, and scores that were made for this split."
            )
        uneven = np.bincount(group, ~np.isclose(scores, means.take(group), equal_nan=True)) > 0
        faults["ambiguous"] = int(np.count_nonzero(uneven.take(at[at >= 0])))
        faults["joined"] = int(np.isin(group, at).sum())
        note = f"{file.name} is joined with the test on {', '.join(keys)}."
        return self._filled(np.where(at < 0, np.nan, means.take(at)), faults, record, [note])

    def fits(self, folds: Sequence[Output]) -> bool:
        """Whether over 90% of a seed's rows match test rows, and any ratings are in range."""
        middle = np.median(folds[0].values)
        on_scale = self.task == "labels" or self.truth.min() <= middle <= self.truth.max()
        files = {output.file for output in folds if output.file}
        joined = sum(output.faults["joined"] for output in folds)
        return bool(on_scale) and joined > 0.9 * sum(file.rows for file in files)

    def _columns(self, file: PredictionRows) -> tuple[str, dict[str, tuple[Array, Array]]]:
        """The file's column of scores, and for each key its values in the test and in the file."""
        rows, name, options = file.rows, file.name, self.options
        roles = named_columns(rows.columns, options)
        refuse_several_runs(rows, roles, name)
        keys = {}
        for role, held in ("user", "user_id"), ("item", "item_id"), ("request", "request"):
            if role in roles and role in self.schema.roles:
                keys[roles[role]] = _shared_codes(
                    self.targets[held], as_ids(rows[roles[role]], name, options)
                )
        if "time" in roles and self.train.clock.ordered:
            ticks = as_ticks(rows[roles["time"]], name, options, self.train.clock)
            keys[roles["time"]] = self.targets["time"].to_numpy(), ticks.fill_null(-1).to_numpy()
        truths = {key_of(self.schema.roles.get(role, "")) for role in (Role.LABEL, Role.RATING)}
        free = [c for c in rows.columns if c not in keys and c != roles.get("run") and is_named(c)]
        unknown = [
            c
            for c in free
            if verbatim_key(c) not in self.targets.columns and key_of(c) not in truths
        ]
        # A file in the test's own form may have its scores under the name of the truth.
        for choice in unknown, free, [c for c in free if key_of(c) in truths], rows.columns:
            if column := named_columns(choice, options).get("score") or (
                choice[0] if len(choice) == 1 else None
            ):
                break
        else:
            raise InputError(f"Cannot tell which column of {name} has the scores. Call it score.")
        for key in (
            c for c in free if c != column and c not in unknown and key_of(c) not in truths
        ):
            sides = self.targets[verbatim_key(key)], rows[key]
            if not any(
                has_decimals(side) or side.has_nulls() or side.dtype.is_nested() for side in sides
            ):
                keys[key] = _shared_codes(*(as_ids(side, name, options) for side in sides))
        return column, keys

    def _filled(
        self,
        scores: Array,
        faults: Counter[str],
        record: InputFile | None = None,
        notes: Sequence[str] = (),
    ) -> Output:
        """The output of these scores, with missing ones imputed so that omitting gains nothing."""
        missing = np.isnan(scores) if self.task == "labels" else ~np.isfinite(scores)
        if missing.all():
            raise InputError(
                f"{record.path if record else 'The column of --scores'} has no score for any "
                "test row."
            )
        known = scores[~missing]
        on_scale = self.task == "ratings" or are_probabilities(known)
        if missing.any():
            guess = self._means[0] if on_scale else np.quantile(known, 0.5, method="lower")
            scores = np.where(missing, guess, scores)
        faults.update({"rows": len(scores), "unscored": int(missing.sum())})
        truth, user, item = (own[~missing] for own in (self.truth, self.user, self._item))
        leaks = score_leaks(known, truth, user, item, self._means[1][1] > 0, self.task)
        return Output(scores, faults, {}, record, notes, leaks)


def _truth(events: Events, task: str) -> Array:
    """Each event's label as 0 or 1, or its rating. It is NaN where there is none."""
    values = (
        events.column(Role.LABEL if task == "labels" else Role.RATING).cast(pl.Float64).to_numpy()
    )
    return np.where(np.isnan(values), np.nan, values > 0) if task == "labels" else values


def _totals(group: Array, values: Array, groups: int) -> Array:
    """For each group, the sum and the number of its values that are not NaN."""
    known = ~np.isnan(values)
    return np.array(
        [np.bincount(group[known], own, groups) for own in (values[known], None)], float
    )


def _tabulator(split: Split, task: str) -> Callable[[Events], pl.DataFrame]:
    """The pass that makes a shard's part of `RowTest.targets`."""
    dataset, rule = split.train.dataset, split.intent.rule

    def tabulate(target: Events) -> pl.DataFrame:
        shard, schema = target.shard, dataset.schema
        given, train = (
            Events.named(shard, name).of_users(target.present) for name in (INPUT["test"], "train")
        )
        sums, rows = _totals(train.user, _truth(train, task), len(target.lengths))
        columns = {"truth": _truth(target, task), "row": target.row.astype(np.int64)}
        columns |= {"user_sum": target.spread(sums), "user_rows": target.spread(rows)}
        return target_table(HoldoutEvents(given, target), rule).with_columns(
            *context(target, schema),
            *(target.verbatim(name) for name in schema.verbatim),
            *(
                [target.column(Role.REQUEST).alias("request")]
                if Role.REQUEST in schema.roles
                else []
            ),
            user_id=shard["user_id"].gather(target.user),
            item_id=dataset.catalogue.ids.gather(target.item),
            **columns,
        )

    return tabulate


def _shared_codes(own: pl.Series, theirs: pl.Series) -> tuple[Array, Array]:
    """Numbers that are equal where the ids of the test and of the file are."""
    known = own.drop_nulls().unique().sort()
    return id_places(own, known), id_places(theirs, known)


def are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def calibration_bins(scores: Array, truth: Array) -> list[CalibrationBin]:
    """The rows in ten bins of rising score. Rows with equal scores share a bin."""
    bins = np.searchsorted(np.quantile(scores, np.arange(1, 10) / 10), scores)
    rows, predicted, observed = (np.bincount(bins, own) for own in (None, scores, truth))
    return [
        CalibrationBin(rows=n, predicted=predicted[at] / n, observed=observed[at] / n)
        for at, n in enumerate(rows)
        if n
    ]
