"""The charts of `sampling`: the data of each, and the two Altair specs that only it uses."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import altair as alt

from splitaudit.phrases import percent
from splitaudit.render.html.charts import bars_view
from splitaudit.render.html.parts import Chart, Key, View, colour, columns, series_colour
from splitaudit.render.html.specs import COLOUR, dataset, layered
from splitaudit.render.outcome import grouped
from splitaudit.results import Status
from splitaudit.studies.sampling.result import (
    Answer,
    Measure,
    SamplingAudit,
    Scenario,
    invalidating,
    protocol_name,
)
from splitaudit.studies.sampling.text import opening, unjudged_opening

SAMPLERS = {
    "random": "any item with the same chance",
    "popularity": "popular items more often, by 1 over the root of their rank",
    "positivity": "items in proportion to their positive rows",
    "skew": "items in proportion to their rows",
    "wtd": "items by their share of a random exposure over their share of the log",
    "wtdh": "rare items more often, by 1 over their number of rows",
    "exposed": "the items that were shown and not liked",
    "random-e": "as many items as were shown and not liked, each with the same chance",
    "full": "all items",
    "supplied": "the negatives in your file",
}
"""What each sampler takes as negatives."""
_SAMPLER_COLOURS = {name: series_colour(number) for number, name in enumerate(SAMPLERS)}
_SAMPLER_COLOURS |= {"full": colour("ink"), "supplied": colour("muted")}
_DECILE_COLOURS = {
    "negatives": colour("series0"),
    "catalogue": colour("ink"),
    "targets": colour("test_target"),
}


class _Wording(NamedTuple):
    """How the charts name and explain a measure."""

    name: str
    question: str
    note: str


_MEASURES: dict[Measure, _Wording] = {
    "fidelity": _Wording(
        "Fidelity",
        "are the models in the same order as on all items?",
        "Kendall's τ per user, against the whole pool of the same log. 1 is the same order.",
    ),
    "tie_rate": _Wording(
        "Resolution",
        "how often do two models tie?",
        "The share of model pairs with the same score for a user. Lower is better.",
    ),
    "robustness": _Wording(
        "Robustness",
        "does the order survive biased exposure?",
        "τ per user, against the same sampler on the fully observed matrix.",
    ),
    "predictive_power": _Wording(
        "Predictive power",
        "is it the true order?",
        "τ per user, against all items of the fully observed matrix.",
    ),
}


def places_chart(audit: SamplingAudit) -> Chart | None:
    """The first screen's chart of each model's place against the number of negatives."""
    if not (answer := audit.answer) or not audit.setup:
        return None
    whole = on_whole_log(audit)
    samplers = dict.fromkeys(s.sampler for s in whole if s.n or s.sampler == answer.sampler)
    names = sorted(samplers, key=lambda name: name == "full")
    views = {name: _sampler_view(audit, whole, name) for name in names}
    return Chart(
        "places",
        "The models' places as the negatives grow to all items",
        _places_spec(_per_user(audit)),
        views,
        note=f"By mean NDCG@{audit.setup.k}. Where lines cross, sampling changes the order.",
        height=30 + 22 * len(answer.leaderboard),
        width="full",
        choice="Sampler",
        chosen=None if answer.sampler == "full" else answer.sampler,
        axes=("", f"Place by NDCG@{audit.setup.k}"),
    )


def _per_user(audit: SamplingAudit) -> str:
    return f"Negatives per {audit.setup.noun if audit.setup else 'user'}"


def _sampler_view(audit: SamplingAudit, whole: list[Scenario], sampler: str) -> View:
    """A sampler's view with what it draws, and the headline to show while it is chosen."""
    assert audit.answer
    answer, n = audit.answer, audit.config["sampling"]["n"]
    headline: tuple[Status, str, str] = (audit.verdict, *opening(audit))
    note = f"The sampler {sampler} takes {SAMPLERS[sampler]}."
    if sampler != answer.sampler and not invalidating(audit.split_alerts):
        own = min((s for s in whole if s.sampler == sampler), key=lambda s: abs((s.n or 0) - n))
        headline = unjudged_opening(answer, own, audit.scenario("full"))
        note += (
            f" The findings below are of {protocol_name(answer.sampler, answer.n)}. To judge this "
            f"sampler, run with --set sampling.sampler={sampler}."
        )
    return _places_view(answer, whole, sampler)._replace(note=note, headline=headline)


