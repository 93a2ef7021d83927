"""The HTML report of `sampling`."""

from collections.abc import Mapping

from splitaudit.phrases import decimals_to_show, upper_first
from splitaudit.render.html.page import Brief, Opening, ShownReach, page
from splitaudit.render.html.parts import (
    Cell,
    Section,
    Table,
    count_cell,
    decimal_cell,
    estimate_cell,
    series_colour,
)
from splitaudit.render.html.recipe import recipe
from splitaudit.render.outcome import one_per_check
from splitaudit.results import CheckResult
from splitaudit.studies.sampling import charts
from splitaudit.studies.sampling.result import Answer, SamplingAudit, protocol_name
from splitaudit.studies.sampling.text import briefs, facts, methods, opening, skipped


def render_sampling(audit: SamplingAudit) -> str:
    """The whole HTML page of a `sampling` study."""
    first_screen = Opening(
        audit.verdict,
        opening(audit),
        facts(audit),
        ShownReach.of(audit.reach),
        split_alerts=one_per_check(audit.split_alerts),
        blocks=[charts.places_chart(audit)],
        briefs=[Brief(*line) for line in briefs(audit)],
    )
    sections = [
        _leaderboard_section(audit),
        _closed_form_section(audit),
        _measures_section(audit),
        _sparsity_section(audit),
        _negatives_section(audit),
    ]
    return page(
        "sampling.html",
        first_screen,
        sections,
        [recipe(audit, methods(audit))],
        audit.run,
        subject="sampled negatives",
        checks=[(check, _details(check)) for check in audit.checks],
        skipped=skipped(audit),
    )


def _leaderboard_section(audit: SamplingAudit) -> Section | None:
    """The models' scores on all items and under the protocol, and how their order differs."""
    if not (answer := audit.answer) or not audit.setup:
        return None
    name, noun = protocol_name(answer.sampler, answer.n), audit.setup.noun
    rows = [
        [
            Cell(one.model, colour=series_colour(number)),
            estimate_cell(one.full, 4, one.full_place == 1),
            estimate_cell(one.sampled, 4, one.sampled_place == 1),
            _place_cell(one.full_place, one.sampled_place),
        ]
        for number, one in enumerate(answer.leaderboard)
    ]
    head = ["Model", "All items", upper_first(name), "Place"]
    metric = f"NDCG@{audit.setup.k}"
    title, note = f"{metric} of each model", f"With 95% intervals over {noun}s."
    scores = Table("scores", title, head, rows, note)
    tables = [scores, _swaps_table(answer, name, metric), _agreement_table(audit, metric)]
    return Section("leaderboard", "Leaderboard", [*tables, _samplers_table(audit)])


def _samplers_table(audit: SamplingAudit) -> Table:
    """A table that says what each sampler of the study takes as negatives."""
    names = dict.fromkeys(one.sampler for one in audit.scenarios)
    rows = [[name, upper_first(charts.SAMPLERS[name])] for name in names]
    return Table("samplers", "The samplers", ["Sampler", "Negatives"], rows, words=(0, 1))


def _place_cell(before: int, after: int) -> Cell:
    """A model's place on all items, and under the protocol if that differs."""
    note = f"{'up' if after < before else 'down'} {abs(after - before)}" if after != before else ""
    text = f"#{before}" if after == before else f"#{before} → #{after}"
    return Cell(text, after, note, strong=after != before, figures={"on all items": before})


def _swaps_table(answer: Answer, name: str, metric: str) -> Table:
    """A table of the pairs of models whose order the protocol, called `name`, reverses."""
    rows = [
        [
            Cell(swap.better),
            Cell(swap.worse),
            estimate_cell(swap.full_gap, decimals_to_show(swap.full_gap.value)),
            estimate_cell(swap.sampled_gap, decimals_to_show(swap.sampled_gap.value)),
            Cell("Lost order" if swap.full_gap.above_zero else "Within noise on all items"),
        ]
        for swap in answer.swaps
    ]
    head = ["Better", "Worse", "Leads on all items by", f"Trails with {name} by", "Reading"]
    note = "Intervals are paired: both models are scored on the same lists."
    return Table(
        "swaps", f"Pairs that change places in {metric}", head, rows, note, words=(0, 1, 4)
    )


