"""From each model's outputs in each fold to its scores, its slices and its differences."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from statistics import stdev
from typing import NamedTuple

import numpy as np

from splitaudit.data.arrays import Array, Mask, changes
from splitaudit.data.hashing import id_keys
from splitaudit.data.schema import Role
from splitaudit.evaluation.estimates import (
    FEWEST_USERS,
    Difference,
    Estimate,
    Jackknife,
    as_figure,
    differences,
)
from splitaudit.evaluation.scoring import parallel_map
from splitaudit.results import Figure
from splitaudit.studies.evaluate.folds import Figures, FoldTest, Output
from splitaudit.studies.evaluate.result import PLAIN, Headline, Lead, Score, ScoredSlice, merit
from splitaudit.studies.evaluate.slices import masks_by_slice

_POSITIVE = ("log_loss", "calibration", "rmse", "mae")


class _Measured(NamedTuple):
    """One metric of one model: its mean over seeds and folds, and its value by seed and fold."""

    figure: Jackknife
    values: Array


class _ModelOrder:
    """The ranking of the models in one metric on some targets, with their paired differences.

    It keeps no array of users, so that the next metric can use the same memory.
    """

    def __init__(self, metric: str, models: Mapping[str, _Measured], users: int) -> None:
        self.intervals = {name: interval_of(metric, one.figure) for name, one in models.items()}
        self._values = {name: one.values for name, one in models.items()}
        self.pairs = differences({name: one.figure for name, one in models.items()}, users)
        merits = {
            name: merit(metric, as_figure(one.figure.value) or 0) for name, one in models.items()
        }
        self.order = sorted(models, key=lambda name: -merits[name])

    def score(self, model: str) -> Score:
        seeds, folds = (self._values[model].mean(axis).tolist() for axis in (1, 0))
        return Score(
            **dict(self.intervals[model]),
            std=stdev(seeds) if seeds[1:] else None,
            seeds=seeds if seeds[1:] else [],
            folds=folds if folds[1:] else [],
        )

    def lead(self, winner: str, rivals: Collection[str]) -> Lead | None:
        """The winner's difference from one of the `rivals`, which `Lead` says how to choose."""
        if winner not in self.order or not (others := [n for n in self.order if n in rivals]):
            return None
        unbeaten = [name for name in others if not self.pairs[winner, name].clear]
        is_ahead = self.order.index(winner) < self.order.index(others[0])
        rival = unbeaten[0] if unbeaten and is_ahead else others[0]
        return Lead(rival=rival, **dict(self.pairs[winner, rival]))


