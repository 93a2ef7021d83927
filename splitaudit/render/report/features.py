"""The report's section on features: a row for each, and the evidence against those at fault."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from splitaudit.audit.registry import all_checks
from splitaudit.phrases import counted, fixed, percent, upper_first
from splitaudit.render.html.checks import ResultIndex
from splitaudit.render.html.evidence import Stroke, evidence_chart, evidence_picture, small_picture
from splitaudit.render.html.parts import (
    Block,
    Cell,
    Chart,
    Row,
    Section,
    Table,
    anchor,
    colour,
    decimal_cell,
    sentences,
)
from splitaudit.render.outcome import grouped, message_with_fold
from splitaudit.render.text import printable
from splitaudit.results import SAMPLED_ROWS, SEVERITY, Audit, CheckResult, Feature

_MOST_CHARTS, _MOST_PICTURES = 8, 500
_FAMILIES = ("features", "drift")
_LARGE_DRIFT = 0.3
_MOST_IN_SIGHT = 50  # Beyond so many rows, the style sheet gives the table a height of its own.


def features_section(audit: Audit, index: ResultIndex) -> Section | None:
    """The table of all features, with those at fault first, and charts for the worst."""
    if not audit.features:
        return None
    results = audit.results_by_feature
    by_name = {feature.name: feature for feature in audit.features}
    features = [by_name[name] for name in results] + [
        feature for feature in audit.features if feature.name not in results
    ]
    evident = [result for own in results.values() for result in own if result.evidence]
    charts = {result.name: _chart(result) for result in reversed(evident[:_MOST_CHARTS])}
    was_judged = index.get("feature-drift", "test") is not None
    positives, rows = audit.stats["prepared"].positives, audit.stats["prepared"].events
    table = _FeatureRows(charts, was_judged, (positives or 0) / max(rows, 1))
    body = [
        table.row(feature, results.get(feature.name, []), number < _MOST_PICTURES)
        for number, feature in enumerate(features)
    ]
    head = ["AUC in train", "AUC in test", "Drift", "Missing in train", "Missing in test"]
    if not audit.split:
        head, body = ["AUC", "Missing"], [[row[n] for n in (0, 1, 2, 5, 7)] for row in body]
    head = ["Feature", "Status", *head, "Picture"]
    blocks: list[Block] = [
        _introduction(audit, index, list(results.values())),
        Table("feature-table", "", head, body, _note(audit), words=(0, 1)),
        *reversed(charts.values()),
    ]
    return Section("features", "Features", blocks)


def _introduction(audit: Audit, index: ResultIndex, flagged: list[list[CheckResult]]) -> str:
    """How many features are at fault, and which checks could not look at them."""
    alerts = sum(own[0].status in SEVERITY for own in flagged)
    waived = len(flagged) - alerts
    counts = f"{f'{alerts:,}' if alerts else 'none'} {'have' if alerts > 1 else 'has'} an alert"
    if waived:
        counts += f"{' in force' * (not alerts)}, and {waived:,} only a waived one"
    checks = all_checks()
    skipped = grouped(
        (result.message, f"`{result.id}`")
        for result in index.worst.values()
        if result.status == "skipped" and result.applies and result.on != "raw"
        if result.id in checks and checks[result.id].family in _FAMILIES
    )
    return sentences(
        f"Of {counted(len(audit.features), 'feature')}, {counts}.",
        *(f"Not checked by {', '.join(dict.fromkeys(ids))}: {why}" for why, ids in skipped.items()),
        "The figures are those of the last fold, and the status that of the worst."
        * bool(audit.folds),
    )


def _note(audit: Audit) -> str:
    """How to read the table."""
    sides = ("train", "test_target") if audit.split else ("prepared",)
    is_sampled = any(stats.events > SAMPLED_ROWS for s, stats in audit.stats.items() if s in sides)
    return sentences(
        "The AUC is that of the feature alone: 0.5 is chance, and below it high values go with "
        "negatives. A high AUC is no fault.",
        "Drift is the distance between train and the test, from 0 to 1. It is “expected” where "
        "time or chance explains it, and an alert judges only the excess over that."
        * bool(audit.split),
        "The picture has an alert's evidence. Otherwise it has the label rate from the lowest "
        "values to the highest, or as dots from the commonest category on"
        + (": solid for train, and dashed or pale for the test." if audit.split else "."),
        f"All but the missing share is measured on a seeded sample of about {SAMPLED_ROWS:,} rows"
        f"{' of each side' * bool(audit.split)}, with further positives." * is_sampled,
        "The table scrolls." * (len(audit.features) > _MOST_IN_SIGHT),
        f"Only the first {_MOST_PICTURES:,} have a picture."
        * (len(audit.features) > _MOST_PICTURES),
    )


def _chart(result: CheckResult) -> Chart:
    """A result's evidence, with its message and so its figures above it."""
    assert result.evidence
    paint = colour(result.status if result.status in SEVERITY else "muted")
    id, note = f"evidence-{anchor(result.name)}", printable(message_with_fold(result))
    return evidence_chart(id, result.column or "", result.evidence, paint, note)


class _FeatureRows(NamedTuple):
    """What all rows share: the charts by result, whether drift was judged, and the label rate."""

    charts: Mapping[str, Chart]
    was_judged: bool
    rate: float

    def row(self, feature: Feature, results: Sequence[CheckResult], drawn: bool) -> Row:
        """A feature's row. `results` are its alerts, worst first."""
        alert = next((result for result in results if result.id == "feature-drift"), None)
        drift = decimal_cell(feature.drift, 2)
        if alert:
            drift = drift._replace(note=f"{fixed(alert.value, 2)} excess")
        elif self.was_judged and (feature.drift or 0) >= _LARGE_DRIFT:
            drift = drift._replace(note="expected")
        name = Cell(printable(feature.name), note="" if feature.kind == "number" else feature.kind)
        status = Cell("No alert")
        if results:
            name = name._replace(anchor=f"feature-{anchor(feature.name)}")
            subject = re.compile(f"^the feature `?{re.escape(feature.name)}`? ")
            clauses = (subject.sub("", result.headline) for result in results)
            told = (f"{upper_first(printable(clause))}." for clause in clauses)
            status = Cell("", status=results[0].status, note=" ".join(dict.fromkeys(told)))
        return [
            name,
            status,
            decimal_cell(feature.auc_train, 3),
            decimal_cell(feature.auc_test, 3),
            drift,
            *(
                Cell("–" if share is None else percent(share), share)
                for share in (feature.missing_train, feature.missing_test)
            ),
            self._picture(feature, results) if drawn else "",
        ]

    def _picture(self, feature: Feature, results: Sequence[CheckResult]) -> Cell:
        """The worst alert's evidence, which links to its chart, or else the label rates."""
        for result in results:
            if result.evidence:
                link = f"#{self.charts[result.name].id}" if result.name in self.charts else ""
                return Cell(evidence_picture(result.evidence, result.status), link=link)
        dots = " dots" * (feature.kind == "category" or len(feature.rates_train) == 1)
        rates = {"train": feature.rates_train, "test": feature.rates_test}
        strokes = [Stroke(side + dots, range(len(own)), own) for side, own in rates.items()]
        # One scale for all that stay within it, so that a useless feature looks flat.
        return Cell(small_picture("Label rate", strokes, (0, min(2 * self.rate, 1))))