def on_whole_log(audit: SamplingAudit) -> list[Scenario]:
    """The scenarios on the evaluated log itself, and not on a sparser, simulated one."""
    return [s for s in audit.scenarios if not s.sparsity and s.logger == audit.scenarios[0].logger]


def _places_view(answer: Answer, whole: list[Scenario], sampler: str) -> View:
    """The models' places under one sampler at each number of negatives, and on all items."""
    own = [s for s in whole if s.sampler == sampler != "full"]
    own += [s for s in whole if s.sampler == "full"]
    steps = [f"{s.n:,}" if s.n else "all" if s.sampler == "full" else s.sampler for s in own]
    models = [one.model for one in answer.leaderboard]
    points = [
        {
            "x": x,
            "place": _drawn_place([s.ndcg[name] for name in models], number),
            "model": model,
            "colour": series_colour(number),
            "tip": f"{model}, {protocol_name(s.sampler, s.n)}: {s.ndcg[model]:.4f}",
        }
        for number, model in enumerate(models)
        for x, s in enumerate(own)
    ]
    last = points[len(own) - 1 :: len(own)]
    names = [point | {"place": place} for place, point in enumerate(last, 1)]
    chosen = [{"x": x} for x, s in enumerate(own) if (s.sampler, s.n) == (answer.sampler, answer.n)]
    data = {"points": columns(points), "names": columns(names), "chosen": columns(chosen)}
    return View(data, {"steps": steps, "models": len(models)})


def _drawn_place(means: list[float], number: int) -> float:
    """The place of the model at this index, by its mean score.

    Models that tie are spread closely around the middle of their places, so that none is hidden.
    """
    own = means[number]
    middle = (means.count(own) - 1) / 2
    return 1 + sum(m > own for m in means) + middle + 0.25 * (means[:number].count(own) - middle)


def curves_by_size(audit: SamplingAudit) -> list[Chart]:
    """A chart of each measure against the number of negatives, with a choice of the log."""
    logs = grouped((_log_name(one), one) for one in audit.scenarios)
    sizes = sorted({one.n for one in audit.scenarios if one.n})
    steps = {n: f"{n:,}" for n in sizes}
    sparse = [name for name, own in logs.items() if (own[0].sparsity or 0) >= 0.85]
    return [
        Chart(
            measure.replace("_", "-"),
            f"{_MEASURES[measure].name}: {_MEASURES[measure].question}",
            _curves_spec(_per_user(audit)),
            {
                name: _curves_view(audit, measure, own, steps, lambda s: s.n)
                for name, own in logs.items()
            },
            note=_note(audit, measure),
            key=_sampler_key(audit),
            height=230,
            choice="Log",
            chosen=next(iter(sparse), None),
            axes=("", _MEASURES[measure].name),
        )
        for measure in measured(audit)
    ]


def curves_by_sparsity(audit: SamplingAudit) -> list[Chart]:
    """A chart of each measure against sparsity, with a choice of the logger."""
    sparsities = sorted({one.sparsity or 0 for one in audit.scenarios})
    if len(sparsities) < 2:
        return []
    n = audit.config["sampling"]["n"]
    loggers = grouped((str(s.logger), s) for s in audit.scenarios if s.n in (n, None))
    steps = {sparsity: f"{sparsity * 100:g}%" for sparsity in sparsities}
    return [
        Chart(
            f"{measure.replace('_', '-')}-by-sparsity",
            f"{wording.name} as the log gets sparser",
            _curves_spec("Share of the matrix that the log lacks"),
            {
                name: _curves_view(audit, measure, own, steps, lambda s: s.sparsity)
                for name, own in loggers.items()
            },
            note=_note(audit, measure),
            key=_sampler_key(audit, dashes=False),
            height=230,
            choice="Logger",
            axes=("", wording.name),
        )
        for measure, wording in _MEASURES.items()
    ]


