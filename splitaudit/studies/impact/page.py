"""The HTML report of `impact`."""

from functools import partial

from splitaudit.phrases import counted, percent
from splitaudit.render.html.intervals import ROW_HEIGHT, IntervalRow, intervals_view
from splitaudit.render.html.page import Brief, Opening, ShownReach, page
from splitaudit.render.html.parts import (
    Cell,
    Chart,
    Key,
    Row,
    Section,
    Table,
    colour,
    decimal_cell,
    estimate_cell,
)
from splitaudit.render.html.recipe import recipe
from splitaudit.studies.impact import text as words
from splitaudit.studies.impact.result import Effect, Impact, ModelResult, Shift, Slice

_CLEAR, _NOISE, _GAP = colour("series0"), colour("muted"), colour("series1")
_CONTROLS = "Controls probe the data. They are no choices, and do not count among the changes."
_score_cell = partial(estimate_cell, to="–")  # Narrower, as these tables have many columns.


def render_impact(impact: Impact) -> str:
    """The whole HTML page of an `impact` study."""
    findings = sorted(words.findings(impact), key=lambda finding: not finding[0])
    briefs = [Brief("warning" if concern else "info", text) for concern, text in findings]
    opening = Opening(
        "error" if impact.invalidating else briefs[0].status if briefs else "info",
        words.opening(impact),
        words.facts(impact),
        ShownReach.of(impact.reach),
        split_alerts=words.distinct_alerts(impact),
        blocks=[_effects_chart(impact, impact.changes or impact.controls)],
        briefs=briefs,
    )
    return page(
        "impact.html",
        opening,
        [
            _effects_section(impact),
            _controls_section(impact),
            _leaderboard_section(impact),
            _slices_section(impact),
            _folds_section(impact),
        ],
        [recipe(impact, words.methods(impact))],
        impact.run,
        subject="impact",
        meaningless=words.MEANINGLESS if impact.invalidating else "",
    )


def _effects_chart(impact: Impact, effects: list[Effect]) -> Chart | None:
    """A chart of the changes, beside the gap between the two best models, or of the controls."""
    if not effects or impact.invalidating:
        return None
    metric, kind = (
        words.metric_name(impact.metric),
        "control" if effects[0].is_control else "change",
    )
    rows = list(map(_interval_row, effects))
    key = [Key("Clear effect", _CLEAR, "●"), Key("Not clear", _NOISE, "●")]
    if kind == "change" and (gap := impact.gap):
        lead = gap.difference.value
        tip = f"{gap.first} leads {gap.second} by {lead:.4f}"
        rows.append(IntervalRow(f"For scale: {tip}", None, -lead, lead, _GAP, tip))
        key.append(Key("Gap between the two best models, to either side", _GAP, "━"))
    return Chart(
        "effects-chart" if kind == "change" else "controls-chart",
        f"How each {kind} moves {metric}",
        "intervals",
        {"": intervals_view(rows, f"Difference in {metric}", zero=True)},
        note="For the model with the largest clear effect, or else the largest. "
        "An effect is clear if its line excludes 0.",
        key=key,
        height=ROW_HEIGHT * len(rows),
        width="full",
    )


def _interval_row(effect: Effect) -> IntervalRow:
    """The signed effect on the model that is moved most, with the interval that decides."""
    shift, interval = effect.lead, effect.lead.deciding
    label = f"{effect.label} · {shift.model} {words.relative(shift)}"
    lines = (f"{s.model}: {s.before:.4f} to {s.after:.4f}" for s in effect.shifts)
    return IntervalRow(
        label,
        shift.change.value,
        interval.low if interval else None,
        interval.high if interval else None,
        _CLEAR if shift.clear else _NOISE,
        "\n".join([f"{effect.label}: {words.reading(effect)}", *lines]),
    )


def _effects_section(impact: Impact) -> Section:
    """What each change does, and what was not tried."""
    reasons = [[one.label, one.reason] for one in impact.skipped]
    skipped = Table("not-tried", "Not tried", ["What", "Why"], reasons, words=(0, 1))
    return Section("effects", "Effects", [*_effect_tables(impact, impact.changes), skipped])


def _controls_section(impact: Impact) -> Section | None:
    """What each control does. Without changes, their chart is on the first screen."""
    if not impact.controls:
        return None
    chart = _effects_chart(impact, impact.controls) if impact.changes else None
    return Section(
        "controls", "Controls", [_CONTROLS, chart, *_effect_tables(impact, impact.controls)]
    )


def _effect_tables(impact: Impact, effects: list[Effect]) -> list[Table]:
    """Tables of the changes or of the controls: the largest effect of each, and all by model."""
    if not effects:
        return []
    metric, kind = (
        words.metric_name(impact.metric),
        "control" if effects[0].is_control else "change",
    )
    head = ["Moves most", "Before", "After", "Difference", "Kendall's τ", "Winner"]
    note = (
        "An effect is clear if its interval excludes 0. That is the 95% interval, widened for the "
        "number of comparisons and to at least twice the noise from seeds. It is within noise "
        "only if seeds explain it, or if the interval before widening rules out a quarter of the "
        "best score. τ is 1 where the order of the models is unchanged."
    )
    summary = Table(
        f"{kind}s-table" if kind == "control" else "changes",
        f"{metric} under each {kind}",
        [kind.capitalize(), *head],
        [_effect_row(effect, impact.protocol.unit) for effect in effects],
        note,
        words=(0, 1, 6),
    )
    moved = {shift.model for effect in effects for shift in effect.shifts}
    models = [one.model for one in impact.leaderboard if one.model in moved]
    by_model = Table(
        "controls-by-model" if kind == "control" else "by-model",
        f"The difference in {metric} for every model",
        [kind.capitalize(), *models],
        [[e.label, *(_change_cell(e.of(model)) for model in models)] for e in effects],
        words.MEANINGLESS if impact.invalidating else "Clear effects are in bold.",
    )
    return [by_model] if impact.invalidating else [summary, by_model]


