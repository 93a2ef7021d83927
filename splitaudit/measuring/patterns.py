"""What neighbouring events have in common, from one pass over a log."""

from typing import NamedTuple

import numpy as np

from splitaudit.log.events import Events
from splitaudit.measuring.shares import Flagged


class Patterns(NamedTuple):
    """`rising` and `falling` count the ties between different items, by the order of their ids.

    `doubled` counts the duplicates that come right after the row that they repeat.
    """

    tied: Flagged
    duplicates: Flagged
    consecutive_repeats: Flagged
    doubled: int
    rising: int
    falling: int

    @staticmethod
    def of(events: Events) -> "Patterns":
        tied, earlier, later = events.tied[1:], events.item[:-1], events.item[1:]
        return Patterns(
            Flagged.where(events, events.tied),
            Flagged.where(events, events.duplicates),
            Flagged.where(events, events.consecutive_repeats),
            int(np.count_nonzero(events.duplicates & events.consecutive_repeats)),
            int(np.count_nonzero(tied & (earlier < later))),
            int(np.count_nonzero(tied & (earlier > later))),
        )