def _note(audit: SamplingAudit, measure: Measure) -> str:
    return _MEASURES[measure].note.replace("user", audit.setup.noun if audit.setup else "user")


def measured(audit: SamplingAudit) -> list[Measure]:
    """The measures that the study could take."""
    return [name for name in _MEASURES if any(getattr(s, name) for s in audit.scenarios[:1])]


def _log_name(scenario: Scenario) -> str:
    """The name of a scenario's simulated log: its logger and its sparsity."""
    return f"{scenario.logger} logger, {(scenario.sparsity or 0) * 100:g}% sparse"


def _samplers(audit: SamplingAudit) -> dict[str, bool]:
    """Each sampler, and whether it takes an n."""
    found = {one.sampler: one.n is not None for one in audit.scenarios}
    return dict(sorted(found.items(), key=lambda pair: not pair[1]))


def _sampler_key(audit: SamplingAudit, dashes: bool = True) -> list[Key]:
    """The legend of the samplers and bands. With `dashes`, samplers that take no n are dashed."""
    samplers = _samplers(audit).items()
    return [
        Key(s, _SAMPLER_COLOURS[s], "╌" if dashes and not sized else "━") for s, sized in samplers
    ] + [Key("95% interval", colour("muted"), "░")]


def _curves_view(
    audit: SamplingAudit,
    measure: Measure,
    scenarios: Sequence[Scenario],
    steps: Mapping[int, str] | Mapping[float, str],
    step_of: Callable[[Scenario], float | None],
) -> View:
    """One measure for each sampler along `steps`, which label the values of `step_of`.

    A scenario without a step is drawn as a level line.
    """
    series, places = list(_samplers(audit)), {step: x for x, step in enumerate(steps)}
    points, levels = [], []
    for scenario in scenarios:
        found = getattr(scenario, measure)
        figures = {part: getattr(found, part) for part in ("value", "low", "high")}
        if None not in figures.values():
            row = {"s": series.index(scenario.sampler)} | {
                p: round(f, 3) for p, f in figures.items()
            }
            if (step := step_of(scenario)) is None:
                levels.append(row)
            else:
                points.append(row | {"x": places[step]})
    least = min((row["low"] for row in points + levels), default=0)
    params = {
        "steps": list(steps.values()),
        "series": series,
        "colours": [_SAMPLER_COLOURS[name] for name in series],
        "extent": [min(least, 0), 1],
        "number_format": ".0%" if measure == "tie_rate" else ".1f",
    }
    dropped = max(getattr(scenario, measure).undefined for scenario in scenarios)
    assert audit.setup
    share = percent(dropped / audit.setup.users)
    note = (
        f"Up to {share} of the {audit.setup.noun}s have only ties, and drop out." if dropped else ""
    )
    return View({"points": columns(points), "levels": columns(levels)}, params, note)


def negatives_chart(deciles: dict[str, list[float]]) -> Chart:
    """A chart of the supplied negatives, the targets and the catalogue by item popularity."""
    return Chart(
        "negatives-by-popularity",
        "The supplied negatives by the popularity of their items",
        "columns",
        {"": _deciles_view(deciles)},
        note="In tenths of the catalogue, with equally popular items together. Uniform draws "
        "follow the catalogue.",
        key=[
            Key("Negatives", _DECILE_COLOURS["negatives"]),
            Key("Targets", _DECILE_COLOURS["targets"], "━"),
            Key("Catalogue", _DECILE_COLOURS["catalogue"], "━"),
        ],
        width="full",
        axes=("Tenth of the catalogue, by popularity", "Share"),
    )


def _deciles_view(deciles: dict[str, list[float]]) -> View:
    """The negatives' shares as bars, under outlines for the catalogue and the targets."""
    negatives, catalogue, targets = (
        [{"bin": n, "amount": share, "colour": fill} for n, share in enumerate(deciles[name])]
        for name, fill in _DECILE_COLOURS.items()
    )
    tips = {
        n: "\n".join(f"{name}: {percent(s[n])}" for name, s in deciles.items()) for n in range(10)
    }
    labels = ["least popular", *[""] * 8, "most popular"]
    top = 1.05 * max(map(max, deciles.values()))
    params = {"bins": 10, "top": top, "ticks": [0.5, 9.5], "labels": labels}
    return bars_view(negatives, tips, params, steps=catalogue + targets)


