"""The HTML report of `evaluate`."""

from splitaudit.evaluation.estimates import Difference
from splitaudit.phrases import counted, percent, upper_first
from splitaudit.render.html.page import Brief, Opening, ShownReach, page
from splitaudit.render.html.parts import (
    Cell,
    Section,
    Table,
    anchor,
    count_cell,
    decimal_cell,
    estimate_cell,
)
from splitaudit.render.html.recipe import recipe
from splitaudit.render.outcome import one_per_check
from splitaudit.studies.evaluate import charts, text
from splitaudit.studies.evaluate.result import (
    PLAIN,
    Evaluation,
    ScoredSlice,
    merit,
    metric_name,
)

_SLICES = {
    PLAIN: "neither a repeat nor tied",
    "repeat": "the item is in the user's input",
    "new": "the item is not in the input",
    "cold": "train lacks the item",
    "warm": "train has the item",
    "tied": "at the same time as the event before",
    "untied": "later than the event before",
    "head": "train's most popular fifth of items",
    "tail": "train's other items",
    "cold users": "train lacks the user",
    "warm users": "train has the user",
}
_NOTES = {
    "lists": "A user without a list is a miss.",
    "labels": (
        "Lower log loss is better. Calibration is predicted over actual positives, at best 1."
    ),
    "ratings": "Lower is better.",
}


def render_evaluation(record: Evaluation) -> str:
    """The whole HTML page of an evaluation."""
    briefs = [
        Brief(check.status, f"`{check.name}` {check.message}", check.fix)
        for check in text.own_alerts(record)
    ]
    if warnings := text.split_warnings(record):
        briefs.append(Brief("warning", warnings, link="#split-warnings"))
    first_screen = Opening(
        record.verdict,
        text.opening(record),
        text.facts(record),
        ShownReach.of(record.reach),
        [record.cautions],
        text.split_faults(record),
        [
            " ".join([*text.findings(record)]),
            charts.scores_chart(record),
            charts.differences_chart(record),
        ],
        briefs,
    )
    sections = (
        [_scores_section(record), _comparisons_section(record), _slices_section(record)]
        if record.headline
        else []
    )
    return page(
        "evaluate.html",
        first_screen,
        sections,
        [recipe(record, text.methods(record), strategy=record.strategy)],
        record.run,
        subject="evaluation",
        checks=[check for check in record.checks if check.applies],
        skipped=record.skipped,
        warnings=one_per_check([a for a in record.split_alerts if a.status == "warning"]),
    )


def _model_cell(record: Evaluation, name: str) -> Cell:
    runs = record.models[name].runs
    note = "baseline" if record.models[name].baseline else counted(runs, "seed") if runs > 1 else ""
    return Cell(name, note=note, colour=charts.model_colour(record, name))


def _scores_section(record: Evaluation) -> Section:
    """A table of the metrics at each cutoff, and the main one by seed and by fold."""
    assert record.tested
    tables = []
    for k in record.tested.k or [0]:
        metrics = [metric for metric in record.metrics if not k or metric.endswith(f"@{k}")]
        best = {
            m: text.pairs(record, m)
            and max(
                merit(m, one.metrics[m].value or 0)
                for one in record.models.values()
                if m in one.metrics
            )
            for m in metrics
        }
        rows = [
            [
                _model_cell(record, name),
                *(
                    estimate_cell(
                        s := model.metrics.get(m),
                        strong=bool(s and merit(m, s.value or 0) == best[m]),
                    )
                    for m in metrics
                ),
                *([_share_cell(model.coverage.get(f"coverage@{k}"))] if k else []),
            ]
            for name, model in record.models.items()
        ]
        head = ["Model", *map(metric_name, metrics), *([f"Coverage@{k}"] if k else [])]
        note = (
            f"With 95% intervals over {record.tested.unit}s. The best is bold, clearly or not. "
            f"{_NOTES[record.tested.task]}"
        )
        tables.append(
            Table(f"scores-{k or 'all'}", f"Metrics at {k}" if k else "Metrics", head, rows, note)
        )
    return Section(
        "scores",
        "Scores",
        [
            *tables,
            _spread_table(record, "seed"),
            _spread_table(record, "fold"),
            charts.calibration_chart(record),
        ],
    )


def _share_cell(share: float | None) -> Cell:
    return Cell("–") if share is None else Cell(percent(share), share)


