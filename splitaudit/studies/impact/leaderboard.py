"""Every metric of every model on the config's own split, with intervals and slices."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from splitaudit.audit.measuring.traffic import wall_clock, weekday
from splitaudit.data.arrays import Array, Mask
from splitaudit.evaluation.data import Cases, Train
from splitaudit.evaluation.estimates import FEWEST_USERS, Estimate, estimate, ratios, resampled_sums
from splitaudit.evaluation.scoring import AT_K, Hits
from splitaudit.progress import announce
from splitaudit.studies.impact.result import AcrossFolds, Gap, ModelResult, Slice
from splitaudit.studies.impact.trials import Evaluator

HEAD_SHARE = 0.2
Key = tuple[str, str]


class Leaderboard:
    """Ranks the config's own test once with each model, and computes metrics from that."""

    def __init__(self, evaluator: Evaluator, cutoffs: Sequence[int]) -> None:
        self._evaluator, self._cutoffs, self._cases = evaluator, cutoffs, evaluator.base.test
        self._complete = {entry.name for entry in evaluator.entries}
        self.metric = f"ndcg@{cutoffs[0]}"
        self.ranked = {}
        for name, fitted in evaluator.fitted.items():
            announce(f"Evaluating {name}")
            self.ranked[name] = fitted.rank(self._cases, evaluator.hide_seen, max(cutoffs))

    def plain(self) -> dict[str, dict[str, float]]:
        """Each model's metrics, without intervals."""
        values = {model: self._coverage(model) for model in self.ranked}
        for (model, metric), by_user in self._columns(self._cases, None, self._cutoffs):
            values[model][metric] = float(by_user.mean())
        return values

    def by_seed(self, trainings: int) -> dict[str, list[float]]:
        """The main metric after each training, of the models that train with randomness."""
        evaluator = self._evaluator
        return {
            entry.name: [
                self.plain()[entry.name][self.metric],
                *(evaluator.retrained(entry, evaluator.seed + n) for n in range(1, trainings)),
            ]
            for entry in evaluator.entries
            if entry.stochastic
        }

    def estimates(
        self, seeds: Mapping[str, list[float]]
    ) -> tuple[list[ModelResult], list[Slice], Gap | None]:
        """The models' results from the best, the slices, and the best model's lead.

        `seeds` has the main metric after each training, for the models that train with randomness.
        """
        masks = {
            name: m
            for name, m in _slice_masks(self._cases, self._evaluator.train).items()
            if m.any()
        }
        table = self._bootstrapped(masks)
        models = sorted(self.ranked, key=lambda model: -table.value((model, self.metric)))
        results = [
            ModelResult(
                model=model,
                metrics=table.of("all", model),
                coverage=self._coverage(model),
                debiased=table.of("debiased", model),
                seeds=seeds.get(model, []),
            )
            for model in models
        ]
        parts = [self._slice(name, mask, models, table) for name, mask in masks.items()]
        return results, parts, self._gap(models, table)

    def _bootstrapped(self, masks: Mapping[str, Mask]) -> "_Bootstrapped":
        """Resamples every metric: on all targets, debiased, and on each slice."""
        ratio, weights = _Ratios(), 1 / _propensities(self._cases, self._evaluator.train)
        whole = np.ones(len(weights), dtype=bool)
        groups = {"all": self._add(ratio, whole, None, self._cutoffs)}
        groups["debiased"] = self._add(ratio, whole, weights / weights.max(), self._cutoffs)
        for name, mask in masks.items():
            same = mask.all()
            groups[name] = (
                groups["all"] if same else self._add(ratio, mask, None, self._cutoffs[:1])
            )
        announce("Bootstrapping")
        return _Bootstrapped(groups, ratio.values, ratio.resampled(self._evaluator.seed))

    def _slice(self, name: str, mask: Mask, models: Sequence[str], table: "_Bootstrapped") -> Slice:
        users = np.unique(self._cases.user.take(self._cases.column("case"))[mask])
        own = {model: table.of(name, model) for model in models}
        return Slice(
            name=name,
            targets=int(mask.sum()),
            users=len(users),
            too_few_to_tell=len(users) < FEWEST_USERS,
            models=own,
        )

    def _gap(self, models: Sequence[str], table: "_Bootstrapped") -> Gap | None:
        if len(models) < 2:
            return None
        lead = table.difference((models[0], self.metric), (models[1], self.metric))
        return Gap(first=models[0], second=models[1], difference=lead)

    def _add(
        self, ratio: "_Ratios", mask: Mask, weights: Array | None, cutoffs: Sequence[int]
    ) -> dict[Key, int]:
        """Adds the metrics on the masked targets to `ratio`, and returns the column of each."""
        cases, scale = self._cases.where(mask), 1 if weights is None else weights
        blank = Hits(cases, np.zeros(len(cases.targets)))
        ratio.divide_by(blank.by_user(blank.shares * scale))
        return {key: ratio.add(own) for key, own in self._columns(cases, mask, cutoffs, scale)}

    def _columns(
        self, cases: Cases, mask: Mask | None, cutoffs: Sequence[int], scale: Array | int = 1
    ) -> Iterator[tuple[Key, Array]]:
        """Each model's value of each metric by user, with targets weighted by `scale`."""
        kept = slice(None) if mask is None else mask
        for model, ranked in self.ranked.items():
            hits = Hits(cases, ranked.ranks[kept], ranked.candidates[kept])
            for k in cutoffs:
                for metric in AT_K:
                    yield (model, f"{metric}@{k}"), hits.by_user(hits.parts(metric, k) * scale)
            if model in self._complete:  # A list says nothing of the items that it leaves out.
                yield (model, "auc"), hits.by_user(hits.auc() * scale)

    def _coverage(self, model: str) -> dict[str, float]:
        """At each cutoff, the share of train's items that are in some user's list."""
        best = self.ranked[model].best
        assert best is not None
        return {f"coverage@{k}": float(np.mean(best < k)) for k in self._cutoffs}


