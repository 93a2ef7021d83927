"""The HTML report of `impact`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import altair as alt

from splitaudit.phrases import counted, percent
from splitaudit.render.html.page import Brief, Opening, ShownReach, page
from splitaudit.render.html.parts import (
    Cell,
    Chart,
    Key,
    Row,
    Section,
    Table,
    View,
    colour,
    columns,
    decimal_cell,
    estimate_cell,
)
from splitaudit.render.html.recipe import recipe
from splitaudit.studies.impact import text as words
from splitaudit.studies.impact.result import Effect, Impact, ModelResult, Shift, Slice

_CLEAR, _NOISE, _GAP = colour("series0"), colour("muted"), colour("series1")
_ROW_PIXELS = 40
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
        blocks=[_effects_chart(impact)],
        briefs=briefs,
    )
    return page(
        "impact.html",
        opening,
        [
            _effects_section(impact),
            _leaderboard_section(impact),
            _slices_section(impact),
            _folds_section(impact),
        ],
        [recipe(impact, words.methods(impact))],
        impact.run,
        subject="impact",
        meaningless=words.MEANINGLESS if impact.invalidating else "",
    )


def _effects_chart(impact: Impact) -> Chart | None:
    """The first screen's chart of the size of each effect, clear and large ones first."""
    if not impact.effects or impact.invalidating:
        return None
    rows = sorted(_chart_rows(impact), key=lambda row: (row["colour"] == _NOISE, -row["size"]))
    rows = [row | {"y": y} for y, row in enumerate(rows)]
    gap = [{"size": impact.gap.difference.value}] if impact.gap else []
    right = max(row["high"] for row in rows) * 1.02 or 0.01
    return Chart(
        "effects-chart",
        f"How far each change moves {words.metric_name(impact.metric)}",
        _chart_spec(len(rows), right),
        {"": View({"rows": columns(rows), "gap": columns(gap)})},
        note="Up or down, for the model that it moves most. Lines are 95% intervals.",
        key=[Key("Clear effect", _CLEAR), Key("Not clear", _NOISE)]
        + [Key("Gap between the two best models", _GAP)] * bool(gap),
        height=_ROW_PIXELS * len(rows),
        width="full",
    )


def _chart_rows(impact: Impact) -> Iterator[dict[str, Any]]:
    """A bar for each effect, and one for the gap between the two best models."""
    yield from map(_effect_bar, impact.effects)
    if gap := impact.gap:
        lead = gap.difference
        label = f"Model choice · {gap.first} over {gap.second}"
        tip = f"{gap.first} leads by {lead.value:.4f} ({words.interval_text(lead)})"
        ends = {"size": lead.value, "low": max(lead.low, 0), "high": lead.high}
        yield ends | {"label": label, "tip": tip, "colour": _GAP}


def _effect_bar(effect: Effect) -> dict[str, Any]:
    """An effect's absolute size and interval, for the model that it moves most."""
    shift, change = effect.lead, effect.lead.change
    low, high = (change.low, change.high) if change.value >= 0 else (-change.high, -change.low)
    label = effect.label, f"{shift.model} {words.relative(shift)}", words.why_unclear(effect)
    lines = (f"{s.model}: {s.before:.4f} to {s.after:.4f}" for s in effect.shifts)
    return {
        "size": abs(change.value),
        "low": max(low, 0),
        "high": high,
        "label": " · ".join(filter(None, label)),
        "tip": "\n".join([effect.label, *lines]),
        "colour": _CLEAR if shift.clear else _NOISE,
    }


