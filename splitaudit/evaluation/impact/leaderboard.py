"""Every metric of every model on the config's own split, with intervals from one bootstrap."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from splitaudit.evaluation.bootstrap import ratios, resampled_sums
from splitaudit.evaluation.cases import Cases
from splitaudit.evaluation.impact.effects import estimate
from splitaudit.evaluation.impact.results import Estimate, Gap, Slice, Standing
from splitaudit.evaluation.impact.slices import propensities, slices
from splitaudit.evaluation.impact.trials import Lab
from splitaudit.evaluation.metrics import AT_K, Hits
from splitaudit.log.arrays import Array, Mask
from splitaudit.progress import announce

Key = tuple[str, str]


class Leaderboard:
    def __init__(self, lab: Lab, cutoffs: Sequence[int]) -> None:
        self._lab, self._cutoffs, self._cases = lab, cutoffs, lab.base.test
        self._complete = {entry.name for entry in lab.entries}
        self.metric = f"ndcg@{cutoffs[0]}"
        self.ranked = {}
        for name, fitted in lab.fitted.items():
            announce(f"Evaluating {name}")
            self.ranked[name] = fitted.rank(self._cases, lab.hide_seen, max(cutoffs))

    def plain(self) -> dict[str, dict[str, float]]:
        """Each model's metrics, without intervals."""
        values = {model: self._coverage(model) for model in self.ranked}
        for (model, metric), by_user in self._columns(self._cases, None, self._cutoffs):
            values[model][metric] = float(by_user.mean())
        return values

    def estimates(
        self, seeds: Mapping[str, list[float]]
    ) -> tuple[list[Standing], list[Slice], Gap | None]:
        cases, train = self._cases, self._lab.train
        masks = {name: mask for name, mask in slices(cases, train).items() if mask.any()}
        ratio, weights = _Ratios(), 1 / propensities(cases, train)
        whole = np.ones(len(weights), dtype=bool)
        groups = {"all": self._add(ratio, whole, None, self._cutoffs)}
        groups["debiased"] = self._add(ratio, whole, weights / weights.max(), self._cutoffs)
        for name, mask in masks.items():
            same = mask.all()
            groups[name] = (
                groups["all"] if same else self._add(ratio, mask, None, self._cutoffs[:1])
            )
        announce("Bootstrapping")
        resampled = ratio.resampled(self._lab.seed)

        def of(group: str, model: str) -> dict[str, Estimate]:
            own = {metric: n for (name, metric), n in groups[group].items() if name == model}
            return {m: estimate(ratio.values[n], resampled[:, n]) for m, n in own.items()}

        at = {model: groups["all"][model, self.metric] for model in self.ranked}
        models = sorted(at, key=lambda model: -ratio.values[at[model]])
        standings = [
            Standing(
                model=model,
                metrics=of("all", model),
                coverage=self._coverage(model),
                debiased=of("debiased", model),
                seeds=seeds.get(model, []),
            )
            for model in models
        ]
        user = cases.user.take(cases.column("case"))
        parts = [
            Slice(
                name=name,
                targets=int(mask.sum()),
                users=len(np.unique(user[mask])),
                models={model: of(name, model) for model in models},
            )
            for name, mask in masks.items()
        ]
        if len(models) < 2:
            return standings, parts, None
        a, b = at[models[0]], at[models[1]]
        lead = estimate(ratio.values[a] - ratio.values[b], resampled[:, a] - resampled[:, b])
        return standings, parts, Gap(first=models[0], second=models[1], difference=lead)

    def _add(
        self, ratio: "_Ratios", mask: Mask, weights: Array | None, cutoffs: Sequence[int]
    ) -> dict[Key, int]:
        cases, scale = self._cases.where(mask), 1 if weights is None else weights
        blank = Hits(cases, np.zeros(len(cases.targets)))
        ratio.divide_by(blank.by_user(blank.shares * scale))
        return {key: ratio.add(own) for key, own in self._columns(cases, mask, cutoffs, scale)}

    def _columns(
        self, cases: Cases, mask: Mask | None, cutoffs: Sequence[int], scale: Array | int = 1
    ) -> Iterator[tuple[Key, Array]]:
        kept = slice(None) if mask is None else mask
        for model, ranked in self.ranked.items():
            hits = Hits(cases, ranked.ranks[kept], ranked.candidates[kept])
            for k in cutoffs:
                for metric in AT_K:
                    yield (model, f"{metric}@{k}"), hits.by_user(hits.parts(metric, k) * scale)
            if model in self._complete:  # A list says nothing of the items that it leaves out.
                yield (model, "auc"), hits.by_user(hits.auc() * scale)

    def _coverage(self, model: str) -> dict[str, float]:
        best = self.ranked[model].best
        assert best is not None
        return {f"coverage@{k}": float(np.mean(best < k)) for k in self._cutoffs}


class _Ratios:
    """Sums over users, each divided by the sum of the weights that were named before it."""

    def __init__(self) -> None:
        self.values: list[float] = []
        self._columns: list[Array] = []
        self._divisors: list[int] = []

    def divide_by(self, weights: Array) -> None:
        self._divisor, self._total = len(self._columns), float(weights.sum())
        self.add(weights)

    def add(self, by_user: Array) -> int:
        self.values.append(float(by_user.sum()) / self._total)
        self._columns.append(by_user)
        self._divisors.append(self._divisor)
        return len(self._columns) - 1

    def resampled(self, seed: int) -> Array:
        sums = resampled_sums(np.array(self._columns).T, seed)
        return ratios(sums, sums[:, self._divisors])
