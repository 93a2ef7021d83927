"""The HTML report of `sampling`."""

from splitaudit.evaluation.sampling.results import SamplingAudit
from splitaudit.phrases import percent
from splitaudit.render.html.page import page
from splitaudit.render.html.parts import Chart, Key, Section, View, colour
from splitaudit.render.outcome import reach_sentences
from splitaudit.render.sampling.leaderboard import closed_form, leaderboard, picture
from splitaudit.render.sampling.measures import by_size, by_sparsity
from splitaudit.render.sampling.words import briefs, facts, methods, opening, skipped
from splitaudit.render.sections.bins import bars_view
from splitaudit.render.sections.reproduce import recipe
from splitaudit.render.split_alerts import one_per_check
from splitaudit.results import CheckResult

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
