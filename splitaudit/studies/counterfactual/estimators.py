"""IPS, SNIPS, the direct and the doubly robust estimate of a policy's mean reward."""

from dataclasses import replace

import numpy as np

from splitaudit.data.arrays import Array, dense_codes, lazy
from splitaudit.evaluation.estimates import Jackknife
from splitaudit.structs import struct
from splitaudit.studies.counterfactual.feedback import Feedback
from splitaudit.studies.counterfactual.policies import Choices, Policy
from splitaudit.studies.counterfactual.result import HEAVIEST, Estimator

FOLDS = 5


class RewardModel:
    """The mean reward of an item in a context, shrunk to the item's at that position, and that to
    the position's.

    It is cross-fitted: a row's predictions come from the folds without its unit. `shown` is the
    prediction for each row's item, and `expected` the mean over the policy's items in its context.
    """

    def __init__(self, log: Feedback, choices: Choices) -> None:
        rows, contexts = len(log), choices.of_rows.max() + 1
        position = np.zeros(contexts, dtype=np.int64)
        position[choices.of_rows] = log.position
        context = np.append(choices.of_rows, choices.context)
        item, position = np.append(log.item, choices.item), position.take(context)
        # Each level has a code for every row, and then for every choice.
        levels = [position, dense_codes(position, item)]
        levels += [dense_codes(context, item)] if contexts > len(log.position_names) else []
        self._levels = [(level[:rows], level[rows:], level.max() + 1) for level in levels]
        self._log, self._choices = log, choices
        # A prior counts as the rows that tell a mean to within its own size: 1 / rate for clicks.
        size = float(np.abs(log.reward).mean())
        self._prior = float(np.clip(log.reward.var() / size**2 if size else 0, 10, 1000))

        self.shown, self.expected = np.zeros(rows), np.zeros(rows)
        folds = log.random_keys("unit_key", "reward model") % FOLDS
        for fold in range(FOLDS):
            held = np.flatnonzero(folds == fold)
            self.shown[held], of_choices = self._predict(held)
            means = np.bincount(choices.context, choices.probability * of_choices, contexts)
            self.expected[held] = means.take(choices.of_rows.take(held))

    @lazy
    def _totals(self) -> list[tuple[Array, Array]]:
        """For each level, the sum of the rewards and the number of rows of each of its cells."""
        return [
            (np.bincount(of_rows, self._log.reward, cells), np.bincount(of_rows, minlength=cells))
            for of_rows, _, cells in self._levels
        ]

    def _predict(self, held: Array) -> tuple[Array, Array]:
        """The predictions for the `held` rows and for every choice, from the other rows."""
        reward = self._log.reward.take(held)
        mean = (self._log.reward.sum() - reward.sum()) / max(len(self._log) - len(held), 1)
        found = [np.full(len(held), mean), np.full(len(self._choices.item), mean)]
        for (of_rows, of_choices, cells), (sums, counts) in zip(
            self._levels, self._totals, strict=True
        ):
            own = of_rows.take(held)
            sums = sums - np.bincount(own, reward, cells)
            counts = counts - np.bincount(own, minlength=cells) + self._prior
            found = [
                (sums.take(cell) + self._prior * coarser) / counts.take(cell)
                for cell, coarser in zip((own, of_choices), found, strict=True)
            ]
        return found[0], found[1]

    @property
    def leverage(self) -> Array:
        """How far each row's reward moves the sum of `expected`, through the model's fit."""
        choices, leverage = self._choices, np.zeros(len(self._log))
        mass: Array = np.bincount(choices.of_rows).take(choices.context) * choices.probability
        for (of_rows, of_choices, cells), (_, counts) in zip(
            self._levels[::-1], self._totals[::-1], strict=True
        ):
            mass = mass / (counts.take(of_choices) + self._prior)
            leverage += np.bincount(of_choices, mass, cells).take(of_rows)
            mass *= self._prior
        return np.asarray(leverage + mass.sum() / len(self._log))


@struct
class Weighted:
    """The log's rows, each weighted by a policy's chance of its item over its propensity."""

    log: Feedback
    policy: Policy

    @lazy
    def weight(self) -> Array:
        return np.asarray(self.policy.chance / self.log.propensity)

    @lazy
    def mean_weight(self) -> Jackknife:
        return self.log.mean(self.weight)

    @lazy
    def effective_rows(self) -> float:
        return effective_count(self.weight)

    @lazy
    def heaviest_share(self) -> float:
        """The share of all the weight that the `HEAVIEST` rows have."""
        count = min(HEAVIEST, len(self.log))
        return float(np.partition(self.weight, -count)[-count:].sum() / (self.weight.sum() or 1))

    @lazy
    def estimates(self) -> dict[Estimator, Jackknife]:
        """The policy's value by each estimator that can be used."""
        log, weight = self.log, self.weight
        found: dict[Estimator, Jackknife] = {"ips": log.mean(weight * log.reward)}
        if snips := weighted_mean(log, weight):
            found["snips"] = snips
        if self.policy.choices:
            model = RewardModel(log, self.policy.choices)
            residual = log.reward - model.shown
            found["dr"] = log.mean(model.expected + weight * residual)
            noise = log.mean(model.expected + model.leverage * residual)
            found["direct"] = replace(noise, value=float(model.expected.mean()))
        return found


def weighted_mean(log: Feedback, weight: Array) -> Jackknife | None:
    """The mean reward under these weights, which is SNIPS. None if they are all 0."""
    if not weight.any():
        return None
    return Jackknife.of_ratio(log.per_unit(weight * log.reward), log.per_unit(weight))


def effective_count(weights: Array) -> float:
    """Kish's effective sample size: how many equal weights would give a mean as precise."""
    return float(weights.sum() ** 2 / ((weights**2).sum() or 1))