def _chart_spec(count: int, right: float) -> dict[str, Any]:
    """The Vega-Lite spec for `count` horizontal bars, on an axis that ends at `right`.

    Labels stand above their bars, which leaves a phone its whole width for both.
    """
    axis = alt.Axis(title=None, tickCount=5, format="~f", grid=False)
    x = alt.X("size:Q", scale=alt.Scale(domain=[0, right], nice=False), axis=axis)
    y = alt.Y("y:Q", scale=alt.Scale(domain=[count - 0.6, -0.6], nice=False), axis=None)
    rows = alt.Chart(alt.NamedData("rows")).transform_calculate(zero="0").encode(y)
    bars = rows.mark_rule(strokeWidth=12, opacity=0.85).encode(
        x, x2="zero", color=alt.Color("colour:N", scale=None), tooltip="tip:N", description="tip:N"
    )
    layers = alt.layer(
        alt.Chart(alt.NamedData("gap"))
        .mark_rule(color=_GAP, strokeDash=[2, 3], opacity=0.6, aria=False)
        .encode(x),
        bars,
        rows.mark_rule(color=colour("ink"), aria=False).encode(x="low:Q", x2="high"),
        rows.mark_text(
            align="left", x=0, dy=-15, fontSize=13, color=colour("ink"), limit=alt.ExprRef("width")
        ).encode(text="label:N"),
    )
    return layers.to_dict(validate=False)


def _effects_section(impact: Impact) -> Section:
    """Tables of each change's largest effect, its effect by model, and what was not tried."""
    metric = words.metric_name(impact.metric)
    head = ["Change", "Moves most", "Before", "After", "Difference", "Kendall's τ", "Winner"]
    note = (
        "An effect is clear if it exceeds twice the noise from seeds, and its interval still "
        "excludes 0 when widened for the number of comparisons. It is within noise only if the "
        "interval rules out a quarter of the best score. τ is 1 where the order of the models is "
        "unchanged."
    )
    leads = list(map(_effect_row, impact.effects))
    summary = Table("changes", f"{metric} under each change", head, leads, note, words=(0, 1, 6))
    moved = {shift.model for effect in impact.effects for shift in effect.shifts}
    models = [one.model for one in impact.leaderboard if one.model in moved]
    rows: list[Row] = [
        [e.label, *(_change_cell(e.of(model)) for model in models)] for e in impact.effects
    ]
    title = f"The change in {metric} for every model"
    note = words.MEANINGLESS if impact.invalidating else "Clear effects are in bold."
    by_model = Table("by-model", title, ["Change", *models], rows, note)
    reasons = [[one.label, one.reason] for one in impact.skipped]
    skipped = Table("not-tried", "Not tried", ["Change", "Why"], reasons, words=(0, 1))
    tables = (by_model, skipped) if impact.invalidating else (summary, by_model, skipped)
    return Section("effects", "Effects", [table for table in tables if table.rows])


def _effect_row(effect: Effect) -> Row:
    """A change as a row: the model that it moves most, by how much, and the winner after it."""
    shift = effect.lead
    users = counted(effect.users, "user")
    changed = "clearly new" if effect.upset else f"new, {words.TOO_FEW}"
    winner = "unchanged" if effect.winner == effect.former_winner else changed
    interval = ", ".join(
        filter(None, [words.interval_text(shift.change), words.why_unclear(effect)])
    )
    return [
        Cell(
            effect.label, note=" · ".join(filter(None, [effect.setting, users])), anchor=effect.id
        ),
        shift.model,
        decimal_cell(shift.before),
        decimal_cell(shift.after),
        _change_cell(shift)._replace(note=interval),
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
    plain = Table("metrics", "Metrics under the config, with 95% intervals", head, rows)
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
    return [one.model, *coverage, *scores, seeds]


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
        "A repeat's item is in the user's input, under any event type. A cold item is not in "
        "train, and a tied target has the time of the event before it. The head is the most "
        "popular fifth of train's items. impact.json has every metric by slice."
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
    return Cell(words.signed(change), change, note, strong=shift.clear)


def _if_too_few(figure: Shift | Slice) -> str:
    """The words to append to a figure that rests on too few users, or ""."""
    return f", {words.TOO_FEW}" if figure.too_few_to_tell else ""
