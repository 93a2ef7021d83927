"""From each model's outputs in each fold to its scores, its slices and its differences."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import stdev
from typing import Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, Mask, among, changes
from splitaudit.data.hashing import id_keys
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, declared_key
from splitaudit.evaluation.estimates import (
    ALPHA,
    FEWEST_USERS,
    Estimate,
    Jackknife,
    as_figure,
    holm,
)
from splitaudit.evaluation.scoring import slice_masks
from splitaudit.results import Figure, InputFile
from splitaudit.studies.evaluate.result import PLAIN, Difference, Lead, Score, ScoredSlice, merit

MOST_SEGMENTS = 24
_POSITIVE = ("log_loss", "calibration", "rmse", "mae")

Pairs = dict[tuple[str, str], Difference]


@dataclass(frozen=True)
class Output:
    """A model's rank or score for each target of one fold, and what was noted in reading them."""

    values: Array
    faults: Counter[str] = field(default_factory=Counter)
    coverage: Mapping[str, float] = field(default_factory=dict)
    file: InputFile | None = None
    notes: Sequence[str] = ()


class FoldTest(Protocol):
    """One fold's test. `user` has each target's index among the sorted `user_key`."""

    targets: pl.DataFrame
    user: Array
    user_key: Array
    train: Log

    def figures(
        self, outputs: Sequence[Array], kept: Mask | None, metrics: Sequence[str]
    ) -> Iterator[dict[str, Jackknife]]:
        """For each output, the metrics that are defined on the `kept` targets, or on all."""


class Measured(NamedTuple):
    """One metric of one model: its mean over seeds and folds, and its value by seed and fold."""

    figure: Jackknife
    values: Array


class Scoreboard:
    """Scores the `outputs`, which are by model, seed and fold.

    A user is one unit in all folds, and so is the real user behind several sessions.
    """

    def __init__(
        self, tests: Sequence[FoldTest], outputs: Mapping[str, Sequence[Sequence[Output]]]
    ) -> None:
        self._tests, self._outputs = tests, outputs
        keys = [_unit_keys(test) for test in tests]
        self._units, self.users = [np.arange(len(keys[0]))], len(keys[0])
        self._pools = len(tests) > 1 or keys[0] is not tests[0].user_key
        if self._pools:
            distinct = np.unique(np.concatenate(keys))
            self._units, self.users = (
                [np.searchsorted(distinct, own) for own in keys],
                len(distinct),
            )

    def measure(
        self, metrics: Sequence[str], masks: Sequence[Mask | None] | None = None
    ) -> dict[str, dict[str, Measured]]:
        """By metric and model, the figures on all targets, or on those of each fold's mask."""
        runs = [(model, seed) for model, seeds in self._outputs.items() for seed in seeds]
        by_run: list[dict[str, list[Jackknife]]] = [{} for _ in runs]
        for fold, test in enumerate(self._tests):
            if (mask := masks[fold] if masks else None) is None or mask.any():
                figures = test.figures([seed[fold].values for _, seed in runs], mask, metrics)
                for folds, found in zip(by_run, figures, strict=True):
                    for metric, one in found.items():
                        one = one.pooled(self._units[fold], self.users) if self._pools else one
                        folds.setdefault(metric, []).append(one)
        table: dict[str, dict[str, Measured]] = {}
        for metric in metrics:
            for model in self._outputs:
                seeds = [
                    own.get(metric, [])
                    for (name, _), own in zip(runs, by_run, strict=True)
                    if name == model
                ]
                if all(seeds) and len({len(folds) for folds in seeds}) == 1:
                    figure = Jackknife.over_seeds([Jackknife.mean(folds) for folds in seeds])
                    values = np.array([[one.value for one in folds] for folds in seeds])
                    table.setdefault(metric, {})[model] = Measured(figure, values)
        return table

    def slices(
        self, metric: str, winner: str, whole: Mapping[str, Measured]
    ) -> Iterator[ScoredSlice]:
        """The metric in each slice, with the overall winner's lead. `whole` is on all targets."""
        for (name, column), masks in self._masks().items():
            is_whole = all(mask.all() for mask in masks)
            found = whole if is_whole else self.measure([metric], masks).get(metric, {})
            present = np.zeros(self.users, dtype=bool)
            for test, units, mask in zip(self._tests, self._units, masks, strict=True):
                present[units.take(test.user[mask])] = True
            users = int(present.sum())
            yield ScoredSlice(
                name=name,
                column=column,
                targets=sum(int(mask.sum()) for mask in masks),
                users=users,
                too_few_to_tell=users < FEWEST_USERS or not found,
                models={model: interval_of(metric, one.figure) for model, one in found.items()},
                lead=lead_of(winner, metric, found, compare(found, users)),
            )

    def _masks(self) -> dict[tuple[str, str | None], list[Mask]]:
        """Each fold's mask for each slice with targets, by its name and its segment's column."""
        folds = [_slices(test) for test in self._tests]
        found: dict[tuple[str, str | None], list[Mask]] = {}
        for name in dict.fromkeys(name for own in folds for name in own):
            empty = (np.zeros(len(test.user), dtype=bool) for test in self._tests)
            found[name, None] = [
                own.get(name, none) for own, none in zip(folds, empty, strict=True)
            ]
        for column in self._tests[0].train.dataset.schema.segments:
            for name, masks in _segments(self._tests, column).items():
                found[name, column] = masks
        return found


