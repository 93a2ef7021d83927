"""The HTML report of `sampling`."""

from collections.abc import Mapping

from splitaudit.phrases import fixed, percent, upper_first
from splitaudit.render.html.charts import bars_view
from splitaudit.render.html.page import page
from splitaudit.render.html.parts import (
    Cell,
    Chart,
    Key,
    Section,
    Table,
    View,
    colour,
    columns,
    series_colour,
)
from splitaudit.render.html.recipe import recipe
from splitaudit.render.outcome import one_per_check, reach_sentences
from splitaudit.results import CheckResult
from splitaudit.studies.sampling.checks import protocol_name
from splitaudit.studies.sampling.measures import agreement_cell, by_size, by_sparsity, estimate_cell
from splitaudit.studies.sampling.result import Answer, SamplingAudit, Scenario
from splitaudit.studies.sampling.specs import places
from splitaudit.studies.sampling.text import briefs, facts, methods, opening, skipped


def picture(audit: SamplingAudit) -> Chart | None:
    if not (answer := audit.answer) or not audit.setup:
        return None
    whole = _whole(audit)
    samplers = dict.fromkeys(s.sampler for s in whole if s.n or s.sampler == answer.sampler)
    views = {name: _places(answer, whole, name) for name in samplers if name != "full"}
    return Chart(
        "places",
        "The models' places as the negatives grow to all items",
        places("Negatives per user"),
        views or {"full": _places(answer, whole, "full")},
        note=f"By mean NDCG@{audit.setup.k}. Where lines cross, sampling changes the order.",
        height=30 + 22 * len(answer.leaderboard),
        width="full",
        choice="Sampler",
        chosen=answer.sampler,
    )


def leaderboard(audit: SamplingAudit) -> Section | None:
    if not (answer := audit.answer) or not audit.setup:
        return None
    name = protocol_name(answer.sampler, answer.n)
    rows = [
        [
            Cell(one.model, colour=series_colour(number)),
            estimate_cell(one.full, 4, one.full_place == 1),
            estimate_cell(one.sampled, 4, one.sampled_place == 1),
            _move(one.full_place, one.sampled_place),
        ]
        for number, one in enumerate(answer.leaderboard)
    ]
    head = ["Model", "All items", upper_first(name), "Place"]
    title, note = f"NDCG@{audit.setup.k} of each model", "With 95% intervals over users."
    scores = Table("scores", title, head, rows, note)
    return Section("leaderboard", "Leaderboard", [scores, _swaps(answer, name), _enough(audit)])


def closed_form(audit: SamplingAudit) -> Section | None:
    if not audit.closed_form or not audit.setup:
        return None
    tables = [
        Table(
            f"expected-{metric.lower().replace('@', '-')}",
            f"Expected {metric}",
            ["Negatives", *audit.setup.models],
            [
                [f"{one.n:,}" if one.n else "All items (exact)", *_scores(one.values)]
                for one in audit.closed_form
                if one.metric == metric
            ],
            folded=number > 0,
        )
        for number, metric in enumerate(dict.fromkeys(one.metric for one in audit.closed_form))
    ]
    how = "with" if audit.config["sampling"]["replacement"] else "without"
    lede = (
        f"What each metric comes to, on average, against uniform negatives drawn {how} "
        "replacement. It follows from the true ranks, so nothing was simulated."
    )
    return Section("closed-form", "Closed form", [lede, *tables])


def _whole(audit: SamplingAudit) -> list[Scenario]:
    return [s for s in audit.scenarios if not s.sparsity and s.logger == audit.scenarios[0].logger]