def _effect_row(effect: Effect, unit: str) -> Row:
    """A change as a row: the model that it moves most, by how much, and the winner after it."""
    shift, users = effect.lead, counted(effect.users, unit)
    changed = "clearly new" if effect.upset else f"new, {words.TOO_FEW}"
    kept = f"unchanged, {words.TOO_FEW}" if words.may_reorder(effect) else "unchanged"
    winner = kept if effect.winner == effect.former_winner else changed
    interval = f"{words.interval_text(shift.deciding)}, " if shift.deciding else ""
    return [
        Cell(
            effect.label, note=" · ".join(filter(None, [effect.setting, users])), anchor=effect.id
        ),
        shift.model,
        decimal_cell(shift.before),
        decimal_cell(shift.after),
        _change_cell(shift)._replace(note=interval + words.reading(effect)),
        decimal_cell(effect.tau, 2),
        Cell(effect.winner, note=winner, strong=effect.upset),
    ]


def _leaderboard_section(impact: Impact) -> Section:
    """Tables of the models' metrics, coverage and scores corrected for exposure."""
    results = impact.leaderboard
    metrics = list(dict.fromkeys(metric for one in results for metric in one.metrics))
    names = list(map(words.metric_name, metrics))
    rows: list[Row] = [
        [one.model, *(_score_cell(one.metrics.get(name)) for name in metrics)] for one in results
    ]
    head = ["Model", *names]
    note = (
        "A cold target, whose item train lacks, is a miss. In AUC it counts as below every item, "
        "so cold targets take even a random order below 0.5."
    )
    plain = Table("metrics", "Metrics under the config, with 95% intervals", head, rows, note)
    note = (
        "Targets are weighted by the inverse of their logged propensity."
        if impact.protocol.propensities == "logged"
        else "Propensities are estimated from popularity, as the square root of an item's train "
        "count. They were not logged, so this only shows who gains from popular targets."
    )
    seeded = any(one.seeds for one in results)
    metric = words.metric_name(impact.metric)
    head = ["Model", *map(words.metric_name, results[0].coverage), metric, "Inverse-propensity"]
    head += ["By training seed"] * seeded
    rows = [_debiased_row(one, impact.metric)[: len(head)] for one in results]
    weighted = Table("debiased", f"Coverage, and {metric} corrected for exposure", head, rows, note)
    return Section("leaderboard", "Leaderboard", [plain, weighted])


def _debiased_row(one: ModelResult, metric: str) -> Row:
    """A model's coverage, its plain and inverse-propensity scores, and its score by seed."""
    seeds = ", ".join(f"{value:.4f}" for value in one.seeds) or "–"
    coverage = [Cell(percent(share), share) for share in one.coverage.values()]
    scores = _score_cell(one.metrics[metric]), _score_cell(one.debiased[metric])
    by_seed = {str(number): value for number, value in enumerate(one.seeds, 1)}
    return [one.model, *coverage, *scores, Cell(seeds, figures=by_seed)]


def _slices_section(impact: Impact) -> Section:
    """A table of each model's score on each kind of target."""
    models, total = [one.model for one in impact.leaderboard], impact.protocol.targets
    rows = [
        [
            Cell(part.name.capitalize(), note=f"{part.targets:,} of {total:,}{_if_too_few(part)}"),
            *(_score_cell(part.models[model][impact.metric]) for model in models),
        ]
        for part in impact.slices
    ]
    note = (
        f"A repeat's item is in the {impact.protocol.unit}'s input, under any event type. A cold "
        "item is not in train, and a tied target has the time of the event before it. The head is "
        "the most popular fifth of train's items, and the tail is the rest of them. impact.json "
        "has every metric by slice."
    )
    title = f"{words.metric_name(impact.metric)} by kind of target"
    return Section("slices", "Slices", [Table("by-slice", title, ["Targets", *models], rows, note)])


def _folds_section(impact: Impact) -> Section | None:
    """A table of each model's score in each fold, with their mean and spread."""
    if not impact.folds:
        return None
    own = {one.model: impact.folds[one.model][impact.metric] for one in impact.leaderboard}
    rows: list[Row] = [
        ["Mean", *(decimal_cell(across.mean, strong=True) for across in own.values())],
        ["Standard deviation", *(decimal_cell(across.std) for across in own.values())],
    ]
    by_fold = zip(*(across.values for across in own.values()), strict=True)
    rows += [[f"Fold {n}", *map(decimal_cell, values)] for n, values in enumerate(by_fold, 1)]
    title = f"{words.metric_name(impact.metric)} in each fold"
    return Section("folds", "Folds", [Table("by-fold", title, ["Fold", *own], rows)])


def _change_cell(shift: Shift) -> Cell:
    """The change in a model's score with the relative change below, in bold if it is clear."""
    change = shift.change.value
    note = words.relative(shift) + _if_too_few(shift)
    ends = shift.deciding.model_dump(exclude={"value"}) if shift.deciding else {}
    figures = ends | shift.model_dump(include={"relative", "clear", "too_few_to_tell"})
    return Cell(words.signed(change), change, note, strong=shift.clear, figures=figures)


def _if_too_few(figure: Shift | Slice) -> str:
    """The words to append to a figure that rests on too few users, or ""."""
    return f", {words.TOO_FEW}" if figure.too_few_to_tell else ""