@cache
def _places_spec(title: str) -> dict[str, Any]:
    """Each model's place at each step, named at the last. The step `chosen` is shaded.

    `points` has x, place, model, colour and tip. `names` has x, place, model and colour.
    """
    scale = alt.Scale(domain=alt.ExprRef("[0.5, models + 0.5]"), reverse=True, nice=False)
    axis = alt.Axis(
        title=None,
        values=alt.ExprRef("sequence(1, models + 1)"),
        labelExpr="'#' + datum.value",
        grid=False,
        ticks=False,
        domain=False,
    )
    x, y = _step_axis(title), alt.Y("place:Q", scale=scale, axis=axis)
    points = dataset("points").encode(x, y, color=COLOUR, detail="model:N")
    chosen = dataset("chosen")
    shade = chosen.transform_calculate(right="datum.x + 0.35", x="datum.x - 0.35")
    return layered(
        shade.mark_rect(color="var(--wash)", aria=False).encode(x, x2="right"),
        chosen.mark_text(y=-7, fontSize=11, fontWeight=600, text="your protocol").encode(x),
        points.mark_line(strokeWidth=2.25, interpolate="monotone", aria=False),
        points.mark_circle(size=55, opacity=1).encode(tooltip="tip:N", description="tip:N"),
        dataset("names")
        .mark_text(align="left", dx=10, fontSize=12, fontWeight=600, limit=120)
        .encode(x, y, text="model:N", color=COLOUR),
        steps=[],
        models=1,
    )


@cache
def _curves_spec(title: str) -> dict[str, Any]:
    """A line with its interval for each of `series`, in `colours`.

    `points` has s (the series), x (the step), value, low and high. `levels` has s, value, low
    and high for series that do not vary along x.
    """
    axis = alt.Axis(
        title=None,
        tickCount=4,
        ticks=False,
        domain=False,
        labelExpr="format(datum.value, number_format)",
    )
    scale = alt.Scale(domain=alt.ExprRef("extent"), nice=False)
    y = alt.Y("value:Q", axis=axis, scale=scale)
    points = _series_layer("points", "series[datum.s] + ', ' + steps[datum.x]").encode(
        _step_axis(title), y
    )
    levels = _series_layer("levels", "series[datum.s]").encode(y, tooltip="tip:N")
    bands = points.mark_area(opacity=0.13, aria=False, clip=True)
    return layered(
        bands.encode(alt.Y("low:Q", axis=axis, scale=scale), y2="high"),
        levels.mark_rule(strokeDash=[5, 3], strokeWidth=1.5),
        points.mark_line(strokeWidth=1.75, aria=False),
        points.mark_circle(size=18, opacity=1, aria=False),
        levels.mark_rule(strokeWidth=8, opacity=0, aria=False),
        points.mark_circle(size=120, opacity=0).encode(tooltip="tip:N", description="tip:N"),
        steps=[],
        series=[],
        colours=[],
        extent=[0, 1],
        number_format="",
    )


def _step_axis(title: str) -> alt.X:
    """An x axis on which the labels in the param `steps` are evenly spaced."""
    axis = alt.Axis(
        title=title,
        grid=False,
        values=alt.ExprRef("sequence(length(steps))"),
        labelExpr="steps[datum.value]",
        labelOverlap="greedy",
        labelSeparation=3,
        labelFlush=False,
    )
    scale = alt.Scale(domain=alt.ExprRef("[-0.35, length(steps) - 0.65]"), nice=False, zero=False)
    return alt.X("x:Q", axis=axis, scale=scale)


def _series_layer(name: str, label: str) -> Any:
    """A layer over the named dataset, coloured by series, with `label` in its tooltips."""
    value, low, high = (f"format(datum.{part}, '.3f')" for part in ("value", "low", "high"))
    tip = f"{label} + ': ' + {value} + ' (' + {low} + ' to ' + {high} + ')'"
    rows = dataset(name).transform_calculate(colour="colours[datum.s]", tip=tip)
    return rows.encode(color=COLOUR, detail="s:N")
