"""What `impact` found, as lines for a terminal."""

from collections.abc import Iterator

from typer import style

from splitaudit.evaluation.impact.results import Effect, Impact
from splitaudit.render.impact import words
from splitaudit.render.outcome import reach_sentences
from splitaudit.render.split_alerts import split_alert_lines
from splitaudit.render.terminal import note_lines, table_lines
from splitaudit.render.text import printable


def impact_lines(impact: Impact) -> Iterator[str]:
    skipped = (f"Not tried: {one.label.lower()}. {one.reason}" for one in impact.skipped)
    yield from note_lines([f"Read {', '.join(words.facts(impact))}.", *impact.notes, *skipped])
    yield from map(printable, reach_sentences(impact.reach))
    yield ""
    if impact.split_alerts:
        yield from [*alert_lines(impact), ""]
    if not impact.invalidating:
        yield style(printable(" ".join(words.opening(impact))), bold=True)
        yield from [*(printable(text) for _, text in words.findings(impact)), ""]
    metric = words.metric_name(impact.metric)
    if impact.effects and not impact.invalidating:
        head = ["Change", "Moves most", metric, "", "τ", ""]
        yield from [*table_lines([head, *map(_row, impact.effects)], gap=2), ""]
    scores = [(one.model, one.metrics[impact.metric]) for one in impact.leaderboard]
    rows = [[model, f"{score.value:.4f}", words.span(score)] for model, score in scores]
    yield from [*table_lines([["Model", metric, "95% interval"], *rows], gap=2), ""]


def alert_lines(impact: Impact) -> Iterator[str]:
    """What is wrong with the split, which is all that `--quiet` prints."""
    yield from split_alert_lines(words.split_alerts(impact))
    if impact.invalidating:
        yield style(words.MEANINGLESS, fg="red", bold=True)


def _row(effect: Effect) -> list[str]:
    shift = effect.lead
    remark = f"{effect.winner} wins" if effect.upset else words.doubt(effect)
    move = f"{shift.before:.4f} to {shift.after:.4f}"
    return [effect.label, shift.model, move, words.relative(shift), words.tau(effect), remark]
