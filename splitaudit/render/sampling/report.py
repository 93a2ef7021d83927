"""The HTML report of `sampling`."""

from splitaudit.evaluation.sampling.results import SamplingAudit
from splitaudit.phrases import percent
from splitaudit.render.html.page import page
from splitaudit.render.html.parts import Chart, Key, Section, View, colour, columns
from splitaudit.render.sampling.leaderboard import closed_form, leaderboard, picture
from splitaudit.render.sampling.measures import by_size, by_sparsity
from splitaudit.render.sampling.words import briefs, facts, methods, opening, skipped
from splitaudit.render.sections.reproduce import recipe
from splitaudit.results import CheckResult


def render_sampling(audit: SamplingAudit) -> str:
    builders = leaderboard, closed_form, by_size, by_sparsity, _negatives
    return page(
        "sampling.html",
        audit=audit,
        opening=opening(audit),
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
    negatives, targets = colour("series0"), colour("test_target")

    def rows(name: str, shade: str) -> list[dict[str, object]]:
        shares = enumerate(lists.deciles[name])
        return [{"series": name, "bin": b, "amount": s, "colour": shade} for b, s in shares]

    tips = [
        {"bin": b, "tip": "\n".join(f"{n}: {percent(s[b])}" for n, s in lists.deciles.items())}
        for b in range(10)
    ]
    data = {
        "bars": columns(rows("negatives", negatives)),
        "steps": columns(rows("catalogue", colour("ink")) + rows("targets", targets)),
        "tips": columns(tips),
        "limits": {},
    }
    top = 1.05 * max(map(max, lists.deciles.values()))
    labels = ["least popular", *[""] * 8, "most popular"]
    chart = Chart(
        "negatives-by-popularity",
        "The supplied negatives by the popularity of their items",
        "columns",
        {"": View(data, {"bins": 10, "top": top, "ticks": [0.5, 9.5], "labels": labels})},
        note="In tenths of the catalogue, with equally popular items together. Uniform draws "
        "follow the catalogue.",
        key=[
            Key("Negatives", negatives),
            Key("Targets", targets, "━"),
            Key("Catalogue", colour("ink"), "━"),
        ],
        width="full",
    )
    lede = (
        f"{lists.file} has {lists.negatives:,} negatives in {lists.lists:,} lists, "
        f"of {lists.items:,} distinct items."
    )
    return Section("negatives", "Negatives", [lede, chart])


def _details(check: CheckResult) -> str:
    notes = [f"Waived: {check.waiver.reason}"] if check.waiver else []
    if check.examples:
        rows = ", ".join(f"{example.row:,}" for example in check.examples)
        notes.append(f"The first rows of {check.examples[0].file} with this fault: {rows}.")
    return " ".join(notes)
