"""The report's picture of the split, and its sections Split, Leakage, Cold start and Shift."""

from collections.abc import Sequence

from splitaudit.phrases import counted, percent
from splitaudit.render.html import charts
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.charts import LANE_HEIGHT, LEAKAGE_KEY, SPLIT
from splitaudit.render.html.checks import (
    HOLDOUTS,
    SHIFTS,
    ResultIndex,
    ShareSeries,
    share_over_time,
    shift_chart,
)
from splitaudit.render.html.parts import (
    SUBSETS,
    Cell,
    Chart,
    Key,
    Row,
    Section,
    Table,
    View,
    colour,
    columns,
    count_cell,
    sentences,
)
from splitaudit.render.outcome import message_with_fold
from splitaudit.render.protocol import user_noun
from splitaudit.render.report.folds import folds_picture
from splitaudit.render.text import printable
from splitaudit.results import Audit, CheckResult, Instant, SampledUser, Subset

# A sign for the key, then Vega's shape, its area and its offset. Targets stand off the line, so
# that events at one time do not hide them.
_SYMBOLS: dict[Subset, tuple[str, str, int, int]] = {
    "train": ("●", "circle", 34, 0),
    "validation_train": ("●", "circle", 34, 0),
    "validation_input": ("■", "square", 30, 0),
    "test_input": ("■", "square", 30, 0),
    "validation_target": ("▲", "triangle-up", 62, 4),
    "test_target": ("▼", "triangle-down", 62, -4),
}
_DISTANCES = {
    "wasserstein": "Wasserstein",
    "energy": "Energy",
    "jensen_shannon": "Jensen–Shannon",
    "hellinger": "Hellinger",
    "total_variation": "Total variation",
}


def aliases_note(audit: Audit) -> str:
    """How to see the real ids, unless the page shows them."""
    if audit.config.get("report", {}).get("show_ids"):
        return ""
    return "The names are aliases, not ids. To see the ids, run with `--set report.show_ids=true`."


def overview_picture(audit: Audit, axis: Axis, index: ResultIndex) -> Chart | Table | None:
    """The first screen's picture: the subsets or the folds over time, or else their sizes."""
    if not axis.ordered:
        return _sizes_table(audit) if audit.split else None
    if audit.folds:
        return folds_picture(audit, axis)
    subsets: tuple[Subset, ...] = SPLIT if audit.split else ("prepared",)
    lanes = charts.subset_lanes(audit, axis, subsets)
    span, left_out = charts.busy_span(audit, axis)
    period, end = axis.fitting(span), audit.stats[subsets[0]].last_time
    marks = []
    bands = charts.leakage_bands(
        audit, axis, {name: n for n, lane in enumerate(lanes) for name in lane.subsets}
    )
    if audit.split and end is not None:
        marks = [charts.mark(axis.x_after(end), f"Training ends {axis.day(end)}")]
    note = sentences(
        f"Events by {period}{', each row on its own scale' if audit.split else ''}.",
        f"The earliest {percent(left_out)} of events are not drawn." if left_out else "",
    )
    return Chart(
        "overview",
        _overview_title(audit, index),
        axis.spec("lanes"),
        {"": charts.lanes_view(lanes, period, marks, bands, span=span)},
        note=note,
        key=[LEAKAGE_KEY] * bool(bands),
        height=max(LANE_HEIGHT * len(lanes), 130),
        width="full",
        axes=(axis.title, "Events"),
    )


def _overview_title(audit: Audit, index: ResultIndex) -> str:
    """The picture's title, which says whether train and the test overlap if that is known."""
    early = index.get("future-training", "test")
    if not early or early.value is None:
        return "When the events of each subset happened" if audit.split else "When events happened"
    if not early.count:
        return "Training ends before the test begins"
    return "Train and the test overlap in time"


def _sizes_table(audit: Audit) -> Table:
    """A table of the subsets' sizes, which takes the picture's place if there are no times."""
    whole = audit.stats["prepared"].events
    rows = [
        [
            Cell(SUBSETS[name], colour=colour(name)),
            count_cell(stats.events, f"{percent(stats.events / whole)} of {whole:,}")._replace(
                bar=min(stats.events / whole, 1), colour=colour(name)
            ),
            count_cell(stats.users),
            count_cell(stats.items),
        ]
        for name in SPLIT
        if (stats := audit.stats.get(name))
    ]
    title = f"What {f'fold {audit.folds[-1].fold}' if audit.folds else 'the split'} holds"
    return Table(
        "overview", title, ["Subset", "Events", f"{user_noun(audit).capitalize()}s", "Items"], rows
    )


def split_section(audit: Audit, axis: Axis, index: ResultIndex) -> Section | None:
    """How the split was made, what it does to some users, and the checks of its soundness."""
    if not audit.split:
        return None
    blocks = [
        f"We {audit.split.description}. A model learns from train. It is then shown a "
        f"{user_noun(audit)}'s input, which is the history so far, and is scored on the targets.",
        _sample_chart(audit, axis, audit.split.sample),
        index.table(
            "integrity-checks",
            "Are the subsets sound?",
            "integrity",
            "supplied",
            "negatives",
            "sizes",
        ),
        index.table("shortcut-checks", "Can a shortcut find the targets?", "shortcuts"),
    ]
    return Section("split", "Split", blocks)