def _slice_masks(cases: Cases, train: Train) -> dict[str, Mask]:
    """Marks the targets of each slice. The head is the most popular fifth of train's items."""
    counts, clock = _train_counts(cases, train), train.dataset.clock
    head = counts >= np.quantile(train.counts, 1 - HEAD_SHARE, method="higher")
    repeat, tied = cases.column("repeat"), cases.column("tied")
    masks = {"repeat": repeat, "new": ~repeat, "cold": counts == 0, "warm": counts > 0}
    if clock.ordered:
        masks |= {"tied": tied, "untied": ~tied}
    masks |= {"head": head, "tail": ~head & (counts > 0)}
    if clock.dated:
        weekend = weekday(wall_clock(cases.column("time"), clock)) >= 5
        masks |= {"weekday": ~weekend, "weekend": weekend}
    return masks


def _propensities(cases: Cases, train: Train) -> Array:
    """Each target's propensity: as logged, or else the square root of its popularity.

    Only their ratios matter.
    """
    if "propensity" in cases.targets.columns:
        return cases.column("propensity")
    return np.asarray(np.sqrt(_train_counts(cases, train) + 1))


def _train_counts(cases: Cases, train: Train) -> Array:
    """How many train events each target's item has."""
    return np.append(train.counts, 0).take(train.code_of.take(cases.column("item")), mode="clip")


def across_folds(folds: Sequence[dict[str, dict[str, float]]]) -> dict[str, dict[str, AcrossFolds]]:
    """For each model and metric: its values in the folds, their mean and standard deviation."""

    def over(model: str, metric: str) -> AcrossFolds:
        values = [fold[model][metric] for fold in folds]
        return AcrossFolds(values=values, mean=fmean(values), std=_deviation(values))

    last = folds[-1] if folds else {}
    return {model: {metric: over(model, metric) for metric in own} for model, own in last.items()}


def deviations(by_seed: Mapping[str, list[float]], models: Sequence[str]) -> Array:
    """Each model's standard deviation over its trainings; 0 for one that was trained once."""
    return np.array([_deviation(by_seed.get(model, [])) for model in models])


def _deviation(values: Sequence[float]) -> float:
    return stdev(values) if len(values) > 1 else 0.0


class _Bootstrapped(NamedTuple):
    """Metrics with their values in each resample.

    `groups` has, for each group of targets, the column of each model's metric.
    """

    groups: Mapping[str, Mapping[Key, int]]
    values: Sequence[float]
    resampled: Array

    def value(self, key: Key) -> float:
        return self.values[self.groups["all"][key]]

    def of(self, group: str, model: str) -> dict[str, Estimate]:
        """A model's metrics on one group of targets."""
        own = {metric: n for (name, metric), n in self.groups[group].items() if name == model}
        return {m: estimate(self.values[n], self.resampled[:, n]) for m, n in own.items()}

    def difference(self, first: Key, second: Key) -> Estimate:
        """The paired difference of two metrics on all targets."""
        a, b = self.groups["all"][first], self.groups["all"][second]
        paired = self.resampled[:, a] - self.resampled[:, b]
        return estimate(self.values[a] - self.values[b], paired)


class _Ratios:
    """Collects weighted means over users, so that one bootstrap resamples them all."""

    def __init__(self) -> None:
        self.values: list[float] = []
        self._columns: list[Array] = []
        self._divisors: list[int] = []

    def divide_by(self, weights: Array) -> None:
        """Sets the users' weights, whose sum divides the columns that are added next."""
        self._divisor, self._total = len(self._columns), float(weights.sum())
        self.add(weights)

    def add(self, by_user: Array) -> int:
        """Adds a column of users' weighted values, and returns its number."""
        self.values.append(float(by_user.sum()) / self._total)
        self._columns.append(by_user)
        self._divisors.append(self._divisor)
        return len(self._columns) - 1

    def resampled(self, seed: int) -> Array:
        """Every column's weighted mean in each resample."""
        sums = resampled_sums(np.array(self._columns).T, seed)
        return ratios(sums, sums[:, self._divisors])
