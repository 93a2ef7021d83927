"""The section that shows how a few users' events were divided."""

from collections.abc import Sequence
from typing import Any

from splitaudit.render.html.parts import SUBSETS, Chart, Key, Section, View, colour, columns
from splitaudit.render.sections.axis import Axis, padded
from splitaudit.render.sections.lanes import mark
from splitaudit.render.sections.readings import Readings
from splitaudit.render.sections.reproduce import procedure
from splitaudit.render.text import printable
from splitaudit.results import Audit, SampledUser, Subset

# A sign for the key, then Vega's shape, its area and its offset. Targets stand off the line, so
# that events at one time do not hide them.
_SYMBOLS: dict[Subset, tuple[str, str, int, int]] = {
    "train": ("●", "circle", 34, 0),
    "validation_input": ("■", "square", 30, 0),
    "test_input": ("■", "square", 30, 0),
    "validation_target": ("▲", "triangle-up", 62, 4),
    "test_target": ("▼", "triangle-down", 62, -4),
}


def split(audit: Audit, axis: Axis, readings: Readings) -> Section | None:
    if not audit.split:
        return None
    blocks = [
        f"{procedure(audit)} A model learns from train. It is then shown a user's "
        "input, which is their history so far, and is scored on their targets.",
        _histories(audit, axis, audit.split.sample),
        readings.table("integrity-checks", "Are the subsets sound?", "integrity", "sizes"),
        readings.table("shortcut-checks", "Can a shortcut find the targets?", "shortcuts"),
    ]
    return Section("split", "Split", blocks)


def _histories(audit: Audit, axis: Axis, sample: list[SampledUser]) -> Chart | None:
    if not sample:
        return None
    drawn = {role for user in sample for held in user.subsets for role in _roles(held)}
    return Chart(
        "chart-sample",
        f"What the split does to the events of {len(sample)} user{'s' * (len(sample) > 1)}",
        axis.spec("histories"),
        {"": _view(audit, axis, sample)},
        note=("Time runs to the right" if axis.ordered else "Events are in the order of the files")
        + (f", in fold {len(audit.folds)}" if audit.folds else "")
        + ". An input event that is also in train is drawn as train; long histories are thinned.",
        key=[
            Key(SUBSETS[role], colour(role), _SYMBOLS[role][0])
            for role in _SYMBOLS
            if role in drawn
        ],
        height=24 * len(sample),
        width="full",
        zoom=_span(axis, sample),
    )


def _view(audit: Audit, axis: Axis, sample: list[SampledUser]) -> View:
    events = [
        _event(
            row, axis.x(time), role, axis.moment(time) if axis.ordered else f"Event {time}", held
        )
        for row, user in enumerate(sample)
        for time, held in zip(user.times, user.subsets, strict=True)
        for role in _roles(held)
    ]
    line = {"colour": colour("line"), "size": 1.5, "lift": 0}
    lines = [
        line
        | {"row": row, "start": axis.x(min(user.times)), "end": axis.x(max(user.times))}
        | {"tip": f"{user.events:,} events"}
        for row, user in enumerate(sample)
    ]
    end = audit.stats["train"].last_time
    marks = [] if end is None else [mark(axis.x(end), f"Training ends {axis.day(end)}")]
    data = {"events": columns(events), "lines": columns(lines), "marks": columns(marks)}
    users = [printable(user.user)[:60] for user in sample]
    return View(data, {"users": users, "grain": axis.grain})


def _span(axis: Axis, sample: list[SampledUser]) -> tuple[float, float]:
    times = [axis.x(time) for user in sample for time in user.times]
    if axis.ordered:
        times = [time for time in times if axis.bulk[0] <= time <= axis.bulk[1]] or times
    return padded(min(times), max(times))


def _roles(held: Sequence[Subset]) -> list[Subset]:
    """Train and the targets, or else the input that holds the event."""
    return [name for name in held if not name.endswith("input")] or [*held[:1]]


def _event(row: int, x: float, role: Subset, when: str, held: Sequence[Subset]) -> dict[str, Any]:
    _, shape, size, lift = _SYMBOLS[role]
    tip = f"{when}: {', '.join(SUBSETS[name].lower() for name in held)}"
    look = {"colour": colour(role), "shape": shape, "size": size, "lift": lift}
    return {"row": row, "time": x, "tip": tip} | look