def _unit_keys(test: FoldTest) -> Array:
    """For each of a test's users, the key of the person: their own, unless they are a session."""
    if Role.REAL_USER not in test.targets.columns:
        return test.user_key
    return id_keys(test.targets[Role.REAL_USER.value].filter(changes(test.user)))


def _slices(test: FoldTest) -> dict[str, Mask]:
    """The slices that such a log can have. The rows of a request tie by nature, so none is tied."""
    schema, targets = test.train.dataset.schema, test.targets
    masks = slice_masks(targets, test.train.item_counts, test.train.clock)
    has_ties = test.train.clock.ordered and schema.has_users and not test.train.has_negatives
    absent = [] if has_ties else ["tied", "untied"]
    absent += [] if schema.has_items else ["cold", "warm", "head", "tail"]
    if schema.has_items and schema.has_users:
        masks[PLAIN] = ~(targets["repeat"].to_numpy() | (targets["tied"].to_numpy() & has_ties))
    else:
        absent += ["repeat", "new"]
    if schema.has_users:
        trained = np.concatenate([*test.train.each(lambda e: e.shard["user_key"].take(e.users))])
        known = among(test.user_key, trained).take(test.user)
        masks |= {"cold users": ~known, "warm users": known}
    return {name: mask for name, mask in masks.items() if mask.any() and name not in absent}


def _segments(tests: Sequence[FoldTest], column: str) -> dict[str, list[Mask]]:
    """Each fold's mask for each common value of a column, and for all its others together.

    A value that only one user has is among the others, since it could name them.
    """
    tables = [
        test.targets.select(
            pl.lit(test.user_key.take(test.user)).alias("user"),
            value=_text(test.targets[declared_key(column)]),
        )
        for test in tests
    ]
    counts = pl.concat(tables).group_by("value").agg(pl.len(), pl.col("user").n_unique())
    common = counts.filter(pl.col("user") > 1).sort("len", "value", descending=[True, False])
    values = common["value"].head(MOST_SEGMENTS)
    masks = {value: [(own["value"] == value).to_numpy() for own in tables] for value in values}
    if len(values) < len(counts):
        masks["(others)"] = [~own["value"].is_in(values.implode()).to_numpy() for own in tables]
    return masks


def _text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.List(pl.String)).list.join(" ") if cells.dtype == pl.List else cells
    return text.cast(pl.String).fill_null("(missing)")


def interval_of(metric: str, figure: Jackknife) -> Estimate[Figure | None]:
    kind: Literal["positive", "share"] = "positive" if metric in _POSITIVE else "share"
    return figure.estimate(kind)


def score_of(metric: str, measured: Measured) -> Score:
    seeds, folds = (measured.values.mean(axis).tolist() for axis in (1, 0))
    return Score(
        **dict(interval_of(metric, measured.figure)),
        std=stdev(seeds) if seeds[1:] else None,
        seeds=seeds if seeds[1:] else [],
        folds=folds if folds[1:] else [],
    )


def from_best(metric: str, models: Mapping[str, Measured]) -> list[str]:
    return sorted(
        models, key=lambda name: -merit(metric, as_figure(models[name].figure.value) or 0)
    )


def compare(models: Mapping[str, Measured], users: int) -> Pairs:
    """The difference of every pair of models in one metric, in both orders."""
    gaps = {(a, b): models[a].figure - models[b].figure for a, b in combinations(models, 2)}
    p = np.array([gap.p for gap in gaps.values()])
    pairs = {}
    for (a, b), gap, raw, corrected, level in zip(gaps, gaps.values(), p, *holm(p), strict=True):
        enough = users >= FEWEST_USERS and gap.freedom > 0
        plain, deciding = gap.estimate(), gap.estimate(alpha=level)
        ends = plain.low, plain.high, *((deciding.low, deciding.high) if enough else (None, None))
        for pair, sign in ((a, b), 1), ((b, a), -1):
            low, high, holm_low, holm_high = (
                end and sign * end for end in (*ends[:2][::sign], *ends[2:][::sign])
            )
            pairs[pair] = Difference(
                difference=sign * (plain.value or 0) + 0.0,
                low=low,
                high=high,
                p=raw,
                p_holm=corrected,
                clear=enough and corrected < ALPHA,
                holm_low=holm_low,
                holm_high=holm_high,
                detectable=as_figure(gap.detectable(level)) if enough else None,
            )
    return pairs


def lead_of(winner: str, metric: str, models: Mapping[str, Measured], pairs: Pairs) -> Lead | None:
    """The winner against the best model that it does not clearly beat, or else the best other."""
    order = from_best(metric, models)
    if winner not in order or not (others := [name for name in order if name != winner]):
        return None
    unbeaten = [name for name in others if not pairs[winner, name].clear]
    rival = unbeaten[0] if unbeaten and order[0] == winner else others[0]
    return Lead(rival=rival, **dict(pairs[winner, rival]))