def _places(answer: Answer, whole: list[Scenario], sampler: str) -> View:
    own = [s for s in whole if s.sampler == sampler != "full"]
    own += [s for s in whole if s.sampler == "full"]
    steps = [f"{s.n:,}" if s.n else "all" if s.sampler == "full" else s.sampler for s in own]
    models = [standing.model for standing in answer.leaderboard]
    points = [
        {
            "x": x,
            "place": _height([s.ndcg[name] for name in models], number),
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


def _height(means: list[float], number: int) -> float:
    """A model's place. Equals lie close together among their places, so that none is hidden."""
    own = means[number]
    middle = (means.count(own) - 1) / 2
    return 1 + sum(m > own for m in means) + middle + 0.25 * (means[:number].count(own) - middle)


def _move(before: int, after: int) -> Cell:
    note = f"{'up' if after < before else 'down'} {abs(after - before)}" if after != before else ""
    text = f"#{before}" if after == before else f"#{before} → #{after}"
    return Cell(text, note=note, strong=after != before)


def _swaps(answer: Answer, name: str) -> Table:
    rows = [
        [
            Cell(swap.better),
            Cell(swap.worse),
            estimate_cell(swap.full_gap, 4),
            estimate_cell(swap.sampled_gap, 4),
            Cell("Lost order" if swap.full_gap.above_zero else "Within noise on all items"),
        ]
        for swap in answer.swaps
    ]
    head = ["Better", "Worse", "Leads on all items by", f"Trails with {name} by", "Reading"]
    note = "Intervals are paired: both models are scored on the same users and the same lists."
    return Table("swaps", "Pairs that change places", head, rows, note, words=(0, 1, 4))


def _enough(audit: SamplingAudit) -> Table | None:
    assert audit.answer
    whole, answer = _whole(audit), audit.answer
    least = {one.sampler: one.n for one in answer.enough}
    samplers = least or dict.fromkeys(s.sampler for s in whole if s.n)
    sizes = sorted({s.n for s in whole if s.n})
    rows = [
        [
            Cell(sampler),
            *([Cell(f"{n:,}", n, strong=True) if n else Cell("none")] if least else []),
            *(agreement_cell(s.leaderboard_agreement) for s in whole if s.sampler == sampler),
        ]
        for sampler, n in samplers.items()
    ]
    note = "Under each n is τ between the models' means there and on all items."
    if least:
        note += " Enough is the least n from which your own models keep their order across draws."
    head = ["Sampler", *(["Enough"] if least else []), *(f"{n:,}" for n in sizes)]
    return Table("enough", "How far each n agrees with all items", head, rows, note)


def _scores(values: Mapping[str, float]) -> list[Cell]:
    best = max(values.values()) if len(values) > 1 else None
    return [Cell(fixed(value, 4), value, strong=value == best) for value in values.values()]


_COLOURS = {
    "negatives": colour("series0"),
    "catalogue": colour("ink"),
    "targets": colour("test_target"),
}


def render_sampling(audit: SamplingAudit) -> str:
    builders = leaderboard, closed_form, by_size, by_sparsity, _negatives
    return page(
        "sampling.html",
        audit=audit,
        opening=opening(audit),
        split_alerts=one_per_check(audit.split_alerts),
        reach=reach_sentences(audit.reach),
        facts=facts(audit),
        picture=picture(audit),
        briefs=briefs(audit),
        sections=[section for build in builders if (section := build(audit))],
        checks=[(check, _details(check)) for check in audit.checks],
        skipped=skipped(audit),
        recipe=recipe(audit, methods(audit)),
    )


def _negatives(audit: SamplingAudit) -> Section | None:
    if not (lists := audit.negatives) or not lists.deciles:
        return None
    chart = Chart(
        "negatives-by-popularity",
        "The supplied negatives by the popularity of their items",
        "columns",
        {"": _by_decile(lists.deciles)},
        note="In tenths of the catalogue, with equally popular items together. Uniform draws "
        "follow the catalogue.",
        key=[
            Key("Negatives", _COLOURS["negatives"]),
            Key("Targets", _COLOURS["targets"], "━"),
            Key("Catalogue", _COLOURS["catalogue"], "━"),
        ],
        width="full",
    )
    lede = (
        f"{lists.file} has {lists.negatives:,} negatives in {lists.lists:,} lists, "
        f"of {lists.items:,} distinct items."
    )
    return Section("negatives", "Negatives", [lede, chart])


def _by_decile(deciles: dict[str, list[float]]) -> View:
    negatives, catalogue, targets = (
        [{"bin": n, "amount": share, "colour": paint} for n, share in enumerate(deciles[name])]
        for name, paint in _COLOURS.items()
    )
    tips = {
        n: "\n".join(f"{name}: {percent(s[n])}" for name, s in deciles.items()) for n in range(10)
    }
    labels = ["least popular", *[""] * 8, "most popular"]
    top = 1.05 * max(map(max, deciles.values()))
    params = {"bins": 10, "top": top, "ticks": [0.5, 9.5], "labels": labels}
    return bars_view(negatives, tips, params, steps=catalogue + targets)


def _details(check: CheckResult) -> str:
    notes = [f"Waived: {check.waiver.reason}"] if check.waiver else []
    if check.examples:
        rows = ", ".join(f"{example.row:,}" for example in check.examples)
        notes.append(f"The first rows of {check.examples[0].file} with this fault: {rows}.")
    return " ".join(notes)
