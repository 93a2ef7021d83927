"""The periods by which a chart can count: the timeline's own, and wider ones that hold them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from splitaudit.measuring.bins import DAY

# NumPy's unit, and how a tooltip spells the start of such a period.
_PERIODS = {
    "minute": ("m", "%-d %b %Y, %H:%M"),
    "hour": ("h", "%-d %b %Y, %H:%M"),
    "day": ("D", "%a %-d %b %Y"),
    "week": ("W", "Week from %-d %b %Y"),
    "month": ("M", "%B %Y"),
    "year": ("Y", "%Y"),
}


class Periods(NamedTuple):
    """For each period of the timeline, the start and the end of the wider one that holds it."""

    starts: NDArray[Any]
    ends: NDArray[Any]
    params: dict[str, str]

    @property
    def width(self) -> float:
        return float(self.ends[0] - self.starts[0])


def calendar_periods(wall: NDArray[Any], finest: str, dates_only: bool) -> dict[str, Periods]:
    """`wall` has the starts of the `finest` periods, as milliseconds on the wall clock."""
    names = list(_PERIODS)[list(_PERIODS).index(finest) :]
    if dates_only:
        names = [name for name in names if name not in ("minute", "hour")]
    if names[0] == "week":  # Weeks do not add up to months.
        names = ["week"]
    return {name: _widened(wall, name) for name in names}


def step_periods(first_steps: Sequence[int]) -> dict[str, Periods]:
    """Each ten times as wide as the one before."""
    starts = np.array(first_steps, dtype=float)
    finest = max(int(min(np.diff(starts), default=1)), 1)
    choices = {}
    for width in (finest * 10**power for power in range(19)):
        name = "step" if width == 1 else f"{width:,} steps"
        opening = starts[0] + (starts - starts[0]) // width * width
        per = {"per": "a step" if width == 1 else f"in {name}"}
        choices[name] = Periods(opening, opening + width, per)
        if opening[0] == opening[-1]:
            break
    return choices


def _widened(wall: NDArray[Any], name: str) -> Periods:
    unit, spelling = _PERIODS[name]
    shift = 3 * DAY * 1000 if name == "week" else 0  # NumPy's weeks start on Thursday.
    opening = (wall + shift).astype("M8[ms]").astype(f"M8[{unit}]")
    following = opening + np.timedelta64(1, unit)  # type: ignore[call-overload]
    starts, ends = (edge.astype("M8[ms]").view(np.int64) - shift for edge in (opening, following))
    per = "an hour" if name == "hour" else f"a {name}"
    return Periods(starts, ends, {"per": per, "spelling": spelling})
