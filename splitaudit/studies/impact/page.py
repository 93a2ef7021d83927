"""The HTML report of `impact`."""

from collections.abc import Iterator
from typing import Any

import altair as alt

from splitaudit.evaluation.estimates import Estimate
from splitaudit.phrases import counted, percent
from splitaudit.render.html.page import page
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
)
from splitaudit.render.html.recipe import recipe
from splitaudit.render.outcome import reach_sentences
from splitaudit.studies.impact import text as words
from splitaudit.studies.impact.result import Effect, Impact, ModelResult, Shift, Slice

_CLEAR, _NOISE, _GAP = colour("series0"), colour("muted"), colour("series1")
_ROW_PIXELS = 40


def picture(impact: Impact) -> Chart | None:
    if not impact.effects or impact.invalidating:
        return None
    rows = sorted(_rows(impact), key=lambda row: (row["colour"] == _NOISE, -row["size"]))
    rows = [row | {"y": y} for y, row in enumerate(rows)]
    gap = [{"size": impact.gap.difference.value}] if impact.gap else []
    right = max(row["high"] for row in rows) * 1.02 or 0.01
    return Chart(
        "effects-chart",
        f"How far each change moves {words.metric_name(impact.metric)}",
        _spec(len(rows), right),
        {"": View({"rows": columns(rows), "gap": columns(gap)})},
        note="Up or down, for the model that it moves most. Lines are 95% intervals.",
        key=[Key("Clear effect", _CLEAR), Key("Not clear", _NOISE)]
        + [Key("Gap between the two best models", _GAP)] * bool(gap),
        height=_ROW_PIXELS * len(rows),
        width="full",
    )


def _rows(impact: Impact) -> Iterator[dict[str, Any]]:
    yield from map(_row, impact.effects)
    if gap := impact.gap:
        lead = gap.difference
        label = f"Model choice · {gap.first} over {gap.second}"
        tip = f"{gap.first} leads by {lead.value:.4f} ({words.span(lead)})"
        ends = {"size": lead.value, "low": max(lead.low, 0), "high": lead.high}
        yield ends | {"label": label, "tip": tip, "colour": _GAP}


def _row(effect: Effect) -> dict[str, Any]:
    shift, change = effect.lead, effect.lead.change
    low, high = (change.low, change.high) if change.value >= 0 else (-change.high, -change.low)
    label = effect.label, f"{shift.model} {words.relative(shift)}", words.doubt(effect)
    lines = (f"{s.model}: {s.before:.4f} to {s.after:.4f}" for s in effect.shifts)
    return {
        "size": abs(change.value),
        "low": max(low, 0),
        "high": high,
        "label": " · ".join(filter(None, label)),
        "tip": "\n".join([effect.label, *lines]),
        "colour": _CLEAR if shift.clear else _NOISE,
    }


def _spec(count: int, right: float) -> dict[str, Any]:
    """Labels stand above their bars, which leaves a phone its whole width for both."""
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


def render_impact(impact: Impact) -> str:
    builders = _effects, _leaderboard, _slices, _folds
    return page(
        "impact.html",
        impact=impact,
        opening=words.opening(impact),
        split_alerts=words.split_alerts(impact),
        meaningless=words.MEANINGLESS,
        facts=words.facts(impact),
        reach=reach_sentences(impact.reach),
        findings=sorted(words.findings(impact), key=lambda finding: not finding[0]),
        picture=picture(impact),
        sections=[section for build in builders if (section := build(impact))],
        recipe=recipe(impact, words.methods(impact)),
    )


def _effects(impact: Impact) -> Section:
    metric = words.metric_name(impact.metric)
    head = ["Change", "Moves most", "Before", "After", "Difference", "Kendall's τ", "Winner"]
    note = (
        "An effect is clear if it exceeds twice the noise from seeds, and its interval still "
        "excludes 0 when widened for the number of comparisons. It is within noise only if the "
        "interval rules out a quarter of the best score. τ is 1 where the order of the models is "
        "unchanged."
    )
    leads = list(map(_summary, impact.effects))
    summary = Table("changes", f"{metric} under each change", head, leads, note, words=(0, 1, 6))
    moved = {shift.model for effect in impact.effects for shift in effect.shifts}
    models = [one.model for one in impact.leaderboard if one.model in moved]
    rows: list[Row] = [
        [e.label, *(_change(e.of(model)) for model in models)] for e in impact.effects
    ]
    title = f"The change in {metric} for every model"
    note = words.MEANINGLESS if impact.invalidating else "Clear effects are in bold."
    by_model = Table("by-model", title, ["Change", *models], rows, note)
    reasons = [[one.label, one.reason] for one in impact.skipped]
    skipped = Table("not-tried", "Not tried", ["Change", "Why"], reasons, words=(0, 1))
    tables = (by_model, skipped) if impact.invalidating else (summary, by_model, skipped)
    return Section("effects", "Effects", [table for table in tables if table.rows])