def _agreement_table(audit: SamplingAudit, metric: str) -> Table | None:
    """A table of Kendall's τ against full ranking, for each sampler and number of negatives."""
    assert audit.answer
    whole, answer = charts.on_whole_log(audit), audit.answer
    least = {one.sampler: one.n for one in answer.enough}
    samplers = least or dict.fromkeys(s.sampler for s in whole if s.n)
    sizes = sorted({s.n for s in whole if s.n})
    rows = [
        [
            Cell(sampler),
            *([Cell(f"{n:,}", n, strong=True) if n else Cell("none")] if least else []),
            *(decimal_cell(s.leaderboard_agreement, 2) for s in whole if s.sampler == sampler),
        ]
        for sampler, n in samplers.items()
    ]
    note = "Under each number of negatives n is Kendall's τ between the models' means there "
    note += "and on all items."
    if least:
        note += " Enough is the least n from which your own models keep their order across draws."
    head = ["Sampler", *(["Enough"] if least else []), *(f"n = {n:,}" for n in sizes)]
    return Table("enough", f"How far each n agrees with all items on {metric}", head, rows, note)


def _closed_form_section(audit: SamplingAudit) -> Section | None:
    """A table for each metric of its expected value at each number of negatives."""
    if not audit.closed_form or not audit.setup:
        return None
    tables = [
        Table(
            f"expected-{metric.lower().replace('@', '-')}",
            f"Expected {metric}",
            ["Negatives", *audit.setup.models],
            [
                [f"{one.n:,}" if one.n else "All items (exact)", *_score_cells(one.values)]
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


def _score_cells(values: Mapping[str, float]) -> list[Cell]:
    """A cell for each model's score, with the best of several in bold."""
    best = max(values.values()) if len(values) > 1 else None
    return [decimal_cell(value, strong=value == best) for value in values.values()]


def _measures_section(audit: SamplingAudit) -> Section | None:
    """Fidelity and the other measures against the number of negatives."""
    if not (curves := charts.curves_by_size(audit)):
        return None
    noun = audit.setup.noun if audit.setup else "user"
    lede = (
        f"Each measure is taken per {noun} and then averaged. Bands are 95% intervals over "
        f"{noun}s. A dashed line is a sampler that takes no n."
    )
    if audit.setup and audit.setup.kind == "positives":
        lede += " Where every row is positive, positivity and skew have the same weights."
    return Section("measures", "Measures", [lede, *curves, _figures_table(audit)])


def _figures_table(audit: SamplingAudit) -> Table:
    """A folded table of each sampler's measures on the whole log.

    There robustness is 1 and predictive power is fidelity, so both are left out.
    """
    rows = [
        [
            Cell(one.sampler),
            Cell(f"{one.n:,}" if one.n else "–", one.n),
            estimate_cell(one.fidelity, 3),
            count_cell(one.fidelity.undefined) if one.fidelity else "–",
            estimate_cell(one.tie_rate, 3),
            decimal_cell(one.leaderboard_agreement, 2),
        ]
        for one in charts.on_whole_log(audit)
    ]
    head = ["Sampler", "n", "Fidelity", "Without τ", "Tie rate", "Leaderboard agreement"]
    title = "The figures" + (" for the whole matrix" if len(charts.measured(audit)) > 2 else "")
    note = "sampling.json has every scenario, with each model's score."
    return Table("figures", title, head, rows, note=note, folded=True)


def _sparsity_section(audit: SamplingAudit) -> Section | None:
    """The measures against the sparsity of simulated logs."""
    if not (curves := charts.curves_by_sparsity(audit)):
        return None
    n = audit.config["sampling"]["n"]
    lede = (
        "A logger keeps part of each user's row: uniformly, or favouring popular or often liked "
        f"items. Samplers that take an n draw {n:,} here."
    )
    return Section("sparsity", "Sparsity", [lede, *curves])


def _negatives_section(audit: SamplingAudit) -> Section | None:
    """The size of the supplied lists of negatives, and the popularity of their items."""
    if not (lists := audit.negatives) or not lists.deciles:
        return None
    lede = (
        f"{lists.file} has {lists.negatives:,} negatives in {lists.lists:,} lists, "
        f"of {lists.items:,} distinct items."
    )
    return Section("negatives", "Negatives", [lede, charts.negatives_chart(lists.deciles)])


def _details(check: CheckResult) -> str:
    """The small print under a check: why it is waived, and the first rows with its fault."""
    notes = [f"Waived: {check.waiver.reason}"] if check.waiver else []
    if check.examples:
        rows = ", ".join(f"{example.row:,}" for example in check.examples)
        notes.append(f"The first rows of {check.examples[0].file} with this fault: {rows}.")
    return " ".join(notes)