class Scoreboard:
    """Computes the `metrics` of the `outputs`, which are by model, seed and fold.

    `own` names the user's models, and the others are baselines. A user is one unit in all folds,
    and so is the real user behind several sessions.
    """

    def __init__(
        self,
        tests: Sequence[FoldTest],
        outputs: Mapping[str, Sequence[Sequence[Output]]],
        metrics: Sequence[str],
        own: Collection[str],
    ) -> None:
        self._tests, self._outputs, self._own = tests, outputs, own
        keys = [_unit_keys(test) for test in tests]
        self._pools = len(tests) > 1 or keys[0] is not tests[0].user_key
        distinct = np.unique(np.concatenate(keys)) if self._pools else keys[0]
        self.users = len(distinct)
        self._units = [np.searchsorted(distinct, own) for own in keys if self._pools]
        with ThreadPoolExecutor(1) as beside:
            self._masks = beside.submit(masks_by_slice, tests)
            figures = self._figures([None] * len(tests))
            orders = parallel_map(lambda m: _order(m, figures, self.users), metrics)
            self._whole = dict(zip(metrics, orders, strict=True))

    def models_with(self, metric: str) -> list[str]:
        """The models for which a metric is defined, from the best."""
        return self._whole[metric].order

    def scores(self, model: str) -> dict[str, Score]:
        return {m: own.score(model) for m, own in self._whole.items() if model in own.order}

    def comparison(self, first: str, second: str) -> dict[str, Difference]:
        pair = first, second
        return {m: own.pairs[pair] for m, own in self._whole.items() if pair in own.pairs}

    def slices(self, metric: str) -> list[ScoredSlice]:
        """The metric in each slice, with the overall winner's lead."""
        whole = self._whole[metric]

        def scored(name: str, column: str | None, masks: list[Mask]) -> ScoredSlice:
            users, own = self.users, whole
            if not all(mask.all() for mask in masks):
                users = self._count_users(masks)
                own = _order(metric, self._figures(masks), users)
            return ScoredSlice(
                name=name,
                column=column,
                targets=sum(np.count_nonzero(mask) for mask in masks),
                users=users,
                too_few_to_tell=users < FEWEST_USERS or not own.order,
                models=own.intervals,
                lead=own.lead(whole.order[0], self._rivals(metric)),
            )

        masks = self._masks.result()
        return list(parallel_map(lambda key: scored(*key, masks[key]), masks))

    def headline(self, metric: str, slices: Sequence[ScoredSlice]) -> Headline:
        winner = self._whole[metric].order[0]
        lead, survives = self._whole[metric].lead(winner, self._rivals(metric)), None
        plain = next((one for one in slices if (one.name, one.column) == (PLAIN, None)), None)
        is_part = plain and plain.targets < sum(len(test.user) for test in self._tests)
        if lead and lead.clear and plain and plain.lead and is_part and not plain.too_few_to_tell:
            survives = plain.lead.clear and merit(metric, plain.lead.difference) > 0
        return Headline(metric=metric, winner=winner, lead=lead, survives=survives)

    def _rivals(self, metric: str) -> Collection[str]:
        """Whom the winner must beat: all others, or if it is a baseline, the user's models."""
        winner, *others = self._whole[metric].order
        return others if winner in self._own else self._own

    def _count_users(self, masks: Sequence[Mask]) -> int:
        """How many users have a target that its fold's mask marks."""
        present = np.zeros(self.users, dtype=bool)
        for fold, (test, mask) in enumerate(zip(self._tests, masks, strict=True)):
            users = test.user.compress(mask)
            present[self._units[fold].take(users) if self._pools else users] = True
        return int(np.count_nonzero(present))

    def _figures(self, masks: Sequence[Mask | None]) -> dict[str, list[list[Figures]]]:
        """By model, seed and fold, the metrics on all targets or on those of the fold's mask."""
        found = {name: [list[Figures]() for _ in own] for name, own in self._outputs.items()}
        seeds = [seed for own in self._outputs.values() for seed in own]
        for fold, (test, mask) in enumerate(zip(self._tests, masks, strict=True)):
            if mask is None or mask.any():
                figures = test.figures([seed[fold] for seed in seeds], mask)
                for folds, one in zip(chain(*found.values()), figures, strict=True):
                    folds.append(partial(self._pooled, one, fold) if self._pools else one)
        return found

    def _pooled(self, figures: Figures, fold: int, metric: str) -> Jackknife | None:
        one = figures(metric)
        return one and one.pooled(self._units[fold], self.users)


def _order(metric: str, figures: Mapping[str, list[list[Figures]]], users: int) -> _ModelOrder:
    """The order of those models for which the metric is defined alike under every seed."""
    models = {}
    for name, own in figures.items():
        seeds = [[one for fold in folds if (one := fold(metric))] for folds in own]
        if all(seeds) and len({len(folds) for folds in seeds}) == 1:
            figure = Jackknife.over_seeds([Jackknife.mean(folds) for folds in seeds])
            each = np.array([[one.value for one in folds] for folds in seeds])
            models[name] = _Measured(figure, each)
    return _ModelOrder(metric, models, users)


def _unit_keys(test: FoldTest) -> Array:
    """For each of a test's users, the key of the person: their own, unless they are a session."""
    if Role.REAL_USER not in test.targets.columns:
        return test.user_key
    first = np.flatnonzero(changes(test.user))
    return id_keys(test.targets[Role.REAL_USER.value].gather(first[test.user[first].argsort()]))


def interval_of(metric: str, figure: Jackknife) -> Estimate[Figure | None]:
    return figure.estimate("positive" if metric in _POSITIVE else "share")