def _summary(effect: Effect) -> Row:
    shift = effect.lead
    users = counted(effect.users, "user")
    changed = "clearly new" if effect.upset else f"new, {words.TOO_FEW}"
    winner = "unchanged" if effect.winner == effect.former_winner else changed
    interval = ", ".join(filter(None, [words.span(shift.change), words.doubt(effect)]))
    return [
        Cell(
            effect.label, note=" · ".join(filter(None, [effect.setting, users])), anchor=effect.id
        ),
        shift.model,
        _figure(shift.before),
        _figure(shift.after),
        _change(shift)._replace(note=interval),
        Cell(words.tau(effect), effect.tau),
        Cell(effect.winner, note=winner, strong=effect.upset),
    ]


def _leaderboard(impact: Impact) -> Section:
    standings = impact.leaderboard
    metrics = list(dict.fromkeys(metric for one in standings for metric in one.metrics))
    names = list(map(words.metric_name, metrics))
    rows: list[Row] = [
        [
            one.model,
            *(_estimate(one.metrics.get(metric)) for metric in metrics),
        ]
        for one in standings
    ]
    head = ["Model", *names]
    plain = Table("metrics", "Metrics under the config, with 95% intervals", head, rows)
    note = (
        "Targets are weighted by the inverse of their logged propensity."
        if impact.protocol.propensities == "logged"
        else "Propensities are estimated from popularity, as the square root of an item's train "
        "count. They were not logged, so this only shows who gains from popular targets."
    )
    seeded = any(one.seeds for one in standings)
    metric = words.metric_name(impact.metric)
    head = ["Model", *map(words.metric_name, standings[0].coverage), metric, "Inverse-propensity"]
    head += ["By training seed"] * seeded
    rows = [_debiased(one, impact.metric)[: len(head)] for one in standings]
    weighted = Table("debiased", f"Coverage, and {metric} corrected for exposure", head, rows, note)
    return Section("leaderboard", "Leaderboard", [plain, weighted])


def _debiased(one: ModelResult, metric: str) -> Row:
    seeds = ", ".join(f"{value:.4f}" for value in one.seeds) or "–"
    coverage = [Cell(percent(share), share) for share in one.coverage.values()]
    return [
        one.model,
        *coverage,
        _estimate(one.metrics[metric]),
        _estimate(one.debiased[metric]),
        seeds,
    ]


def _slices(impact: Impact) -> Section:
    models, total = [one.model for one in impact.leaderboard], impact.protocol.targets
    rows = [
        [
            Cell(
                part.name.capitalize(),
                note=f"{part.targets:,} of {total:,}{_if_too_few(part)}",
            ),
            *(_estimate(part.models[model][impact.metric]) for model in models),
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


def _folds(impact: Impact) -> Section | None:
    if not impact.folds:
        return None
    own = {one.model: impact.folds[one.model][impact.metric] for one in impact.leaderboard}
    rows: list[Row] = [
        ["Mean", *(_figure(across.mean)._replace(strong=True) for across in own.values())],
        ["Standard deviation", *(_figure(across.std) for across in own.values())],
    ]
    by_fold = zip(*(across.values for across in own.values()), strict=True)
    rows += [[f"Fold {n}", *map(_figure, values)] for n, values in enumerate(by_fold, 1)]
    title = f"{words.metric_name(impact.metric)} in each fold"
    return Section("folds", "Folds", [Table("by-fold", title, ["Fold", *own], rows)])


def _figure(value: float) -> Cell:
    return Cell(f"{value:.4f}", value)


def _estimate(figure: Estimate | None) -> Cell:
    if figure is None:
        return Cell("–")
    return _figure(figure.value)._replace(note=f"{figure.low:.4f}–{figure.high:.4f}")


def _change(shift: Shift) -> Cell:
    change = shift.change.value
    note = words.relative(shift) + _if_too_few(shift)
    return Cell(words.signed(change), change, note, strong=shift.clear)


def _if_too_few(figure: Shift | Slice) -> str:
    return f", {words.TOO_FEW}" if figure.too_few_to_tell else ""
