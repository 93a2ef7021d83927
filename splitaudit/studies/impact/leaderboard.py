"""Every metric of every model on the config's own split, with intervals and slices."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Literal

import numpy as np

from splitaudit.data.arrays import Array, Mask
from splitaudit.evaluation.data import Cases, Train
from splitaudit.evaluation.estimates import FEWEST_USERS, Estimate, Jackknife
from splitaudit.evaluation.scoring import AT_K, Hits, slice_masks
from splitaudit.progress import announce
from splitaudit.studies.impact.result import AcrossFolds, Gap, ModelResult, Slice
from splitaudit.studies.impact.trials import Evaluator


class Leaderboard:
    """Ranks the config's own test once with each model, and computes metrics from that."""

    def __init__(self, evaluator: Evaluator, cutoffs: Sequence[int]) -> None:
        self._evaluator, self._cutoffs, self._cases = evaluator, cutoffs, evaluator.base.test
        self._complete = {entry.name for entry in evaluator.entries}
        self.metric = f"ndcg@{cutoffs[0]}"
        self.ranked = {}
        for name, fitted in evaluator.fitted.items():
            announce(f"Evaluating {name}")
            self.ranked[name] = fitted.rank(self._cases, evaluator.filter_seen, max(cutoffs))

    def means(self) -> dict[str, dict[str, float]]:
        """Each model's metrics, without intervals."""
        values = {model: self._coverage(model) for model in self.ranked}
        for model, metric, by_user in self._columns(self._cases, None, self._cutoffs):
            values[model][metric] = float(by_user.mean())
        return values

    def by_seed(self, trainings: int) -> dict[str, list[float]]:
        """The main metric after each training, of the models that train with randomness."""
        evaluator = self._evaluator
        return {
            entry.name: [
                self.means()[entry.name][self.metric],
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
        train = self._evaluator.train
        counts = np.append(train.counts, 0).take(train.code_of, mode="clip")
        masks = slice_masks(self._cases.targets, counts, train.dataset.clock)
        weights = 1 / _propensities(self._cases, train)
        whole = np.ones(len(weights), dtype=bool)
        table = {"all": self._figures(whole, self._cutoffs)}
        table["debiased"] = self._figures(whole, self._cutoffs, weights / weights.max())
        table |= {n: self._figures(m, self._cutoffs[:1]) for n, m in masks.items() if not m.all()}
        main = {model: metrics[self.metric] for model, metrics in table["all"].items()}
        models = sorted(main, key=lambda model: -main[model].value)

        def intervals(group: str, model: str) -> dict[str, Estimate]:
            metrics = table.get(group, table["all"])[model]
            return {metric: _estimate(figure, "share") for metric, figure in metrics.items()}

        results = [
            ModelResult(
                model=model,
                metrics=intervals("all", model),
                coverage=self._coverage(model),
                debiased=intervals("debiased", model),
                seeds=seeds.get(model, []),
            )
            for model in models
        ]
        slices = [
            self._slice(name, mask, {model: intervals(name, model) for model in models})
            for name, mask in masks.items()
        ]
        if len(models) < 2:
            return results, slices, None
        lead = _estimate(main[models[0]] - main[models[1]], "any")
        return results, slices, Gap(first=models[0], second=models[1], difference=lead)

    def _figures(
        self, mask: Mask, cutoffs: Sequence[int], scale: Array | int = 1
    ) -> dict[str, dict[str, Jackknife]]:
        """Each model's metrics on some targets, which are weighted by `scale`."""
        cases, found = self._cases.where(mask), dict[str, dict[str, Jackknife]]()
        hits = Hits(cases, np.zeros(len(cases.targets)))
        weights = hits.by_user(hits.shares * scale)
        for model, metric, by_user in self._columns(cases, mask, cutoffs, scale):
            found.setdefault(model, {})[metric] = Jackknife.of_ratio(by_user, weights)
        return found

    def _slice(self, name: str, mask: Mask, models: dict[str, dict[str, Estimate]]) -> Slice:
        users = len(np.unique(self._cases.user.take(self._cases.column("case"))[mask]))
        few, targets = users < FEWEST_USERS, int(mask.sum())
        return Slice(name=name, targets=targets, users=users, too_few_to_tell=few, models=models)

    def _columns(
        self, cases: Cases, mask: Mask | None, cutoffs: Sequence[int], scale: Array | int = 1
    ) -> Iterator[tuple[str, str, Array]]:
        """Each model's value of each metric by user, with targets weighted by `scale`."""
        kept = slice(None) if mask is None else mask
        for model, ranked in self.ranked.items():
            hits = Hits(cases, ranked.ranks[kept], ranked.candidates[kept])
            for k in cutoffs:
                for metric in AT_K:
                    yield model, f"{metric}@{k}", hits.by_user(hits.parts(metric, k) * scale)
            if model in self._complete:  # A list says nothing of the items that it leaves out.
                yield model, "auc", hits.by_user(hits.auc() * scale)

    def _coverage(self, model: str) -> dict[str, float]:
        """At each cutoff, the share of train's items that are in some user's list."""
        best = self.ranked[model].best
        assert best is not None
        return {f"coverage@{k}": float(np.mean(best < k)) for k in self._cutoffs}


def _estimate(figure: Jackknife, kind: Literal["any", "share"]) -> Estimate:
    """The figure with its interval, which for a single user is all that it could be."""
    found = figure.estimate(kind)
    if found.low is None or found.high is None:
        return Estimate(value=figure.value, low=0 if kind == "share" else -1, high=1)
    return Estimate(value=figure.value, low=found.low, high=found.high)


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