def _spread_table(record: Evaluation, over: str) -> Table:
    """The headline's metric in each seed or in each fold, for the models that have several."""
    assert record.headline
    metric, by_seed = record.headline.metric, over == "seed"
    scores = {name: model.metrics[metric] for name, model in record.models.items()}
    values = {name: score.seeds if by_seed else score.folds for name, score in scores.items()}
    count = max(map(len, values.values()))
    rows = [
        [
            _model_cell(record, name),
            decimal_cell(scores[name].value),
            *([decimal_cell(scores[name].std)] * by_seed),
            *map(decimal_cell, [*own, *[None] * (count - len(own))]),
        ]
        for name, own in values.items()
        if own
    ]
    head = [
        "Model",
        "Mean",
        *["Standard deviation"] * by_seed,
        *(f"{over.title()} {n + 1}" for n in range(count)),
    ]
    note = "The spread of the seeds counts in every interval and test." * by_seed
    return Table(f"{over}s", f"{metric_name(metric)} by {over}", head, rows, note)


def _gap_cells(gap: Difference) -> list[Cell]:
    """A difference, its reading, and the ends of the interval that decides."""
    size, low, high = (Cell(text.size(n), n) for n in (gap.difference, gap.holm_low, gap.holm_high))
    return [size, Cell(upper_first(text.reading(gap)), strong=gap.clear), low, high]


def _comparisons_section(record: Evaluation) -> Section | None:
    """For each metric, a table of all pairs. Only the headline's is open."""
    assert record.headline
    assert record.tested
    if len(record.models) < 2:
        return None
    tables = [
        Table(
            f"pairs-{anchor(metric)}",
            f"Differences in {metric_name(metric)}",
            [
                "Pair",
                f"Difference in {metric_name(metric)}",
                "Reading",
                "From",
                "To",
                "p",
                "p after Holm",
                "Detectable",
            ],
            [
                [
                    Cell(text.label(record, a), note=f"minus {text.label(record, b)}"),
                    *_gap_cells(gap),
                    *(Cell(text.p_text(p), p) for p in (gap.p, gap.p_holm)),
                    Cell(text.size(gap.detectable), gap.detectable),
                ]
                for a, b, gap in text.pairs(record, metric)
            ],
            words=(0, 2),
            folded=metric != record.headline.metric,
        )
        for metric in dict.fromkeys([record.headline.metric, *record.metrics])
    ]
    once = [name for name, model in record.models.items() if model.runs == 1 and not model.baseline]
    lede = (
        f"Each test is two-sided and paired by {record.tested.unit}. Holm's correction covers "
        "all pairs in one metric, and widens the intervals to match, so a difference is clear "
        "exactly if its interval excludes 0. Detectable is the least true difference that would "
        "be found clear 8 times in 10."
    )
    lede += (
        f" Only one seed was given for {', '.join(once)}, so the luck of training is not counted."
        if once
        else ""
    )
    return Section("comparisons", "Comparisons", [lede, *tables])


def _slices_section(record: Evaluation) -> Section | None:
    """The headline's metric on kinds of targets, and in each segment."""
    assert record.headline
    assert record.tested
    parts = [one for one in record.slices if one.column or one.targets < record.tested.targets]
    parts.sort(key=lambda one: (one.name, one.column) != (PLAIN, None))
    if not parts:
        return None
    metric, winner = metric_name(record.headline.metric), record.headline.winner
    is_baseline = record.models[winner].baseline
    rival = "the nearest of your models" if is_baseline else "its nearest rival"
    tables = []
    for column in dict.fromkeys(one.column for one in parts):
        own, by = [one for one in parts if one.column == column], column or "kind of target"
        id, first = f"by-{anchor(column)}" if column else "kinds", column or "Slice"
        head = [first, "Targets", *(text.label(record, name) for name in record.models)]
        scores = [_slice_row(record, one) for one in own]
        leads = [
            [
                Cell(one.name, note=f"against {text.label(record, one.lead.rival)}"),
                *_gap_cells(one.lead),
            ]
            for one in own
            if one.lead
        ]
        lead_head = [first, f"Difference in {metric}", "Reading", "From", "To"]
        tables += [
            Table(id, f"{metric} by {by}", head, scores),
            Table(
                f"lead-{id}",
                f"{text.label(record, winner)} minus {rival}, by {by}",
                lead_head,
                leads,
                "Where it is ahead of all, the nearest is the best that it does not clearly beat, "
                "if there is one.",
                words=(0, 2),
            ),
        ]
    lede = (
        "Holm's correction covers one slice's pairs, so among many slices one may be clear by "
        "chance. A slice that has all targets is left out."
    )
    return Section("slices", "Slices", [lede, *tables])


def _slice_row(record: Evaluation, one: ScoredSlice) -> list[Cell]:
    assert record.tested
    scores = (estimate_cell(one.models.get(name)) for name in record.models)
    return [
        Cell(one.name, note="" if one.column else _SLICES.get(one.name, "")),
        count_cell(
            one.targets,
            counted(one.users, record.tested.unit) + ", too few to tell" * one.too_few_to_tell,
        ),
        *(cell._replace(aside=one.too_few_to_tell) for cell in scores),
    ]
