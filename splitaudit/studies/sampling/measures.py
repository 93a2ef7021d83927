"""The sections that show each measure against n and against sparsity."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from splitaudit.evaluation.estimates import UserMean
from splitaudit.phrases import fixed, percent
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
from splitaudit.studies.sampling.result import Measure, SamplingAudit, Scenario
from splitaudit.studies.sampling.specs import curves

_SAMPLERS = ("random", "popularity", "positivity", "skew", "wtd", "wtdh", "exposed", "random-e")
COLOURS = {name: series_colour(number) for number, name in enumerate(_SAMPLERS)}
COLOURS |= {"full": colour("ink"), "supplied": colour("muted")}


class _Wording(NamedTuple):
    name: str
    question: str
    note: str


MEASURES: dict[Measure, _Wording] = {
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


def by_size(audit: SamplingAudit) -> Section | None:
    if not (measures := _measured(audit)):
        return None
    logs = _grouped(audit.scenarios, _log_name)
    sizes = sorted({one.n for one in audit.scenarios if one.n})
    steps = {n: f"{n:,}" for n in sizes}
    sparse = [name for name, own in logs.items() if (own[0].sparsity or 0) >= 0.85]
    charts = [
        Chart(
            measure.replace("_", "-"),
            f"{MEASURES[measure].name}: {MEASURES[measure].question}",
            curves("Negatives per user"),
            {name: _view(audit, measure, own, steps, lambda s: s.n) for name, own in logs.items()},
            note=MEASURES[measure].note,
            key=_key(audit),
            height=230,
            choice="Log",
            chosen=next(iter(sparse), None),
        )
        for measure in measures
    ]
    lede = (
        "Each measure is taken per user and then averaged. Bands are 95% intervals over "
        "users. A dashed line is a sampler that takes no n."
    )
    if audit.setup and audit.setup.kind == "positives":
        lede += " Where every row is positive, positivity and skew have the same weights."
    return Section("measures", "Measures", [lede, *charts, *_tables(audit, measures)])


def by_sparsity(audit: SamplingAudit) -> Section | None:
    sparsities = sorted({one.sparsity or 0 for one in audit.scenarios})
    if len(sparsities) < 2:
        return None
    n = audit.config["sampling"]["n"]
    loggers = _grouped((s for s in audit.scenarios if s.n in (n, None)), lambda s: str(s.logger))
    steps = {sparsity: f"{sparsity * 100:g}%" for sparsity in sparsities}
    charts = [
        Chart(
            f"{measure.replace('_', '-')}-by-sparsity",
            f"{wording.name} as the log gets sparser",
            curves("Share of the matrix that the log lacks"),
            {
                name: _view(audit, measure, own, steps, lambda s: s.sparsity)
                for name, own in loggers.items()
            },
            note=wording.note,
            key=_key(audit, dashes=False),
            height=230,
            choice="Logger",
        )
        for measure, wording in MEASURES.items()
    ]
    lede = (
        "A logger keeps part of each user's row: uniformly, or favouring popular or often liked "
        f"items. Samplers that take an n draw {n:,} here."
    )
    return Section("sparsity", "Sparsity", [lede, *charts])


def _measured(audit: SamplingAudit) -> list[Measure]:
    return [name for name in MEASURES if any(getattr(s, name) for s in audit.scenarios[:1])]


def _grouped(
    scenarios: Iterable[Scenario], key: Callable[[Scenario], str]
) -> dict[str, list[Scenario]]:
    groups: dict[str, list[Scenario]] = {}
    for scenario in scenarios:
        groups.setdefault(key(scenario), []).append(scenario)
    return groups


def _log_name(scenario: Scenario) -> str:
    return f"{scenario.logger} logger, {(scenario.sparsity or 0) * 100:g}% sparse"


def _samplers(audit: SamplingAudit) -> dict[str, bool]:
    """Each sampler, and whether it takes an n."""
    found = {one.sampler: one.n is not None for one in audit.scenarios}
    return dict(sorted(found.items(), key=lambda pair: not pair[1]))


def _key(audit: SamplingAudit, dashes: bool = True) -> list[Key]:
    samplers = _samplers(audit).items()
    return [Key(s, COLOURS[s], "╌" if dashes and not sized else "━") for s, sized in samplers]


def _view(
    audit: SamplingAudit,
    measure: Measure,
    scenarios: Sequence[Scenario],
    steps: Mapping[int, str] | Mapping[float, str],
    step_of: Callable[[Scenario], float | None],
) -> View:
    series, places = list(_samplers(audit)), {step: x for x, step in enumerate(steps)}
    points, levels = [], []
    for scenario in scenarios:
        found: UserMean = getattr(scenario, measure)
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
        "colours": [COLOURS[name] for name in series],
        "extent": [min(least, 0), 1],
        "spelling": ".0%" if measure == "tie_rate" else ".1f",
    }
    dropped = max(getattr(scenario, measure).undefined for scenario in scenarios)
    assert audit.setup
    share = percent(dropped / audit.setup.users)
    note = f"Up to {share} of the users have only ties, and drop out." if dropped else ""
    return View({"points": columns(points), "levels": columns(levels)}, params, note)


def _tables(audit: SamplingAudit, measures: Sequence[Measure]) -> list[Table]:
    """On the evaluated log itself, where robustness is 1 and predictive power is fidelity."""
    assert audit.answer
    whole = [s for s in audit.scenarios if _log_name(s) == _log_name(audit.scenarios[0])]
    rows = [
        [
            Cell(one.sampler),
            Cell(f"{one.n:,}" if one.n else "–", one.n),
            estimate_cell(one.fidelity, 3),
            Cell(f"{one.fidelity.undefined:,}" if one.fidelity else "–"),
            estimate_cell(one.tie_rate, 3),
            agreement_cell(one.leaderboard_agreement),
        ]
        for one in whole
    ]
    head = ["Sampler", "n", "Fidelity", "Users without τ", "Tie rate", "Leaderboard agreement"]
    title = "The figures" + (" for the whole matrix" if len(measures) > 2 else "")
    note = "sampling.json has every scenario, with each model's score."
    return [Table("figures", title, head, rows, note=note, folded=True)]


def estimate_cell(found: UserMean | None, decimals: int, strong: bool = False) -> Cell:
    if found is None or found.value is None:
        return Cell("–")
    value, low, high = (fixed(x, decimals) for x in (found.value, found.low, found.high))
    return Cell(value, found.value, note=f"{low} to {high}", strong=strong)


def agreement_cell(value: float | None, strong: bool = False) -> Cell:
    return Cell(fixed(value, 2), value, strong=strong)
