"""The results as a table for a paper, with significance marks, and the protocol."""

from collections.abc import Iterator

from splitaudit.phrases import counted, fixed
from splitaudit.render.latex.audits import statistics
from splitaudit.render.latex.tables import Row, TableEntry, document, paragraph, table
from splitaudit.render.protocol import fault_sentences, log_name
from splitaudit.results import Audit
from splitaudit.studies.evaluate.result import Evaluation, merit, metric_name
from splitaudit.studies.evaluate.text import methods, own_faults

_BEATS_ALL, _BEATEN = "*", r"\dagger"


def render_evaluation(record: Evaluation, audit: Audit) -> str:
    """The results, the statistics of the data that the `audit` saw, and the protocol."""
    results = _results(record, audit) if record.models else ""
    data = statistics({log_name(audit): audit})
    return document([results, data, paragraph("Protocol", methods(record))])


def _results(record: Evaluation, audit: Audit) -> str:
    """The user's models above the baselines, with a column for each metric."""
    columns = {metric: _column(record, metric) for metric in record.metrics}
    groups: list[list[Row]] = [
        [
            [
                name.removesuffix(" (baseline)" * baselines),
                *(column[name] for column in columns.values()),
            ]
            for name, model in record.models.items()
            if model.baseline == baselines
        ]
        for baselines in (False, True)
    ]
    head = ["Model", *map(metric_name, columns)]
    key = f"results {record.inputs[0].fingerprint[:6]}"
    return table(key, " ".join(_caption(record, audit)), head, groups)


def _column(record: Evaluation, metric: str) -> dict[str, TableEntry]:
    """Each model's cell. The marks are the corrected tests against the first of the best."""
    scores = {name: m.metrics[metric] for name, m in record.models.items() if metric in m.metrics}
    merits = {name: merit(metric, s.value) for name, s in scores.items() if s.value is not None}
    best = max(merits, key=merits.__getitem__, default="")
    pairs = record.comparisons.get(best, {})
    beaten = {name for name, own in pairs.items() if metric in own and own[metric].clear}
    marks = dict.fromkeys(beaten, _BEATEN)
    if beaten and beaten >= merits.keys() - {best}:
        marks[best] = _BEATS_ALL
    cells = dict.fromkeys(record.models, TableEntry("–"))
    for name, value in merits.items():
        spread = "" if scores[name].std is None else fixed(scores[name].std)
        is_best = value == merits[best] and len(merits) > 1
        cells[name] = TableEntry(fixed(scores[name].value), is_best, marks.get(name, ""), spread)
    return cells


def _caption(record: Evaluation, audit: Audit) -> Iterator[str]:
    """What was scored, what the marks mean, and any fault, since a table is read on its own."""
    tested = record.tested
    assert tested
    folds = f", as means of {tested.folds} folds" * (tested.folds > 1)
    yield f"Results on {counted(tested.users, f'test {tested.unit}')}{folds}."
    if seeds := {model.runs for model in record.models.values()} - {1}:
        count = f"{min(seeds)} to {max(seeds)}" if len(seeds) > 1 else min(seeds)
        yield f"Values with ± are the mean and standard deviation over {count} seeds."
    if any(model.baseline for model in record.models.values()):
        yield "Simple baselines are in the lower part."
    if len(record.models) > 1:
        yield "The best value of each metric is in bold."
        yield from _direction_sentences(record)
        yield from _test_sentences(record, tested.unit)
    waived = [check for check in audit.checks if check.status == "waived"]
    yield from fault_sentences([*record.split_alerts, *waived], audit.reach)
    yield from own_faults(record)


def _direction_sentences(record: Evaluation) -> Iterator[str]:
    names = [metric_name(m) for m in record.metrics if merit(m, 3) < merit(m, 2)]
    if losses := [name for name in names if name != metric_name("calibration")]:
        yield f"Lower is better for {' and '.join(losses).replace('Log', 'log')}."
    if "calibration" in record.metrics:
        yield "The best calibration is 1."


def _test_sentences(record: Evaluation, unit: str) -> Iterator[str]:
    pairs = (pair for own in record.comparisons.values() for pair in own.values())
    tested = {metric for pair in pairs for metric, gap in pair.items() if gap.holm_low is not None}
    if not tested:
        yield f"There are too few {unit}s to test the differences."
        return
    yield (
        "The mark * means significantly better than every other model, and † significantly worse "
        f"than the best (two-sided paired t-tests by {unit}, at 0.05 after Holm's correction for "
        "all pairs of models in that metric)."
    )
    if untested := [metric_name(metric) for metric in record.metrics if metric not in tested]:
        yield f"Not tested: {', '.join(untested)}."
