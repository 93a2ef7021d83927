"""The subject that every check of `evaluate` is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from splitaudit.audit.findings import Finding, Skip, need, only_if
from splitaudit.evaluation.estimates import FEWEST_USERS, Difference
from splitaudit.structs import struct
from splitaudit.studies.evaluate.result import Evaluation, EvaluationSetup, ScoredModel, merit

FaultCounts = Mapping[str, int]


@struct
class Predicted:
    """The scores of all models, and what was found wrong with the predictions of the user's.

    `faults` has counts by model and seed, summed over the folds. `leaks` has, by model and check,
    a sentence that proves a leak in the model's scores of rows, or "" if none was found.
    """

    study = "evaluate"

    tested: EvaluationSetup
    metric: str
    models: Mapping[str, ScoredModel]
    comparisons: Mapping[str, Mapping[str, Mapping[str, Difference]]]
    faults: Mapping[str, Sequence[FaultCounts]]
    leaks: Mapping[str, Mapping[str, str]]
    holds_out_items: bool

    @staticmethod
    def of(
        record: Evaluation,
        faults: Mapping[str, Sequence[FaultCounts]],
        leaks: Mapping[str, Mapping[str, str]],
        holds_out_items: bool,
    ) -> "Predicted":
        assert record.tested
        assert record.headline
        scores = record.headline.metric, record.models, record.comparisons
        return Predicted(record.tested, *scores, faults, leaks, holds_out_items)

    def each(self, measure: Callable[[str, FaultCounts], Finding]) -> Finding:
        """Measures every seed of every model, and returns the worst finding.

        Its `by_column` has each model's worst. It skips only if all models are skipped.
        """
        found, skip = {}, Skip()
        for name, seeds in self.faults.items():
            try:
                found[name] = max((measure(name, counts) for counts in seeds), key=_value)
            except Skip as error:
                skip = error
        if not found:
            raise skip
        return replace(max(found.values(), key=_value), by_column=found)

    def leak(self, id: str, seem: str) -> Finding:
        """The finding of the leak check `id`. `seem` ends the sentence "The scores of X ..."."""

        def measure(name: str, _: FaultCounts) -> Finding:
            if not (proof := self.leaks[name].get(id)):
                return Finding(0, "", f"The scores of {name} were not seen to {seem}.", "count")
            headline = f"the scores of {name} {seem}"
            return Finding(1, headline, f"The scores of {name} {seem}. {proof}", "count")

        need(self.tested.users >= FEWEST_USERS, "There are too few users to tell.")
        return self.each(measure)

    def need_lists(self) -> None:
        only_if(self.tested.task == "lists", "The predictions are scores of rows, and no lists.")

    def best_baseline(self, metric: str) -> tuple[str, float] | None:
        """The name and the value of the best baseline in a metric."""
        scores = {
            name: one.metrics.get(metric) for name, one in self.models.items() if one.baseline
        }
        values = [(name, score.value or 0) for name, score in scores.items() if score]
        return max(values, key=lambda pair: merit(metric, pair[1]), default=None)


def _value(finding: Finding) -> float:
    return finding.value