def _sample_chart(audit: Audit, axis: Axis, sample: list[SampledUser]) -> Chart | None:
    """A chart of some users' histories, with each event marked by its subset."""
    if not sample:
        return None
    drawn = {role for user in sample for held in user.subsets for role in _drawn_as(held)}
    return Chart(
        "chart-sample",
        f"What the split does to the events of {counted(len(sample), user_noun(audit))}",
        axis.spec("histories"),
        {"": _sample_view(audit, axis, sample)},
        note=("Time runs to the right" if axis.ordered else "Events are in the order of the files")
        + (f", in fold {len(audit.folds)}" if audit.folds else "")
        + ". An input event that is also in train is drawn as train; long histories are thinned. "
        + aliases_note(audit),
        key=[
            Key(SUBSETS[role], colour(role), _SYMBOLS[role][0])
            for role in _SYMBOLS
            if role in drawn
        ],
        height=24 * len(sample),
        width="full",
        zoom=_sample_span(axis, sample),
        axes=(axis.title, "User"),
    )


def _sample_view(audit: Audit, axis: Axis, sample: list[SampledUser]) -> View:
    """The data of `_sample_chart`: the events, a line for each user and the end of training."""
    looks = {
        role: {"colour": colour(role), "shape": shape, "size": size, "lift": lift}
        for role, (_, shape, size, lift) in _SYMBOLS.items()
    }
    events = [
        {"row": row, "time": axis.x(time), "tip": _event_tip(axis, time, held)} | looks[role]
        for row, user in enumerate(sample)
        for time, held in zip(user.times, user.subsets, strict=True)
        for role in _drawn_as(held)
    ]
    line = {"colour": colour("line"), "size": 1.5, "lift": 0}
    lines = [
        line
        | {"row": row, "start": axis.x(min(user.times)), "end": axis.x(max(user.times))}
        | {"tip": f"{user.events:,} events"}
        for row, user in enumerate(sample)
    ]
    end = audit.stats["train"].last_time
    marks = [] if end is None else [charts.mark(axis.x(end), f"Training ends {axis.day(end)}")]
    data = {"events": columns(events), "lines": columns(lines), "marks": columns(marks)}
    users = [printable(user.user)[:60] for user in sample]
    return View(data, {"users": users, "grain": axis.grain})


def _sample_span(axis: Axis, sample: list[SampledUser]) -> tuple[float, float]:
    """The range of the axis that shows the sampled events, implausible times aside."""
    times = [axis.x(time) for user in sample for time in user.times]
    if axis.ordered:
        times = [time for time in times if axis.bulk[0] <= time <= axis.bulk[1]] or times
    return min(times), max(times)


def _drawn_as(held: Sequence[Subset]) -> list[Subset]:
    """The subsets to draw an event as, of those that hold it: an input only if no other does."""
    minor = ("validation_train", "validation_input", "test_input")
    return [name for name in held if name not in minor] or [*held[:1]]


def _event_tip(axis: Axis, time: Instant, held: Sequence[Subset]) -> str:
    """An event's tooltip: when it happened, and all the subsets that hold it."""
    when = axis.moment(time) if axis.ordered else f"Event {time}"
    return f"{when}: {', '.join([SUBSETS[name] for name in held]).lower()}"


def leakage_section(axis: Axis, index: ResultIndex) -> Section | None:
    ids = ["future-training", "item-leakage"]
    return _over_time_section("leakage", "Leakage", ids, axis, index)


def cold_start_section(axis: Axis, index: ResultIndex) -> Section | None:
    return _over_time_section("cold-start", "Cold start", ["cold-items", "cold-users"], axis, index)


def _over_time_section(
    id: str, title: str, ids: list[str], axis: Axis, index: ResultIndex
) -> Section | None:
    """A section with a chart over time for each of `ids`, and a table of checks.

    The table has the family of checks that the title names.
    """
    table = index.table(f"{id}-checks", "", title.lower())
    if not table:
        return None
    drawn = [
        share_over_time(id, [_share_series(r, axis) for r in index.on(id, HOLDOUTS)]) for id in ids
    ]
    return Section(id, title, [index.message(ids[0], "test"), *drawn, table])


def _share_series(result: CheckResult, axis: Axis) -> ShareSeries:
    return ShareSeries(_holdout_name(result), colour(f"{result.on}_target"), result, axis)


def shift_section(index: ResultIndex) -> Section | None:
    """How the targets' distributions differ from the log's, as charts and tables."""
    table = index.table("shift-checks", "", "shift")
    if not table:
        return None
    drawn = []
    for id in SHIFTS:
        found = index.on(id, HOLDOUTS)
        named = [(_holdout_name(r), colour(f"{r.on}_target"), r) for r in found]
        drawn.append(shift_chart(id, named, message_with_fold(found[-1])) if found else None)
    lede = (
        "A metric speaks for real traffic only if the targets resemble it. "
        "The further a line is from the bars, the less they do."
    )
    return Section("shift", "Shift", [lede, *drawn, table, _distances_table(index)])


def _distances_table(index: ResultIndex) -> Table | None:
    """A folded table of further distances between the gaps of targets and of all events."""
    found = index.on("gap-shift", HOLDOUTS)
    rows: list[Row] = [
        [name, *(Cell(f"{r.details[key]:.3f}", r.details[key]) for r in found)]
        for key, name in _DISTANCES.items()
        if found and all(key in result.details for result in found)
    ]
    head = ["Distance", *(result.on.capitalize() for result in found)]
    note = "Between the two histograms of gaps. The first two use the scale log(1 + seconds)."
    return Table("gap-distances", "Other distances between the gaps", head, rows, note, folded=True)


def _holdout_name(result: CheckResult) -> str:
    """A result's name in a legend, such as "Test, fold 2"."""
    return result.on.capitalize() + (f", fold {result.fold}" if result.fold else "")
