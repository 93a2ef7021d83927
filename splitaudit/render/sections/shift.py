"""How the targets differ from the traffic that a deployed model would meet."""

from collections.abc import Sequence

from splitaudit.render.figures import told
from splitaudit.render.html.parts import Cell, Chart, Key, Row, Section, Table, colour
from splitaudit.render.sections.bins import Binned, Series, categories, histograms
from splitaudit.render.sections.readings import HOLDOUTS, Readings, holdout_name
from splitaudit.results import CheckResult, Histogram, Subset

# The title, then the name and the colour of what the targets are held against.
SHIFTS: dict[str, tuple[str, str, Subset]] = {
    "gap-shift": ("Time since the user's previous event", "All events", "prepared"),
    "position-shift": ("Position in the user's history", "All events", "prepared"),
    "popularity-shift": ("Popularity of the item in train", "Train", "train"),
    "activity-shift": ("Length of the user's history", "All users", "prepared"),
}
_TENTHS = ("top tenth", "2nd", "3rd", *(f"{n}th" for n in range(4, 11)))
_DISTANCES = {
    "wasserstein": "Wasserstein",
    "energy": "Energy",
    "jensen_shannon": "Jensen–Shannon",
    "hellinger": "Hellinger",
    "total_variation": "Total variation",
}


def shift(readings: Readings) -> Section | None:
    table = readings.table("shift-checks", "", "shift")
    if not table:
        return None
    charts = []
    for id in SHIFTS:
        found = readings.on(id, HOLDOUTS)
        named = [(holdout_name(r), colour(f"{r.on}_target"), r) for r in found]
        charts.append(shift_chart(id, named, told(found[-1])) if found else None)
    lede = (
        "A metric speaks for real traffic only if the targets resemble it. "
        "The further a line is from the bars, the less they do."
    )
    return Section("shift", "Shift", [lede, *charts, table, _distances(readings)])


def shift_chart(id: str, named: Sequence[tuple[str, str, CheckResult]], note: str) -> Chart:
    """The targets of each (name, colour, result) as lines, over the last one's reference."""
    title, reference, paint = SHIFTS[id]
    drawn = [(reference, colour(paint), named[-1][2].details, "reference")]
    drawn += [(name, own, result.details, "targets") for name, own, result in named]
    if id == "popularity-shift":
        series = [Series(name, own, d[key], key == "reference") for name, own, d, key in drawn]
        names = [f"Train's items by popularity: {tenth}" for tenth in _TENTHS]
        view = categories([*names, "Items that train lacks"], series, ["top", *_TENTHS[1:], "cold"])
    else:
        binned = [
            Binned(name, own, Histogram(edges=d["edges"], counts=d[key]), key == "reference")
            for name, own, d, key in drawn
        ]
        view = histograms(binned, timed=id == "gap-shift")
    key = [Key(name, own, "■" if kind == "reference" else "━") for name, own, _, kind in drawn]
    return Chart(f"chart-{id}", title, "columns", {"": view}, note, key)


def _distances(readings: Readings) -> Table | None:
    found = readings.on("gap-shift", HOLDOUTS)
    rows: list[Row] = [
        [name, *(Cell(f"{r.details[key]:.3f}", r.details[key]) for r in found)]
        for key, name in _DISTANCES.items()
        if found and all(key in result.details for result in found)
    ]
    head = ["Distance", *(result.on.capitalize() for result in found)]
    note = "Between the two histograms of gaps. The first two use the scale log(1 + seconds)."
    return Table("gap-distances", "Other distances between the gaps", head, rows, note, folded=True)
